/* A run that waits for the person. Everything that it would be given is shown, and whole. */
import type { VNode } from "preact";
import { call } from "../lib/api";
import { clock, reveal } from "../lib/format";
import { useNow } from "../lib/hooks";
import type { Api } from "../lib/types";
import { Button } from "../components/controls";
import { Icon } from "../components/icons";
import { Facts } from "../components/layout";
import { TextBox } from "../components/text";

interface Props {
    url: string;
    approval: Api["Approval"];
    onChange: () => void;
}

function exact(label: string, lines: string[] = []): VNode | null {
    const text = reveal(lines.join("\n"));
    return text ? <TextBox label={label} kind="whole" text={text} /> : null;
}

export function ApprovalCard({ url, approval, onChange }: Props): VNode {
    const left = Date.parse(approval.expires_at) - useNow(true);
    const variables = Object.entries(approval.env ?? {});
    const decide = (decision: string) => (): Promise<unknown> =>
        call("POST", `${url}/approval?wait_s=0`, { decision }).finally(onChange);
    return (
        <article class="card approval" aria-label="Approval">
            <h2>
                <Icon name="alert" /> Allow this to run?
            </h2>
            <ul>
                {approval.reasons.map((reason) => (
                    <li key={reason}>{reveal(reason)}</li>
                ))}
            </ul>
            {exact("Command", [approval.command])}
            <Facts
                of={{
                    Language: approval.language,
                    Skill: approval.skill && reveal(approval.skill),
                    Folder: approval.cwd && reveal(approval.cwd),
                    Arguments: exact(
                        "Arguments",
                        approval.args?.map((it) => JSON.stringify(it)),
                    ),
                    Variables: exact(
                        "Variables",
                        variables.map(([name, it]) => `${name}=${JSON.stringify(it)}`),
                    ),
                    Input: exact("Input", [approval.stdin ?? ""]),
                }}
            />
            <div class="actions">
                <Button kind="primary" icon="check" onClick={decide("approve")}>
                    Approve
                </Button>
                <Button onClick={decide("deny")}>Deny</Button>
                <span class="help">Denied in {clock(left)} if nobody answers.</span>
            </div>
        </article>
    );
}
