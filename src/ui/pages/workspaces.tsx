import type { VNode } from "preact";
import { call, ONLY_IF_NEW, path } from "../lib/api";
import { both, useGet } from "../lib/hooks";
import { linkTo, useRoute } from "../lib/route";
import { memberOf, membersOf, useSchema, valuesOf, withOnly, type Schema } from "../lib/schema";
import type { Api } from "../lib/types";
import { Switch } from "../components/controls";
import { FormDialog, DialogButton, Remove } from "../components/dialog";
import { TextField } from "../components/fields";
import { required, taken, useForm } from "../components/form";
import { Badge, Card, Empty, Loaded, Named, PageFrame, Table } from "../components/layout";
import { SchemaFields, textsOf, type Controls } from "../components/schema-fields";
import { toastFailure } from "../components/toast";

type Workspace = Api["Workspace"];

const CONTROLS: Controls = {
    capacity: ({ name }, schema) => (
        <>
            <SchemaFields at={name} schema={withOnly(schema, (it) => it === "sandboxes")} />
            <div class="columns">
                <SchemaFields at={name} schema={withOnly(schema, (it) => it !== "sandboxes")} />
            </div>
        </>
    ),
};

/* The switch is in the table, and a setting whose group names a page is on that page. */
function forDialog(schema: Schema): Schema {
    return withOnly(schema, (name, member) => name !== "run_code" && !member["x-group"]?.page);
}

/* With `known`, the schema must have been loaded before. */
function Edit(props: { known?: Workspace; onSaved: () => void; onClose: () => void }): VNode {
    const { known } = props;
    const schema = useSchema("WorkspaceInput");
    const form = useForm({
        workspace: known?.id,
        ...valuesOf(forDialog(schema.data ?? {}), known),
    });

    async function save({ workspace, ...body }: typeof form.values): Promise<void> {
        const url = path`/v1/workspaces/${required("workspace", workspace)}`;
        if (known) await call("PATCH", url, body);
        else await call("PUT", url, body, ONLY_IF_NEW).catch(taken("workspace"));
        props.onSaved();
    }
    return (
        <FormDialog
            title={known ? "Edit workspace" : "Add a workspace"}
            form={form}
            action="Save"
            onSubmit={save}
            onClose={props.onClose}
        >
            <TextField name="workspace" label="Id" disabled={!!known} help="As the API names it." />
            <Loaded of={schema}>
                {(it) => <SchemaFields schema={forDialog(it)} controls={CONTROLS} />}
            </Loaded>
        </FormDialog>
    );
}

function Add({ onMade }: { onMade: () => void }): VNode {
    return (
        <DialogButton
            kind="primary"
            icon="plus"
            dialog={(close) => <Edit onSaved={onMade} onClose={close} />}
        >
            Add a workspace
        </DialogButton>
    );
}

export function FirstWorkspace({ onMade }: { onMade: () => void }): VNode {
    return (
        <main class="centred-page">
            <Empty
                icon="grid"
                title="There is no workspace"
                about="Configurations, agents and conversations all belong to one."
                actions={<Add onMade={onMade} />}
            />
        </main>
    );
}

function Override({ workspace, schema }: { workspace: Workspace; schema: Schema }): VNode {
    const [on, off] = schema["x-choice-labels"] ?? [];
    const { reloadWorkspaces } = useRoute();
    function change(choice: string): void {
        const body = { run_code: JSON.parse(choice) as unknown };
        const url = path`/v1/workspaces/${workspace.id}`;
        void call("PATCH", url, body).catch(toastFailure).finally(reloadWorkspaces);
    }
    return (
        <select
            aria-label={`Code in ${workspace.id}`}
            value={String(workspace.run_code)}
            onChange={(event) => change(event.currentTarget.value)}
        >
            <option value="null">{schema["x-placeholder"]}</option>
            <option value="true">{on}</option>
            <option value="false">{off}</option>
        </select>
    );
}

export function WorkspacesPage(): VNode {
    const { workspaces, workspace: current, reloadWorkspaces: reload } = useRoute();
    const settings = useGet<Api["Settings"]>("/v1/settings");
    const companySchema = useSchema("SettingsInput");
    const override = memberOf(useSchema("WorkspaceInput").data ?? {}, "run_code");

    async function remove(id: string): Promise<void> {
        await call("DELETE", path`/v1/workspaces/${id}`);
        const other = workspaces.find((it) => it.id !== id);
        if (id === current.id) location.hash = other ? linkTo(other.id, "workspaces") : "/";
        reload();
    }
    const row = (it: Workspace): VNode[] => [
        <Named name={it.name ?? it.id} note={it.id} />,
        <Override workspace={it} schema={override} />,
        (it.run_code ?? settings.data?.run_code) ? (
            <Badge tone="good">Allowed</Badge>
        ) : (
            <Badge>Off</Badge>
        ),
        <>
            <DialogButton
                label={`Edit ${it.id}`}
                dialog={(close) => <Edit known={it} onSaved={reload} onClose={close} />}
            >
                Edit
            </DialogButton>
            <Remove action="Delete" what={it.id} onConfirm={() => remove(it.id)}>
                Its conversations, files, configurations, skills and keys are deleted for good. Only
                its audit stays.
            </Remove>
        </>,
    ];
    return (
        <PageFrame
            title="Workspaces"
            about="Each has its own configurations, agents and conversations."
            actions={<Add onMade={reload} />}
        >
            <Loaded of={both(settings, companySchema)}>
                {([company, schema]) => (
                    <>
                        <Card>
                            {membersOf(schema)
                                .filter(([, member]) => member.type === "boolean")
                                .map(([name, member]) => (
                                    <Switch
                                        key={name}
                                        {...textsOf(member)}
                                        on={!!company[name as keyof typeof company]}
                                        onChange={(on) =>
                                            call("PATCH", "/v1/settings", { [name]: on }).then(
                                                settings.reload,
                                            )
                                        }
                                    />
                                ))}
                        </Card>
                        <Card>
                            <Table
                                columns={["Workspace", override.title ?? "", "Now", ""]}
                                rows={workspaces}
                                id={(it) => it.id}
                            >
                                {row}
                            </Table>
                        </Card>
                    </>
                )}
            </Loaded>
        </PageFrame>
    );
}
