/* SPDX-License-Identifier: BSD-3-Clause */
/* What the parts of an open bucket share. */
#ifndef REDOUBT_ADMIN_REMOTE_S3_BUCKET_STATE_H
#define REDOUBT_ADMIN_REMOTE_S3_BUCKET_STATE_H

#include "admin/remote/s3/bucket.h"
#include "admin/remote/s3/bucket_root.h"

#define VOLUME_KEY "volume"
#define KEYS_KEY "keys"
#define PARTIAL_KEY "partial"
#define PROBE_KEY "probe"

/* Without locks, only its age protects what an upload has stored and no root needs yet. */
#define UNLOCKED_GRACE_MS ((int64_t)30 * 86400 * 1000)

enum root_state {
    ROOT_UNREAD,
    ROOT_SOUND,
    ROOT_JUNK,
    ROOT_REFUSED, /* the server does not give it out */
    ROOT_HIDDEN,  /* forged, or with a name that a later one has */
    ROOT_GONE,
};

/* One snapshot of the listing. What follows `state` is known once it has been read. */
struct shelved {
    struct s3_version *object;
    enum root_state state;
    struct root_head head;
    struct snapshot_record record;
    uint8_t checksum[HASH_BYTES], keys_hash[HASH_BYTES];
    int64_t locked_until_ms;
    int64_t renewed_ms; /* until when all that it needs is known to be locked */
};

struct bucket {
    struct s3 *s3;
    struct pack_reader *packs;
    struct bucket_map *map;
    struct control_options control;
    struct bucket_options asked;
    uint64_t object_bytes;

    struct s3_version *volume; /* NULL until it has been read */
    uint8_t volume_id[VOLUME_ID_BYTES];
    GPtrArray *shelf; /* of struct shelved, in the order of arrival; NULL until it is listed */
    bool flooded;     /* the latest are left off it */

    json_t *recalled;
    uint64_t lock_ms, keep_ms;
    uint64_t shortest_keep_ms; /* ever; 0 if nothing was ever to be pruned */
    int64_t horizon_ms;        /* 0 until the terms are decided */
    bool proven, has_partial;
    GHashTable *stored; /* the keys of the roots that this run has sent */
    char common[2 * FINGERPRINT_BYTES + 1];
    json_t *pruned;

    bool key_was_sought;
    struct keyring *keyring; /* NULL without the key */
    struct key_bundle *keys; /* the latest; NULL until they are read */
};

struct bucket_call {
    struct bucket *bucket;
    const struct control_request *request;
    json_t *arguments, *result;
    struct problem *problem;
};

/* bucket.c */
void bucket_notice(const struct bucket *bucket, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void bucket_emit(struct bucket_call *call, json_t *item); /* drops it */
int bucket_write(struct bucket_call *call, const void *data, size_t length);

/* bucket_shelf.c. Each that reads a root gives -ESTALE if that is gone or is none. */
int shelf_open(struct bucket *bucket,
               struct problem *problem); /* -ENOENT if the prefix is vacant */
int shelf_relist(struct bucket *bucket, struct problem *problem);
int shelf_create(struct bucket *bucket, const uint8_t *volume_id, struct problem *problem);
int shelf_read(struct bucket *bucket, const GPtrArray *entries, struct problem *problem);
int shelf_read_one(struct bucket *bucket, struct shelved *entry, struct problem *problem);
int shelf_read_newest(struct bucket *bucket, unsigned count, struct problem *problem);
int shelf_read_named(struct bucket *bucket, const char *const *names, struct problem *problem);
int shelf_fetch(const struct bucket *bucket, const struct shelved *entry, GByteArray **bytes,
                struct bucket_root *root, struct problem *problem); /* thread-safe */
int shelf_add(struct bucket *bucket, const struct snapshot_record *record, const GByteArray *root,
              struct problem *problem);
/* These look only among the sound ones that have been read. */
GPtrArray *shelf_in_order(const struct bucket *bucket); /* oldest first; borrows the entries */
unsigned shelf_parent(const GPtrArray *ordered, unsigned index); /* its place from 1, or 0 */
struct shelved *shelf_by_fingerprint(const struct bucket *bucket, const char *fingerprint);
struct shelved *shelf_by_record(const struct bucket *bucket, const struct snapshot_record *record);
int shelf_find(struct bucket *bucket, const char *name, struct shelved **entry,
               struct problem *problem); /* the latest of that name */

/* bucket_terms.c */
int64_t terms_lock_date(const struct bucket *bucket); /* for new objects; 0 without locks */
int terms_begin(struct bucket *bucket, struct problem *problem);
int terms_keep_up(struct bucket *bucket, struct problem *problem); /* sweeps if the horizon moved */
int lock_packs(struct bucket *bucket, GHashTable *shares, bool only_own, int64_t until_ms,
               struct problem *problem);
int lock_snapshot(struct bucket *bucket, struct shelved *entry, int64_t until_ms,
                  struct problem *problem);
int bucket_run_renew(struct bucket_call *call);
int bucket_run_settle(struct bucket_call *call);
int bucket_run_lock(struct bucket_call *call);

/* bucket_sweep.c */
int bucket_sweep(struct bucket *bucket, struct problem *problem);

/* bucket_upload.c */
int bucket_run_receive(struct bucket_call *call);

/* bucket_resume.c */
int partial_describe(struct bucket *bucket, json_t *listing, struct problem *problem);
int partial_load(struct bucket *bucket, const struct stream_header *header, struct root_head *head,
                 GHashTable *shares, struct problem *problem);
int partial_store(struct bucket *bucket, const struct stream_header *header, struct root_head *head,
                  GHashTable *shares, struct problem *problem);
void partial_forget(struct bucket *bucket, unsigned spared);

/* bucket_download.c */
int bucket_run_measure(struct bucket_call *call);
int bucket_run_send(struct bucket_call *call);
int bucket_run_send_part(struct bucket_call *call);

/* bucket_browse.c */
typedef int snapshot_test(struct bucket *bucket, const struct shelved *entry, void *context,
                          struct problem *problem); /* 1, 0 or a negative errno */
/* Tries the one that the call names, and then others. -ENOMSG if none passes. */
int bucket_search(struct bucket_call *call, snapshot_test *test, void *context,
                  const struct shelved **found);
int bucket_run_fetch(struct bucket_call *call);
int bucket_run_excerpt(struct bucket_call *call);
int bucket_run_snapshots(struct bucket_call *call);
int bucket_run_history(struct bucket_call *call);
int bucket_run_read(struct bucket_call *call);

/* bucket_unlock.c. It reads all the roots. */
enum key_wish {
    KEY_IF_GIVEN,
    KEY_IF_AT_HAND, /* asks at a terminal, and else warns */
    KEY_NEEDED,
};

int bucket_unlock(struct bucket *bucket, enum key_wish wish, struct problem *problem);

#endif
