/* The panel alone, for a chat product's frame. Its token reaches one conversation. */
import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import { call, get, path, session } from "../lib/api";
import { useLoad } from "../lib/hooks";
import { useAddress } from "../lib/route";
import { readStored, writeStored } from "../lib/storage";
import type { Api } from "../lib/types";
import { Empty, Loaded } from "../components/layout";
import { Panel } from "./panel";

/* A link works once, so its token is kept for when the frame is loaded again. */
async function signIn(link: string): Promise<Api["Session"]> {
    session.token = readStored("sessionStorage", link);
    if (session.token) return get("/v1/session");
    const me = await call<Api["Session"]>("POST", "/v1/session", { link });
    session.token = me.token;
    if (me.token) writeStored("sessionStorage", link, me.token);
    return me;
}

function Linked({ link }: { link: string }): VNode {
    const me = useLoad(link, () => signIn(link));
    const [ended, setEnded] = useState(false);
    useEffect(() => {
        session.onEnded = () => setEnded(true);
    }, []);

    if (ended || me.problem?.members.status === 401 || (me.data && !me.data.conversation))
        return (
            <Empty
                icon="lock"
                title="This link no longer works"
                about="Open the panel again from your chat."
            />
        );
    return (
        <Loaded of={me}>
            {({ workspace, conversation }) => (
                <Panel
                    url={path`/v1/workspaces/${workspace ?? ""}/conversations/${conversation ?? ""}`}
                />
            )}
        </Loaded>
    );
}

export function Embedded(): VNode {
    const link = useAddress().parts[1] ?? "";
    return (
        <main class="embedded">
            <Linked key={link} link={link} />
        </main>
    );
}
