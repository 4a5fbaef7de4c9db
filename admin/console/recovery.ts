// SPDX-License-Identifier: BSD-3-Clause
// Restoring, rolling back and ending an alarm. Each shows its plan, and how to undo it, first.
import { Failure, Options, ask, download, query, wordsOf } from "./command.js";
import { Dialog } from "./dialog.js";
import { Content, aside, banner, bullets, button, buttons, commandBox, field, html, paragraph, quoted, said } from "./elements.js";
import { caveat, loading } from "./loading.js";
import { OpenVolume, afresh, alarmOf, announceChange, isInUse } from "./machine.js";
import { counted, localTime, size } from "./phrases.js";
import { Damaged, Recovery, Restore } from "./reports.js";

const FILES_NAMED = 100;
const PLANNING = "Working out the plan. Nothing is changed yet…";

async function startJob(volume: OpenVolume, command: string, operands: string[], options: Options): Promise<void> {
    await ask("job start", [volume.name, ...wordsOf(command, operands, { ...options, yes: true, json: true })]);
    announceChange();
}

/** A dialog may stay open for hours, and must not end an alarm that its reader has not seen. */
async function unchanged(shown: OpenVolume): Promise<OpenVolume> {
    const volume = await afresh(shown), then = alarmOf(shown), now = alarmOf(volume);
    if (then?.serial !== now?.serial || then?.latest?.serial !== now?.latest?.serial)
        throw new Failure("The alarm has changed meanwhile, so nothing was done. Cancel, and look at it again.");
    if (volume.job?.running)
        throw new Failure("A restore or rollback is under way. Wait until it is done.");
    return volume;
}

export function namedFiles({ files }: Restore, summary: string): Content {
    const lines = files.map(({ path, leftover, error }) =>
        [quoted(path ?? leftover ?? ""), !path && " (to be removed)", error && [": ", quoted(error)]]);
    return files.length > 0 && html("details", {}, html("summary", {}, summary),
        bullets(...lines), files.length === FILES_NAMED && aside(`These are the first ${FILES_NAMED}.`));
}

function restorePlan(plan: Restore, repairs: boolean): Content {
    const { planned, planned_bytes, to_set_aside, to_delete, filler, failed } = plan.totals;
    return [
        bullets(
            `${counted(planned, "file")} (${size(planned_bytes)}) will come back${repairs ? ", each as it was when last good" : ""}.`,
            to_set_aside > 0 && (repairs ? `What the attack left (${counted(to_set_aside, "file")}) will be moved aside.`
                : `What is there now (${counted(to_set_aside, "file")}) will be moved aside, even if it is newer.`),
            to_delete > 0 && `The share is short of room, so ${counted(to_delete, "file")} will be kept only in a snapshot.`,
            filler > 0 && `If room runs out, up to ${counted(filler, "new file")} of noise or zeros will be deleted. ` +
                "An encrypted file of your own looks the same.",
            failed > 0 && `${counted(failed, "file")} cannot be restored.`,
            plan.good_changes > 0 && `Good work on ${counted(plan.good_changes, "file")} stays as it is.`,
            "People can go on working meanwhile."),
        plan.volume_is_short && banner("warning", "The volume is too full for all of them.",
            paragraph("Those that fit come back now. The result says how much room the rest need.")),
        namedFiles(plan, "Which files?"),
        aside(plan.kept_in_snapshot ? "What is deleted stays in the newest snapshot. Lock that afterwards, to be able to undo it."
            : "You can undo it afterwards: nothing is deleted, and “Undo” puts back what was moved aside."),
    ];
}

/** Once the alarm has ended, nothing else says which snapshot was the last clean one. */
async function restoreLater(dialog: Dialog, volume: OpenVolume, signal: AbortSignal): Promise<void> {
    const { proposed } = await ask<Recovery>("recover", [volume.path], { "dry-run": true }, signal);
    dialog.tell(banner("warning", "Until the alarm ends, nothing can be saved, and so nothing restored.",
        paragraph("A rollback works now. To keep all good work instead:")),
    html("ol", {},
        html("li", {}, "Note the last clean snapshot: ", proposed ? quoted(proposed) : "none is known", "."),
        html("li", {}, "Take the infected computer off the network, and end the alarm."),
        html("li", {}, "Restart the file server, since writes that were refused can leave its disk failed."),
        html("li", {}, "Choose that snapshot on the Timeline, then “Restore what was damaged since”.")));
}

/** A browser cannot tell a download that broke off from a whole one, so it is read through first. */
async function offerTar(dialog: Dialog, volume: OpenVolume, options: Options, signal: AbortSignal): Promise<void> {
    const { value: { length }, notices } =
        await query<Damaged[]>("files damaged", [volume.path], { ...options, "dry-run": true }, signal);
    if (length === 0) {
        dialog.tell(caveat(notices) || banner("good", "Redoubt finds no damage in the newest snapshot."));
        return;
    }
    dialog.offer([
        caveat(notices),
        paragraph(`A file server uses this disk over iSCSI. Download the good versions of ${counted(length, "damaged file")}, ` +
            "and unpack them there at the top of the disk:"),
        html("div", { class: "command" }, html("code", {}, "tar -xf good.tar")),
        aside("To be able to undo it, take a snapshot first."),
    ], "Download good.tar", async () => download(wordsOf("files damaged", [volume.path], { ...options, tar: "-" }), "good.tar"));
}

function restoreElsewhere(dialog: Dialog, volume: OpenVolume, paths: string[], options: Options): void {
    if (!volume.iscsi) {
        const words = wordsOf("restore", [volume.mountpoint, ...paths], options);
        dialog.tell(paragraph("The share is not on this machine. Run this on the file server:"),
            commandBox(["redoubt", ...words.filter(word => word !== "--" || paths.length)]),
            aside("It shows its plan and asks first. When it is done, it prints the command that undoes it."));
    } else {
        dialog.tell(paragraph("Redoubt cannot write to this disk, which a file server uses over iSCSI. " +
            "Choose “Download”, and copy what you get to the share."));
    }
}

function planRestore(dialog: Dialog, known: OpenVolume, paths: string[], options: Options): void {
    dialog.wait(PLANNING, async signal => {
        const volume = await afresh(known);
        if (alarmOf(volume)?.read_only)
            return restoreLater(dialog, volume, signal);
        if (!volume.attachment && volume.iscsi && !paths.length)
            return offerTar(dialog, volume, options, signal);
        if (!volume.attachment)
            return restoreElsewhere(dialog, volume, paths, options);
        const operands = [volume.attachment.mountpoint, ...paths], count = FILES_NAMED;
        const { value: plan, notices } = await query<Restore>("restore", operands, { ...options, count, "dry-run": true }, signal);
        const deletions = plan.other_deletions > 0 && [
            paragraph(`The deletion of ${counted(plan.other_deletions, "other file")} looks like ordinary work.`),
            buttons(button("Bring those back too", () => planRestore(dialog, volume, paths, { ...options, deleted: true })))];
        if (plan.totals.planned + plan.totals.to_set_aside + plan.totals.to_delete > 0)
            dialog.offer([Boolean(options.undo) && paragraph("This brings back the files that the restore replaced, damaged or not."),
                restorePlan(plan, plan.since !== null), deletions, said(notices)], "Restore",
                () => startJob(volume, "restore", operands, { ...options, count, since: plan.since ?? false, expect: plan.digest ?? false }));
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

function rollbackPlan({ damage, raises_alarm }: Recovery, time: string, verdict: string | null): Content {
    return [
        bullets(
            `Every file will be as it was at ${localTime(time)}.`,
            damage && damage.damaged_files > 0 && `That mends ${counted(damage.damaged_files, "damaged file")}.`,
            `All work since then leaves the share${damage?.good_changes ? `, with good changes to ${counted(damage.good_changes, "file")}` : ""}. ` +
                "It is kept in a locked snapshot, from which you can fetch files.",
            "The share closes for a moment. Ask everyone to close their files first.",
            raises_alarm ? "The damage comes back with this, and so does the alarm." : "An alarm ends with this."),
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
            if (isInUse(await unchanged(volume)) && !reattach)
                throw new Failure("The file server is still using the volume. Close the share, then try again.");
            await startJob(volume, "recover", [volume.path], { to: target.name, reattach });
        }, "destructive");
    });
}

function offerToEnd(dialog: Dialog, volume: OpenVolume): void {
    dialog.offer([
        loading("Checking for damaged files…", async signal => {
            const { value: { length }, notices } = await query<Damaged[]>("files damaged", [volume.path], {}, signal);
            return length === 0 ? caveat(notices) || banner("good", "Redoubt finds no damage in the newest snapshot.")
                : banner("warning", `The newest snapshot has ${counted(length, "file")} that Redoubt takes for damaged.`,
                    paragraph(`Go on only if you ${alarmOf(volume)?.read_only ? "will restore them next" : "have just restored them"}, ` +
                        "or have opened some and they are fine."), said(notices));
        }),
        bullets("No file is changed, and Redoubt takes them all as good from now on.",
            alarmOf(volume)?.read_only && "People can save files again.",
            "The snapshots that the alarm locked stay locked, and bans stay too."),
        aside("If this turns out to be a mistake, choose a snapshot from before the alarm on the Timeline, " +
            "and restore what was damaged since."),
    ], "End the alarm", async () => {
        await unchanged(volume);
        await ask("alarm acknowledge", [volume.path]);
        announceChange();
    });
}

export function endAlarm(known: OpenVolume): void {
    const dialog = new Dialog("End the alarm?");
    dialog.wait("Looking at the alarm…", async () => offerToEnd(dialog, await afresh(known)));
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
