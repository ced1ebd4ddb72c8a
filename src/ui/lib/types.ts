/* The API's documents. `make lint` derives them from schema/openapi.json. */
import type { components } from "openapi";

export type Api = components["schemas"];
export type Role = Api["Session"]["role"];
/* As a system administrator sees it. */
export type Config = Required<Api["Config"]>;
export interface Page<T> {
    items: T[];
    next_cursor: string | null;
}
