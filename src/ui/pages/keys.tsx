import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { call, path } from "../lib/api";
import { dayStart, moment, ROLE_NAMES } from "../lib/format";
import { useSome } from "../lib/hooks";
import { useRoute } from "../lib/route";
import type { Api, Role } from "../lib/types";
import { Button } from "../components/controls";
import { Dialog, FormDialog, DialogButton, Remove } from "../components/dialog";
import { SelectField, TextField, type Choice } from "../components/fields";
import { useForm } from "../components/form";
import { Badge, Card, Loaded, More, Named, Notice, PageFrame, Table } from "../components/layout";

const ROLE_HELP: Record<Role, string> = {
    member: "One person's own conversations and secrets.",
    workspace_admin: "One workspace's features, agents and skills.",
    system_admin: "Everything, in every workspace.",
    backend: "For a chat product: conversations and runs, on behalf of any user.",
};

function NewKey(props: { onMade: (secret: string) => void; onClose: () => void }): VNode {
    const { workspace, workspaces } = useRoute();
    const form = useForm<Api["KeyInput"]>({ role: "member", workspace: workspace.id });
    const { role } = form.values;
    const roles = Object.entries(ROLE_NAMES);

    async function make(values: Api["KeyInput"]): Promise<void> {
        const made = await call<Api["CreatedKey"]>("POST", "/v1/keys", {
            ...values,
            workspace: role === "system_admin" ? null : values.workspace,
            sign_in_role: role === "backend" ? values.sign_in_role : null,
            expires_at: dayStart(values.expires_at, 1),
        });
        props.onMade(made.key);
    }
    return (
        <FormDialog
            title="Make a key"
            form={form}
            action="Make the key"
            onSubmit={make}
            onClose={props.onClose}
        >
            <TextField name="name" label="Name" help="What it is for." />
            <SelectField name="role" label="Role" help={ROLE_HELP[role]} choices={roles} />
            {role !== "system_admin" && (
                <SelectField
                    name="workspace"
                    label="Workspace"
                    choices={[
                        ["", "All of them"],
                        ...workspaces.map((it): Choice => [it.id, it.name ?? it.id]),
                    ]}
                />
            )}
            {role === "backend" && (
                <SelectField
                    name="sign_in_role"
                    label="Signs people in as, at most"
                    help="The highest role that its one-time links may give."
                    choices={[
                        ["", ROLE_NAMES.member],
                        ...roles.filter(([it]) => it.endsWith("admin")),
                    ]}
                />
            )}
            <div class="columns">
                <TextField name="user" label="User" help="Whom it acts as, if anyone." />
                <TextField
                    name="expires_at"
                    label="Last day"
                    type="date"
                    help="Empty means none."
                />
            </div>
        </FormDialog>
    );
}

function NewKeyDialog({ secret, onClose }: { secret: string; onClose: () => void }): VNode {
    const [copied, setCopied] = useState(false);
    const copy = (): Promise<void> =>
        navigator.clipboard.writeText(secret).then(() => setCopied(true));
    return (
        <Dialog title="The new key" onClose={onClose}>
            <Notice tone="warn">Copy it now. It is never shown again.</Notice>
            <code class="reveal">{secret}</code>
            <div class="actions end">
                {isSecureContext && <Button onClick={copy}>{copied ? "Copied" : "Copy"}</Button>}
                <Button kind="primary" onClick={onClose}>
                    Done
                </Button>
            </div>
        </Dialog>
    );
}

function expiry({ expires_at }: Api["Key"]): VNode | string {
    if (!expires_at) return "Never";
    return Date.parse(expires_at) < Date.now() ? (
        <Badge tone="warn">Expired</Badge>
    ) : (
        moment(expires_at)
    );
}

export function KeysPage(): VNode {
    const keys = useSome<Api["Key"]>("/v1/keys", 200);
    const [secret, setSecret] = useState<string>();

    function made(it: string): void {
        setSecret(it);
        keys.reload();
    }
    const row = (key: Api["Key"]): (VNode | string | null)[] => [
        <Named name={key.name ?? "Unnamed"} note={key.id} />,
        ROLE_NAMES[key.role],
        key.workspace ?? "All",
        key.user,
        expiry(key),
        <Remove
            action="Revoke"
            what={key.name ?? key.id}
            onConfirm={() => call("DELETE", path`/v1/keys/${key.id}`).then(keys.reload)}
        >
            It stops working at once, and so does every sign-in that came from it.
        </Remove>,
    ];
    return (
        <PageFrame
            title="Keys"
            about="For chat products, and for people who sign in here."
            actions={
                <DialogButton
                    kind="primary"
                    icon="plus"
                    dialog={(close) => <NewKey onMade={made} onClose={close} />}
                >
                    Make a key
                </DialogButton>
            }
        >
            <Card>
                <Loaded of={keys}>
                    {({ items }) => (
                        <Table
                            columns={["Key", "Role", "Workspace", "User", "Expires", ""]}
                            rows={items}
                            id={(it) => it.id}
                        >
                            {row}
                        </Table>
                    )}
                </Loaded>
                <More of={keys} />
            </Card>
            {secret && <NewKeyDialog secret={secret} onClose={() => setSecret(undefined)} />}
        </PageFrame>
    );
}
