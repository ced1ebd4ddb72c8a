import type { VNode } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";

interface Props {
    label: string;
    text: string;
    kind?: "code" | "output" | "errors" | "whole";
    /* Keeps the end in view as text arrives, unless the person has scrolled away. */
    follow?: boolean;
}

/* Text of any length, in a box that scrolls by keyboard too. */
export function TextBox({ label, text, kind = "output", follow }: Props): VNode {
    const box = useRef<HTMLPreElement>(null);
    const atEnd = useRef(true);

    useLayoutEffect(() => {
        if (follow && atEnd.current) box.current?.scrollTo(0, box.current.scrollHeight);
    }, [text, follow]);

    return (
        <pre
            ref={box}
            class={`text ${kind}`}
            role="group"
            aria-label={label}
            tabIndex={0}
            onScroll={({ currentTarget: it }) =>
                (atEnd.current = it.scrollHeight - it.scrollTop - it.clientHeight < 24)
            }
        >
            {text}
        </pre>
    );
}

const MAX_CHARACTERS = 200_000;

/* Adds to live text, and lets its start go before it slows the page. */
export function append(text: string, more: string): string {
    const whole = text + more;
    return whole.length > MAX_CHARACTERS ? `…${whole.slice(-MAX_CHARACTERS)}` : whole;
}
