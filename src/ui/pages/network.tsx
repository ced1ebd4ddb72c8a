import type { VNode } from "preact";
import { call, get } from "../lib/api";
import { both, useLoad } from "../lib/hooks";
import { useRoute } from "../lib/route";
import { membersOf, useSchema, type Schema } from "../lib/schema";
import type { Api, Config } from "../lib/types";
import { Button, Switch } from "../components/controls";
import { Form, useForm } from "../components/form";
import { Card, Loaded, PageFrame } from "../components/layout";
import { NetworkFields } from "../components/network-fields";
import { toast } from "../components/toast";

type Policy = Api["NetworkPolicy"];

const CLOSED: Policy = {
    default: "deny",
    allow: [],
    deny: [],
    wildcards_reach_private: false,
    http_rules: [],
};

interface Props {
    url: string;
    field: string;
    schema: Schema;
    stored: Policy | null;
    /* A policy to begin with, where none is set. */
    start: Policy;
}

function PolicyCard({ url, field, schema, stored, start }: Props): VNode {
    const { workspace } = useRoute();
    const { title, hint } = schema["x-group"] ?? {};
    const about = hint?.replace("{workspace}", () => workspace.name ?? workspace.id);
    const otherwise = schema["x-placeholder"];
    const form = useForm({ [field]: stored });
    const own = !!form.values[field];
    const save = (values: object): Promise<void> =>
        call("PATCH", url, values).then(() => toast("The network policy is saved."));
    return (
        <Card title={title} about={about}>
            <Form state={form} onSubmit={save}>
                {otherwise && (
                    <Switch
                        label="Set a policy here"
                        help={otherwise}
                        on={own}
                        onChange={(on) => form.set(field, on ? (stored ?? start) : null)}
                    />
                )}
                {own && <NetworkFields at={field} schema={schema} />}
                <div class="actions">
                    <Button busy={form.busy}>Save</Button>
                </div>
            </Form>
        </Card>
    );
}

/* The policies that a document has on this page. */
function policiesOf(url: string, schema: Schema, doc: object): Omit<Props, "start">[] {
    return membersOf(schema)
        .filter(([, member]) => member["x-group"]?.page === "Network")
        .map(([field, member]) => ({
            url,
            field,
            schema: member,
            stored: (doc as Record<string, Policy | undefined>)[field] ?? null,
        }));
}

const orderOf = ({ schema }: { schema: Schema }): number => schema["x-group"]?.order ?? 0;

export function NetworkPage(): VNode {
    const { base } = useRoute();
    const schemas = both(useSchema("SettingsInput"), useSchema("WorkspaceInput"));
    const loading = useLoad(base, () =>
        Promise.all([
            get<Api["Settings"]>("/v1/settings"),
            get<Api["Workspace"]>(base),
            /* The server may have the system default turned off. */
            get<Config>(`${base}/configs/system-default`).then(
                /* Added headers have values that can't be read, so rules are not copied. */
                ({ network }): Policy => ({ ...network, http_rules: [] }),
                () => CLOSED,
            ),
        ]),
    );
    return (
        <PageFrame
            title="Network"
            about="What the system default and the server may reach. Other configurations have their own policies."
        >
            <Loaded of={both(loading, schemas)}>
                {([[company, here, start], [companySchema, hereSchema]]) =>
                    [
                        ...policiesOf("/v1/settings", companySchema, company),
                        ...policiesOf(base, hereSchema, here),
                    ]
                        .sort((a, b) => orderOf(a) - orderOf(b))
                        .map((it) => <PolicyCard key={orderOf(it)} {...it} start={start} />)
                }
            </Loaded>
        </PageFrame>
    );
}
