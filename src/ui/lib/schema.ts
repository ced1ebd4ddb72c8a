/* The OpenAPI document, from which forms take each field's type, default and explanation. */
import { get } from "./api";
import { useLoad, type Loading } from "./hooks";

export interface Schema {
    $ref?: string;
    anyOf?: Schema[];
    type?: string | string[];
    enum?: string[];
    description?: string;
    default?: unknown;
    writeOnly?: boolean;
    properties?: Record<string, Schema>;
}

type Schemas = Record<string, Schema>;
let known: Schemas | undefined;

/* Follows references, and drops the `null` that only stands for the default. */
function resolve(schemas: Schemas, schema: Schema): Schema {
    const { $ref, anyOf, ...own } = schema;
    const inner = $ref ? schemas[$ref.slice($ref.lastIndexOf("/") + 1)] : anyOf?.[0];
    if (inner) return { ...resolve(schemas, inner), ...own };
    const members = Object.entries(own.properties ?? {});
    return {
        ...own,
        type: Array.isArray(own.type) ? own.type[0] : own.type,
        properties:
            own.properties &&
            Object.fromEntries(members.map(([name, member]) => [name, resolve(schemas, member)])),
    };
}

export function useSchema(name: string): Loading<Schema> {
    return useLoad(name, async () => {
        known ??= (await get<{ components: { schemas: Schemas } }>("/openapi.json")).components
            .schemas;
        return resolve(known, { $ref: name });
    });
}

export function defaultsOf(schema: Schema): Record<string, unknown> {
    const members = Object.entries(schema.properties ?? {});
    return Object.fromEntries(
        members.map(([name, member]) => [
            name,
            member.properties ? defaultsOf(member) : member.default,
        ]),
    );
}
