/* Fields made from the OpenAPI document, so that a new setting needs no change here. */
import type { VNode } from "preact";
import { words } from "../lib/format";
import type { Schema } from "../lib/schema";
import { ListField, NumberField, SelectField, SwitchField, TextField, type Choice } from "./fields";

/* Where a field's own name, less its unit, would not do. */
const LABELS: Record<string, string> = {
    timeout_s: "Time limit",
    skill_timeout_s: "Time limit of a skill",
    max_runs_per_turn: "Runs in a turn",
    ttl_s: "Pause when idle for",
    busy_ttl_s: "Let programs compute unattended for",
    idle_reclaim_s: "Stop when idle for",
    delete_paused_after_h: "Delete the disk after",
    terminal_idle_s: "Close a terminal after",
    end_processes_with_turn: "End processes with their turn",
    approval: "Ask before running",
    approval_timeout_s: "Wait for approval for",
    skill_rollout: "Changed skills reach",
    answer_timeout_s: "Time limit of an answer",
    max_steps: "Most steps",
    "connection.url": "Address",
    "connection.key": "API key",
    "connection.sandbox_url": "Address of its sandboxes",
    "connection.timeout_s": "Give up after",
    "connection.confirm_network": "Check its network rules",
    "resources.cpu_cores": "Processor",
    "persistent_workspace.enabled": "Keep /workspace",
    "persistent_workspace.on_idle": "When idle",
    "persistent_workspace.idle_s": "Idle after",
    "persistent_workspace.desktop_idle_s": "With a desktop, idle after",
};

export const CHOICE_LABELS: Record<string, string> = {
    local: "On this server",
    e2b: "E2B-compatible service",
    never: "Never",
    risky: "Risky commands",
    always: "Every command",
    next_turn: "The next turn",
    new_conversations: "New conversations only",
    destroy: "Free the sandbox",
    pause: "Pause the sandbox",
};

const UNITS: Record<string, string> = { s: "seconds", h: "hours", mb: "MB", cores: "cores" };

export function SchemaField({ name, schema }: { name: string; schema: Schema }): VNode {
    const last = name.slice(name.lastIndexOf(".") + 1);
    const unit = UNITS[last.slice(last.lastIndexOf("_") + 1)];
    const label = LABELS[name] ?? words(unit ? last.slice(0, last.lastIndexOf("_")) : last);
    const shared = { name, label, help: schema.description };

    if (schema.properties) return <SchemaFields schema={schema} under={`${name}.`} />;
    if (schema.enum) {
        const choices = schema.enum.map((it): Choice => [it, CHOICE_LABELS[it] ?? words(it)]);
        return <SelectField {...shared} choices={choices} />;
    }
    if (schema.type === "boolean") return <SwitchField {...shared} />;
    if (schema.type === "array") return <ListField {...shared} rows={3} />;
    if (schema.type === "number" || schema.type === "integer")
        return <NumberField {...shared} unit={unit} placeholder={JSON.stringify(schema.default)} />;
    if (schema.writeOnly)
        return <TextField {...shared} type="password" keeps placeholder="Unchanged" />;
    return <TextField {...shared} />;
}

interface Props {
    schema: Schema;
    /* All of its fields by default. */
    names?: string[];
    under?: string;
}

export function SchemaFields({ schema, names, under = "" }: Props): VNode {
    const all = schema.properties ?? {};
    return (
        <>
            {(names ?? Object.keys(all)).map(
                (name) =>
                    all[name] && <SchemaField key={name} name={under + name} schema={all[name]} />,
            )}
        </>
    );
}
