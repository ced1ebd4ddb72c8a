import type { VNode } from "preact";
import { call, ONLY_IF_NEW, path } from "../lib/api";
import { useGet } from "../lib/hooks";
import { linkTo, usePlace } from "../lib/place";
import type { Api } from "../lib/types";
import { Switch } from "../parts/controls";
import { FormDialog, Opener, Remove } from "../parts/dialog";
import { NumberField, TextField } from "../parts/fields";
import { required, taken, useForm } from "../parts/form";
import { Badge, Card, Empty, Loaded, Named, PageFrame, Table } from "../parts/layout";
import { toastFailure } from "../parts/toast";

type Workspace = Api["Workspace"];

function Edit(props: { known?: Workspace; onSaved: () => void; onClose: () => void }): VNode {
    const { known } = props;
    const form = useForm({ workspace: known?.id, name: known?.name, capacity: known?.capacity });

    async function save({ workspace, ...body }: typeof form.values): Promise<void> {
        const url = path`/v1/workspaces/${required("workspace", workspace)}`;
        if (known) await call("PATCH", url, body);
        else await call("PUT", url, body, ONLY_IF_NEW).catch(taken("workspace"));
        props.onSaved();
    }
    const none = "No limit of its own";
    return (
        <FormDialog
            title={known ? "Edit workspace" : "Add a workspace"}
            form={form}
            action="Save"
            onSubmit={save}
            onClose={props.onClose}
        >
            <TextField name="workspace" label="Id" disabled={!!known} help="As the API names it." />
            <TextField name="name" label="Name" help="What people see." />
            <NumberField
                name="capacity.sandboxes"
                label="Sandboxes at one time"
                placeholder={none}
            />
            <div class="columns">
                <NumberField
                    name="capacity.memory_mb"
                    label="Memory"
                    unit="MB"
                    placeholder={none}
                />
                <NumberField name="capacity.disk_mb" label="Storage" unit="MB" placeholder={none} />
            </div>
        </FormDialog>
    );
}

function Add({ onMade }: { onMade: () => void }): VNode {
    return (
        <Opener
            kind="primary"
            icon="plus"
            dialog={(close) => <Edit onSaved={onMade} onClose={close} />}
        >
            Add a workspace
        </Opener>
    );
}

export function FirstWorkspace({ onMade }: { onMade: () => void }): VNode {
    return (
        <main class="entrance">
            <Empty
                icon="grid"
                title="There is no workspace"
                about="Configurations, agents and conversations all belong to one."
                actions={<Add onMade={onMade} />}
            />
        </main>
    );
}

function Override({ workspace }: { workspace: Workspace }): VNode {
    const { reloadWorkspaces } = usePlace();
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
            <option value="null">Follow the company</option>
            <option value="true">Always on</option>
            <option value="false">Always off</option>
        </select>
    );
}

export function WorkspacesPage(): VNode {
    const { workspaces, workspace: current, reloadWorkspaces: reload } = usePlace();
    const settings = useGet<Api["Settings"]>("/v1/settings");

    async function remove(id: string): Promise<void> {
        await call("DELETE", path`/v1/workspaces/${id}`);
        const other = workspaces.find((it) => it.id !== id);
        if (id === current.id) location.hash = other ? linkTo(other.id, "workspaces") : "/";
        reload();
    }
    const row = (it: Workspace): VNode[] => [
        <Named name={it.name ?? it.id} note={it.id} />,
        <Override workspace={it} />,
        (it.run_code ?? settings.data?.run_code) ? (
            <Badge tone="good">Allowed</Badge>
        ) : (
            <Badge>Off</Badge>
        ),
        <>
            <Opener
                label={`Edit ${it.id}`}
                dialog={(close) => <Edit known={it} onSaved={reload} onClose={close} />}
            >
                Edit
            </Opener>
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
            <Loaded of={settings}>
                {({ run_code }) => (
                    <>
                        <Card>
                            <Switch
                                label="Run code in the company"
                                help="For every workspace that follows the company. Turning it off refuses new runs at once, and ends none."
                                on={run_code}
                                onChange={(on) =>
                                    call("PATCH", "/v1/settings", { run_code: on }).then(
                                        settings.reload,
                                    )
                                }
                            />
                        </Card>
                        <Card>
                            <Table
                                columns={["Workspace", "Running code", "Now", ""]}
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
