import type { ComponentChildren, VNode } from "preact";
import { useId, useState } from "preact/hooks";
import { Icon, type IconName } from "./icons";
import { toastFailure } from "./toast";

/* Runs one action at a time, and reports its failure. */
function useAction(): [boolean, (action: () => unknown) => void] {
    const [busy, setBusy] = useState(false);
    function start(action: () => unknown): void {
        if (busy) return;
        const result = action();
        if (!(result instanceof Promise)) return;
        setBusy(true);
        void result.catch(toastFailure).finally(() => setBusy(false));
    }
    return [busy, start];
}

interface ButtonProps {
    /* Without one it submits its form. */
    onClick?: () => unknown;
    kind?: "primary" | "quiet" | "danger";
    icon?: IconName;
    /* For those who can't see the icon, or what the button stands beside. */
    label?: string;
    disabled?: boolean;
    busy?: boolean;
    children?: ComponentChildren;
}

export function Button(props: ButtonProps): VNode {
    const [acting, start] = useAction();
    const { onClick, icon, children } = props;
    const busy = acting || props.busy;
    return (
        <button
            type={onClick ? "button" : "submit"}
            class={`button ${props.kind ?? ""} ${children ? "" : "square"}`}
            aria-label={props.label}
            title={children ? undefined : props.label}
            aria-busy={busy}
            disabled={props.disabled}
            onClick={onClick && (() => start(onClick))}
        >
            {busy ? <span class="spinner" /> : icon && <Icon name={icon} />}
            {children}
        </button>
    );
}

interface SwitchProps {
    label: string;
    help?: ComponentChildren;
    on: boolean;
    disabled?: boolean;
    onChange: (on: boolean) => unknown;
}

export function Switch({ label, help, on, disabled, onChange }: SwitchProps): VNode {
    const [busy, start] = useAction();
    const id = useId();
    return (
        <div class="switch-row">
            <div>
                <label for={id}>{label}</label>
                {help && (
                    <p class="help" id={`${id}-help`}>
                        {help}
                    </p>
                )}
            </div>
            <button
                id={id}
                type="button"
                role="switch"
                class="switch"
                aria-checked={on}
                aria-busy={busy}
                aria-describedby={help ? `${id}-help` : undefined}
                disabled={disabled}
                onClick={() => start(() => onChange(!on))}
            />
        </div>
    );
}

export interface Tab<T> {
    id: T;
    label: string;
    icon?: IconName;
    badge?: number;
}

interface TabsProps<T> {
    label: string;
    tabs: Tab<T>[];
    chosen: T;
    onChoose: (id: T) => void;
    look?: "pills" | "steps";
}

export function Tabs<T extends string>(props: TabsProps<T>): VNode {
    const { tabs, chosen, onChoose } = props;

    function move(event: KeyboardEvent): void {
        const now = tabs.findIndex((tab) => tab.id === chosen);
        const wanted = { ArrowLeft: now - 1, ArrowRight: now + 1, Home: 0, End: -1 }[event.key];
        if (wanted === undefined) return;
        const index = (wanted + tabs.length) % tabs.length;
        event.preventDefault();
        onChoose(tabs[index]?.id ?? chosen);
        ((event.currentTarget as HTMLElement).children[index] as HTMLElement).focus();
    }

    return (
        <div class={props.look ?? "tabs"} role="tablist" aria-label={props.label} onKeyDown={move}>
            {tabs.map((tab) => (
                <button
                    key={tab.id}
                    type="button"
                    role="tab"
                    aria-selected={tab.id === chosen}
                    tabIndex={tab.id === chosen ? 0 : -1}
                    onClick={() => onChoose(tab.id)}
                >
                    {tab.icon && <Icon name={tab.icon} />}
                    {tab.label}
                    {!!tab.badge && <span class="count">{tab.badge}</span>}
                </button>
            ))}
        </div>
    );
}
