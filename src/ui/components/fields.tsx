/* The fields of a form; see form.tsx. */
import type { ComponentChildren, VNode } from "preact";
import { useId, useState } from "preact/hooks";
import type { Problem } from "../lib/api";
import { sentence } from "../lib/format";
import { Button, Switch } from "./controls";
import { useField } from "./form";

export interface FieldProps {
    name: string;
    label: string;
    help?: string;
    placeholder?: string;
    disabled?: boolean;
}

/* Backticks in the API's descriptions mark names. */
export function withCode(text: string): ComponentChildren {
    return text.split("`").map((part, index) => (index % 2 ? <code>{part}</code> : part));
}

function errorText({ message, field }: Problem): string {
    if (!message.startsWith(`${field} `)) return sentence(message);
    const line = /[[.](\d+)\]?$/.exec(field)?.[1];
    return sentence((line ? `Entry ${Number(line) + 1}` : "This") + message.slice(field.length));
}

interface ControlProps {
    id: string;
    name: string;
    disabled?: boolean;
    "aria-invalid": boolean;
    "aria-describedby": string;
}

function Frame(props: FieldProps & { control: (attributes: ControlProps) => VNode }): VNode {
    const { name, disabled } = props;
    const { problem } = useField(name);
    const id = useId();
    const described = `${id}-error ${id}-help`;
    return (
        <div class="field">
            <label for={id}>{props.label}</label>
            {props.control({
                id,
                name,
                disabled,
                "aria-invalid": !!problem,
                "aria-describedby": described,
            })}
            {problem && (
                <p class="field-error" id={`${id}-error`} role="alert">
                    {errorText(problem)}
                </p>
            )}
            {props.help && (
                <p class="help" id={`${id}-help`}>
                    {withCode(props.help)}
                </p>
            )}
        </div>
    );
}

interface TextInputProps extends FieldProps {
    type?: "password" | "date";
    autocomplete?: "current-password";
    rows?: number;
    mono?: boolean;
    unit?: string;
    tooltip?: string;
}

interface Codec {
    parse: (text: string) => unknown;
    show: (value: unknown) => string;
}

/* Keeps what was typed, such as "1." or an empty line, for as long as it means the value. */
function TextInput(props: TextInputProps & Codec): VNode {
    const { parse, show, rows, unit } = props;
    const { value, set } = useField(props.name);
    const [typed, setTyped] = useState("");
    const shared = {
        value: show(parse(typed)) === show(value) ? typed : show(value),
        class: props.mono ? "mono" : undefined,
        placeholder: props.placeholder,
        title: props.tooltip,
        /* Browsers ignore "off" here, and would fill the saved sign-in key into any secret. */
        autocomplete: props.autocomplete ?? (props.type === "password" ? "new-password" : "off"),
        autocapitalize: "off" as const,
        spellcheck: false,
        onInput(event: Event): void {
            const text = (event.target as HTMLInputElement).value;
            setTyped(text);
            set(parse(text));
        },
    };
    const control = (attributes: ControlProps): VNode =>
        rows ? (
            <textarea {...attributes} {...shared} rows={rows} />
        ) : (
            <div class="with-unit">
                <input {...attributes} {...shared} type={props.type ?? "text"} />
                {unit && <span class="muted">{unit}</span>}
            </div>
        );
    return <Frame {...props} control={control} />;
}

function showScalar(value: unknown): string {
    return typeof value === "string" || typeof value === "number" ? String(value) : "";
}

/* Empty is null, or with `keeps`, left out, so that a write-only field keeps its value. */
export function TextField(props: TextInputProps & { keeps?: boolean }): VNode {
    const empty = props.keeps ? undefined : null;
    return <TextInput {...props} parse={(text) => text || empty} show={showScalar} />;
}

/* What is no number is sent as it is, for the API to say what it wants. */
function parseNumber(text: string): unknown {
    return text.trim() ? (Number.isFinite(Number(text)) ? Number(text) : text) : null;
}

export function NumberField(props: TextInputProps): VNode {
    return <TextInput {...props} parse={parseNumber} show={showScalar} />;
}

/* One item a line, or without `rows`, separated by commas; there, none is null. */
export function ListField(props: TextInputProps): VNode {
    function parse(text: string): string[] | null {
        const items = text.split(/[\s,]+/).filter(Boolean);
        return items.length || props.rows ? items : null;
    }
    const show = (value: unknown): string =>
        Array.isArray(value) ? value.join(props.rows ? "\n" : ", ") : "";
    return <TextInput {...props} mono parse={parse} show={show} />;
}

/* One item a line, where an item may have spaces and commas. */
export function LinesField(props: TextInputProps): VNode {
    const parse = (text: string): string[] =>
        text
            .split("\n")
            .map((line) => line.trim())
            .filter(Boolean);
    const show = (value: unknown): string => (Array.isArray(value) ? value.join("\n") : "");
    return <TextInput {...props} mono parse={parse} show={show} />;
}

export type Choice = [value: string, label: string];

/* The choice "" is null. */
export function SelectField(
    props: FieldProps & { choices: Choice[]; onChange?: (choice: string) => void },
): VNode {
    const { value, set } = useField(props.name);
    const control = (attributes: ControlProps): VNode => (
        <select
            {...attributes}
            value={showScalar(value)}
            onChange={(event) => {
                set(event.currentTarget.value || null);
                props.onChange?.(event.currentTarget.value);
            }}
        >
            {props.choices.map(([choice, label]) => (
                <option key={choice} value={choice}>
                    {label}
                </option>
            ))}
        </select>
    );
    return <Frame {...props} control={control} />;
}

export function FileField(props: FieldProps): VNode {
    const { set } = useField(props.name);
    const control = (attributes: ControlProps): VNode => (
        <input
            {...attributes}
            type="file"
            onChange={(event) => set(event.currentTarget.files?.[0])}
        />
    );
    return <Frame {...props} control={control} />;
}

export function SwitchField({ name, label, help }: FieldProps): VNode {
    const { value, set } = useField(name);
    return <Switch label={label} help={help && withCode(help)} on={!!value} onChange={set} />;
}

export function ChecksField(props: FieldProps & { choices: Choice[] }): VNode {
    const { value, set } = useField(props.name);
    const chosen = (value ?? []) as string[];
    const flip = (choice: string): void =>
        set(chosen.includes(choice) ? chosen.filter((it) => it !== choice) : [...chosen, choice]);
    return (
        <fieldset class="field">
            <legend>{props.label}</legend>
            <div class="checks">
                {props.choices.map(([choice, label]) => (
                    <label key={choice}>
                        <input
                            type="checkbox"
                            checked={chosen.includes(choice)}
                            onChange={() => flip(choice)}
                        />
                        {label}
                    </label>
                ))}
            </div>
            {props.help && <p class="help">{props.help}</p>}
        </fieldset>
    );
}

interface RowsProps extends FieldProps {
    noun: string;
    blank: object;
    /* Gives the fields of the item at this path. */
    children: (at: string) => ComponentChildren;
}

export function RowsField({ name, label, help, noun, blank, children }: RowsProps): VNode {
    const { value, set } = useField(name);
    const rows = (value ?? []) as object[];
    return (
        <fieldset class="field">
            <legend>{label}</legend>
            {help && <p class="help">{withCode(help)}</p>}
            {rows.map((_, index) => (
                <div key={index} class="row">
                    <div class="columns">{children(`${name}.${index}`)}</div>
                    <Button
                        kind="quiet"
                        icon="close"
                        label={`Remove ${noun} ${index + 1}`}
                        onClick={() => set(rows.toSpliced(index, 1))}
                    />
                </div>
            ))}
            <div>
                <Button icon="plus" onClick={() => set([...rows, blank])}>
                    Add {noun}
                </Button>
            </div>
        </fieldset>
    );
}
