// SPDX-License-Identifier: BSD-3-Clause
// Who did what and when.
import { downloadReport } from "./chores.js";
import { query } from "./command.js";
import { Content, banner, button, card, fill, html, marked, paragraph, quoted, said, table } from "./elements.js";
import { loading, pagesOf } from "./loading.js";
import { OpenVolume } from "./machine.js";
import { localTime, sentence } from "./phrases.js";
import { LogEntry } from "./reports.js";

const ROUTINE = ["replication", "scrub", "validation", "restore-test"];

function row({ time, event, who, message, weakens, ok }: LogEntry): Content[] {
    const text = quoted(sentence(message));
    return [localTime(time), event.startsWith("alarm") && !weakens ? marked("danger", text)
        : weakens || ok === false ? marked("warning", text) : text, quoted(who)];
}

export function logView(volume: OpenVolume): Content {
    return card("Who did what, newest first", loading("Reading the log…", async signal => {
        const { value, notices } = await query<LogEntry[]>("log", [volume.path], {}, signal);
        const entries = value.reverse(), list = html("div"), all = html("input", { type: "checkbox" });
        const show = () => fill(list, pagesOf(entries.filter(({ event, ok }) => all.checked || !ok || !ROUTINE.includes(event)),
            page => table(["When", "What", "Who"], page.map(row)),
            paragraph("Nothing has happened yet. Alarms, restores and changes of settings will be listed here.")));
        all.onchange = show;
        return [
            notices && banner("danger", "The log has been damaged or tampered with.", said(notices)),
            html("div", { class: "toolbar spread" }, html("label", { class: "marked" }, all, "Also show routine copies and checks"),
                button("Download the report", () => downloadReport(volume))),
            show(),
        ];
    }));
}
