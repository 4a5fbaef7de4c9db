// SPDX-License-Identifier: BSD-3-Clause
// Times, sizes and names as people read them.

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

/** Spells out what could hide or reorder text, as the command does. The two joiners are spelling. */
export function defused(text: string): string {
    return text.replace(/(?![\u200c-\u200d])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, letter =>
        Array.from(new TextEncoder().encode(letter), byte => `\\x${byte.toString(16).padStart(2, "0")}`)
            .join(""));
}

export function timeFormat(options: Intl.DateTimeFormatOptions): (time: string | number) => string {
    const format = new Intl.DateTimeFormat(undefined, options);
    return time => {
        const date = new Date(time);
        return isNaN(date.getTime()) ? "an unknown time" : format.format(date).replace(/\p{Cf}/gu, "");
    };
}

/** In the reader's own zone, which it names. */
export const localTime = timeFormat({
    year: "numeric", month: "short", day: "numeric",
    hour: "numeric", minute: "2-digit", second: "2-digit", timeZoneName: "short",
});

export function counted(count: number, noun: string): string {
    return `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;
}

export function duration(ms: number): string {
    if (ms < MINUTE)
        return "less than a minute";
    if (ms < 2 * HOUR)
        return counted(Math.floor(ms / MINUTE), "minute");
    return ms < 2 * DAY ? counted(Math.floor(ms / HOUR), "hour") : counted(Math.floor(ms / DAY), "day");
}

export function size(bytes: number): string {
    if (bytes < 1024)
        return counted(bytes, "byte");
    const power = Math.min(Math.floor(Math.log2(bytes) / 10), 6);
    const amount = bytes / 1024 ** power;
    const digits = { maximumFractionDigits: amount < 10 ? 1 : 0 };
    return `${amount.toLocaleString(undefined, digits)}\u00a0${" KMGTPE"[power]}iB`;
}

export function capitalised(text: string): string {
    return text.charAt(0).toUpperCase() + text.slice(1);
}

/** Of a message of the command. One that starts with an address or a path keeps its spelling. */
export function sentence(text: string): string {
    const bare = text.replace(/^redoubt: /, "").trim();
    return (/^[a-z]+[ ,]/.test(bare) ? capitalised(bare) : bare) + (/[.?!]$/.test(bare) ? "" : ".");
}

/** For a person to paste into a shell. */
export function shellWord(word: string): string {
    return /^[\w@=/.:+-]+$/.test(word) ? word : `'${word.replace(/'/g, "'\\''")}'`;
}

export function baseName(path: string): string {
    return path.slice(path.lastIndexOf("/") + 1);
}

export function folderOf(path: string): string {
    return path.slice(0, Math.max(path.lastIndexOf("/"), 0));
}
