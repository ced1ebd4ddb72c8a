import type { VNode } from "preact";
import { call, ONLY_IF_NEW, path, withQuery } from "../lib/api";
import { moment, sentence } from "../lib/format";
import { useAll, useGet, useSome } from "../lib/hooks";
import { useRoute } from "../lib/route";
import type { Api } from "../lib/types";
import { Panel } from "../panel/panel";
import { FormDialog, DialogButton, Remove } from "../components/dialog";
import { SelectField, TextField, type Choice } from "../components/fields";
import { required, taken, useForm } from "../components/form";
import { Card, Empty, Loaded, More, Notice, PageFrame, Status, Table } from "../components/layout";

function randomId(): string {
    const bytes = crypto.getRandomValues(new Uint8Array(6));
    return `chat-${Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("")}`;
}

function NewConversation({ onClose }: { onClose: () => void }): VNode {
    const { base, go } = useRoute();
    const configs = useAll<Api["Config"]>(`${base}/configs`).data ?? [];
    const form = useForm({ conversation: randomId(), config: null });

    async function make({ conversation, config }: typeof form.values): Promise<void> {
        const url = base + path`/conversations/${required("conversation", conversation)}`;
        await call("PUT", url, { config }, ONLY_IF_NEW).catch(taken("conversation"));
        go("conversations", conversation);
    }
    return (
        <FormDialog
            title="New conversation"
            form={form}
            action="Create"
            onSubmit={make}
            onClose={onClose}
        >
            <TextField name="conversation" label="Name" />
            <SelectField
                name="config"
                label="Configuration"
                help="What its sandbox is made of. The first run fixes it."
                choices={[["", "The usual one"], ...configs.map((it): Choice => [it.id, it.name])]}
            />
        </FormDialog>
    );
}

function List(): VNode {
    const { base, link } = useRoute();
    const list = useSome<Api["Conversation"]>(`${base}/conversations`, 50);
    const empty = (
        <Empty
            icon="chat"
            title="No conversations yet"
            about="Your chats appear here once they have run code. Start one to try the sandbox."
        />
    );
    return (
        <PageFrame
            title="Conversations"
            about="Each has a sandbox of its own."
            actions={
                <DialogButton
                    kind="primary"
                    icon="plus"
                    dialog={(close) => <NewConversation onClose={close} />}
                >
                    New conversation
                </DialogButton>
            }
        >
            <Card>
                <Loaded of={list}>
                    {({ items }) => (
                        <Table
                            columns={["Conversation", "Owner", "Sandbox", "Started", ""]}
                            rows={items}
                            id={(it) => it.id}
                            empty={empty}
                        >
                            {({ id, user, state, created_at }) => [
                                <a href={link("conversations", id)}>{id}</a>,
                                user,
                                <Status of={state} />,
                                moment(created_at),
                                <Remove
                                    action="Delete"
                                    what={id}
                                    onConfirm={() =>
                                        call("DELETE", base + path`/conversations/${id}`).then(
                                            list.reload,
                                        )
                                    }
                                >
                                    Its sandbox, runs and files are deleted for good.
                                </Remove>,
                            ]}
                        </Table>
                    )}
                </Loaded>
                <More of={list} />
            </Card>
        </PageFrame>
    );
}

function One({ id }: { id: string }): VNode {
    const { base, link } = useRoute();
    const url = base + path`/conversations/${id}`;
    const state = useGet<Api["Conversation"]>(url, 1000).data?.state ?? "none";
    const verdict = useGet<Api["DryRun"]>(withQuery(`${base}/dry-run`, { conversation: id })).data;
    return (
        <PageFrame
            title={id}
            back={{ href: link("conversations"), label: "Conversations" }}
            actions={
                <Status of={state}>
                    {state === "none" ? "No sandbox yet" : `Sandbox ${state}`}
                </Status>
            }
        >
            {verdict?.reason && <Notice tone="warn">{sentence(verdict.reason)}</Notice>}
            <Panel url={url} />
        </PageFrame>
    );
}

export function NoUser({ title }: { title: string }): VNode {
    return (
        <PageFrame title={title}>
            <Empty
                icon="key"
                title="This sign-in belongs to no user"
                about="This page is personal. Open Alcove from your chat product, or ask a system administrator for a key that names you."
            />
        </PageFrame>
    );
}

export function ConversationsPage({ args: [id] }: { args: string[] }): VNode {
    const { me } = useRoute();
    if (!me.user && me.role !== "system_admin") return <NoUser title="Conversations" />;
    return id ? <One id={id} /> : <List />;
}
