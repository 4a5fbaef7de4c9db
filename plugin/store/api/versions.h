/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A volume's history: a tree of snapshots, with writable heads at its tips. Each change here is
 * durable when the call returns. Snapshots have one set of names and clones another.
 */
#ifndef REDOUBT_STORE_API_VERSIONS_H
#define REDOUBT_STORE_API_VERSIONS_H

#include "store/api/volume.h"

#define SNAPSHOT_ID_BYTES 16

/* Names a version for good, across restarts too: a serial is never used twice. 0 names none. */
struct version_id {
    uint32_t slot;
    uint64_t serial;
};

enum version_kind {
    VERSION_HEAD = 1, /* the volume itself */
    VERSION_CLONE,
    VERSION_SNAPSHOT,
    VERSION_INCOMING, /* a snapshot still being received */
    VERSION_HIDDEN,   /* deleted, but its space is not free yet */
};

/* Who last wrote to a head, and how far, in numbers that the writer chose. Zeros for nobody. */
struct lease {
    uint64_t writer;
    uint64_t mark;
};

/* The part of a snapshot that is the same on every machine, under a MAC of its own. */
struct snapshot_record {
    uint8_t id[SNAPSHOT_ID_BYTES];
    char name[VERSION_NAME_MAX + 1];
    int64_t wall_ms;
    uint64_t size;
    uint8_t cipher;
    uint8_t compression;
    uint32_t epoch;             /* of the master key behind the MAC */
    uint8_t digest[HASH_BYTES]; /* of the map's root; zeros if all is a hole */
    uint8_t mac[HASH_BYTES];
};

/* Kept with a snapshot for the layers above, which give the values their meaning. */
struct version_notes {
    uint8_t origin;
    uint8_t verdict;
    uint8_t validation;
};

struct version_info {
    struct version_id id;
    struct version_id parent; /* may be hidden, or none */
    enum version_kind kind;
    uint32_t children;
    struct snapshot_record record; /* a head has only name, time and size */
    struct version_notes notes;
    uint64_t generation; /* orders versions; above that of every ancestor, for a snapshot */

    /* On the volume's clock. The lock has ended once that has reached its deadline. */
    uint64_t arrived_ms;
    uint64_t locked_until_ms;
    uint64_t holds[VERSION_HOLDS_MAX]; /* who needs it as a base; 0 in unused places */

    /* Written or trimmed since the snapshot that preceded it when it was made. */
    uint64_t changed_bytes;
    /* Of all that it shows, shared or not; for a head, as of the last checkpoint. */
    uint64_t mapped_bytes;
    uint64_t stored_bytes; /* after compression */
    uint64_t map_bytes;
    uint64_t ciphers; /* bit n: some block is sealed with cipher n */
};

/* NULL if the name is allowed, or else the rule that it breaks. */
const char *version_name_fault(const char *name);

/*
 * -ENOENT if there is none. `name` is ignored for VERSION_HEAD and VERSION_INCOMING. Failing that
 * very name, it finds one whose accents are spelt otherwise.
 */
int version_find(struct volume *volume, enum version_kind kind, const char *name,
                 struct version_info *info, struct problem *problem);
int version_describe(struct volume *volume, struct version_id id, struct version_info *info);

/* Lists versions of every kind, in no useful order. Start `*cursor` at 0; -ENOENT at the end. */
int version_next(struct volume *volume, uint32_t *cursor, struct version_info *info);
/* The same for those that have a hold. It reads no other record. */
int version_next_held(struct volume *volume, uint32_t *cursor, struct version_info *info);

/* Give up to `most` snapshots from one end of the history, oldest first, and read no record. */
size_t snapshots_oldest(struct volume *volume, struct version_id *ids, size_t most);
size_t snapshots_newest(struct volume *volume, struct version_id *ids, size_t most);

/* -EBADMSG unless the snapshot's own MAC holds. Ask before showing its contents to anyone. */
int snapshot_authenticate(struct volume *volume, struct version_id snapshot,
                          struct problem *problem);

struct snapshot_request {
    const char *name;
    uint64_t lock_ms; /* from now; 0 for no lock */
    struct version_notes notes;
};

/* Of a head or a clone. -EEXIST if the name is taken. `made` may be NULL, here and below. */
int snapshot_create(struct volume *volume, struct version_id head,
                    const struct snapshot_request *request, struct version_id *made,
                    struct problem *problem);

/* Locks until `lock_ms` from now. -EPERM, changing nothing, if it is locked for longer already. */
int snapshot_lock(struct volume *volume, struct version_id snapshot, uint64_t lock_ms,
                  struct problem *problem);

int snapshot_set_notes(struct volume *volume, struct version_id snapshot,
                       struct version_notes notes, struct problem *problem);

/* A hold keeps a snapshot from deletion until it is released. `holder` is any number but 0. */
int snapshot_hold(struct volume *volume, struct version_id snapshot, uint64_t holder, bool held,
                  struct problem *problem);

/*
 * Keeps the head as the snapshot `undo`, then starts a new head from `target`. Requests that name
 * the old head fail from then on. On a full volume it releases recovery space.
 */
int volume_rollback(struct volume *volume, struct version_id target,
                    const struct snapshot_request *undo, struct problem *problem);

int clone_create(struct volume *volume, struct version_id snapshot, const char *name,
                 struct version_id *made, struct problem *problem);

/*
 * Hides a snapshot, a clone or an incoming snapshot; background work frees its space.
 * -EPERM if it is locked, -EBUSY if it is held.
 */
int version_delete(struct volume *volume, struct version_id id, struct problem *problem);

/* Does that work in this thread, until all that can be freed now is free, durably. */
int volume_finish_deletions(struct volume *volume, struct problem *problem);

#endif
