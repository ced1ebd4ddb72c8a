/* Web storage, which a browser may deny, above all to a frame. The pages work without it. */
type Kind = "localStorage" | "sessionStorage";

export function readStored(kind: Kind, name: string): string | undefined {
    try {
        return window[kind].getItem(`alcove.${name}`) ?? undefined;
    } catch {
        return undefined;
    }
}

export function writeStored(kind: Kind, name: string, value: string): void {
    try {
        window[kind].setItem(`alcove.${name}`, value);
    } catch {
        /* It then lasts until the page is left. */
    }
}
