import type { VNode } from "preact";

const RING = "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18z";
const STROKES = {
    agent: "M6 8h12a2 2 0 0 1 2 2v8a2 2 0 0 1-2 2H6a2 2 0 0 1-2-2v-8a2 2 0 0 1 2-2zM12 8V4M9 13v2M15 13v2",
    alert: "M12 4 2.5 20h19zM12 10v4M12 17v.1",
    audit: "M6 3h12v18H6zM9.5 8h5M9.5 12h5M9.5 16h3",
    back: "m14 6-6 6 6 6",
    box: "m12 3 8 4.5v9L12 21l-8-4.5v-9zM4 7.5l8 4.5 8-4.5M12 12v9",
    chart: "M3 12h4l3-7 4 14 3-7h4",
    chat: "M4 5h16v11h-9l-4 4v-4H4z",
    check: "m5 12.5 4.5 4.5L19 7.5",
    close: "m6 6 12 12M18 6 6 18",
    desktop: "M3 5h18v11H3zM9 20h6M12 16v4",
    download: "M12 4v11m-4.5-4.5L12 15l4.5-4.5M5 20h14",
    file: "M6 3h8l5 5v13H6zM14 3v5h5",
    folder: "M3 6h6l2 2.5h10V19H3z",
    globe: `${RING}M3 12h18M12 3c-5 5-5 13 0 18 5-5 5-13 0-18`,
    grid: "M4 4h6v6H4zM14 4h6v6h-6zM4 14h6v6H4zM14 14h6v6h-6z",
    info: `${RING}M12 11v5M12 8v.1`,
    key: "M8 12a4 4 0 1 0 0 8 4 4 0 0 0 0-8zm3 1 9-9m-3 3 3 3",
    leave: "M10 4H5v16h5M10 12h10m-4-4 4 4-4 4",
    lock: "M5 11h14v9H5zM8 11V8a4 4 0 0 1 8 0v3",
    menu: "M4 7h16M4 12h16M4 17h16",
    model: "M7 7h10v10H7zM10 3v4M14 3v4M10 17v4M14 17v4M3 10h4M3 14h4M17 10h4M17 14h4",
    open: "M10 5H5v14h14v-5M14 4h6v6M20 4l-9 9",
    play: "M7 5v14l12-7z",
    plus: "M12 5v14M5 12h14",
    skill: "m12 3 2.3 6.7L21 12l-6.7 2.3L12 21l-2.3-6.7L3 12l6.7-2.3z",
    switch: "M8 7h8a5 5 0 0 1 0 10H8A5 5 0 0 1 8 7zM16 10.5a1.5 1.5 0 1 0 0 3 1.5 1.5 0 0 0 0-3z",
    terminal: "m5 7 5 5-5 5M13 18h6",
    theme: `${RING}M12 3v18M12 8h7.5M12 12h9M12 16h7.5`,
    trash: "M4 7h16M9 7V4h6v3M6.5 7l1 13h9l1-13",
    upload: "M12 15V4M7.5 8.5 12 4l4.5 4.5M5 20h14",
};

export type IconName = keyof typeof STROKES;

export function Icon({ name }: { name: IconName }): VNode {
    return (
        <svg class="icon" viewBox="0 0 24 24" aria-hidden="true">
            <path d={STROKES[name]} />
        </svg>
    );
}
