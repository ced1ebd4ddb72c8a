import type { VNode } from "preact";
import { count } from "../lib/format";
import { memberOf, withOnly, type Schema } from "../lib/schema";
import type { Api } from "../lib/types";
import { ListField, RowsField, TextField, type FieldProps } from "./fields";
import { useField } from "./form";
import { SchemaField, SchemaFields, type Controls } from "./schema-fields";

export function describeNetwork(policy: Api["NetworkPolicy"]): string {
    if (policy.default === "none") return "None";
    if (policy.default === "allow_public") return "Every public address";
    return count(policy.allow.length, "allowed host");
}

const monospaced = (field: FieldProps): VNode => <TextField {...field} mono />;

const RULE_CONTROLS: Controls = {
    host: monospaced,
    methods: (field) => <ListField {...field} />,
    path: monospaced,
    headers: (field, { items = {} }) => (
        <RowsField {...field} noun="header" blank={{}}>
            {(at) => <SchemaFields schema={items} at={at} controls={{ name: monospaced }} />}
        </RowsField>
    ),
};

const POLICY_CONTROLS: Controls = {
    http_rules: (field, { items = {} }) => (
        <RowsField {...field} noun="rule" blank={{ action: "allow" }}>
            {(at) => <SchemaFields schema={items} at={at} controls={RULE_CONTROLS} />}
        </RowsField>
    ),
};

export function NetworkFields({ at, schema }: { at: string; schema: Schema }): VNode {
    const offline = useField(`${at}.default`).value === "none";
    const details = withOnly(schema, (name) => name !== "default");
    return (
        <>
            <SchemaField name={`${at}.default`} schema={memberOf(schema, "default")} />
            <div class="columns" hidden={offline}>
                <SchemaFields schema={details} at={at} controls={POLICY_CONTROLS} />
            </div>
        </>
    );
}
