import type { VNode } from "preact";

type Show = (value: number) => string;

interface GaugeProps {
    label: string;
    used: number;
    limit: number;
    show: Show;
    /* Oldest first. */
    history: number[];
}

/* A figure beside its limit, over a line of its recent values. */
export function Gauge({ label, used, limit, show, history }: GaugeProps): VNode {
    const top = Math.max(...history, used, 1) * 1.25;
    const values = history.length > 1 ? history : [used, used];
    const width = values.length - 1;
    const line = values.map((value, at) => `${at},${39 - (38 * value) / top}`).join(" ");
    return (
        <section class="card gauge" aria-label={label}>
            <span class="muted">{label}</span>
            <p>
                <strong>{show(used)}</strong> <span class="muted">of {show(limit)}</span>
            </p>
            <progress aria-label={`${label} in use`} value={used} max={limit || 1} />
            <svg viewBox={`0 0 ${width} 40`} preserveAspectRatio="none" aria-hidden="true">
                <polygon points={`0,40 ${line} ${width},40`} />
                <polyline points={line} />
            </svg>
        </section>
    );
}

export interface Bar {
    label: string;
    value: number;
    /* Stacked on the value, in the colour of a warning. */
    extra?: number;
    says: string;
}

function share(part: number, bars: Bar[]): string {
    return `${(100 * part) / Math.max(1, ...bars.map((bar) => bar.value + (bar.extra ?? 0)))}%`;
}

export function Columns({ bars }: { bars: Bar[] }): VNode {
    return (
        <ol class="chart-columns">
            {bars.map((bar) => (
                <li key={bar.label} title={bar.says} aria-label={bar.says}>
                    <div>
                        <span>{bar.value + (bar.extra ?? 0) || ""}</span>
                        <i class="extra" style={{ height: share(0.85 * (bar.extra ?? 0), bars) }} />
                        <i style={{ height: share(0.85 * bar.value, bars) }} />
                    </div>
                    <span>{bar.label}</span>
                </li>
            ))}
        </ol>
    );
}

export function Ranking({ bars }: { bars: Bar[] }): VNode {
    return (
        <ol class="ranking">
            {bars.map((bar) => (
                <li key={bar.label}>
                    <bdi>{bar.label}</bdi>
                    <span class="muted">{bar.says}</span>
                    <i style={{ width: share(bar.value, bars) }} />
                </li>
            ))}
        </ol>
    );
}
