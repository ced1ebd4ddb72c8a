/* The OpenAPI document, from which forms take all that the daemon's tables say of a setting. */
import { get } from "./api";
import { capital } from "./format";
import { useLoad, type Loading } from "./hooks";

export interface Group {
    order: number;
    title: string;
    page?: string;
    hint?: string;
}

export interface Schema {
    $ref?: string;
    anyOf?: Schema[];
    type?: string | string[];
    enum?: string[];
    minimum?: number;
    maximum?: number;
    default?: unknown;
    writeOnly?: boolean;
    items?: Schema;
    properties?: Record<string, Schema>;
    title?: string;
    description?: string;
    "x-hint"?: string;
    "x-placeholder"?: string;
    "x-choice-labels"?: string[];
    "x-group"?: Group;
    "x-order"?: number;
}

type Schemas = Record<string, Schema>;
let known: Schemas | undefined;
let request: Promise<Schemas> | undefined;

async function fetchSchemas(): Promise<Schemas> {
    request ??= get<{ components: { schemas: Schemas } }>("/openapi.json")
        .then(({ components }) => (known = components.schemas))
        .finally(() => (request = undefined));
    return request;
}

/* Follows references, and drops the `null` that only stands for the default. */
function resolve(schemas: Schemas, schema: Schema): Schema {
    const { $ref, anyOf, ...own } = schema;
    const inner = $ref ? schemas[$ref.slice($ref.lastIndexOf("/") + 1)] : anyOf?.[0];
    if (inner) return { ...resolve(schemas, inner), ...own };
    const members = Object.entries(own.properties ?? {});
    return {
        ...own,
        type: Array.isArray(own.type) ? own.type[0] : own.type,
        items: own.items && resolve(schemas, own.items),
        properties:
            own.properties &&
            Object.fromEntries(members.map(([name, member]) => [name, resolve(schemas, member)])),
    };
}

/* Only the first call waits for the document. */
export function useSchema(name: string): Loading<Schema> {
    const loading = useLoad(name, async () =>
        resolve(known ?? (await fetchSchemas()), { $ref: name }),
    );
    return { ...loading, data: loading.data ?? (known && resolve(known, { $ref: name })) };
}

export function memberOf(schema: Schema, name: string): Schema {
    return schema.properties?.[name] ?? {};
}

/* The languages that code may have. There are none until the document has come. */
export function useLanguages(): [id: string, label: string][] {
    const names = useSchema("RunRequestInput").data?.properties?.language?.enum ?? [];
    return names.map((name) => [name, capital(name)]);
}

/* Its members, in the order of a form. */
export function membersOf(schema: Schema): [name: string, member: Schema][] {
    return Object.entries(schema.properties ?? {}).sort(
        ([, a], [, b]) =>
            (a["x-group"]?.order ?? 0) - (b["x-group"]?.order ?? 0) ||
            (a["x-order"] ?? 0) - (b["x-order"] ?? 0),
    );
}

export function withOnly(schema: Schema, keep: (name: string, member: Schema) => boolean): Schema {
    const members = membersOf(schema).filter(([name, member]) => keep(name, member));
    return { ...schema, properties: Object.fromEntries(members) };
}

/* Each group in order, with a schema of the members that are in it. */
export function groupsOf(schema: Schema): (Group & { schema: Schema })[] {
    const groups = membersOf(schema).flatMap(([, member]) => member["x-group"] ?? []);
    return [...new Map(groups.map((it) => [it.order, it])).values()].map((group) => ({
        ...group,
        schema: withOnly(schema, (_, member) => member["x-group"]?.order === group.order),
    }));
}

export function choiceLabel(schema: Schema, choice: string): string {
    return schema["x-choice-labels"]?.[schema.enum?.indexOf(choice) ?? -1] ?? choice;
}

/* In the table's order, which decides the mistake that the API reports first. */
export function defaultsOf(schema: Schema): Record<string, unknown> {
    return Object.fromEntries(
        Object.entries(schema.properties ?? {}).map(([name, member]) => [
            name,
            member.properties ? defaultsOf(member) : member.default,
        ]),
    );
}

/* What a form for these settings edits of a document. */
export function valuesOf(
    schema: Schema,
    doc: Record<string, unknown> = {},
): Record<string, unknown> {
    return Object.fromEntries(membersOf(schema).map(([name]) => [name, doc[name]]));
}
