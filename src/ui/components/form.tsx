/*
 * Forms edit a document of the API. A field is named by its dotted path, so the API does the
 * validating, and its problem appears beside the field that it names.
 */
import { createContext, type ComponentChildren, type VNode } from "preact";
import { useContext, useLayoutEffect, useRef, useState } from "preact/hooks";
import { asProblem, Problem } from "../lib/api";
import { Failure } from "./layout";

export interface FormState<T> {
    values: T;
    set: (name: string, value: unknown) => void;
    problem?: Problem;
    busy: boolean;
    attempt: (action: () => Promise<unknown>) => Promise<void>;
}

function valueAt(doc: unknown, name: string): unknown {
    return name.split(".").reduce((at, key) => (at as Record<string, unknown> | null)?.[key], doc);
}

function withValue(doc: unknown, [key, ...rest]: string[], value: unknown): unknown {
    if (key === undefined) return value;
    const inner = withValue(valueAt(doc, key), rest, value);
    return Array.isArray(doc) ? doc.with(Number(key), inner) : { ...(doc as object), [key]: inner };
}

export function useForm<T>(initial: T): FormState<T> {
    const [values, setValues] = useState(initial);
    const [problem, setProblem] = useState<Problem>();
    const [busy, setBusy] = useState(false);

    function set(name: string, value: unknown): void {
        setValues((last) => withValue(last, name.split("."), value) as T);
        /* Another field may be what mends it, as a role decides whether a user is required. */
        setProblem((last) => (last?.field ? undefined : last));
    }
    async function attempt(action: () => Promise<unknown>): Promise<void> {
        if (busy) return;
        setBusy(true);
        setProblem(undefined);
        await action().catch((error: unknown) => setProblem(asProblem(error)));
        setBusy(false);
    }
    return { values, set, problem, busy, attempt };
}

export function isAbout(problem: Problem, name: string): boolean {
    return `${problem.field.replace(/\[(\d+)\]/g, ".$1")}.`.startsWith(`${name}.`);
}

/* For a field that goes into the path. */
export function required(name: string, value: string | null | undefined): string {
    if (!value) throw new Problem("invalid_field", "fill this in", name);
    if (value === "." || value === "..") throw new Problem("invalid_field", "use a name", name);
    return value;
}

/* For `.catch()` after a PUT that may only create. */
export function taken(name: string): (error: unknown) => never {
    return (error) => {
        if (asProblem(error).code !== "precondition_failed") throw error;
        throw new Problem("invalid_field", "this id is taken; choose another", name);
    };
}

const FormContext = createContext<FormState<unknown> | null>(null);

export function useField(name: string): {
    value: unknown;
    set: (value: unknown) => void;
    problem?: Problem;
} {
    const form = useContext(FormContext);
    return {
        value: valueAt(form?.values, name),
        set: (value) => form?.set(name, value),
        problem: form?.problem && isAbout(form.problem, name) ? form.problem : undefined,
    };
}

interface FormProps<T> {
    state: FormState<T>;
    onSubmit: (values: T) => Promise<unknown>;
    children: ComponentChildren;
}

export function Form<T>({ state, onSubmit, children }: FormProps<T>): VNode {
    const element = useRef<HTMLFormElement>(null);
    const [unclaimed, setUnclaimed] = useState<Problem>();

    useLayoutEffect(() => {
        const field = element.current?.querySelector<HTMLElement>("[aria-invalid=true]");
        field?.focus();
        setUnclaimed(field ? undefined : state.problem);
    }, [state.problem]);
    useLayoutEffect(() => {
        if (unclaimed) element.current?.firstElementChild?.scrollIntoView({ block: "nearest" });
    }, [unclaimed]);

    function submit(event: Event): void {
        event.preventDefault();
        event.stopPropagation();
        void state.attempt(() => onSubmit(state.values));
    }
    return (
        <form ref={element} class="stack" noValidate onSubmit={submit}>
            {unclaimed && <Failure problem={unclaimed} />}
            <FormContext.Provider value={state}>{children}</FormContext.Provider>
        </form>
    );
}
