import type { VNode } from "preact";
import { call, path } from "../lib/api";
import { bytes, count, duration, sentence } from "../lib/format";
import { both, useAll, useGet } from "../lib/hooks";
import { useRoute } from "../lib/route";
import { choiceLabel, memberOf, useSchema, type Schema } from "../lib/schema";
import type { Api, Config } from "../lib/types";
import { Button } from "../components/controls";
import { Confirm, Dialog, DialogButton, Remove } from "../components/dialog";
import {
    Badge,
    Empty,
    Facts,
    Loaded,
    Notice,
    PageFrame,
    Status,
    Table,
} from "../components/layout";
import { describeNetwork } from "../components/network-fields";
import { ConfigEditor } from "./config-edit";

export function StopSandbox(props: { url: string; name: string; onDone: () => void }): VNode {
    const confirm = (close: () => void): VNode => (
        <Confirm
            title={`Stop the sandbox of ${props.name}?`}
            action="Stop"
            onConfirm={() => call("POST", `${props.url}/stop`).then(props.onDone)}
            onClose={close}
        >
            Its programs end. Its files stay, and the next run starts it again.
        </Confirm>
    );
    return (
        <DialogButton label={`Stop ${props.name}`} dialog={confirm}>
            Stop
        </DialogButton>
    );
}

function Instances({ url }: { url: string }): VNode {
    const { base, link } = useRoute();
    const instances = useGet<Api["Instances"]>(`${url}/instances?limit=1000`);
    const empty = (
        <Empty icon="box" title="No instances" about="No conversation holds a sandbox of it." />
    );
    return (
        <Loaded of={instances}>
            {({ items, agents, next_cursor }) => (
                <>
                    <Table
                        columns={["Conversation", "Owner", "Agent", "State", ""]}
                        rows={items}
                        id={(it) => it.conversation}
                        empty={empty}
                    >
                        {({ conversation, user, agent, state }) => [
                            <a href={link("conversations", conversation)}>{conversation}</a>,
                            user,
                            agent,
                            <Status of={state} />,
                            state !== "stopped" && (
                                <StopSandbox
                                    url={base + path`/conversations/${conversation}`}
                                    name={conversation}
                                    onDone={instances.reload}
                                />
                            ),
                        ]}
                    </Table>
                    {next_cursor && (
                        <Notice>These are the first 1,000. The inspector has all.</Notice>
                    )}
                    <Facts of={{ "Agents that use it": agents.join(", ") || "None" }} />
                </>
            )}
        </Loaded>
    );
}

interface CardProps {
    config: Config;
    schema: Schema;
    onChange: () => void;
}

function ConfigCard({ config, schema, onChange }: CardProps): VNode {
    const { base, go } = useRoute();
    const { id, name, resources, read_only } = config;
    const url = base + path`/configs/${id}`;
    const size = `${count(resources.cpu_cores, "core")}, ${bytes(resources.memory_mb * 2 ** 20)}`;
    const instances = (close: () => void): VNode => (
        <Dialog title={`Instances of ${name}`} wide onClose={close}>
            <Instances url={url} />
        </Dialog>
    );
    return (
        <section class="card" aria-label={name}>
            <div class="heading">
                <div>
                    <h3>{name}</h3>
                    <code class="help">{id}</code>
                </div>
                {read_only ? (
                    <Badge>Read-only</Badge>
                ) : (
                    <Remove
                        action="Delete"
                        what={name}
                        onConfirm={() => call("DELETE", url).then(onChange)}
                    >
                        Its skills and secrets go with it, and its conversations and agents run no
                        more code.
                    </Remove>
                )}
            </div>
            <Facts
                of={{
                    Template: config.template,
                    ...(config.type === "local"
                        ? { Size: size }
                        : { Service: config.connection?.url ?? "Set on the server" }),
                    Network: describeNetwork(config.network),
                    "Time limit": duration(config.timeout_s * 1000),
                    "Asks first": choiceLabel(memberOf(schema, "approval"), config.approval),
                }}
            />
            {config.warnings.map((warning) => (
                <Notice key={warning} tone="warn">
                    {sentence(warning)}
                </Notice>
            ))}
            <div class="actions foot">
                <Button onClick={() => go("configs", "edit", id)}>
                    {read_only ? "View" : "Edit"}
                </Button>
                <Button onClick={() => go("configs", "check", id)}>Check</Button>
                <DialogButton dialog={instances}>Instances</DialogButton>
            </div>
        </section>
    );
}

function List(): VNode {
    const { base, go } = useRoute();
    const configs = useAll<Config>(`${base}/configs`);
    const described = useSchema("ConfigInput");
    const group = (schema: Schema, all: Config[], type: string): VNode => (
        <section key={type} class="stack">
            <h2>{choiceLabel(memberOf(schema, "type"), type)}</h2>
            <div class="grid">
                {all
                    .filter((it) => it.type === type)
                    .map((it) => (
                        <ConfigCard
                            key={it.id}
                            config={it}
                            schema={schema}
                            onChange={configs.reload}
                        />
                    ))}
            </div>
        </section>
    );
    return (
        <PageFrame
            title="Configurations"
            about="What this workspace's sandboxes are made of."
            actions={
                <Button kind="primary" icon="plus" onClick={() => go("configs", "new")}>
                    Add a configuration
                </Button>
            }
        >
            <Loaded of={both(configs, described)}>
                {([all, schema]) =>
                    all.length ? (
                        [...new Set(all.map((it) => it.type))].map((type) =>
                            group(schema, all, type),
                        )
                    ) : (
                        <Empty
                            icon="box"
                            title="No configurations"
                            about="No code runs here until there is one."
                        />
                    )
                }
            </Loaded>
        </PageFrame>
    );
}

export function ConfigsPage({ args: [verb, id] }: { args: string[] }): VNode {
    return verb ? <ConfigEditor id={id} checking={verb === "check"} /> : <List />;
}
