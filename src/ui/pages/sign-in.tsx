import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import { asProblem, call, get, hasCode, Problem, session } from "../lib/api";
import { readAddress, useAddress } from "../lib/route";
import type { Api } from "../lib/types";
import { Button } from "../components/controls";
import { TextField } from "../components/fields";
import { Form, required, useForm } from "../components/form";
import { Failure, Waiting } from "../components/layout";
import { toastFailure } from "../components/toast";
import { AppLayout } from "./app-layout";

type Me = Api["Session"];

function SignIn(props: { problem?: Problem; onDone: (me: Me) => void }): VNode {
    const form = useForm({ key: "" });
    useEffect(() => {
        document.title = "Sign in · Alcove";
    }, []);

    async function signIn({ key }: typeof form.values): Promise<void> {
        const body = { key: required("key", key).trim() };
        const me = await call<Me>("POST", "/v1/session", body).catch((error: unknown) => {
            const { code, message } = asProblem(error);
            throw new Problem(code, message, "key");
        });
        props.onDone(me);
    }
    return (
        <main class="centred-page">
            <div class="card">
                <img src="/ui/icon.svg" alt="" width="44" height="44" />
                <div>
                    <h1>Sign in to Alcove</h1>
                    <p class="muted">A computer for every conversation.</p>
                </div>
                {props.problem && <Failure problem={props.problem} />}
                <Form state={form} onSubmit={signIn}>
                    <TextField
                        name="key"
                        label="Key"
                        type="password"
                        autocomplete="current-password"
                        placeholder="alcove_…"
                    />
                    <Button kind="primary" busy={form.busy}>
                        Sign in
                    </Button>
                </Form>
                <p class="help">
                    No key? Open Alcove from your chat product, or ask a system administrator. The
                    first key is in <code>admin.key</code>, in the state directory.
                </p>
            </div>
        </main>
    );
}

interface SessionState {
    me?: Me;
    problem?: Problem;
}

/* Uses the link in the address, if there is one, and takes it out of the history. */
async function startSession(): Promise<SessionState> {
    const { parts, query } = readAddress();
    let problem: Problem | undefined;

    if (parts[0] === "sign-in") {
        try {
            return { me: await call<Me>("POST", "/v1/session", { link: parts[1] ?? "" }) };
        } catch (error) {
            problem = asProblem(error);
        } finally {
            location.replace(`#${query.get("next") ?? "/"}`);
        }
    }
    try {
        const me = await get<Me>("/v1/session");
        if (problem) toastFailure(problem);
        return { me };
    } catch (error) {
        const signedOut = hasCode(error, "key_required", "session_ended");
        return { problem: problem ?? (signedOut ? undefined : asProblem(error)) };
    }
}

export function SessionPage(): VNode {
    const [state, setState] = useState<SessionState>();
    const byLink = useAddress().parts[0] === "sign-in";
    const waiting = !state;

    useEffect(() => {
        session.onEnded = () =>
            setState({ problem: new Problem("session_ended", "Your sign-in has ended.") });
    }, []);
    useEffect(() => {
        if (waiting) void startSession().then(setState);
    }, [waiting]);
    useEffect(() => {
        if (byLink) setState(undefined);
    }, [byLink]);

    async function signOut(): Promise<void> {
        await call("DELETE", "/v1/session").catch((error: unknown) => {
            if (asProblem(error).members.status !== 401) throw error;
        });
        location.hash = "/";
        setState({});
    }

    if (!state) return <Waiting />;
    if (state.me) return <AppLayout me={state.me} onSignOut={signOut} />;
    return <SignIn problem={state.problem} onDone={(me) => setState({ me })} />;
}
