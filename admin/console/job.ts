// SPDX-License-Identifier: BSD-3-Clause
// The progress and outcome of a restore or rollback. The machine keeps them, so any tab shows them.
import { act } from "./command.js";
import { Content, banner, button, buttons, html, paragraph, quoted, said } from "./elements.js";
import { OpenVolume, alarmOf, announceChange, isInUse } from "./machine.js";
import { capitalised, counted, localTime } from "./phrases.js";
import { addressOf, link } from "./places.js";
import { byHand, endAlarm, namedFiles, restore, rollBack } from "./recovery.js";
import { Job, Recovery, Restore } from "./reports.js";

function running({ progress }: Job, what: string): Content {
    const steps = progress?.total ? { value: progress.step, max: progress.total } : null;
    return banner("info", `The ${what} is under way.`,
        html("progress", { "aria-label": "Progress", ...steps }),
        progress && paragraph(capitalised(progress.what),
            steps && `: ${steps.value.toLocaleString()} of ${steps.max.toLocaleString()}`),
        paragraph("It goes on even if you close this page."));
}

function restored(volume: OpenVolume, job: Job, result: Restore, dismiss: Content): Content {
    const whole = job.ended?.status === 0, { set_aside, kept_in_snapshot, totals } = result;
    const mayEnd = whole && result.since !== null && alarmOf(volume) !== null;
    return banner(whole ? "good" : "warning",
        `${counted(result.restored, "file")} came back to ${volume.name}${whole ? "" : ", but the restore is not complete"}.`,
        paragraph(`That was at ${localTime(job.ended?.time ?? job.started)}.`, mayEnd && " Open a few to check them, then end the alarm."),
        totals.left_alone > 0 && paragraph(`It left alone ${counted(totals.left_alone, "file")} that somebody had just saved.`),
        kept_in_snapshot && paragraph("What had to make room is in the snapshot ", quoted(kept_in_snapshot), ". ",
            link(addressOf("timeline", volume.name, { snapshot: kept_in_snapshot }), "Lock it on the Timeline"), " before it expires."),
        said(job.errors), !whole && namedFiles(result, "Which files?"),
        buttons(mayEnd && button("End the alarm", () => endAlarm(volume), "primary"),
            set_aside && button("Undo", () => restore(volume, "Undo the restore?", [], { undo: set_aside })), dismiss));
}

function rolledBack(volume: OpenVolume, job: Job, result: Recovery, undo: string, dismiss: Content): Content {
    const time = result.timeline.find(({ name }) => name === result.proposed)?.time ?? "";
    return banner(job.ended?.status === 0 && !result.raises_alarm ? "good" : "warning",
        `The files of ${volume.name} are as they were at ${localTime(time)}.`,
        paragraph("Later work is in ", link(addressOf("files", volume.name, { snapshot: undo }), "a locked snapshot"),
            ". Keep an infected computer off the network until it is clean."),
        said(job.errors), !isInUse(volume) && byHand(volume, "start"),
        buttons(button("Undo", () => rollBack(volume, "Undo the rollback?", undo)), dismiss));
}

export function jobBanner(volume: OpenVolume): Content {
    const job = volume.job, command = job?.command[0];
    if (!job || (command !== "restore" && command !== "recover"))
        return null;
    const what = `${command === "restore" ? "restore" : "rollback"} of ${volume.name}`;
    if (job.running)
        return running(job, what);
    const dismiss = button("Dismiss", () => void act("job forget", [volume.name]).finally(announceChange), "plain");
    const undo = command === "recover" && (job.result as Recovery | null)?.undo;
    if (undo)
        return rolledBack(volume, job, job.result as Recovery, undo, dismiss);
    if (command === "restore" && job.result)
        return restored(volume, job, job.result as Restore, dismiss);
    return banner("warning", `The ${what} did not finish.`, said(job.errors),
        paragraph("Nothing was lost, and it is safe to start it again."), buttons(dismiss));
}
