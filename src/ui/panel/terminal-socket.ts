/* Joins xterm.js to a shell in the sandbox, and joins it again when the connection drops. */
import type { Terminal } from "@xterm/xterm";
import { asProblem, call, hasCode, Problem, socketUrl } from "../lib/api";
import type { Api } from "../lib/types";

const MAX_RETRIES = 6;

export type LinkState =
    | { is: "connecting" | "open" }
    | { is: "ended"; reason: string }
    | { is: "failed"; problem: Problem };

interface CloseMessage {
    type: string;
    reason?: string;
    code?: string;
    detail?: string;
}

export class TerminalSocket {
    private socket?: WebSocket;
    private retries = 0;
    private over = false;

    /* Without an `id` it starts a shell. */
    constructor(
        private readonly url: string,
        private id: string | undefined,
        private readonly screen: Terminal,
        private readonly report: (state: LinkState) => void,
    ) {
        screen.onData((text) => this.send(new TextEncoder().encode(text)));
        screen.onBinary((text) => this.send(Uint8Array.from(text, (it) => it.charCodeAt(0))));
        screen.onResize(() => this.sendSize());
        void this.connect();
    }

    /* The shell goes on. */
    leave(): void {
        this.over = true;
        this.socket?.close();
    }

    async end(): Promise<void> {
        if (this.id) await call("DELETE", `${this.url}/${this.id}`);
    }

    private send(message: string | Uint8Array): void {
        if (this.socket?.readyState === WebSocket.OPEN) this.socket.send(message);
    }

    private size(): object {
        return { columns: this.screen.cols, rows: this.screen.rows };
    }

    private sendSize(): void {
        this.send(JSON.stringify({ type: "resize", ...this.size() }));
    }

    private finish(state: LinkState): void {
        if (!this.over) this.report(state);
        this.over = true;
    }

    private retry(): void {
        if (this.over) return;
        if (this.retries === MAX_RETRIES)
            return this.finish({
                is: "failed",
                problem: new Problem("unreachable", "The connection to the terminal was lost."),
            });
        this.report({ is: "connecting" });
        setTimeout(() => this.over || void this.connect(), 250 * 2 ** this.retries++);
    }

    private async connect(): Promise<void> {
        try {
            const ticket = await call<Api["TerminalTicket"]>("POST", this.url, {
                id: this.id,
                ...this.size(),
            });
            this.id = ticket.id;
            if (!this.over) this.open(ticket.url);
        } catch (error) {
            if (hasCode(error, "unreachable")) this.retry();
            else if (hasCode(error, "terminal_not_found"))
                this.finish({ is: "ended", reason: "exited" });
            else this.finish({ is: "failed", problem: asProblem(error) });
        }
    }

    private open(ticket: string): void {
        const socket = (this.socket = new WebSocket(socketUrl(ticket)));
        socket.binaryType = "arraybuffer";
        socket.onopen = () => {
            this.retries = 0;
            this.screen.reset(); /* the recent output comes again */
            this.sendSize();
            this.report({ is: "open" });
        };
        socket.onmessage = ({ data }: MessageEvent<string | ArrayBuffer>) => {
            if (typeof data === "string") this.hear(JSON.parse(data) as CloseMessage);
            else this.screen.write(new Uint8Array(data));
        };
        socket.onclose = () => this.retry();
    }

    private hear({ type, reason = "", code = "", detail = "" }: CloseMessage): void {
        if (type === "exit") this.finish({ is: "ended", reason });
        if (type === "error") this.finish({ is: "failed", problem: new Problem(code, detail) });
    }
}
