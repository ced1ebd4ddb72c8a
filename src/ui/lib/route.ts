/* Where the person is: the address's fragment, and the workspace that it names. */
import { createContext } from "preact";
import { useContext, useLayoutEffect, useState } from "preact/hooks";
import type { Api } from "./types";

export interface Address {
    parts: string[];
    query: URLSearchParams;
}

/* "." and ".." are no ids, and in a call's path they would lead to another route. */
function decode(part: string): string {
    try {
        return decodeURIComponent(part).replace(/^\.\.?$/, "");
    } catch {
        return part;
    }
}

export function readAddress(): Address {
    const [fragment = "", query] = location.hash.slice(1).split("?");
    return { parts: fragment.split("/").slice(1).map(decode), query: new URLSearchParams(query) };
}

export function useAddress(): Address {
    const [address, setAddress] = useState(readAddress);
    useLayoutEffect(() => {
        const update = (): void => setAddress(readAddress());
        addEventListener("hashchange", update);
        return () => removeEventListener("hashchange", update);
    }, []);
    return address;
}

export function linkTo(workspace: string, ...parts: string[]): string {
    return "#/" + ["w", workspace, ...parts].map(encodeURIComponent).join("/");
}

export interface Route {
    me: Api["Session"];
    workspace: Api["Workspace"];
    workspaces: Api["Workspace"][];
    /* The workspace's path in the API. */
    base: string;
    link: (...parts: string[]) => string;
    go: (...parts: string[]) => void;
    reloadWorkspaces: () => void;
}

export const RouteContext = createContext<Route | null>(null);

export function useRoute(): Route {
    const route = useContext(RouteContext);
    if (!route) throw new Error("This part needs a workspace.");
    return route;
}
