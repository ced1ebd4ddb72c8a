import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import { getAll, path, withQuery } from "../lib/api";
import { bytes, count, duration } from "../lib/format";
import { useGet, useLoad, useSome } from "../lib/hooks";
import { linkTo, useRoute } from "../lib/route";
import type { Api } from "../lib/types";
import { Columns, Gauge, Ranking, type Bar } from "../components/charts";
import { Tabs } from "../components/controls";
import { Card, Empty, Loaded, More, Named, PageFrame, Status, Table } from "../components/layout";
import { StopSandbox } from "./configs";

const EVERY_MS = 2000;
const SAMPLES = 60;
const DAYS = 14;
const DAY_MS = 86_400_000;

interface Scope {
    /* Null is the company. */
    workspace: string | null;
}

function Load({ workspace }: Scope): VNode {
    const url = workspace ? path`/v1/workspaces/${workspace}/capacity` : "/v1/status";
    const loading = useGet<Api["Status"] | Api["Capacity"]>(url, EVERY_MS);
    const [history, setHistory] = useState<Api["Capacity"][]>([]);
    const now = loading.data && ("capacity" in loading.data ? loading.data.capacity : loading.data);

    useEffect(() => {
        if (now) setHistory((last) => [...last, now].slice(-SAMPLES));
    }, [now]);

    const gauge = (
        label: string,
        name: keyof Api["Capacity"],
        show: (value: number) => string,
    ): VNode | undefined =>
        now && (
            <Gauge
                label={label}
                {...now[name]}
                show={show}
                history={history.map((it) => it[name].used)}
            />
        );
    return (
        <Loaded of={loading}>
            {() => (
                <div class="grid narrow">
                    {gauge("Live sandboxes", "sandboxes", (value) => value.toLocaleString("en"))}
                    {gauge("Memory", "memory_bytes", bytes)}
                    {gauge("Storage", "disk_bytes", bytes)}
                </div>
            )}
        </Loaded>
    );
}

function daysAgo(days: number): string {
    return new Date((Math.floor(Date.now() / DAY_MS) - days) * DAY_MS).toISOString();
}

async function loadDay({ workspace }: Scope, ago: number): Promise<Bar> {
    const since = daysAgo(ago);
    const query = { workspace, by: "workspace", since, until: daysAgo(ago - 1) };
    const totals = await getAll<Api["Usage"]>(withQuery("/v1/usage", query));
    const value = totals.reduce((sum, it) => sum + it.runs, 0);
    const extra = totals.reduce((sum, it) => sum + it.refused, 0);
    const says = `${since.slice(0, 10)}: ${count(value, "run")}, ${extra} refused`;
    return { label: String(Number(since.slice(8, 10))), value, extra, says };
}

async function loadBusiest({ workspace }: Scope): Promise<Bar[]> {
    const query = { workspace, by: workspace ? "user" : "workspace", since: daysAgo(DAYS - 1) };
    const totals = await getAll<Api["Usage"]>(withQuery("/v1/usage", query));
    return totals
        .sort((a, b) => b.runs - a.runs)
        .slice(0, 6)
        .map((it) => ({
            label: workspace ? (it.user ?? "No user") : it.workspace,
            value: it.runs,
            says: `${count(it.runs, "run")}, ${duration(it.duration_ms)}`,
        }));
}

function Usage(scope: Scope): VNode {
    const days = useLoad("days", () =>
        Promise.all(Array.from({ length: DAYS }, (_, at) => loadDay(scope, DAYS - 1 - at))),
    );
    const busiest = useLoad("busiest", () => loadBusiest(scope));
    return (
        <div class="columns">
            <Card title="Runs by day" about={`The last ${DAYS} days, in UTC. Refusals are amber.`}>
                <Loaded of={days}>{(bars) => <Columns bars={bars} />}</Loaded>
            </Card>
            <Card
                title={scope.workspace ? "Busiest users" : "Busiest workspaces"}
                about="In the same days."
            >
                <Loaded of={busiest}>
                    {(bars) =>
                        bars.length ? (
                            <Ranking bars={bars} />
                        ) : (
                            <p class="muted">Nothing has run.</p>
                        )
                    }
                </Loaded>
            </Card>
        </div>
    );
}

function Sandboxes({ workspace }: Scope): VNode {
    const list = useSome<Api["Sandbox"]>(withQuery("/v1/sandboxes", { workspace }), 50, EVERY_MS);
    const row = (it: Api["Sandbox"]): (VNode | string | null | false)[] => [
        <Named
            name={
                <a href={linkTo(it.workspace, "conversations", it.conversation)}>
                    {it.conversation}
                </a>
            }
            note={[it.workspace, it.config, it.user].filter(Boolean).join(" · ")}
        />,
        <Status of={it.state} />,
        it.cpu_ms === null ? null : duration(it.cpu_ms),
        it.memory_bytes === null ? null : bytes(it.memory_bytes),
        bytes(it.stored_bytes),
        (it.state === "running" || it.state === "paused") && (
            <StopSandbox
                url={path`/v1/workspaces/${it.workspace}/conversations/${it.conversation}`}
                name={it.conversation}
                onDone={list.reload}
            />
        ),
    ];
    return (
        <Card title="Sandboxes">
            <Loaded of={list}>
                {({ items }) => (
                    <Table
                        columns={["Conversation", "State", "Processor", "Memory", "Stored", ""]}
                        rows={items}
                        id={(it) => path`${it.workspace}/${it.conversation}`}
                        empty={
                            <Empty
                                icon="box"
                                title="No sandboxes"
                                about="A conversation gets one at its first run."
                            />
                        }
                    >
                        {row}
                    </Table>
                )}
            </Loaded>
            <More of={list} />
        </Card>
    );
}

/* A choice between the company and the workspace that is picked, and its id if that is chosen. */
export function useScope(): [VNode, string | null] {
    const { workspace } = useRoute();
    const [scope, setScope] = useState("company");
    const tabs = [
        { id: "company", label: "Company" },
        { id: "workspace", label: "This workspace" },
    ];
    return [
        <Tabs label="Scope" look="pills" tabs={tabs} chosen={scope} onChoose={setScope} />,
        scope === "workspace" ? workspace.id : null,
    ];
}

export function InspectorPage(): VNode {
    const [picker, workspace] = useScope();
    return (
        <PageFrame
            title="Inspector"
            about="Load is drawn live, for up to the last two minutes."
            actions={picker}
        >
            <div key={workspace ?? ""} class="stack">
                <Load workspace={workspace} />
                <Usage workspace={workspace} />
                <Sandboxes workspace={workspace} />
            </div>
        </PageFrame>
    );
}
