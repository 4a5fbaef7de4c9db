// SPDX-License-Identifier: BSD-3-Clause
// The history as a chart, and the files that changed in the chosen snapshot.
import { Chart } from "./chart.js";
import { lockSnapshot } from "./chores.js";
import { ask, query } from "./command.js";
import { Content, aside, button, buttons, card, fill, html, marked, paragraph, quoted, table, update } from "./elements.js";
import { fileLink, noSnapshots } from "./files.js";
import { loading, paged } from "./loading.js";
import { OpenVolume, alarmOf, snapshotsOf } from "./machine.js";
import { DAY, HOUR, capitalised, localTime, size } from "./phrases.js";
import { addressOf, link } from "./places.js";
import { restore, rollBack } from "./recovery.js";
import { Change, LogEntry, Snapshot } from "./reports.js";
import { verdictMark } from "./verdicts.js";

const PERIODS = { Hour: HOUR, Day: DAY, Week: 7 * DAY, Month: 31 * DAY, All: Infinity };

function changes(volume: OpenVolume, { name, parent }: Snapshot): Content {
    if (!parent)
        return paragraph("This is the oldest snapshot, so there is nothing to compare it with.");
    return paged("Comparing it with the snapshot before…",
        (range, signal) => query<Change[]>("files changes", [volume.path, parent, name], range, signal),
        page => table(["File", "Change", "Size"], page.map(change => [
            fileLink(volume, change.change === "deleted" ? parent : name, change),
            change.old_path ? ["Renamed from ", quoted(change.old_path)] : capitalised(change.change),
            change.type === "file" && size(change.size)])),
        paragraph("No file changed since the snapshot before."));
}

function summary(volume: OpenVolume, snapshot: Snapshot, redraw: () => void): Content {
    return [
        html("h2", {}, `Snapshot of ${localTime(snapshot.time_ms)}`),
        html("div", { class: "marks" }, verdictMark(snapshot),
            snapshot.locked_until && marked("lock", `Locked until ${localTime(snapshot.locked_until)}`),
            aside(quoted(snapshot.name))),
        buttons(
            link(addressOf("files", volume.name, { snapshot: snapshot.name }), "Browse its files", "button secondary"),
            button("Lock…", () => lockSnapshot(volume, snapshot, redraw)),
            button("Restore what was damaged since…", () => restore(volume, "Restore the damaged files?", [], { since: snapshot.name })),
            alarmOf(volume) && button("Roll back to here…", () => rollBack(volume, "Roll everything back?", snapshot.name))),
    ];
}

function controls(chart: Chart): HTMLElement {
    const group = (label: string, ...content: Content[]) => html("div", { class: "group", role: "group", "aria-label": label }, content);
    return html("div", { class: "toolbar" },
        group("Show the last", Object.entries(PERIODS).map(([label, span]) => button(label, () => chart.showLast(span), "tool"))),
        group("Zoom", button("Zoom in", () => chart.zoom(1 / 4), "tool"), button("Zoom out", () => chart.zoom(4), "tool")),
        group("Move", button("‹ Earlier", () => chart.pan(-1 / 2), "tool"), button("Later ›", () => chart.pan(1 / 2), "tool")));
}

function drawTimeline(volume: OpenVolume, snapshots: Snapshot[], alarms: number[], first: Snapshot): Content {
    const about = html("div", { class: "stack" }), files = html("div");
    const describe = (snapshot: Snapshot) => update(about, summary(volume, snapshot, () => {
        describe(snapshot);
        chart.draw();
    }));
    const show = (snapshot: Snapshot) => {
        describe(snapshot);
        fill(files, changes(volume, snapshot));
    };
    const chart: Chart = new Chart(snapshots, alarms, first, snapshot => {
        history.replaceState(null, "", addressOf("timeline", volume.name, { snapshot: snapshot.name }));
        show(snapshot);
    });
    show(first);
    return [
        card("How much changed, and when", aside("Choose a bar to see its files. One that holds several snapshots also zooms in."),
            controls(chart), chart.element,
            html("div", { class: "marks" }, chart.caption, marked("warning", "Some damage"), marked("danger", "Suspect"), marked("lock", "Locked"))),
        html("section", { class: "card" }, about,
            html("div", { class: "toolbar spread" }, html("h3", {}, "What changed in it"), html("div", { class: "group" },
                button("‹ Previous snapshot", () => chart.step(-1), "tool"), button("Next snapshot ›", () => chart.step(1), "tool"))),
            files),
    ];
}

export function timelineView(volume: OpenVolume, details: URLSearchParams): Content {
    return loading("Reading the history…", async () => {
        const [snapshots, log] = await Promise.all([snapshotsOf(volume, null), ask<LogEntry[]>("log", [volume.path]).catch(() => [])]);
        const alarms = log.filter(({ event }) => event === "alarm").map(({ time }) => Date.parse(time));
        const first = snapshots.find(({ name }) => name === details.get("snapshot")) ?? snapshots[snapshots.length - 1];
        return first ? drawTimeline(volume, snapshots, alarms, first) : noSnapshots(volume);
    });
}
