/* A conversation's computer. `url` is the conversation's path in the API. */
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { Tabs, type Tab } from "../components/controls";
import { Desktop } from "./desktop";
import { Files } from "./files";
import { Previews } from "./previews";
import { Runs, useRuns } from "./runs";
import { TerminalPane } from "./terminal";

const PANES = { files: Files, terminal: TerminalPane, previews: Previews, desktop: Desktop };
type Pane = "runs" | keyof typeof PANES;

export interface PaneProps {
    url: string;
    shown: boolean;
}

export function Panel({ url }: { url: string }): VNode {
    const runs = useRuns(url);
    const [pane, setPane] = useState<Pane>("runs");
    /* A pane stays once it has been opened, and with it its connection. */
    const [opened, setOpened] = useState<string[]>([]);
    const held = runs.data?.items.filter((it) => it.status === "awaiting_approval").length;
    const tabs: Tab<Pane>[] = [
        { id: "runs", label: "Runs", icon: "play", badge: held },
        { id: "files", label: "Files", icon: "folder" },
        { id: "terminal", label: "Terminal", icon: "terminal" },
        { id: "previews", label: "Previews", icon: "globe" },
        { id: "desktop", label: "Desktop", icon: "desktop" },
    ];

    function choose(id: Pane): void {
        setPane(id);
        if (!opened.includes(id)) setOpened([...opened, id]);
    }
    return (
        <div class="stack panel">
            <Tabs label="Conversation" tabs={tabs} chosen={pane} onChoose={choose} />
            <div class="stack" role="tabpanel" aria-label="runs" hidden={pane !== "runs"}>
                <Runs url={url} runs={runs} />
            </div>
            {Object.entries(PANES).map(([id, Content]) => (
                <div key={id} class="stack" role="tabpanel" aria-label={id} hidden={pane !== id}>
                    {opened.includes(id) && <Content url={url} shown={pane === id} />}
                </div>
            ))}
        </div>
    );
}
