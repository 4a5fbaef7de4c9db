// SPDX-License-Identifier: BSD-3-Clause
// Addresses within the console, such as #/files?volume=office&path=Accounts.
import { Content, html } from "./elements.js";

export type View = "overview" | "timeline" | "files" | "alarm" | "log";
export type Details = Record<string, string>;

export function addressOf(view: View, volume: string, details: Details = {}): string {
    // Cockpit's shell reads the address too, and does not take + for a space.
    return `#/${view}?${String(new URLSearchParams({ volume, ...details })).replace(/\+/g, "%20")}`;
}

export function here(): { view: string; details: URLSearchParams } {
    const [, view = "", search = ""] = /^#\/(\w*)\??(.*)$/.exec(location.hash) ?? [];
    return { view, details: new URLSearchParams(search) };
}

export function link(address: string, content: Content, kind = ""): HTMLElement {
    return html("a", { href: address, class: kind }, content);
}
