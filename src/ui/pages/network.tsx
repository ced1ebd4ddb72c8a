import type { VNode } from "preact";
import { call, get } from "../lib/api";
import { useLoad } from "../lib/hooks";
import { usePlace } from "../lib/place";
import type { Api, Config } from "../lib/types";
import { Button, Switch } from "../parts/controls";
import { Form, useForm } from "../parts/form";
import { Card, Loaded, PageFrame } from "../parts/layout";
import { NetworkFields } from "../parts/network-fields";
import { toast } from "../parts/toast";

type Policy = Api["NetworkPolicy"];

const CLOSED: Policy = {
    default: "deny",
    allow: [],
    deny: [],
    wildcards_reach_private: false,
    http_rules: [],
};

interface Props {
    title: string;
    about: string;
    url: string;
    field: string;
    stored: Policy | null;
    /* Where it may be unset: what then holds, and a policy to begin with. */
    otherwise?: { help: string; start: Policy };
}

function PolicyCard({ title, about, url, field, stored, otherwise }: Props): VNode {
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
                        help={otherwise.help}
                        on={own}
                        onChange={(on) => form.set(field, on ? (stored ?? otherwise.start) : null)}
                    />
                )}
                {own && <NetworkFields at={field} />}
                <div class="actions">
                    <Button busy={form.busy}>Save</Button>
                </div>
            </Form>
        </Card>
    );
}

export function NetworkPage(): VNode {
    const { base, workspace } = usePlace();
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
            <Loaded of={loading}>
                {([company, here, start]) => (
                    <>
                        <PolicyCard
                            title="The system default, in the company"
                            about="What its sandboxes reach in every workspace."
                            url="/v1/settings"
                            field="system_default_network"
                            stored={company.system_default_network}
                            otherwise={{
                                help: "Otherwise the server's configuration file decides.",
                                start,
                            }}
                        />
                        <PolicyCard
                            title="The system default, in this workspace"
                            about={`It takes the place of the company's in ${workspace.name ?? workspace.id}.`}
                            url={base}
                            field="system_default_network"
                            stored={here.system_default_network ?? null}
                            otherwise={{ help: "Otherwise it follows the company.", start }}
                        />
                        <PolicyCard
                            title="Links that the server downloads"
                            about="Where skills and attachments may be fetched from."
                            url="/v1/settings"
                            field="pull_network"
                            stored={company.pull_network}
                        />
                    </>
                )}
            </Loaded>
        </PageFrame>
    );
}
