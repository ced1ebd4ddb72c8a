import { hasCode } from "../lib/api";
import { useSome, type Listing, type Loading } from "../lib/hooks";
import type { Page } from "../lib/types";

/* A conversation is made by its first use, so until then its lists are empty. */
export function emptyIfNotFound<L extends Loading<Page<unknown>>>(list: L): L {
    if (!hasCode(list.problem, "conversation_not_found")) return list;
    return { ...list, problem: undefined, data: { items: [], next_cursor: null } };
}

export function useListing<T>(url: string, step: number, everyMs = 0): Listing<T> {
    return emptyIfNotFound(useSome<T>(url, step, everyMs));
}
