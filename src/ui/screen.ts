/* The frame that holds xterm.js, whose inline styles the pages' own policy forbids. */
import { FitAddon } from "@xterm/addon-fit";
import { Terminal } from "@xterm/xterm";
import "./styles/screen.css";

export type ScreenWindow = Window & { terminal?: Terminal };

const terminal = new Terminal({
    fontFamily: 'ui-monospace, "SF Mono", Menlo, Consolas, "DejaVu Sans Mono", monospace',
    fontSize: 13,
    lineHeight: 1.2,
    scrollback: 5000,
    cursorBlink: true,
    theme: { background: "#131716", foreground: "#dfe5e2" },
    /* What a sandbox prints opens nothing. */
    linkHandler: { activate: () => undefined },
});
const fit = new FitAddon();

terminal.loadAddon(fit);
terminal.open(document.body);
fit.fit();
new ResizeObserver(() => {
    if (document.body.clientWidth > 0) fit.fit();
}).observe(document.body);
(window as ScreenWindow).terminal = terminal;
