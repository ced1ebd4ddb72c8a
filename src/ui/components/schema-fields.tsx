/* Fields made from the OpenAPI document, so that a new setting needs no change here. */
import { Fragment, type VNode } from "preact";
import { choiceLabel, membersOf, type Schema } from "../lib/schema";
import {
    ListField,
    NumberField,
    RowsField,
    SelectField,
    SwitchField,
    TextField,
    type Choice,
    type FieldProps,
} from "./fields";

const UNITS: Record<string, string> = { s: "seconds", h: "hours", mb: "MB", cores: "cores" };

export function textsOf(schema: Schema): Omit<FieldProps, "name"> {
    return {
        label: schema.title ?? "",
        help: schema["x-hint"] ?? schema.description,
        placeholder: schema["x-placeholder"],
    };
}

/* The placeholder names the choice of none. */
export function choicesOf(schema: Schema): Choice[] {
    const none = schema["x-placeholder"];
    const choices = (schema.enum ?? []).map((it): Choice => [it, choiceLabel(schema, it)]);
    return none ? [["", none], ...choices] : choices;
}

function SchemaNumber({ schema, ...field }: FieldProps & { schema: Schema }): VNode {
    return (
        <NumberField
            {...field}
            unit={UNITS[field.name.slice(field.name.lastIndexOf("_") + 1)]}
            placeholder={field.placeholder ?? JSON.stringify(schema.default)}
            tooltip={`From ${schema.minimum ?? 0} to ${schema.maximum ?? Infinity}`}
        />
    );
}

export function SchemaField({ name, schema }: { name: string; schema: Schema }): VNode {
    const field = { name, ...textsOf(schema) };
    const { items } = schema;

    if (schema.properties) return <SchemaFields schema={schema} at={name} />;
    if (schema.enum) return <SelectField {...field} choices={choicesOf(schema)} />;
    if (schema.type === "boolean") return <SwitchField {...field} />;
    if (items?.properties)
        return (
            <RowsField {...field} noun="item" blank={{}}>
                {(at) => <SchemaFields schema={items} at={at} />}
            </RowsField>
        );
    if (items) return <ListField {...field} rows={items.enum ? 3 : 4} />;
    if (schema.type === "number" || schema.type === "integer")
        return <SchemaNumber {...field} schema={schema} />;
    if (schema.writeOnly)
        return <TextField {...field} type="password" keeps placeholder="Unchanged" />;
    return <TextField {...field} />;
}

/* By name, the members that need more than their type's usual control. */
export type Controls = Record<string, (field: FieldProps, schema: Schema) => VNode>;

interface Props {
    schema: Schema;
    /* The object's path in the form, unless it is the whole document. */
    at?: string;
    controls?: Controls;
}

export function SchemaFields({ schema, at, controls }: Props): VNode {
    return (
        <>
            {membersOf(schema).map(([key, member]) => {
                const name = at ? `${at}.${key}` : key;
                return (
                    <Fragment key={key}>
                        {controls?.[key]?.({ name, ...textsOf(member) }, member) ?? (
                            <SchemaField name={name} schema={member} />
                        )}
                    </Fragment>
                );
            })}
        </>
    );
}
