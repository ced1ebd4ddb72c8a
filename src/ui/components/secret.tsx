/* Secrets are set, replaced and removed, and never read. */
import type { VNode } from "preact";
import { call, path } from "../lib/api";
import type { Api } from "../lib/types";
import { FormDialog, DialogButton, Remove } from "./dialog";
import { ListField, TextField } from "./fields";
import { required, useForm } from "./form";
import { Badge, Named, Table } from "./layout";
import { toast } from "./toast";

interface Owner {
    /* The path of the secrets. */
    url: string;
    onChange: () => void;
}

type Key = Api["SkillKeyStatus"];

function SecretDialog(props: Owner & { known?: Key; onClose: () => void }): VNode {
    const { known } = props;
    const form = useForm({ name: known?.name, value: "", hosts: known?.hosts ?? null });

    async function save({ name, value, hosts }: typeof form.values): Promise<void> {
        const url = props.url + path`/${required("name", name?.trim())}`;
        await call("PUT", url, { value: required("value", value), hosts: hosts ?? [] });
        toast("The value is saved.");
        props.onChange();
    }
    return (
        <FormDialog
            title={known ? `Set ${known.name}` : "Add a value"}
            form={form}
            action="Save"
            onSubmit={save}
            onClose={props.onClose}
        >
            {!known && (
                <TextField name="name" label="Name" mono help="The variable that code reads." />
            )}
            <TextField
                name="value"
                label="Value"
                type="password"
                help="It is stored encrypted, masked in output, and never shown again."
            />
            <ListField
                name="hosts"
                label="Only for these hosts"
                placeholder="Optional: api.example.com"
                help="Code then gets a placeholder, and only these hosts get the value."
            />
        </FormDialog>
    );
}

export function AddSecret(props: Owner): VNode {
    return (
        <DialogButton icon="plus" dialog={(close) => <SecretDialog {...props} onClose={close} />}>
            Add a value
        </DialogButton>
    );
}

const SOURCES = {
    user_skill: "Set for this skill",
    user_config: "Set for all your runs",
    workspace: "Set by the workspace",
    config_env: "Set by the configuration",
};

interface TableProps extends Owner {
    keys: Key[];
    /* Which values are this owner's, rather than inherited. */
    own: Key["source"];
    empty: string;
}

export function SecretTable({ keys, own, empty, ...owner }: TableProps): VNode {
    function state(key: Key): VNode {
        if (!key.source) return <Badge tone={key.required ? "warn" : "plain"}>Not set</Badge>;
        return <Badge tone="good">{key.source === own ? "Set" : SOURCES[key.source]}</Badge>;
    }
    function note(key: Key): string {
        const bound = key.hosts.length > 0 && `Only for ${key.hosts.join(", ")}`;
        return [key.required && "Required", key.description, bound].filter(Boolean).join(" · ");
    }
    return (
        <Table
            columns={["Name", "State", ""]}
            rows={keys}
            id={(key) => key.name}
            empty={<p class="muted">{empty}</p>}
        >
            {(key) => [
                <Named name={<code>{key.name}</code>} note={note(key)} />,
                state(key),
                <>
                    <DialogButton
                        label={`${key.source === own ? "Replace" : "Set"} ${key.name}`}
                        dialog={(close) => <SecretDialog {...owner} known={key} onClose={close} />}
                    >
                        {key.source === own ? "Replace" : "Set"}
                    </DialogButton>
                    {key.source === own && (
                        <Remove
                            action="Remove"
                            what={key.name}
                            onConfirm={() =>
                                call("DELETE", owner.url + path`/${key.name}`).then(owner.onChange)
                            }
                        >
                            Runs no longer get this value.
                        </Remove>
                    )}
                </>,
            ]}
        </Table>
    );
}
