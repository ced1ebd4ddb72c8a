/* What pages are made of. */
import type { ComponentChildren, VNode } from "preact";
import { useEffect } from "preact/hooks";
import type { Problem } from "../lib/api";
import { sentence, words } from "../lib/format";
import type { Listing, Loading } from "../lib/hooks";
import { Button } from "./controls";
import { Icon, type IconName } from "./icons";

interface Titled {
    title: string;
    about?: ComponentChildren;
    actions?: ComponentChildren;
    children?: ComponentChildren;
}

export function PageFrame(props: Titled & { back?: { href: string; label: string } }): VNode {
    const { title, back } = props;
    useEffect(() => {
        document.title = `${title} · Alcove`;
    }, [title]);
    return (
        <div class="page">
            <header>
                {back && (
                    <a class="back" href={back.href}>
                        <Icon name="back" />
                        {back.label}
                    </a>
                )}
                <div class="heading">
                    <div>
                        <h1>{title}</h1>
                        {props.about && <p class="muted">{props.about}</p>}
                    </div>
                    <div class="actions">{props.actions}</div>
                </div>
            </header>
            {props.children}
        </div>
    );
}

export function Card({ title, about, actions, children }: Partial<Titled>): VNode {
    return (
        <section class="card" aria-label={title}>
            {title && (
                <div class="heading">
                    <div>
                        <h2>{title}</h2>
                        {about && <p class="muted">{about}</p>}
                    </div>
                    <div class="actions">{actions}</div>
                </div>
            )}
            {children}
        </section>
    );
}

type Tone = "good" | "warn" | "bad" | "busy" | "plain";

export function Badge(props: { tone?: Tone; children: ComponentChildren }): VNode {
    return <span class={`badge ${props.tone ?? "plain"}`}>{props.children}</span>;
}

const TONES: Record<string, Tone> = {
    succeeded: "good",
    ready: "good",
    passed: "good",
    running: "busy",
    installing: "busy",
    awaiting_approval: "warn",
    paused: "warn",
    refused: "warn",
    denied: "warn",
    failed: "bad",
    timed_out: "bad",
    out_of_memory: "bad",
    interrupted: "bad",
};

/* Any status or state of the API. */
export function Status({ of, children }: { of: string; children?: string }): VNode {
    return <Badge tone={TONES[of]}>{children ?? words(of)}</Badge>;
}

export function Notice(props: { tone?: Tone; children: ComponentChildren }): VNode {
    const { tone = "plain" } = props;
    return (
        <div class={`notice ${tone}`} role={tone === "bad" ? "alert" : undefined}>
            <Icon name={tone === "plain" ? "info" : tone === "good" ? "check" : "alert"} />
            <div>{props.children}</div>
        </div>
    );
}

export function Failure({ problem, retry }: { problem: Problem; retry?: () => void }): VNode {
    return (
        <Notice tone="bad">
            {sentence(problem.message)}{" "}
            {retry && (
                <button type="button" class="link" onClick={retry}>
                    Try again
                </button>
            )}
        </Notice>
    );
}

export function Empty({ icon, title, about, actions }: Titled & { icon: IconName }): VNode {
    return (
        <div class="empty">
            <Icon name={icon} />
            <strong>{title}</strong>
            <p class="muted">{about}</p>
            {actions}
        </div>
    );
}

export function Waiting({ children = "Loading…" }: { children?: string }): VNode {
    return (
        <div class="waiting" role="status">
            <span class="spinner" />
            {children}
        </div>
    );
}

/* Shows the wait, the failure or the data. Data stays while loading it again fails. */
export function Loaded<T>(props: {
    of: Loading<T>;
    children: (data: T) => ComponentChildren;
}): VNode {
    const { data, problem, reload } = props.of;
    return (
        <>
            {problem && <Failure problem={problem} retry={reload} />}
            {data === undefined ? !problem && <Waiting /> : props.children(data)}
        </>
    );
}

export function More({ of }: { of: Listing<unknown> }): VNode | null {
    if (!of.data?.next_cursor) return null;
    return (
        <div class="more">
            <Button onClick={of.more}>Show more</Button>
        </div>
    );
}

interface TableProps<T> {
    /* The last may be "", for each row's buttons. */
    columns: string[];
    rows: T[];
    id: (row: T) => string | number;
    empty?: ComponentChildren;
    children: (row: T) => ComponentChildren[];
}

export function Table<T>({ columns, rows, id, empty, children }: TableProps<T>): VNode {
    if (rows.length === 0) return <>{empty}</>;
    return (
        <div class="table">
            <table>
                <thead>
                    <tr>
                        {columns.map((column) => (
                            <th key={column} scope="col">
                                {column || <span class="unseen">Actions</span>}
                            </th>
                        ))}
                    </tr>
                </thead>
                <tbody>
                    {rows.map((row) => (
                        <tr key={id(row)}>
                            {children(row).map((cell, index) => (
                                <td key={index} data-label={columns[index]}>
                                    <div>{cell ?? <span class="muted">–</span>}</div>
                                </td>
                            ))}
                        </tr>
                    ))}
                </tbody>
            </table>
        </div>
    );
}

export function Named({ name, note }: { name: ComponentChildren; note?: string | null }): VNode {
    return (
        <div class="named">
            <strong>{name}</strong>
            {note && note !== name && <span class="muted">{note}</span>}
        </div>
    );
}

export function Facts({ of }: { of: Record<string, ComponentChildren> }): VNode {
    const known = Object.entries(of).filter(([, value]) => value !== null && value !== undefined);
    return (
        <dl class="facts">
            {known.map(([name, value]) => (
                <div key={name}>
                    <dt>{name}</dt>
                    <dd>{value}</dd>
                </div>
            ))}
        </dl>
    );
}
