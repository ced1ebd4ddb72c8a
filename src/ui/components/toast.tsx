/* Short messages about what has just happened. */
import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import { asProblem } from "../lib/api";
import { sentence } from "../lib/format";
import { Icon } from "./icons";

interface Toast {
    text: string;
    failed: boolean;
}

let show: ((toast: Toast) => void) | undefined;

export function toast(text: string): void {
    show?.({ text, failed: false });
}

export function toastFailure(error: unknown): void {
    show?.({ text: sentence(asProblem(error).message), failed: true });
}

export function Toasts(): VNode {
    const [shown, setShown] = useState<Toast>();
    show = setShown;
    useEffect(() => {
        const timer = setTimeout(() => setShown(undefined), shown?.failed ? 15_000 : 4000);
        return () => clearTimeout(timer);
    }, [shown]);

    return (
        <div class="toasts" role="status">
            {shown && (
                <div class="toast">
                    <Icon name={shown.failed ? "alert" : "check"} />
                    <span>{shown.text}</span>
                    {shown.failed && (
                        <button aria-label="Dismiss" onClick={() => setShown(undefined)}>
                            <Icon name="close" />
                        </button>
                    )}
                </div>
            )}
        </div>
    );
}
