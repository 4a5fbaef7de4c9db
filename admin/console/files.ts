// SPDX-License-Identifier: BSD-3-Clause
// Browsing and searching snapshots, and the versions of a file. Paths are in their escaped form.
import { downloadFiles, takeSnapshot } from "./chores.js";
import { query } from "./command.js";
import { Content, Tone, aside, banner, button, buttons, card, field, html, icon, marked, paragraph, quoted, table } from "./elements.js";
import { caveat, loading, paged, pagesOf } from "./loading.js";
import { OpenVolume, snapshotsOf } from "./machine.js";
import { MINUTE, SECOND, baseName, localTime, size } from "./phrases.js";
import { Details, addressOf, link } from "./places.js";
import { restore } from "./recovery.js";
import { Entry, Found, Listed, Snapshot, Version } from "./reports.js";
import { verdictMark } from "./verdicts.js";

const STATES: Record<string, [Tone, string]> = {
    good: ["good", "Good"], damaged: ["danger", "Damaged"], unreadable: ["warning", "Cannot be read"],
};

export function noSnapshots(volume: OpenVolume): Content {
    return banner("info", "There is no snapshot to look at yet.", paragraph("One is taken soon after a file is saved."),
        buttons(button("Take a snapshot", () => takeSnapshot(volume))));
}

/** Its path is shown from `within` on. */
export function fileLink(volume: OpenVolume, snapshot: string, entry: Omit<Entry, "size">, within = ""): HTMLElement {
    const folder = entry.type === "folder", path = entry.escaped_path;
    return link(addressOf("files", volume.name, { snapshot, [folder ? "folder" : "file"]: path }),
        [icon(folder ? "folder" : "file"), quoted(path.slice(within && within.length + 1 || 0)),
            folder && html("span", { class: "unseen" }, " (folder)")], "marked");
}

function fetchButtons(volume: OpenVolume, snapshot: string, path: string, type: string, about: string, kind: string): Content {
    const title = ["Restore ", path ? quoted(baseName(path)) : "every file", "?"];
    return buttons(
        button("Download", () => downloadFiles(volume, snapshot, path, type), kind, about),
        button("Restore…", () => restore(volume, title, [path || "/"], { from: snapshot }), kind, about));
}

function listing(volume: OpenVolume, snapshot: string, folder: string): Content {
    return paged("Reading the folder…",
        (range, signal) => query<Listed[]>("files list", [volume.path, snapshot, folder], { ...range, "no-totals": true }, signal),
        page => table(["Name", "Size", "Saved"], page.map(entry => [
            fileLink(volume, snapshot, entry, folder), entry.type === "file" && size(entry.size), localTime(entry.modified)])),
        paragraph("This folder was empty then. Try another time, or search for the file."));
}

function versions(volume: OpenVolume, path: string): Content {
    const row = ({ modified, state, size: bytes, last, type }: Version) => [
        localTime(modified), marked(...STATES[state] ?? ["info", "Of a kind that cannot be checked"]), size(bytes),
        fetchButtons(volume, last, path, type, `the ${state} version of ${localTime(modified)}`, "plain")];
    return [html("h3", {}, "All its versions, newest first"), loading("Looking through the snapshots…", async signal => {
        const { value, notices } = await query<Version[]>("files history", [volume.path, path], {}, signal);
        return [caveat(notices), pagesOf(value.reverse(), page => table(["Saved", "State", "Size", "Actions"], page.map(row)),
            paragraph("It is only in snapshots that a rollback has left behind. The buttons above fetch it from this one."))];
    })];
}

function matches(volume: OpenVolume, pattern: string): Content {
    return card(["Names with “", quoted(pattern), "”, in any snapshot"], paged("Searching the snapshots…",
        (range, signal) => query<Found[]>("files find", [volume.path, pattern], range, signal),
        page => table(["Name", "Now", "Size"], page.map(found => [
            fileLink(volume, found.last, found), found.present ? "On the share" : marked("warning", "Deleted or renamed"),
            found.type === "file" && size(found.size)])),
        paragraph("No snapshot has a file of that name. Try a shorter part of it.")));
}

function breadcrumbs(volume: OpenVolume, snapshot: string, path: string): HTMLElement {
    const names = path ? path.split("/") : [];
    return html("nav", { "aria-label": "Folders" }, html("ol", { class: "breadcrumbs" }, [volume.name, ...names].map((name, depth) =>
        html("li", {}, depth === names.length ? html("h2", {}, quoted(name))
            : link(addressOf("files", volume.name, { snapshot, folder: names.slice(0, depth).join("/") }), quoted(name))))));
}

function form(submit: () => void, ...content: Content[]): HTMLElement {
    const element = html("form", { class: "inline" }, content);
    element.onsubmit = event => {
        event.preventDefault();
        submit();
    };
    return element;
}

function searchForm(volume: OpenVolume, pattern: string): HTMLElement {
    const input = html("input", { type: "search", value: pattern, placeholder: "Part of a name" });
    return form(() => location.assign(addressOf("files", volume.name, { search: input.value.trim() })),
        field("Find a file, even a deleted one", input), html("button", { class: "secondary" }, "Search"));
}

function timeForm(volume: OpenVolume, snapshots: Snapshot[], shown: Snapshot, place: Details): HTMLElement {
    const local = new Date(shown.time_ms - new Date(shown.time_ms).getTimezoneOffset() * MINUTE);
    const input = html("input", { type: "datetime-local", step: 1, required: "", value: local.toISOString().slice(0, 19) });
    return form(() => {
        const end = new Date(input.value).getTime() + SECOND;
        const snapshot = snapshots.filter(({ time_ms }) => time_ms < end).pop() ?? snapshots[0] ?? shown;
        location.assign(addressOf("files", volume.name, { snapshot: snapshot.name, ...place }));
    }, field("Go back to a time", input), html("button", { class: "secondary" }, "Show"));
}

function browser(volume: OpenVolume, snapshots: Snapshot[], shown: Snapshot, details: URLSearchParams): Content {
    const file = details.get("file"), path = file ?? details.get("folder") ?? "", search = details.get("search") ?? "";
    const place = { [file ? "file" : "folder"]: path }, wanted = details.get("snapshot");
    const neighbour = (label: string, step: number) => {
        const snapshot = snapshots[snapshots.indexOf(shown) + step];
        return snapshot && link(addressOf("files", volume.name, { snapshot: snapshot.name, ...place }), label);
    };
    return [
        html("div", { class: "card toolbar spread" }, searchForm(volume, search), timeForm(volume, snapshots, shown, place)),
        wanted && wanted !== shown.name && banner("info", "That snapshot is no longer kept, so this is the newest one."),
        search ? matches(volume, search) : html("section", { class: "card" },
            html("div", { class: "toolbar spread" }, breadcrumbs(volume, shown.name, path),
                fetchButtons(volume, shown.name, path, file ? "file" : "folder", file ? "this file" : "this folder", "secondary")),
            html("div", { class: "marks" }, aside(`As it was at ${localTime(shown.time_ms)}`), verdictMark(shown),
                neighbour("‹ Previous snapshot", -1), neighbour("Next snapshot ›", 1)),
            file ? versions(volume, file) : listing(volume, shown.name, path)),
    ];
}

export function filesView(volume: OpenVolume, details: URLSearchParams): Content {
    return loading("Reading the history…", async () => {
        const snapshots = await snapshotsOf(volume, details.get("snapshot"));
        // After a rollback, the newest snapshot is what was left behind.
        const named = (wanted?: string | null) => snapshots.find(({ name }) => name === wanted);
        const shown = named(details.get("snapshot")) ?? named(volume.status.head?.parent) ?? snapshots[snapshots.length - 1];
        return shown ? browser(volume, snapshots, shown, details) : noSnapshots(volume);
    });
}
