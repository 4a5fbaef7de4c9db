// SPDX-License-Identifier: BSD-3-Clause
// The bad morning: what happened, who did it, which files, and the three ways on.
import { banList } from "./chores.js";
import { ask, query } from "./command.js";
import { Content, aside, banner, button, buttons, card, commandBox, fill, html, icon, paragraph, quoted, table } from "./elements.js";
import { fileLink } from "./files.js";
import { following } from "./following.js";
import { caveat, loading, pagesOf } from "./loading.js";
import { OpenVolume, alarmOf } from "./machine.js";
import { capitalised, counted, folderOf, localTime } from "./phrases.js";
import { endAlarm, raiseAlarm, restore, rollBack } from "./recovery.js";
import { Alarm, Damaged, LogEntry, Report } from "./reports.js";

const FOLDER_DEPTH = 2; // as in `redoubt alarm show`

const SOURCES: Record<string, string> = {
    detection: "Redoubt noticed", admin: "An administrator reported", fileserver: "The file server reported",
};

function report({ source, reason }: Report, time?: string): HTMLElement {
    return html("li", {}, time && aside(localTime(time)), paragraph(`${SOURCES[source] ?? "A report came"}: `, quoted(reason)));
}

/** The log has every report, and the alarm itself only the first and the latest. */
async function reports(volume: OpenVolume, alarm: Alarm): Promise<Content> {
    const log = await ask<LogEntry[]>("log", [volume.path]).catch(() => []);
    const later = log.slice(log.map(({ event }) => event).lastIndexOf("alarm") + 1)
        .filter(({ event, time }) => event === "alarm-report" && time >= alarm.time);
    const latest = alarm.latest && !later.some(({ reason }) => reason === alarm.latest?.reason) && report(alarm.latest);
    return html("ol", { class: "events" }, report(alarm, alarm.time),
        later.map(({ source = "", reason = "", time }) => report({ source, reason }, time)), latest);
}

function culprits(volume: OpenVolume, alarm: Alarm): Content {
    if (!volume.attachment)
        return volume.iscsi ? paragraph("Over iSCSI, Redoubt cannot see who it was. Look at the open sessions on the file server.")
            : [paragraph("The file server knows who changed the files. Run this there:"),
                commandBox(["redoubt", "guard", "status", volume.mountpoint])];
    const guard = volume.guard;
    const findings = (guard?.findings ?? []).filter(({ time }) => time >= alarm.time);
    if (!guard || (!guard.bans.length && !findings.length))
        return paragraph(guard?.running ? "No computer has been named so far." : "Nobody can be named, because the guard is not running.",
            " Ask who has seen a ransom note, or files that will not open.");
    return guard.bans.some(({ time }) => time >= alarm.time) ? banList(volume)
        : [findings.map(({ message }) => paragraph(quoted(capitalised(message)))), banList(volume)];
}

function folderRow(volume: OpenVolume, folder: string, files: Damaged[]): HTMLElement {
    const list = html("div");
    const element = html("details", { class: "folder" },
        html("summary", {}, icon("folder"), folder ? quoted(folder) : "The top folder",
            html("span", { class: "muted" }, counted(files.length, "file"))), list);
    element.ontoggle = () => fill(list, element.open && pagesOf(files, page => table(["File", "Damage"], page.map(file => [
        fileLink(volume, file.last_good, { ...file, type: "file" }, folder), capitalised(file.damage)]))));
    return element;
}

async function damagedFiles(volume: OpenVolume, signal: AbortSignal): Promise<Content> {
    const { value: files, notices } = await query<Damaged[]>("files damaged", [volume.path], {}, signal);
    const folders = new Map<string, Damaged[]>();
    for (const file of files) {
        const folder = folderOf(file.escaped_path).split("/", FOLDER_DEPTH).join("/");
        (folders.get(folder) ?? folders.set(folder, []).get(folder))?.push(file);
    }
    return [
        caveat(notices),
        paragraph(files.length ? `In the newest snapshot: ${counted(files.length, "file")} damaged or lost.`
            : "Redoubt finds no damage in the newest snapshot."),
        pagesOf([...folders].sort(([, a], [, b]) => b.length - a.length),
            page => html("div", {}, page.map(([folder, inside]) => folderRow(volume, folder, inside)))),
    ];
}

function damageCard(volume: OpenVolume): HTMLElement {
    const list = html("div");
    const count = () => fill(list, loading("Checking the files. You need not wait for this…", signal => damagedFiles(volume, signal)));
    return card("Which files", count(), buttons(button("Check again", count, "plain")));
}

/** Checking is slow, so it is repeated only as a restore ends, and when a snapshot first holds its work. */
function afterRestores(): (volume: OpenVolume) => unknown {
    let before: string | null | undefined;
    return ({ job, status }) => {
        before = job?.ended ? before ?? status.head?.parent : undefined;
        return job?.ended && [job.ended, status.head?.parent === before];
    };
}

function nextSteps(volume: OpenVolume): HTMLElement {
    const readOnly = alarmOf(volume)?.read_only, recommended = html("span", { class: "tag" }, "Recommended");
    const way = (title: Content, text: string, action: HTMLButtonElement) => {
        action.disabled = Boolean(volume.job?.running);
        return html("div", { class: "way" }, html("h3", {}, title), paragraph(text), buttons(action));
    };
    return card("What to do",
        paragraph(html("strong", {}, "First take the infected computer off the network:"),
            " pull its cable and turn off its Wi-Fi. Then choose. Each choice shows its plan before anything changes."),
        html("div", { class: "ways" },
            way(["Restore the damaged files ", !readOnly && recommended],
                `Only they go back. All good work is kept, ${readOnly ? "but the alarm must end first" : "and the share stays open"}.`,
                button("Restore the files…", () => restore(volume, "Restore the damaged files?", [], {}), readOnly ? "secondary" : "primary")),
            way(["Roll everything back ", readOnly && recommended], "All files go back to before the attack. Later work is set aside.",
                button("Roll back…", () => rollBack(volume, "Roll everything back?", false), readOnly ? "primary" : "secondary")),
            way("Call it a false alarm", "If the files are fine, or you have restored them.",
                button("End the alarm…", () => endAlarm(volume)))));
}

function allQuiet(volume: OpenVolume): Content {
    return [
        banner("good", "There is no alarm.", paragraph("Earlier ones are on the Timeline and in the Log.")),
        card("Have you seen a ransom note, or files that will not open?",
            paragraph("Take that computer off the network, then raise the alarm. That keeps the good snapshots safe."),
            buttons(button("Raise the alarm…", () => raiseAlarm(volume)))),
    ];
}

export function alarmView(volume: OpenVolume): Content {
    const alarm = alarmOf(volume);
    if (!alarm)
        return allQuiet(volume);
    const steps = following(volume, ({ job }) => Boolean(job?.running), nextSteps);
    steps.tabIndex = -1;
    return [
        banner("danger", `Alarm: the files of ${volume.name} may be under attack.`,
            paragraph("The snapshots from before it are kept safe, so damaged files can be put back.",
                alarm.read_only && " Until the alarm ends, nobody can save files."),
            buttons(button("What should I do?", () => steps.focus()))),
        html("div", { class: "columns" },
            card("What happened",
                following(volume, alarmOf, now => loading("Reading the log…", () => reports(now, alarmOf(now) ?? alarm))),
                html("h3", {}, "Who did it"),
                following(volume, ({ attachment, guard }) => [attachment, guard], now => culprits(now, alarm))),
            following(volume, afterRestores(), damageCard)),
        steps,
    ];
}
