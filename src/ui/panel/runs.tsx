import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { asProblem, events, type Problem } from "../lib/api";
import type { Listing } from "../lib/hooks";
import { useLanguages } from "../lib/schema";
import type { Api } from "../lib/types";
import { Button, Tabs } from "../components/controls";
import { Empty, Failure, Loaded, More } from "../components/layout";
import { useListing } from "./listing";
import { RunCard } from "./run";

/* A browser has six connections to a host, and a followed run holds one. The others are polled. */
const MAX_FOLLOWED = 2;

const EXAMPLE = `import pandas as pd
sales = pd.Series({"North": 42, "East": 31, "South": 57, "West": 24}, name="sales")
print(f"{sales.idxmax()} leads, and the mean is {sales.mean()}")
sales.plot.bar(figsize=(6, 2.2), rot=0, color="#14685c").figure.savefig("outputs/sales.png")
sales.to_excel("outputs/sales.xlsx")`;

/* The latest runs, after any older ones that still wait for approval. */
export function useRuns(url: string): Listing<Api["RunSummary"]> {
    const latest = useListing<Api["RunSummary"]>(`${url}/runs`, 10, 1000);
    const { data } = latest;
    const held = useListing<Api["RunSummary"]>(
        `${url}/runs?status=awaiting_approval`,
        64,
        data?.next_cursor ? 1000 : 0,
    );
    if (!data?.next_cursor) return latest;
    const older = held.data?.items.filter(({ id }) => !data.items.some((it) => it.id === id)) ?? [];
    return { ...latest, data: { ...data, items: [...older, ...data.items] } };
}

interface Draft {
    language: string;
    code: string;
}

/* Waits only for the run to begin: leaving cancels nothing, and its card follows it. */
async function start(url: string, draft: Draft): Promise<void> {
    const stream = events("POST", `${url}/runs`, draft);
    await stream.next();
    await stream.return(undefined);
}

interface ComposerProps {
    draft: Draft;
    onChange: (draft: Draft) => void;
    onRun: () => Promise<void>;
}

function Composer({ draft, onChange, onRun }: ComposerProps): VNode {
    const [busy, setBusy] = useState(false);
    const languages = useLanguages();
    const ready = !!draft.code.trim();

    function run(): void {
        if (busy || !ready) return;
        setBusy(true);
        void onRun().finally(() => setBusy(false));
    }
    return (
        <div class="composer">
            <textarea
                class="mono"
                aria-label="Code"
                placeholder="Code to run. What it saves in outputs/ appears below."
                rows={Math.min(16, Math.max(2, draft.code.split("\n").length))}
                spellcheck={false}
                autocapitalize="off"
                value={draft.code}
                onInput={(event) => onChange({ ...draft, code: event.currentTarget.value })}
                onKeyDown={(event) =>
                    event.key === "Enter" && (event.ctrlKey || event.metaKey) && run()
                }
            />
            <div class="actions">
                <Tabs
                    label="Language"
                    look="pills"
                    tabs={languages.map(([id, label]) => ({ id, label }))}
                    chosen={draft.language}
                    onChoose={(language) => onChange({ ...draft, language })}
                />
                <kbd>Ctrl + Enter</kbd>
                <Button kind="primary" icon="play" busy={busy} disabled={!ready} onClick={run}>
                    Run
                </Button>
            </div>
        </div>
    );
}

export function Runs({ url, runs }: { url: string; runs: Listing<Api["RunSummary"]> }): VNode {
    const [draft, setDraft] = useState<Draft>({ language: "python", code: "" });
    const [problem, setProblem] = useState<Problem>();
    const going = runs.data?.items.filter((it) => it.status === "running" && !it.background) ?? [];

    async function run(what: Draft): Promise<void> {
        setProblem(await start(url, what).then(() => undefined, asProblem));
        runs.reload();
    }
    const empty = (
        <Empty
            icon="play"
            title="Nothing has run yet"
            about="Code that you or the assistant run appears here, with its output and files."
            actions={
                <Button onClick={() => run({ language: "python", code: EXAMPLE })}>
                    Run an example
                </Button>
            }
        />
    );
    const card = (it: Api["RunSummary"]): VNode => (
        <RunCard
            key={it.id}
            url={`${url}/runs/${it.id}`}
            summary={it}
            followed={going.slice(0, MAX_FOLLOWED).includes(it)}
            onChange={runs.reload}
        />
    );
    return (
        <>
            <Composer draft={draft} onChange={setDraft} onRun={() => run(draft)} />
            {problem && <Failure problem={problem} />}
            <Loaded of={runs}>{({ items }) => (items.length ? items.map(card) : empty)}</Loaded>
            <More of={runs} />
        </>
    );
}
