import type { VNode } from "preact";
import { count } from "../lib/format";
import type { Api } from "../lib/types";
import { ListField, RowsField, SelectField, SwitchField, TextField } from "./fields";
import { useField } from "./form";

export function describeNetwork(policy: Api["NetworkPolicy"]): string {
    if (policy.default === "none") return "None";
    if (policy.default === "allow_public") return "Every public address";
    return count(policy.allow.length, "allowed host");
}

function RuleFields({ at }: { at: string }): VNode {
    return (
        <>
            <TextField name={`${at}.host`} label="Host" mono placeholder="api.example.com" />
            <SelectField
                name={`${at}.action`}
                label="Action"
                choices={[
                    ["", "Only add headers"],
                    ["allow", "Allow"],
                    ["deny", "Deny"],
                ]}
            />
            <ListField name={`${at}.methods`} label="Methods" placeholder="All" />
            <TextField name={`${at}.path`} label="Path" mono placeholder="All, or /v1/*" />
            <RowsField name={`${at}.headers`} label="Headers to add" noun="header" blank={{}}>
                {(header) => (
                    <>
                        <TextField name={`${header}.name`} label="Header" mono />
                        <TextField
                            name={`${header}.value`}
                            label="Value"
                            type="password"
                            keeps
                            placeholder="Unchanged"
                        />
                    </>
                )}
            </RowsField>
        </>
    );
}

export function NetworkFields({ at }: { at: string }): VNode {
    const offline = useField(`${at}.default`).value === "none";
    return (
        <>
            <SelectField
                name={`${at}.default`}
                label="Reach"
                help="Private and metadata addresses are not public."
                choices={[
                    ["deny", "Only the allowed hosts"],
                    ["allow_public", "Every public address, and the allowed hosts"],
                    ["none", "No network at all"],
                ]}
            />
            <div class="stack" hidden={offline}>
                <div class="columns">
                    <ListField
                        name={`${at}.allow`}
                        label="Allowed hosts"
                        rows={4}
                        help="One a line: a name, `*.example.com`, an address or a range."
                    />
                    <ListField
                        name={`${at}.deny`}
                        label="Denied addresses"
                        rows={4}
                        help="Addresses and ranges that are never reached, whatever is allowed."
                    />
                </div>
                <SwitchField
                    name={`${at}.wildcards_reach_private`}
                    label="Wildcards may reach private addresses"
                    help="Turn it on for a wildcard over the company's own hosts."
                />
                <RowsField
                    name={`${at}.http_rules`}
                    label="HTTP rules"
                    noun="rule"
                    blank={{ action: "allow" }}
                    help="They narrow an allowed host by method and path, or add headers that code never sees. The first match decides."
                >
                    {(rule) => <RuleFields at={rule} />}
                </RowsField>
            </div>
        </>
    );
}
