import { useCallback, useEffect, useRef, useState } from "preact/hooks";
import { asProblem, get, getAll, getSome, type Problem } from "./api";
import type { Page } from "./types";

export interface Loading<T> {
    data?: T;
    problem?: Problem;
    reload: () => void;
}

/* Loads anew when `key` changes, and every `everyMs` while the page is seen. */
export function useLoad<T>(key: string, load: () => Promise<T>, everyMs = 0): Loading<T> {
    const [state, setState] = useState<{ key: string; data?: T; problem?: Problem }>({ key });
    const [round, setRound] = useState(0);
    const reload = useCallback(() => setRound((last) => last + 1), []);
    const latest = useRef(load);
    latest.current = load;

    useEffect(() => {
        let wanted = true;
        latest.current().then(
            (data) => wanted && setState({ key, data }),
            (error: unknown) =>
                wanted &&
                setState((last) => ({
                    key,
                    data: last.key === key ? last.data : undefined,
                    problem: asProblem(error),
                })),
        );
        return () => (wanted = false);
    }, [key, round]);

    useEffect(() => {
        if (!everyMs) return;
        const timer = setInterval(() => {
            if (document.hidden) return;
            clearInterval(timer); /* the answer starts the next wait */
            reload();
        }, everyMs);
        return () => clearInterval(timer);
    }, [state, everyMs, reload]);

    return state.key === key ? { ...state, reload } : { reload };
}

/* Has data once both have. */
export function both<A, B>(a: Loading<A>, b: Loading<B>): Loading<[A, B]> {
    return {
        data: a.data === undefined || b.data === undefined ? undefined : [a.data, b.data],
        problem: a.problem ?? b.problem,
        reload() {
            a.reload();
            b.reload();
        },
    };
}

export function useGet<T>(url: string, everyMs = 0): Loading<T> {
    return useLoad(url, () => get<T>(url), everyMs);
}

export function useAll<T>(url: string, everyMs = 0): Loading<T[]> {
    return useLoad(url, () => getAll<T>(url), everyMs);
}

export interface Listing<T> extends Loading<Page<T>> {
    more: () => void;
}

/* A list that may be long: `more` adds `step` items. */
export function useSome<T>(url: string, step: number, everyMs = 0): Listing<T> {
    const [requested, setRequested] = useState({ url, most: step });
    const most = requested.url === url ? requested.most : step;
    const loading = useLoad(url, () => getSome<T>(url, most), everyMs);

    function more(): void {
        setRequested({ url, most: most + step });
        loading.reload();
    }
    return { ...loading, more };
}

/* The time, kept current while `ticking`. */
export function useNow(ticking: boolean): number {
    const [now, setNow] = useState(Date.now);
    useEffect(() => {
        if (!ticking) return;
        const timer = setInterval(() => setNow(Date.now()), 200);
        return () => clearInterval(timer);
    }, [ticking]);
    return now;
}
