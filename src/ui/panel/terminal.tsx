import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { get, hasCode } from "../lib/api";
import type { Page } from "../lib/types";
import { Button } from "../components/controls";
import { Badge, Card, Empty, Failure } from "../components/layout";
import type { ScreenWindow } from "../screen";
import type { PaneProps } from "./panel";
import { TerminalSocket, type LinkState } from "./terminal-socket";

const CLOSE_REASONS: Record<string, string> = {
    idle: "The terminal was idle, and has closed.",
    stopped: "The sandbox has stopped.",
};

async function findShell(url: string): Promise<string | undefined> {
    try {
        return (await get<Page<{ id: string }>>(url)).items[0]?.id;
    } catch (error) {
        if (hasCode(error, "conversation_not_found")) return undefined;
        throw error;
    }
}

function Screen(props: { url: string; id?: string; again: () => Promise<void> }): VNode {
    const [state, setState] = useState<LinkState>({ is: "connecting" });
    const link = useRef<TerminalSocket>();
    const bar = useRef<HTMLDivElement>(null);
    useEffect(() => () => link.current?.leave(), []);

    /* Tab belongs to the shell, so the keyboard needs another way out. */
    function passKey(event: KeyboardEvent): boolean {
        if (event.key !== "Escape" || !event.shiftKey) return true;
        bar.current?.querySelector("button")?.focus();
        return false;
    }
    function attach(frame: HTMLIFrameElement): void {
        const inside: ScreenWindow | null = frame.contentWindow;
        const screen = inside?.terminal;
        if (!screen) return;
        screen.attachCustomKeyEventHandler(passKey);
        screen.focus();
        link.current = new TerminalSocket(props.url, props.id, screen, setState);
    }
    return (
        <>
            <div class="heading" ref={bar}>
                <div class="actions" role="status">
                    {state.is === "connecting" && <Badge tone="busy">Connecting</Badge>}
                    {state.is === "open" && <Badge tone="good">Connected</Badge>}
                    {state.is === "open" && <kbd>Shift + Esc leaves it</kbd>}
                    {state.is === "ended" &&
                        (CLOSE_REASONS[state.reason] ?? "The shell has ended.")}
                </div>
                {state.is === "open" || state.is === "connecting" ? (
                    <Button onClick={() => link.current?.end()}>Close the terminal</Button>
                ) : (
                    <Button onClick={props.again}>Open a terminal</Button>
                )}
            </div>
            {state.is === "failed" && <Failure problem={state.problem} />}
            <iframe
                class="screen"
                title="Terminal"
                src="/ui/screen"
                hidden={state.is === "failed"}
                onLoad={(event) => attach(event.currentTarget)}
            />
        </>
    );
}

export function TerminalPane({ url }: PaneProps): VNode {
    const terminals = `${url}/terminal`;
    const [shell, setShell] = useState<{ id?: string; round: number }>();

    async function open(): Promise<void> {
        setShell({ id: await findShell(terminals), round: (shell?.round ?? 0) + 1 });
    }
    useEffect(() => {
        /* A failure shows once the person asks for a terminal. */
        findShell(terminals).then(
            (id) => id && setShell((last) => last ?? { id, round: 0 }),
            () => undefined,
        );
    }, [terminals]);

    if (shell) return <Screen key={shell.round} url={terminals} id={shell.id} again={open} />;
    return (
        <Card>
            <Empty
                icon="terminal"
                title="A shell in the sandbox"
                about="It has the conversation's files and limits. Opening one is recorded in the audit."
                actions={
                    <Button kind="primary" onClick={open}>
                        Open a terminal
                    </Button>
                }
            />
        </Card>
    );
}
