// SPDX-License-Identifier: BSD-3-Clause
// Whether a volume is protected, in one sentence, and what to do if it is not.
import { Content, Tone, banner, button, buttons, commandBox, paragraph, said } from "./elements.js";
import { OpenVolume, Volume, alarmOf, isInUse, isOpen } from "./machine.js";
import { localTime } from "./phrases.js";
import { addressOf, link } from "./places.js";
import { byHand } from "./recovery.js";
import { Route, Status } from "./reports.js";

export interface Standing {
    tone: Tone;
    headline: string;
    next: Content;
}

export function standingBanner({ tone, headline, next }: Standing): HTMLElement {
    return banner(tone, headline, next);
}

/** Syslog reaches no person. */
export function routesOf(status: Status): Route[] {
    return (status.snapshotter?.routes ?? []).filter(route => route.name !== "syslog");
}

function inTerminal(advice: string, words: string[]): Content {
    return [paragraph(advice), commandBox(words),
        buttons(button("Open the terminal", () => cockpit.jump("/system/terminal")))];
}

function startService(unit: string): Content {
    return [paragraph(`Start the service ${unit}. If it stops again, its log says why.`),
        buttons(button("Go to the service", () =>
            cockpit.jump(`/system/services#/${encodeURIComponent(unit)}.service`), "primary", unit))];
}

/** Why its files cannot be looked at, if that is so. */
export function obstacle(volume: Volume): Standing | null {
    const danger = (headline: string, next: Content): Standing => ({ tone: "danger", headline, next });
    if (volume.path === null)
        return { tone: "info", headline: "This volume is kept on another machine.",
            next: paragraph("Its snapshots and alarms are in the console of that storage host.") };
    if (!isOpen(volume))
        return danger("Redoubt cannot read this volume, so it may not be protected.", [said(volume.fault),
            paragraph("Check that its disk is connected, then restart the machine or call whoever looks after it.")]);
    if (volume.status.replica)
        return { tone: volume.status.health === "ok" ? "info" : "warning",
            headline: "This is a replica: a copy of another machine’s volume, kept without its key.",
            next: [volume.status.warnings.map(said), paragraph("To get files back, use the console of that machine.")] };
    if (!volume.status.served)
        return danger("Redoubt’s server is not running, so the share is offline. Its snapshots are kept.",
            startService(`redoubt@${volume.name}`));
    if (!volume.status.key_loaded)
        return danger("The volume is waiting for its key, so nobody can open their files.",
            inTerminal("Run this, and type the passphrase or the recovery key:", ["redoubt", "key", "load", volume.path]));
    return null;
}

function failing({ name, path, status }: OpenVolume): [string, Content] | null {
    const warnings = status.warnings.map(said);
    if (status.health === "failed")
        return ["The disk has failed, and nothing can be saved. Call whoever looks after this machine.", warnings];
    if (status.health === "damaged")
        return ["Some stored data is damaged, and the disk may be failing.",
            [warnings, inTerminal("This finds out what is affected:", ["redoubt", "scrub", path])]];
    if (status.full)
        return ["The volume is full, and nothing can be saved. It needs more room.", warnings];
    if (!status.snapshotter || status.snapshotter.lapsed)
        return ["Not protected: no snapshots are being taken, and an attack would go unnoticed.",
            startService(`redoubt-snapshotter@${name}`)];
    return null;
}

function weakness(volume: OpenVolume): [string, Content] | null {
    const { name, status } = volume;
    const setup = (advice: string, ...words: string[]) => inTerminal(advice, ["redoubt", "setup", name, ...words]);
    if (!status.snapshots)
        return ["Not protected yet: there is no snapshot.", paragraph("Take the first one now, or save a file on the share.")];
    if (status.health !== "ok")
        return ["Your files are protected, but something needs attention.", status.warnings.map(said)];
    if (!isInUse(volume))
        return ["Your files are protected, but nobody can reach them: no file server is connected.", byHand(volume, "start")];
    const stopped = volume.attachment && volume.stopped_units[0];
    if (stopped)
        return [stopped.startsWith("redoubt-guard@") ? "Your files are protected, but nothing would cut off a computer that attacks them."
            : "Your files are protected, but the service that shares them is not running.", startService(stopped)];
    if (!routesOf(status).length)
        return ["Your files are protected, but an alarm would reach nobody.",
            setup("Run this with your own mail address:", "--mail", "you@example.org")];
    if (status.replicas.every(replica => replica.same_filesystem))
        return ["Your files are protected from ransomware, but not from the loss of this machine.",
            setup("Keep a replica. Mount a second disk, and run this with its folder:", "--replica", "/mnt/usb")];
    return null;
}

export function standingOf(volume: Volume): Standing {
    const alarm = alarmOf(volume), blocked = obstacle(volume);
    if (alarm && !blocked)
        return { tone: "danger", headline: "Alarm: your files may be under attack.", next: [
            paragraph(`It went off at ${localTime(alarm.time)}. The snapshots from before it are kept safe.`),
            buttons(link(addressOf("alarm", volume.name), "See what happened and what to do", "button primary"))] };
    if (blocked || !isOpen(volume))
        return blocked as Standing;
    const grave = failing(volume);
    const [headline, next] = grave ?? weakness(volume) ?? ["Your files are protected. There is nothing to do.", null];
    return { tone: grave ? "danger" : next ? "warning" : "good", headline, next };
}
