/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Who last changed each file's contents, and each name in a folder: a table of fixed size, in which
 * the oldest entries give way. It lies beside Samba's own state, and so outside the volume, where
 * it neither fills snapshots nor is rolled back. It holds no names, only hashes of them under a key
 * that is inside the volume.
 *
 * Contents go by the file's handle and names by their folder's, so both outlast a folder's move.
 */
#ifndef REDOUBT_ADMIN_FILESERVER_GUARD_CHANGE_RECORD_H
#define REDOUBT_ADMIN_FILESERVER_GUARD_CHANGE_RECORD_H

#include "admin/fileserver/guard/guarded_share.h"

#include <fcntl.h>
#include <stdint.h>

#define RECORD_KEY_ATTRIBUTE "trusted.redoubt.guard" /* of the shared directory */

/* Stored. Changes in quick succession come as one, in no known order. */
enum deed {
    DEED_WROTE = 1, /* or truncated */
    DEED_CREATED = 2,
    DEED_MOVED_HERE = 4,
    DEED_MOVED_AWAY = 8,
    DEED_DELETED = 16,
};

struct recorded_change {
    int64_t time_ns; /* 0 for none */
    uint8_t deeds;
    struct actor actor;
};

struct change_record;

/* Only the guard writes, and it creates what is missing. -ENOENT if that has never run. */
int record_open(const struct guarded_share *share, const char *directory, bool for_writing,
                struct change_record **record, struct problem *problem);
void record_close(struct change_record *record); /* takes NULL */
void record_remove(const struct guarded_share *share, const char *directory);

/* `name` is NULL for the contents of `handle`. Takes the time itself. */
int record_put(struct change_record *record, const struct file_handle *handle, const char *name,
               unsigned deeds, const struct actor *actor);

/* `path` starts at the open folder `root`, which may be in a snapshot: handles are the same there.
 */
struct recorded_change record_of_contents(const struct change_record *record, int root,
                                          const char *path);
struct recorded_change record_of_name(const struct change_record *record, int root,
                                      const char *path);

/* As actor_add_address, for everyone on record. It reads the whole file. */
void record_add_addresses(const struct change_record *record, const char *account,
                          GHashTable *addresses);

/* Changes have gone unseen, so an entry from before now may not be the last change. */
void record_note_gap(struct change_record *record);
int64_t record_complete_since_ns(const struct change_record *record);

/* No change from before then still waits in the kernel's queue. 0 once the guard has stopped. */
void record_note_read_up_to(struct change_record *record, int64_t time_ns);
int64_t record_read_up_to_ns(const struct change_record *record);

/* What the actor has done so far has been answered. */
void record_note_answered(struct change_record *record, const struct actor *actor);
int64_t record_answered_ns(const struct change_record *record, const struct actor *actor);

/* An account is personal unless it stands for anybody, or was noted as shared in the last week. */
void record_note_shared(struct change_record *record, const struct actor *sharer);
bool record_is_personal(const struct change_record *record, const char *account);

#endif
