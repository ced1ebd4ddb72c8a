/* Values in words. */
import type { Role } from "./types";

export const ROLE_NAMES: Record<Role, string> = {
    member: "Member",
    workspace_admin: "Workspace administrator",
    system_admin: "System administrator",
    backend: "Back end",
};

export function capital(text: string): string {
    return text.charAt(0).toUpperCase() + text.slice(1);
}

export function words(name: string): string {
    return capital(name.replaceAll("_", " "));
}

/* The API's details are clauses. One that begins with a name from the API keeps its case. */
export function sentence(clause: string): string {
    const begun = /^[a-z']+[ ,]/.test(clause) ? capital(clause) : clause;
    return /[.!?]$/.test(begun) ? begun : `${begun}.`;
}

function figure(value: number): string {
    return value.toLocaleString("en", { maximumFractionDigits: value < 10 ? 1 : 0 });
}

export function bytes(size: number): string {
    const units = ["B", "KB", "MB", "GB", "TB"];
    const power = Math.min(units.length - 1, Math.floor(Math.log2(Math.max(size, 1)) / 10));
    return `${figure(size / 1024 ** power)} ${units[power] ?? ""}`;
}

export function duration(ms: number): string {
    if (ms < 1000) return `${Math.round(ms)} ms`;
    if (ms < 120_000) return `${figure(ms / 1000)} s`;
    return ms < 7_200_000 ? `${figure(ms / 60_000)} min` : `${figure(ms / 3_600_000)} h`;
}

export function clock(ms: number): string {
    const seconds = Math.max(0, Math.floor(ms / 1000));
    return `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}`;
}

export function moment(time: string): string {
    return new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
}

/* Without the date, if it is today's. */
export function recently(time: string): string {
    const then = new Date(time);
    if (then.toDateString() !== new Date().toDateString()) return moment(time);
    return then.toLocaleTimeString(undefined, { timeStyle: "short" });
}

export function count(number: number, noun: string): string {
    return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

/* Output without the codes that colour a terminal. */
export function plain(output: string): string {
    // eslint-disable-next-line no-control-regex -- they begin with ESC
    return output.replace(/\x1b\[[0-9;?]*[ -/]*[@-~]/g, "");
}

/* Spells out the characters that are unseen or reorder text, so that code reads as it runs. */
export function reveal(text: string): string {
    return text.replace(/(?![\n\t]|\r\n)[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (found) => {
        const code = (found.codePointAt(0) ?? 0).toString(16).toUpperCase();
        return `⟨U+${code.padStart(4, "0")}⟩`;
    });
}

/* A name can't pass `exe.txt` off as another, and keeps the joiners that its script needs. */
export function fileName(name: string): string {
    return name.replace(/[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, reveal);
}

/* The local midnight that begins the day of a date field, or a day that many later. */
export function dayStart(date: string | null | undefined, later = 0): string | null {
    const time = new Date(`${date ?? ""}T00:00`);
    time.setDate(time.getDate() + later);
    return date && !Number.isNaN(time.getTime()) ? time.toISOString() : null;
}
