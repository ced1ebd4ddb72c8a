import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { call } from "../lib/api";
import { duration, sentence } from "../lib/format";
import type { Api } from "../lib/types";
import { Button } from "../components/controls";
import { TextField } from "../components/fields";
import { Form, useForm } from "../components/form";
import { Card, Named, Notice, Status, Table } from "../components/layout";

const STEP_NAMES: Record<string, string> = {
    driver: "Reach the driver",
    create: "Make a sandbox",
    run: "Run a script",
    network: "Check the network",
    delete: "Delete the sandbox",
};

function Result({ ok, steps }: Api["Verification"]): VNode {
    return (
        <>
            <Notice tone={ok ? "good" : "bad"}>{ok ? "It works." : "A step failed."}</Notice>
            <Table columns={["Step", "Result", "Time"]} rows={steps} id={(it) => it.name}>
                {({ name, detail, status, duration_ms }) => [
                    <Named name={STEP_NAMES[name] ?? name} note={detail && sentence(detail)} />,
                    <Status of={status} />,
                    duration(duration_ms),
                ]}
            </Table>
        </>
    );
}

export function Verification({ url }: { url: string }): VNode {
    const form = useForm({});
    const [result, setResult] = useState<Api["Verification"]>();

    async function check(route: string, body?: object): Promise<void> {
        setResult(undefined);
        setResult(await call<Api["Verification"]>("POST", `${url}/${route}`, body));
    }
    return (
        <Card
            title="Check that it works"
            about="A test asks whether the driver answers and has the template. A full verification also runs a script in a throwaway sandbox, and checks its network."
        >
            <Form state={form} onSubmit={(values) => check("verify", values)}>
                <TextField
                    name="url"
                    label="A link that it must reach"
                    placeholder="Optional"
                    help="Without one, no connection leaves the server."
                />
                <div class="actions">
                    <Button onClick={() => check("test")}>Test</Button>
                    <Button kind="primary" busy={form.busy}>
                        Verify fully
                    </Button>
                </div>
            </Form>
            <div class="stack" role="status">
                {result && <Result {...result} />}
            </div>
        </Card>
    );
}
