import type { VNode } from "preact";
import { call, ONLY_IF_NEW, path } from "../lib/api";
import { useAll } from "../lib/hooks";
import { useRoute } from "../lib/route";
import { useSchema } from "../lib/schema";
import type { Api } from "../lib/types";
import { FormDialog, DialogButton, Remove } from "../components/dialog";
import { TextField } from "../components/fields";
import { required, taken, useForm } from "../components/form";
import { Badge, Card, Empty, Loaded, Named, PageFrame, Table } from "../components/layout";
import { SchemaFields } from "../components/schema-fields";

type Model = Api["InstallerModel"];

function Edit(props: {
    url: string;
    known?: Model;
    onSaved: () => void;
    onClose: () => void;
}): VNode {
    const { known } = props;
    const schema = useSchema("InstallerModelInput");
    const form = useForm({ ...known });

    async function save(values: typeof form.values): Promise<void> {
        const url = props.url + path`/${required("id", values.id)}`;
        await call("PUT", url, values, known ? {} : ONLY_IF_NEW).catch(taken("id"));
        props.onSaved();
    }
    return (
        <FormDialog
            title={known ? "Edit installer model" : "Add an installer model"}
            wide
            form={form}
            action="Save"
            onSubmit={save}
            onClose={props.onClose}
        >
            <div class="columns">
                <TextField
                    name="id"
                    label="Id"
                    disabled={!!known}
                    help="What installations call it."
                />
                <Loaded of={schema}>{(it) => <SchemaFields schema={it} />}</Loaded>
            </div>
        </FormDialog>
    );
}

export function InstallersPage(): VNode {
    const url = `${useRoute().base}/installer-models`;
    const models = useAll<Model>(url);
    const edit = (known?: Model) => (close: () => void) => (
        <Edit url={url} known={known} onSaved={models.reload} onClose={close} />
    );
    const row = (it: Model): (VNode | string | undefined)[] => [
        <Named name={it.id} note={it.model} />,
        it.endpoint,
        it.has_key ? <Badge tone="good">Set</Badge> : <Badge>Not set</Badge>,
        <>
            <DialogButton label={`Edit ${it.id}`} dialog={edit(it)}>
                Edit
            </DialogButton>
            <Remove
                action="Delete"
                what={it.id}
                onConfirm={() => call("DELETE", url + path`/${it.id}`).then(models.reload)}
            >
                The skills that it has installed stay.
            </Remove>
        </>,
    ];
    const empty = (
        <Empty
            icon="model"
            title="No installer models"
            about="Without one, an install fetches only the packages that a skill declares."
        />
    );
    return (
        <PageFrame
            title="Installer models"
            about="A model can read a skill's instructions, and install what they ask for."
            actions={
                <DialogButton kind="primary" icon="plus" dialog={edit()}>
                    Add a model
                </DialogButton>
            }
        >
            <Card>
                <Loaded of={models}>
                    {(all) => (
                        <Table
                            columns={["Model", "Endpoint", "Key", ""]}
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
