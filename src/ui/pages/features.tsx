import type { VNode } from "preact";
import { call } from "../lib/api";
import { both, useGet } from "../lib/hooks";
import { useRoute } from "../lib/route";
import { memberOf, useSchema, valuesOf, withOnly, type Schema } from "../lib/schema";
import type { Api } from "../lib/types";
import { Button, Switch } from "../components/controls";
import { Form, useForm } from "../components/form";
import { Card, Loaded, Notice, PageFrame } from "../components/layout";
import { SchemaFields, textsOf } from "../components/schema-fields";
import { toast } from "../components/toast";

interface Props {
    url: string;
    features: Api["Features"];
    schema: Schema;
}

function Channels({ url, features, schema }: Props): VNode {
    const form = useForm(valuesOf(schema, features));
    const save = (values: object): Promise<void> =>
        call("PATCH", url, values).then(() => toast("The channels are saved."));
    return (
        <Form state={form} onSubmit={save}>
            <fieldset class="stack" disabled={features.locked}>
                <SchemaFields schema={schema} />
                <div class="actions">
                    <Button busy={form.busy}>Save channels</Button>
                </div>
            </fieldset>
        </Form>
    );
}

export function FeaturesPage(): VNode {
    const { base, me, link } = useRoute();
    const url = `${base}/features`;
    const features = useGet<Api["Features"]>(url);
    const described = useSchema("FeaturesInput");
    return (
        <PageFrame title="Features" about="What the agents of this workspace may do.">
            <Loaded of={both(features, described)}>
                {([it, schema]) => (
                    <>
                        {it.locked && (
                            <Notice tone="warn">
                                The system administrators have turned code off for this workspace.{" "}
                                {me.role === "system_admin" ? (
                                    <a href={link("workspaces")}>Change that under Workspaces.</a>
                                ) : (
                                    "Ask one of them to turn it on."
                                )}
                            </Notice>
                        )}
                        <Card>
                            <Switch
                                {...textsOf(memberOf(schema, "run_code"))}
                                on={it.effective}
                                disabled={it.locked}
                                onChange={(run_code) =>
                                    call("PATCH", url, { run_code }).then(features.reload)
                                }
                            />
                        </Card>
                        <Card>
                            <Channels
                                url={url}
                                features={it}
                                schema={withOnly(schema, (name) => name !== "run_code")}
                            />
                        </Card>
                    </>
                )}
            </Loaded>
        </PageFrame>
    );
}
