/* Adding and editing a configuration: connection, template, runtime, and then a check. */
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import {
    asProblem,
    call,
    get,
    getForEdit,
    hasCode,
    ONLY_IF_NEW,
    path,
    Problem,
    send,
} from "../lib/api";
import { useGet, useLoad } from "../lib/hooks";
import { useRoute } from "../lib/route";
import { defaultsOf, groupsOf, memberOf, useSchema, withOnly, type Schema } from "../lib/schema";
import type { Api, Config, Page } from "../lib/types";
import { Button, Tabs, type Tab } from "../components/controls";
import { RowsField, SelectField, TextField, withCode, type FieldProps } from "../components/fields";
import { Form, required, taken, useField, useForm } from "../components/form";
import { Card, Loaded, Notice, PageFrame } from "../components/layout";
import { NetworkFields } from "../components/network-fields";
import { choicesOf, SchemaFields, type Controls } from "../components/schema-fields";
import { toast } from "../components/toast";
import { Verification } from "./verification";

const CHECK = "Check";

/* The pages that the settings' groups name, and then the check. */
function stepsOf(schema: Schema): Tab<string>[] {
    const pages = new Set(groupsOf(schema).flatMap(({ page }) => page ?? []));
    return [...pages, CHECK].map((id) => ({ id, label: id }));
}

function stepOf(schema: Schema, field: string): string | undefined {
    const [top = ""] = field.split(/[.[]/);
    return memberOf(schema, top === "config" ? "name" : top)["x-group"]?.page;
}

const USUAL_TEMPLATE: Record<string, string> = { local: "standard", e2b: "base" };

function useIsLocal(): boolean {
    return useField("type").value === "local";
}

/* Only the types that are offered, and the one that it has. A template belongs to its type. */
function TypeField({ schema, ...field }: FieldProps & { schema: Schema }): VNode {
    const offered = useGet<Api["Status"]>("/v1/status").data?.config_types;
    const type = useField("type").value as string;
    const template = useField("template");
    return (
        <SelectField
            {...field}
            choices={choicesOf(schema).filter(
                ([it]) => it === type || (offered?.includes(it) ?? true),
            )}
            onChange={(chosen) => template.set(USUAL_TEMPLATE[chosen])}
        />
    );
}

/* A template that extends another begins with the other's description. */
function summarise(about: string, all: Api["Template"][]): string {
    const [base] = all
        .filter((it) => it.about && it.about !== about && about.startsWith(it.about))
        .sort((a, b) => (b.about?.length ?? 0) - (a.about?.length ?? 0));
    return base ? `Adds to ${base.name}: ${about.slice(base.about?.length)}` : about;
}

function TemplateChoices(): VNode {
    const { base } = useRoute();
    const local = useIsLocal();
    const id = (useField("id").value as string | undefined) ?? "new";
    const connection = useField("connection").value;
    const draft = useField("read_only").value ? {} : { type: "e2b", connection };
    const templates = useLoad<Page<Api["Template"]>>("templates", () =>
        local ? get("/v1/templates") : call("POST", base + path`/configs/${id}/templates`, draft),
    );
    const { value, set } = useField("template");
    return (
        <Loaded of={templates}>
            {({ items: all }) => (
                <div class="grid" role="radiogroup" aria-label="Templates">
                    {all.map(({ name, about }) => (
                        <label key={name} class="choice">
                            <input
                                type="radio"
                                name="built"
                                checked={name === value}
                                onChange={() => set(name)}
                            />
                            <strong>{name}</strong>
                            <span class="help clamp" title={about ?? ""}>
                                {withCode(summarise(about ?? "", all))}
                            </span>
                        </label>
                    ))}
                </div>
            )}
        </Loaded>
    );
}

function TemplateField(field: FieldProps): VNode {
    const help = useIsLocal() ? field.help : "The service's template also sets a sandbox's size.";
    return (
        <>
            <TemplateChoices />
            <TextField {...field} mono help={help} />
        </>
    );
}

/* The id comes before the name. */
function NameFields(field: FieldProps): VNode {
    return (
        <>
            <TextField
                name="config"
                label="Id"
                disabled={!!useField("id").value}
                help="How agents and the API name it. It can't be changed."
            />
            <TextField {...field} />
        </>
    );
}

const WIDE_CONTROLS: Controls = {
    network: ({ name }, schema) => <NetworkFields at={name} schema={schema} />,
    template: (field) => <TemplateField {...field} />,
    env: (field) => (
        <RowsField {...field} noun="variable" blank={{}}>
            {(at) => (
                <>
                    <TextField name={`${at}.name`} label="Variable" mono />
                    <TextField name={`${at}.value`} label="Value" mono rows={1} />
                </>
            )}
        </RowsField>
    ),
};

const CONTROLS: Controls = {
    name: (field) => <NameFields {...field} />,
    type: (field, schema) => <TypeField {...field} schema={schema} />,
};

function GroupFields({ schema }: { schema: Schema }): VNode {
    return Object.keys(WIDE_CONTROLS).some((name) => schema.properties?.[name]) ? (
        <SchemaFields schema={schema} controls={WIDE_CONTROLS} />
    ) : (
        <div class="columns">
            <SchemaFields schema={schema} controls={CONTROLS} />
        </div>
    );
}

function StepCards({ schema, step }: { schema: Schema; step: string }): VNode {
    const local = useIsLocal();
    const fixed = useField("read_only").value;
    const hidden = { connection: local || fixed, resources: !local } as Record<string, unknown>;
    const groups = groupsOf(withOnly(schema, (name) => !hidden[name]));
    return (
        <>
            {groups
                .filter(({ page }) => page === step)
                .map(({ title, hint, schema: own }) => (
                    /* The variables' legend is their heading. */
                    <Card key={title} title={own.properties?.env ? undefined : title} about={hint}>
                        <GroupFields schema={own} />
                    </Card>
                ))}
        </>
    );
}

interface Variable {
    name?: string | null;
    value?: string | null;
}

type Values = Omit<Partial<Config>, "env"> & {
    config?: string;
    env: Variable[];
    connection?: unknown;
};

function bodyOf({ config: _, env, connection, ...rest }: Values): object {
    const names = env.map(({ name }, at) => required(`env.${at}.name`, name));
    const twice = names.findIndex((name, at) => names.indexOf(name) !== at);
    if (twice >= 0) throw new Problem("invalid_field", "this is given twice", `env.${twice}.name`);
    return {
        ...rest,
        ...(rest.type === "local" ? {} : { connection, resources: undefined }),
        env: Object.fromEntries(names.map((name, at) => [name, env[at]?.value ?? ""])),
    };
}

/* The API names a variable by its name, and the form by its row. */
function forForm(error: unknown, env: Variable[]): Problem {
    const problem = asProblem(error);
    const row = env.findIndex(({ name }) => problem.field === `env.${name ?? ""}`);
    if (hasCode(error, "precondition_failed"))
        return new Problem(problem.code, "Somebody else has changed it. Reload to see how.");
    return row < 0 ? problem : new Problem(problem.code, problem.message, `env.${row}.name`);
}

interface StepsProps {
    schema: Schema;
    known?: Awaited<ReturnType<typeof getForEdit<Config>>>;
    checking: boolean;
    onSaved: (id: string) => void;
}

function Steps({ schema, known, checking, onSaved }: StepsProps): VNode {
    const { base, link } = useRoute();
    const env = Object.entries(known?.doc.env ?? {}).map(([name, value]) => ({ name, value }));
    const form = useForm<Values>({
        ...defaultsOf(schema),
        ...known?.doc,
        config: known?.doc.id,
        env,
    });
    const steps = stepsOf(schema);
    const [step, setStep] = useState(checking ? CHECK : (steps[0]?.id ?? CHECK));
    const [saved] = useState(form.values);
    const next = steps[steps.findIndex(({ id }) => id === step) + 1];
    const fixed = known?.doc.read_only;

    async function save(values: Values): Promise<void> {
        try {
            const id = required("config", values.config);
            const url = base + path`/configs/${id}`;
            if (known) await send("PUT", url, bodyOf(values), known.guard);
            else await send("PUT", url, bodyOf(values), ONLY_IF_NEW).catch(taken("config"));
            toast("The configuration is saved.");
            onSaved(id);
        } catch (error) {
            const problem = forForm(error, values.env);
            setStep((last) => stepOf(schema, problem.field) ?? last);
            throw problem;
        }
    }
    function advance(): void {
        setStep(next?.id ?? step);
        scrollTo(0, 0);
    }
    const check = known && form.values === saved && (
        <Verification url={base + path`/configs/${known.doc.id}`} />
    );
    return (
        <>
            {fixed && (
                <Notice>
                    The system default is set in the server's configuration file. Only{" "}
                    <a href={link("network")}>its network</a> is changed here.
                </Notice>
            )}
            <Tabs label="Steps" look="steps" tabs={steps} chosen={step} onChoose={setStep} />
            {(step === CHECK && check) || (
                <Form state={form} onSubmit={save}>
                    <fieldset class="stack" disabled={fixed}>
                        <StepCards schema={schema} step={step} />
                        {step === CHECK && (
                            <Notice>Save it first. It is checked as it is stored.</Notice>
                        )}
                    </fieldset>
                    <div class="actions end bar">
                        {next && next.id !== CHECK && (
                            <Button onClick={advance}>Next: {next.label}</Button>
                        )}
                        {!fixed && (
                            <Button kind="primary" busy={form.busy}>
                                Save
                            </Button>
                        )}
                    </div>
                </Form>
            )}
        </>
    );
}

export function ConfigEditor({ id, checking }: { id?: string; checking: boolean }): VNode {
    const { base, link, go } = useRoute();
    const schema = useSchema("ConfigInput");
    const [saves, setSaves] = useState(0);
    const stored = useLoad(String(saves), async () => ({
        known: id ? await getForEdit<Config>(base + path`/configs/${id}`) : undefined,
    }));
    const onSaved = (saved: string): void =>
        checking ? setSaves(saves + 1) : go("configs", "check", saved);
    return (
        <PageFrame
            title={stored.data?.known?.doc.name ?? id ?? "Add a configuration"}
            about="A change applies to sandboxes as they next start."
            back={{ href: link("configs"), label: "Configurations" }}
        >
            <Loaded of={schema}>
                {(it) => (
                    <Loaded of={stored}>
                        {({ known }) => (
                            <Steps
                                schema={it}
                                known={known}
                                checking={checking}
                                onSaved={onSaved}
                            />
                        )}
                    </Loaded>
                )}
            </Loaded>
        </PageFrame>
    );
}
