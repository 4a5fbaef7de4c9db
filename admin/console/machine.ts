// SPDX-License-Identifier: BSD-3-Clause
// What is known of this machine's volumes.
import { Failure, ask } from "./command.js";
import { Alarm, Attachment, Guard, Job, LocalVolume, Snapshot, Status } from "./reports.js";

const HISTORY_FRESH_MS = 20_000;

export interface Volume extends LocalVolume {
    status: Status | null;
    fault: string; // why there is no status
    attachment: Attachment | null; // if this machine is its file server
    guard: Guard | null; // if one watches its share here
    job: Job | null;
}

/** One that is kept on this machine, and answers. */
export interface OpenVolume extends Volume {
    path: string;
    status: Status;
}

export function isOpen(volume: Volume): volume is OpenVolume {
    return volume.status !== null;
}

export function alarmOf(volume: Volume): Alarm | null {
    const alarm = volume.status?.notes?.alarm;
    return alarm?.active ? alarm : null;
}

async function lookAt(local: LocalVolume, attachments: Attachment[]): Promise<Volume> {
    let fault = "";
    const [status, job] = await Promise.all([
        local.path === null ? null : ask<Status>("status", [local.path]).catch((error: Error) => {
            fault = error.message;
            return null;
        }),
        ask<Job | null>("job show", [local.name]),
    ]);
    const attachment = attachments.find(({ id, mountpoint }) =>
        (status ? id === status.id : mountpoint === local.mountpoint));
    const guard = attachment ? await ask<Guard>("guard status", [attachment.mountpoint]).catch(() => null) : null;
    return { ...local, status, fault, job, guard, attachment: attachment ?? null };
}

export async function survey(): Promise<Volume[]> {
    const { volumes, attachments } =
        await ask<{ volumes: LocalVolume[]; attachments: Attachment[] }>("volumes", []);
    return Promise.all(volumes.map(volume => lookAt(volume, attachments)));
}

/** For a plan, which must not rest on how things stood when its button was drawn. */
export async function afresh({ name }: Volume): Promise<OpenVolume> {
    const volume = (await survey()).find(found => found.name === name);
    if (!volume || !isOpen(volume))
        throw new Failure(volume?.fault || "This volume is no longer set up here.");
    return volume;
}

export function isInUse({ status }: OpenVolume): boolean {
    return (status.clients ?? []).some(client => client.writable && !client.export.includes("+"));
}

let history: { path: string; time: number; snapshots: Snapshot[] } | null = null;

/** Oldest first. Going from folder to folder does not fetch thousands of them again. */
export async function snapshotsOf(volume: OpenVolume, wanted: string | null): Promise<Snapshot[]> {
    if (history?.path !== volume.path || Date.now() - history.time > HISTORY_FRESH_MS ||
        !history.snapshots.some(({ name }) => name === wanted)) {
        const snapshots = await ask<Snapshot[]>("snapshot list", [volume.path]);
        history = { path: volume.path, time: Date.now(), snapshots };
    }
    return history.snapshots;
}

/** To be called after each act, so that the page shows its effect. */
export function announceChange(): void {
    history = null;
    dispatchEvent(new Event("redoubt-change"));
}
