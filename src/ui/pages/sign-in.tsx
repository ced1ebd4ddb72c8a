import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import { asProblem, call, get, hasCode, Problem, session } from "../lib/api";
import { readAddress, useAddress } from "../lib/place";
import type { Api } from "../lib/types";
import { Button } from "../parts/controls";
import { TextField } from "../parts/fields";
import { Form, required, useForm } from "../parts/form";
import { Failure, Waiting } from "../parts/layout";
import { toastFailure } from "../parts/toast";
import { Shell } from "./shell";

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
        <main class="entrance">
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

interface Standing {
    me?: Me;
    problem?: Problem;
}

/* Uses the link in the address, if there is one, and takes it out of the history. */
async function enter(): Promise<Standing> {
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

export function Entrance(): VNode {
    const [standing, setStanding] = useState<Standing>();
    const byLink = useAddress().parts[0] === "sign-in";
    const waiting = !standing;

    useEffect(() => {
        session.onEnded = () =>
            setStanding({ problem: new Problem("session_ended", "Your sign-in has ended.") });
    }, []);
    useEffect(() => {
        if (waiting) void enter().then(setStanding);
    }, [waiting]);
    useEffect(() => {
        if (byLink) setStanding(undefined);
    }, [byLink]);

    async function signOut(): Promise<void> {
        await call("DELETE", "/v1/session").catch((error: unknown) => {
            if (asProblem(error).members.status !== 401) throw error;
        });
        location.hash = "/";
        setStanding({});
    }

    if (!standing) return <Waiting />;
    if (standing.me) return <Shell me={standing.me} onSignOut={signOut} />;
    return <SignIn problem={standing.problem} onDone={(me) => setStanding({ me })} />;
}
