// SPDX-License-Identifier: BSD-3-Clause
// The small acts: taking and locking snapshots, test messages, bans and downloads.
import { act, ask, download, query, wordsOf } from "./command.js";
import { Dialog } from "./dialog.js";
import { Content, aside, banner, button, field, html, marked, paragraph, quoted, said } from "./elements.js";
import { OpenVolume, Volume, announceChange } from "./machine.js";
import { baseName, localTime } from "./phrases.js";
import { Ban, Snapshot } from "./reports.js";

const LOCKS = { "7d": "A week", "30d": "30 days", "90d": "90 days", "1y": "A year" };
const LOCK_WARNING = "Nobody can delete a locked snapshot or end its lock early, not even you. It takes up room until then.";

function choice(options: Record<string, string>): HTMLSelectElement {
    return html("select", {}, Object.entries(options).map(([value, label]) => html("option", { value }, label)));
}

function lockOutcome(snapshot: Snapshot): Content {
    return snapshot.locked_until && paragraph(`It is locked until ${localTime(snapshot.locked_until)}.`);
}

export function takeSnapshot(volume: OpenVolume): void {
    const dialog = new Dialog("Take a snapshot");
    const stamp = new Date().toISOString().replace(/[-:]|\..*/g, "").replace("T", "-");
    const name = html("input", { value: `manual-${stamp}`, required: "" });
    const lock = choice({ "": "No lock", ...LOCKS });
    dialog.offer([
        paragraph("It keeps the files as they are now, and nobody’s work is interrupted."),
        field("Name", name), field("Lock it for", lock), aside(LOCK_WARNING),
    ], "Take the snapshot", async () => {
        const snapshot = await ask<Snapshot>("snapshot create", [volume.path, name.value.trim()], { lock: lock.value || false });
        announceChange();
        dialog.tell(banner("good", ["The snapshot ", quoted(snapshot.name), " was taken."], lockOutcome(snapshot)));
    });
}

export function lockSnapshot(volume: OpenVolume, snapshot: Snapshot, locked: () => void): void {
    const dialog = new Dialog("Lock this snapshot");
    const lock = choice(LOCKS);
    dialog.offer([
        paragraph(`This keeps the files as they were at ${localTime(snapshot.time_ms)}.`),
        lockOutcome(snapshot), field("Lock it for", lock), aside(LOCK_WARNING),
    ], "Lock it", async () => {
        Object.assign(snapshot, await ask<Snapshot>("snapshot lock", [volume.path, snapshot.name], { for: lock.value }));
        locked();
        dialog.tell(banner("good", "The snapshot is locked.", lockOutcome(snapshot)));
    });
}

export function sendTest(volume: OpenVolume): void {
    const dialog = new Dialog("Test message");
    dialog.wait("Sending it the way that an alarm would go…", async signal => {
        const { value, notices } =
            await query<{ route: string; error: string | null }[]>("notify test", [volume.path], {}, signal);
        announceChange();
        dialog.tell(said(notices), value.filter(({ route }) => route !== "syslog").map(({ route, error }) => (error
            ? banner("danger", ["It could not be sent by ", quoted(route), "."], said(error))
            : banner("good", ["It was sent by ", quoted(route), "."],
                paragraph("Check that it has arrived, and not among the spam.")))));
    });
}

function banned({ address, account }: Ban): Content {
    return ["The computer at ", quoted(address), account && [" and the account ", quoted(account)]];
}

function liftBan(mountpoint: string, ban: Ban): void {
    new Dialog("Lift this ban?").offer([
        paragraph(banned(ban), " will be able to change files again."),
        banner("warning", "If that computer is still infected, the attack will go on.",
            paragraph("Have it cleaned first, and change its user’s password.")),
    ], "Lift the ban", async () => {
        await act("guard unban", [mountpoint, ban.address]);
        announceChange();
    }, "destructive");
}

export function banList({ attachment, guard }: Volume): Content {
    return attachment && guard?.bans.map(ban => html("div", { class: "toolbar" },
        marked("lock", banned(ban), ` ${ban.account ? "have" : "has"} been shut out of the share since ${localTime(ban.time)}.`),
        button("Lift the ban", () => liftBan(attachment.mountpoint, ban), "plain", ban.address)));
}

export function downloadReport(volume: OpenVolume): void {
    download(wordsOf("report", [volume.path], { output: "-" }), `${volume.name}-report.html`);
}

/** A browser cannot tell a download that broke off from a whole one, so it is read through first. */
export function downloadFiles(volume: OpenVolume, snapshot: string, path: string, type: string): void {
    const dialog = new Dialog("Download");
    const operands = [volume.path, snapshot, path || "/"], tar = type !== "file";
    dialog.wait("Checking that all of it can be read…", async signal => {
        await act("files get", operands, { tar, "dry-run": true }, signal);
        download(wordsOf("files get", operands, { tar }), (baseName(path) || volume.name) + (tar ? ".tar" : ""));
        dialog.close();
    });
}
