import type { VNode } from "preact";
import { embedded } from "../lib/api";
import { readAddress } from "../lib/route";
import { readStored, writeStored } from "../lib/storage";
import { Button } from "./controls";

const system = matchMedia("(prefers-color-scheme: dark)");
/* An embedded panel is told its theme by the page around it. */
let chosen = embedded ? readAddress().query.get("theme") : readStored("localStorage", "theme");

function isDark(): boolean {
    return chosen ? chosen === "dark" : system.matches;
}

export function applyTheme(): void {
    document.documentElement.dataset.theme = isDark() ? "dark" : "light";
}
system.addEventListener("change", applyTheme);

/* Going back to what the system has means following it again. */
function flip(): void {
    chosen = isDark() !== system.matches ? "" : isDark() ? "light" : "dark";
    writeStored("localStorage", "theme", chosen);
    applyTheme();
}

export function ThemeButton(): VNode {
    return <Button kind="quiet" icon="theme" label="Switch light and dark" onClick={flip} />;
}
