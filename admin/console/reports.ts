// SPDX-License-Identifier: BSD-3-Clause
// The members of `redoubt ... --json` that the console reads. The reference describes them.

export interface LocalVolume {
    name: string;
    path: string | null;
    mountpoint: string;
    iscsi: boolean;
    stopped_units: string[];
}

export interface Attachment {
    mountpoint: string;
    id: string;
    unit: string | null;
}

export interface Report {
    serial?: number;
    source: string;
    reason: string;
}

export interface Alarm extends Report {
    active: boolean;
    time: string;
    read_only: boolean;
    latest?: Report;
}

export interface Replica {
    destination: string;
    state: string;
    warning: string | null;
    age_ms: number | null;
    same_filesystem: boolean;
}

export interface Route {
    name: string;
    error: string | null;
}

export interface Status {
    id: string;
    served: boolean;
    key_loaded: boolean;
    replica: boolean;
    full: boolean;
    health: "ok" | "warning" | "damaged" | "failed";
    warnings: string[];
    used_bytes: number;
    room_bytes: number;
    days_left: number | null;
    snapshots: number;
    locked_snapshots: number;
    snapshot_age_ms: number;
    head: { parent: string | null; changed_bytes: number } | null;
    clients?: { export: string; writable: boolean }[];
    notes?: { alarm?: Alarm };
    snapshotter?: { lapsed: boolean; routes: Route[] } | null;
    replicas: Replica[];
    restore_tests?: { last: string | null; failed: number; overdue: boolean };
}

export interface Snapshot {
    name: string;
    parent: string | null;
    time_ms: number;
    changed_bytes: number;
    verdict: string;
    locked_until: string | null;
}

export interface LogEntry {
    time: string;
    event: string;
    who: string;
    message: string;
    weakens: boolean;
    ok?: boolean;
    source?: string;
    reason?: string;
}

export interface Entry {
    escaped_path: string;
    type: string;
    size: number;
}

export interface Listed extends Entry {
    modified: string;
}

export interface Found extends Entry {
    last: string;
    present: boolean;
}

export interface Change extends Entry {
    change: string;
    old_path: string | null;
}

export interface Version {
    first: string;
    last: string;
    state: string;
    type: string;
    size: number;
    modified: string;
}

export interface Damaged {
    escaped_path: string;
    damage: string;
    last_good: string;
}

export interface Ban {
    address: string;
    account: string | null;
    time: string;
}

export interface Guard {
    running: boolean;
    findings?: { time: string; message: string }[];
    bans: Ban[];
}

export interface Restore {
    files: { path: string | null; leftover: string | null; outcome: string; error: string | null }[];
    totals: {
        planned: number;
        planned_bytes: number;
        to_set_aside: number;
        to_delete: number;
        filler: number;
        failed: number;
        left_alone: number;
    };
    since: string | null;
    good_changes: number;
    other_deletions: number;
    restored: number;
    set_aside: string | null;
    kept_in_snapshot: string | null;
    volume_is_short: boolean;
    digest: string | null;
}

export interface Recovery {
    proposed: string | null;
    timeline: { name: string; time: string; verdict: string | null }[];
    damage: { damaged_files: number; good_changes: number } | null;
    undo: string | null;
    raises_alarm: boolean;
}

export interface Job {
    command: string[];
    started: string;
    running: boolean;
    progress: { what: string; step: number; total: number } | null;
    ended: { status: number; time: string } | null;
    result: unknown;
    errors: string;
}
