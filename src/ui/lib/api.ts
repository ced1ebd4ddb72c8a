/* Calls to the public API, which is all that the pages use. */
import type { Page } from "./types";

export class Problem extends Error {
    constructor(
        readonly code: string,
        detail: string,
        readonly field = "",
        readonly members: Record<string, unknown> = {},
    ) {
        super(detail);
    }
}

export function asProblem(error: unknown): Problem {
    if (error instanceof Problem) return error;
    if (error instanceof TypeError)
        return new Problem("unreachable", "Alcove can't be reached. Check your connection.");
    return new Problem("unexpected", String(error));
}

export function hasCode(error: unknown, ...codes: string[]): boolean {
    return error instanceof Problem && codes.includes(error.code);
}

/* Another site may frame the panel, so it never sends the cookie. */
export const embedded = location.pathname === "/ui/panel";
export const session: { token?: string; onEnded?: () => void } = {};

/* A tag that percent-encodes each value: path`/v1/keys/${id}`. */
export function path(parts: TemplateStringsArray, ...ids: (string | number)[]): string {
    return String.raw(parts, ...ids.map(encodeURIComponent));
}

export function filePath(file: string): string {
    return file.split("/").map(encodeURIComponent).join("/");
}

type Query = Record<string, string | number | null | undefined>;

export function withQuery(url: string, query: Query): string {
    const pairs = Object.entries(query).flatMap(([name, value]) =>
        value ? [path`${name}=${value}`] : [],
    );
    return pairs.length ? url + (url.includes("?") ? "&" : "?") + pairs.join("&") : url;
}

interface Options {
    headers?: Record<string, string>;
    signal?: AbortSignal;
}

export const ONLY_IF_NEW: Options = { headers: { "If-None-Match": "*" } };

async function problemOf(response: Response): Promise<Problem> {
    const doc = (await response.json().catch(() => ({}))) as Record<string, string | undefined>;
    const detail = doc.detail ?? `The server answered with the status ${response.status}.`;
    return new Problem(doc.code ?? "unexpected", detail, doc.field, doc);
}

export async function send(
    method: string,
    url: string,
    body?: unknown,
    options: Options = {},
): Promise<Response> {
    const headers = new Headers({ "Alcove-Page": "1", ...options.headers });
    const raw = body instanceof Blob;

    if (session.token) headers.set("Authorization", `Bearer ${session.token}`);
    if (body !== undefined)
        headers.set("Content-Type", raw ? "application/octet-stream" : "application/json");
    const response = await fetch(url, {
        method,
        headers,
        body: raw ? body : JSON.stringify(body),
        credentials: embedded ? "omit" : "same-origin",
        signal: options.signal,
    });
    if (response.ok) return response;
    if (response.status === 401 && url !== "/v1/session") session.onEnded?.();
    throw await problemOf(response);
}

export async function call<T = unknown>(...request: Parameters<typeof send>): Promise<T> {
    const response = await send(...request);
    return (response.status === 204 ? undefined : await response.json()) as T;
}

export function get<T>(url: string, options?: Options): Promise<T> {
    return call<T>("GET", url, undefined, options);
}

/* With the options that keep a later edit from overwriting somebody else's. */
export async function getForEdit<T>(url: string): Promise<{ doc: T; guard: Options }> {
    const response = await send("GET", url);
    return { doc: (await response.json()) as T, guard: guardOf(response) };
}

export function guardOf(response: Response): Options {
    /* A proxy that compresses marks the tag as weak. */
    const tag = response.headers.get("ETag")?.replace(/^W\//, "");
    return tag ? { headers: { "If-Match": tag } } : {};
}

/* The first `most` items of a list, over as many pages as that takes. */
export async function getSome<T>(url: string, most: number): Promise<Page<T>> {
    const found: Page<T> = { items: [], next_cursor: null };
    do {
        const limit = Math.min(1000, most - found.items.length);
        const page = await get<Page<T>>(withQuery(url, { limit, cursor: found.next_cursor }));
        found.items.push(...page.items);
        found.next_cursor = page.next_cursor;
    } while (found.next_cursor && found.items.length < most);
    return found;
}

export async function getAll<T>(url: string): Promise<T[]> {
    return (await getSome<T>(url, Infinity)).items;
}

/* Server-sent events, by fetch() since EventSource can neither POST nor send a token. */
export async function* events(
    method: string,
    url: string,
    body?: unknown,
    signal?: AbortSignal,
): AsyncGenerator<{ name: string; data: unknown }> {
    const headers = { Accept: "text/event-stream" };
    const response = await send(method, url, body, { headers, signal });
    const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
    let rest = "";
    let name = "";

    try {
        for (let got = await reader?.read(); got?.value; got = await reader?.read()) {
            const lines = (rest + got.value).split("\n");
            rest = lines.pop() ?? "";
            for (const line of lines) {
                if (line.startsWith("event: ")) name = line.slice("event: ".length);
                if (!line.startsWith("data: ")) continue;
                const data = JSON.parse(line.slice("data: ".length)) as Record<string, string>;
                if (name === "error") throw new Problem(data.code ?? "", data.detail ?? "");
                yield { name, data };
            }
        }
    } finally {
        reader?.cancel().catch(() => undefined);
    }
}

export function socketUrl(ticketPath: string): string {
    return location.origin.replace(/^http/, "ws") + ticketPath;
}
