// SPDX-License-Identifier: BSD-3-Clause
// Restoring, rolling back and ending an alarm. Each shows its plan, and how to undo it, first.
import { Failure, Options, ask, download, query, wordsOf } from "./command.js";
import { Dialog } from "./dialog.js";
import { Content, aside, banner, bullets, button, buttons, commandBox, field, html, paragraph, quoted, said } from "./elements.js";
import { loading } from "./loading.js";
import { OpenVolume, afresh, alarmOf, announceChange, isInUse } from "./machine.js";
import { counted, localTime, size } from "./phrases.js";
import { Damaged, Recovery, Restore } from "./reports.js";

const FILES_NAMED = 100;
const PLANNING = "Working out the plan. Nothing is changed yet…";

async function startJob(volume: OpenVolume, command: string, operands: string[], options: Options): Promise<void> {
    await ask("job start", [volume.name, ...wordsOf(command, operands, { ...options, yes: true, json: true })]);
    announceChange();
}

export function namedFiles({ files }: Restore, summary: string): Content {
    const lines = files.map(({ path, leftover, error }) =>
        [quoted(path ?? leftover ?? ""), !path && " (to be removed)", error && [": ", quoted(error)]]);
    return files.length > 0 && html("details", {}, html("summary", {}, summary),
        bullets(...lines), files.length === FILES_NAMED && aside(`These are the first ${FILES_NAMED}.`));
}

function restorePlan(plan: Restore, repairs: boolean): Content {
    const { planned, planned_bytes, to_set_aside, to_delete, failed } = plan.totals;
    return [
        bullets(
            `${counted(planned, "file")} (${size(planned_bytes)}) will come back${repairs ? ", each as it was when last good" : ""}.`,
            to_set_aside > 0 && (repairs ? `What the attack left (${counted(to_set_aside, "file")}) will be moved aside.`
                : `What is there now (${counted(to_set_aside, "file")}) will be moved aside, even if it is newer.`),
            to_delete > 0 && `The share is short of room, so ${counted(to_delete, "file")} will be kept only in a snapshot.`,
            failed > 0 && `${counted(failed, "file")} cannot be restored.`,
            plan.good_changes > 0 && `Good work on ${counted(plan.good_changes, "file")} stays as it is.`,
            "People can go on working meanwhile."),
        namedFiles(plan, "Which files?"),
        aside(to_delete > 0 ? ["To undo it, restore files from the snapshot ", quoted(plan.kept_in_snapshot ?? ""), "."]
            : "You can undo it afterwards: nothing is deleted, and “Undo” puts back what was moved aside."),
    ];
}

function restoreElsewhere(dialog: Dialog, volume: OpenVolume, paths: string[], options: Options): void {
    if (!volume.iscsi) {
        const words = wordsOf("restore", [volume.mountpoint, ...paths], options);
        dialog.tell(paragraph("The share is not on this machine. Run this on the file server:"),
            commandBox(["redoubt", ...words.filter(word => word !== "--" || paths.length)]),
            aside("It shows its plan and asks first. When it is done, it prints the command that undoes it."));
    } else if (paths.length) {
        dialog.tell(paragraph("Redoubt cannot write to this disk, which a file server uses over iSCSI. " +
            "Choose “Download”, and copy what you get to the share."));
    } else {
        dialog.offer([
            paragraph("A file server uses this disk over iSCSI. Download the good versions of the damaged files, " +
                "and unpack them there at the top of the disk:"),
            html("div", { class: "command" }, html("code", {}, "tar -xf good.tar")),
            aside("To be able to undo it, take a snapshot first."),
        ], "Download good.tar", async () => download(wordsOf("files damaged", [volume.path], { ...options, tar: "-" }), "good.tar"));
    }
}

function planRestore(dialog: Dialog, known: OpenVolume, paths: string[], options: Options): void {
    dialog.wait(PLANNING, async signal => {
        const volume = await afresh(known);
        if (!volume.attachment) {
            restoreElsewhere(dialog, volume, paths, options);
            return;
        }
        const operands = [volume.attachment.mountpoint, ...paths], count = FILES_NAMED;
        const { value: plan, notices } = await query<Restore>("restore", operands, { ...options, count, "dry-run": true }, signal);
        const deletions = plan.other_deletions > 0 && [
            paragraph(`The deletion of ${counted(plan.other_deletions, "other file")} looks like ordinary work.`),
            buttons(button("Bring those back too", () => planRestore(dialog, volume, paths, { ...options, deleted: true })))];
        if (plan.totals.planned + plan.totals.to_set_aside + plan.totals.to_delete > 0)
            dialog.offer([Boolean(options.undo) && paragraph("This brings back the files that the restore replaced, damaged or not."),
                restorePlan(plan, plan.since !== null), deletions, said(notices)], "Restore",
                () => startJob(volume, "restore", operands, { ...options, count, since: plan.since ?? false }));
        else if (notices)
            dialog.tell(banner("warning", "Nothing can be restored just now.", said(notices)), namedFiles(plan, "Why not?"));
        else
            dialog.tell(banner("good", plan.since ? "No file on the share is damaged, so there is nothing to restore."
                : "The share already has exactly this, so there is nothing to restore."), deletions);
    });
}

/** `options` are those of `redoubt restore`. */
export function restore(volume: OpenVolume, title: Content, paths: string[], options: Options): void {
    planRestore(new Dialog(title), volume, paths, options);
}

/** What a person has to do around a rollback, where no unit of this machine attaches the volume. */
export function byHand({ name, iscsi, attachment }: OpenVolume, verb: "stop" | "start"): Content {
    if (iscsi)
        return [paragraph(verb === "stop" ? "First take the disk offline on the file server. Then run this here:"
            : "Run this here, then bring the disk online on the file server:"),
        commandBox(["systemctl", verb, `redoubt-iscsi@${name}`])];
    if (attachment && verb === "stop")
        return [paragraph("First close the share, by running this here:"), commandBox(["redoubt", "detach", attachment.mountpoint])];
    return [paragraph(verb === "stop" ? "First close the share, by running this on the file server:"
        : "Open the share again, by running this on the file server:"), commandBox(["systemctl", verb, `redoubt-attach@${name}`])];
}

function rollbackPlan({ damage }: Recovery, time: string, verdict: string | null): Content {
    return [
        bullets(
            `Every file will be as it was at ${localTime(time)}.`,
            damage && damage.damaged_files > 0 && `That mends ${counted(damage.damaged_files, "damaged file")}.`,
            `All work since then leaves the share${damage?.good_changes ? `, with good changes to ${counted(damage.good_changes, "file")}` : ""}. ` +
                "It is kept in a locked snapshot, from which you can fetch files.",
            "The share closes for a moment. Ask everyone to close their files first.",
            "An alarm ends with this."),
        verdict !== "clean" && banner("warning", "That snapshot is not known to be clean.",
            paragraph("Look at some of its files first.")),
        aside("You can undo it afterwards: “Undo” returns to the files as they are now."),
    ];
}

/** Without `to`, the command proposes the last clean snapshot. */
export function rollBack(known: OpenVolume, title: string, to: string | false): void {
    const dialog = new Dialog(title);
    dialog.wait(PLANNING, async signal => {
        const volume = await afresh(known), reattach = Boolean(volume.attachment?.unit);
        const plan = await ask<Recovery>("recover", [volume.path], { to, "dry-run": true }, signal);
        const target = plan.timeline.find(({ name }) => name === plan.proposed);
        if (!target) {
            dialog.tell(banner("warning", "No snapshot is known to be clean.",
                paragraph("Find a good one on the Timeline, and roll back from there.")));
            return;
        }
        dialog.offer([rollbackPlan(plan, target.time, target.verdict), !reattach && isInUse(volume) && byHand(volume, "stop")], "Roll back", async () => {
            if (!reattach && isInUse(await afresh(volume)))
                throw new Failure("The file server is still using the volume. Close the share, then try again.");
            await startJob(volume, "recover", [volume.path], { to: target.name, reattach });
        }, "destructive");
    });
}

export function endAlarm(volume: OpenVolume): void {
    new Dialog("End the alarm?").offer([
        loading("Checking for damaged files…", async signal => {
            const { length } = await ask<Damaged[]>("files damaged", [volume.path], {}, signal);
            return length === 0 ? banner("good", "Redoubt finds no damage in the newest snapshot.")
                : banner("warning", `The newest snapshot has ${counted(length, "file")} that Redoubt takes for damaged.`,
                    paragraph("Go on only if you have just restored them, or have opened some and they are fine."));
        }),
        bullets("No file is changed, and Redoubt takes them all as good from now on.",
            alarmOf(volume)?.read_only && "People can save files again.",
            "The snapshots that the alarm locked stay locked, and bans stay too."),
        aside("If this turns out to be a mistake, choose a snapshot from before the alarm on the Timeline, " +
            "and restore what was damaged since."),
    ], "End the alarm", async () => {
        await ask("alarm acknowledge", [volume.path]);
        announceChange();
    });
}

export function raiseAlarm(volume: OpenVolume): void {
    const reason = html("input", { maxlength: 100, placeholder: "A ransom note at reception" });
    new Dialog("Raise the alarm?").offer([
        paragraph("Redoubt looks for where the damage began, locks the snapshots from before it, and sends the alarm."),
        field("What did you see? Leave out people’s names.", reason),
        aside("You can end the alarm again here."),
    ], "Raise the alarm", async () => {
        await ask("alarm raise", [volume.path, reason.value.trim() || "raised in the console"]);
        announceChange();
    }, "destructive");
}
