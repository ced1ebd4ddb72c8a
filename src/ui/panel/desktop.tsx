import type RFB from "@novnc/novnc";
import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { asProblem, call, Problem, socketUrl } from "../lib/api";
import { Button } from "../components/controls";
import { download } from "../components/file";
import { Badge, Card, Empty, Failure } from "../components/layout";
import type { PaneProps } from "./panel";

/* Not a literal, or the bundler would take it in. */
const VIEWER = ["/ui", "vnc.js"].join("/");

export function Desktop({ url }: PaneProps): VNode {
    const [state, setState] = useState<"closed" | "connecting" | "open">("closed");
    const [problem, setProblem] = useState<Problem>();
    const screen = useRef<HTMLDivElement>(null);
    const viewer = useRef<RFB>();
    useEffect(() => () => viewer.current?.disconnect(), []);

    function closed(event: Event): void {
        viewer.current = undefined;
        setState("closed");
        if (!(event as CustomEvent<{ clean: boolean }>).detail.clean)
            setProblem(new Problem("unreachable", "The connection to the desktop was lost."));
    }
    async function open(): Promise<void> {
        setProblem(undefined);
        const { default: Viewer } = (await import(VIEWER)) as { default: typeof RFB };
        const ticket = await call<{ url: string }>("POST", `${url}/desktop`, {});
        if (!screen.current) return;
        setState("connecting");
        viewer.current = new Viewer(screen.current, socketUrl(ticket.url));
        viewer.current.scaleViewport = true;
        viewer.current.background = "none";
        viewer.current.addEventListener("connect", () => setState("open"));
        viewer.current.addEventListener("disconnect", closed);
    }
    const opener = (
        <Button
            kind="primary"
            onClick={() => open().catch((error: unknown) => setProblem(asProblem(error)))}
        >
            Open the desktop
        </Button>
    );
    return (
        <>
            {problem && <Failure problem={problem} />}
            {state === "closed" ? (
                <Card>
                    <Empty
                        icon="desktop"
                        title="The sandbox's screen"
                        about="Watch and use its browser and office programs."
                        actions={opener}
                    />
                </Card>
            ) : (
                <div class="heading">
                    <div class="actions" role="status">
                        {state === "open" ? (
                            <Badge tone="good">Connected</Badge>
                        ) : (
                            <Badge tone="busy">Connecting</Badge>
                        )}
                    </div>
                    <div class="actions">
                        <Button
                            icon="download"
                            onClick={() => download(`${url}/desktop/screenshot`, "screenshot.png")}
                        >
                            Screenshot
                        </Button>
                        <Button onClick={() => viewer.current?.disconnect()}>Disconnect</Button>
                    </div>
                </div>
            )}
            <div key="screen" ref={screen} class="screen" hidden={state === "closed"} />
        </>
    );
}
