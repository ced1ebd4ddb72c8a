import type { VNode } from "preact";
import { call, ONLY_IF_NEW, path } from "../lib/api";
import { useAll } from "../lib/hooks";
import { useRoute } from "../lib/route";
import { useSchema, valuesOf, type Schema } from "../lib/schema";
import type { Api } from "../lib/types";
import { FormDialog, DialogButton, Remove } from "../components/dialog";
import { ChecksField, SelectField, TextField, type Choice } from "../components/fields";
import { required, taken, useForm } from "../components/form";
import { Badge, Card, Empty, Loaded, Named, Notice, PageFrame, Table } from "../components/layout";
import { choicesOf, SchemaFields, type Controls } from "../components/schema-fields";

type Agent = Api["Agent"];

function SkillChoice({ config, chosen }: { config: string; chosen: string[] }): VNode {
    const { base } = useRoute();
    const installed = useAll<Api["Installation"]>(base + path`/configs/${config}/skills`);

    function choices(all: Api["Installation"][]): Choice[] {
        const usable = all.filter((it) => it.enabled && it.active_version).map((it) => it.name);
        const names = new Set([...all.map((it) => it.name), ...chosen]);
        return [...names].map((it) => [it, usable.includes(it) ? it : `${it} (not available)`]);
    }
    return (
        <Loaded of={installed}>
            {(all) =>
                choices(all).length ? (
                    <ChecksField name="chosen" label="Chosen skills" choices={choices(all)} />
                ) : (
                    <Notice>No skill is installed on this configuration.</Notice>
                )
            }
        </Loaded>
    );
}

/* "some" stands for a list of names. */
const SKILL_CHOICES: Choice[] = [
    ["all", "All that are installed"],
    ["some", "Only some"],
    ["none", "None"],
];

interface EditProps {
    agent?: Agent;
    schema: Schema;
    configs: Api["Config"][];
    onSaved: () => void;
    onClose: () => void;
}

function Edit({ agent, schema, configs, onSaved, onClose }: EditProps): VNode {
    const { base } = useRoute();
    const listed = Array.isArray(agent?.skills) ? (agent.skills as string[]) : undefined;
    const form = useForm({
        ...valuesOf(schema, agent),
        agent: agent?.id,
        config: agent?.config_deleted ? null : agent?.config,
        skills: listed ? "some" : (agent?.skills ?? "all"),
        chosen: listed ?? [],
    });
    const own = configs.filter(({ id }) => id !== "system-default" || id === agent?.config);
    const controls: Controls = {
        config: (field, member) => (
            <SelectField
                {...field}
                choices={[...choicesOf(member), ...own.map((it): Choice => [it.id, it.name])]}
            />
        ),
        skills: (field) => (
            <>
                <SelectField {...field} choices={SKILL_CHOICES} />
                {form.values.skills === "some" && (
                    <SkillChoice
                        config={form.values.config ?? "system-default"}
                        chosen={listed ?? []}
                    />
                )}
            </>
        ),
    };

    async function save({ agent: id, chosen, ...body }: typeof form.values): Promise<void> {
        const url = base + path`/agents/${required("agent", id)}`;
        const skills = body.skills === "some" ? chosen : body.skills;
        await call("PUT", url, { ...body, skills }, agent ? {} : ONLY_IF_NEW).catch(taken("agent"));
        onSaved();
    }
    return (
        <FormDialog
            title={agent ? "Edit agent" : "Add an agent"}
            form={form}
            action="Save"
            onSubmit={save}
            onClose={onClose}
        >
            <TextField
                name="agent"
                label="Id"
                disabled={!!agent}
                help="As your chat product names it."
            />
            <SchemaFields schema={schema} controls={controls} />
        </FormDialog>
    );
}

function skillsOf({ skills }: Agent): string {
    if (Array.isArray(skills)) return skills.join(", ") || "None";
    return skills === "all" ? "All" : "None";
}

export function AgentsPage(): VNode {
    const { base } = useRoute();
    const agents = useAll<Agent>(`${base}/agents`);
    const configs = useAll<Api["Config"]>(`${base}/configs`).data ?? [];
    const schema = useSchema("AgentInput");
    const edit = (agent?: Agent) => (close: () => void) => (
        <Loaded of={schema}>
            {(it) => (
                <Edit
                    agent={agent}
                    schema={it}
                    configs={configs}
                    onSaved={agents.reload}
                    onClose={close}
                />
            )}
        </Loaded>
    );
    const row = (agent: Agent): (VNode | string)[] => [
        <Named name={agent.name ?? agent.id} note={agent.id} />,
        agent.config_deleted ? (
            <Badge tone="bad">Deleted: choose another</Badge>
        ) : (
            (configs.find(({ id }) => id === agent.config)?.name ?? "None chosen")
        ),
        skillsOf(agent),
        <>
            <DialogButton label={`Edit ${agent.id}`} dialog={edit(agent)}>
                Edit
            </DialogButton>
            <Remove
                action="Delete"
                what={agent.id}
                onConfirm={() =>
                    call("DELETE", base + path`/agents/${agent.id}`).then(agents.reload)
                }
            >
                Its conversations will run no more code.
            </Remove>
        </>,
    ];
    const empty = (
        <Empty
            icon="agent"
            title="No agents yet"
            about="Add one to give an assistant of your chat product its own configuration and skills."
        />
    );
    return (
        <PageFrame
            title="Agents"
            about="Where each assistant runs code, and which skills it has."
            actions={
                <DialogButton kind="primary" icon="plus" dialog={edit()}>
                    Add an agent
                </DialogButton>
            }
        >
            <Card>
                <Loaded of={agents}>
                    {(all) => (
                        <Table
                            columns={["Agent", "Configuration", "Skills", ""]}
                            rows={all}
                            id={(it) => it.id}
                            empty={empty}
                        >
                            {row}
                        </Table>
                    )}
                </Loaded>
            </Card>
        </PageFrame>
    );
}
