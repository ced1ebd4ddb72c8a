import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { useGet } from "../lib/hooks";
import type { Api, Page } from "../lib/types";
import { Button, Tabs } from "../components/controls";
import { Icon } from "../components/icons";
import { Card, Empty, Loaded } from "../components/layout";
import { emptyIfNotFound } from "./listing";
import type { PaneProps } from "./panel";

/* A preview has an origin of its own. It may keep that, but may not steer this page. */
const ALLOWED = "allow-scripts allow-same-origin allow-forms allow-modals allow-downloads";

export function Previews({ url, shown }: PaneProps): VNode {
    const ports = emptyIfNotFound(useGet<Page<Api["Port"]>>(`${url}/ports`, shown ? 2000 : 0));
    const [chosen, setChosen] = useState<string>();
    const [round, setRound] = useState(0);

    function show(all: Api["Port"][]): VNode {
        const port = all.find((it) => String(it.port) === chosen) ?? all[0];
        if (!port)
            return (
                <Card>
                    <Empty
                        icon="globe"
                        title="Nothing is listening"
                        about={
                            <>
                                Start a web server in the sandbox, such as{" "}
                                <code>python3 -m http.server</code>, and its pages appear here.
                            </>
                        }
                    />
                </Card>
            );
        const tabs = all.map((it) => ({ id: String(it.port), label: `Port ${it.port}` }));
        return (
            <>
                <div class="heading">
                    <Tabs
                        label="Ports"
                        look="pills"
                        tabs={tabs}
                        chosen={String(port.port)}
                        onChoose={setChosen}
                    />
                    <div class="actions">
                        <Button onClick={() => setRound(round + 1)}>Reload</Button>
                        <a class="button" href={port.url} target="_blank" rel="noopener noreferrer">
                            <Icon name="open" />
                            Open in a tab
                        </a>
                    </div>
                </div>
                <iframe
                    key={`${port.url} ${round}`}
                    class="screen site"
                    title="Preview"
                    src={port.url}
                    sandbox={ALLOWED}
                />
            </>
        );
    }
    return <Loaded of={ports}>{({ items }) => show(items)}</Loaded>;
}
