import type { VNode } from "preact";
import { call } from "../lib/api";
import { useGet } from "../lib/hooks";
import { usePlace } from "../lib/place";
import type { Api } from "../lib/types";
import { Button, Switch } from "../parts/controls";
import { ListField } from "../parts/fields";
import { Form, useForm } from "../parts/form";
import { Card, Loaded, Notice, PageFrame } from "../parts/layout";
import { toast } from "../parts/toast";

function Channels({ url, features }: { url: string; features: Api["Features"] }): VNode {
    const form = useForm({ code_channels: features.code_channels });
    const save = (values: object): Promise<void> =>
        call("PATCH", url, values).then(() => toast("The channels are saved."));
    return (
        <Form state={form} onSubmit={save}>
            <fieldset class="stack" disabled={features.locked}>
                <ListField
                    name="code_channels"
                    label="Channels that may run code"
                    rows={4}
                    help="One a line. `account` is people who are signed in; a chat product may also name `api`, `widget`, `teams` or its own."
                />
                <div class="actions">
                    <Button busy={form.busy}>Save channels</Button>
                </div>
            </fieldset>
        </Form>
    );
}

export function FeaturesPage(): VNode {
    const { base, me, link } = usePlace();
    const url = `${base}/features`;
    const features = useGet<Api["Features"]>(url);
    return (
        <PageFrame title="Features" about="What the agents of this workspace may do.">
            <Loaded of={features}>
                {(it) => (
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
                                label="Run code"
                                help="Agents run code and skills in a sandbox, to analyse files and to make charts and documents. While it is off, existing files stay readable."
                                on={it.effective}
                                disabled={it.locked}
                                onChange={(run_code) =>
                                    call("PATCH", url, { run_code }).then(features.reload)
                                }
                            />
                        </Card>
                        <Card>
                            <Channels url={url} features={it} />
                        </Card>
                    </>
                )}
            </Loaded>
        </PageFrame>
    );
}
