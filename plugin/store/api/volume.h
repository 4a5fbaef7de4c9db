/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A volume as a whole: making, opening, settings and status. Its contents are in blocks.h, its
 * history in versions.h, replication in transfer.h and whole-store checks in check.h.
 *
 * Every call on an open volume is thread-safe, but for volume_close. Each returns 0 or a negative
 * errno, and one that takes a problem describes every failure there. These mean the same in all:
 *   -ENOKEY   the volume was opened without its key, and this needs it
 *   -EROFS    opened read-only, a replica, a snapshot, or read-only since a write or sync failed
 *   -ESTALE   the version has been deleted, or rolled back from
 *   -ENOSPC   the volume or the filesystem under it is full
 *   -EBADMSG  damaged metadata
 */
#ifndef REDOUBT_STORE_API_VOLUME_H
#define REDOUBT_STORE_API_VOLUME_H

#include "common/problem.h"
#include "crypto/keyslots.h"
#include "io/io.h"
#include "store/api/limits.h"

#define VOLUME_CACHE_DEFAULT ((uint64_t)256 << 20)
#define BOOT_ID_BYTES 16
#define VOLUME_MEMO_BYTES 1024

enum compression {
    COMPRESSION_NONE,
    COMPRESSION_LZ4,
};

struct volume;

struct volume_spec {
    uint8_t id[VOLUME_ID_BYTES];
    uint64_t size;     /* what clients see: a multiple of 512 */
    uint64_t capacity; /* the most backing store it may take; 0 for the default */
    uint8_t cipher;
    enum compression compression;
    bool replica; /* no head and no key: it only receives */
    struct keyslots keyslots;

    /* Geometry, 0 for the default. Small values let a test reach every edge with little data. */
    uint32_t journal_pages; /* at least 4 */
    uint32_t group_pages;   /* pages per bitmap page: a power of two from 64 to 4096 */
    uint32_t recovery_pages;
};

/* Room for the volume, a complete overwrite beside locked history, and everyday changes. */
uint64_t volume_default_capacity(uint64_t size);

/*
 * Formats `io`. Refuses with -EEXIST, changing nothing, a file that is not empty or a device with
 * anything but zeros near either end, or with a volume's far superblock. `keyring` is NULL for a
 * replica. On a device the default capacity is all of it.
 */
int volume_create(struct io *io, const struct volume_spec *spec, const struct keyring *keyring,
                  struct problem *problem);

/* What it takes to find the key. None of it is authenticated yet. */
struct volume_label {
    uint8_t id[VOLUME_ID_BYTES];
    bool replica;
    bool start_lost;         /* only the far superblock is left */
    unsigned keyslots_count; /* 2 if the copies differ, the newer first; 0 if both are damaged */
    struct keyslots keyslots[2]; /* the first has its table even so */
};

/* -EMEDIUMTYPE: not a volume. -EPROTONOSUPPORT: a newer format. -ENODATA: truncated. */
int volume_probe(struct io *io, struct volume_label *label, struct problem *problem);

struct moment {
    uint8_t boot_id[BOOT_ID_BYTES];
    uint64_t boot_ms; /* CLOCK_BOOTTIME */
    int64_t wall_ms;  /* since 1970, UTC */
};

/*
 * Memory that up to `volumes` open volumes share: a busy one borrows what idle ones leave. Free it,
 * or NULL, after the last has closed.
 */
struct budget;
int budget_new(uint64_t bytes, unsigned volumes, struct budget **made);
void budget_free(struct budget *budget);

struct volume_options {
    /* Must outlive the volume. Without it only a replica can be changed. */
    const struct keyring *keyring;
    /* Writes nothing and replays nothing: heads are as of the last checkpoint. */
    bool read_only;
    /*
     * Open in spite of -EUCLEAN, giving up what cannot be replayed: the journal is damaged, or may
     * have been overwritten, or the file was copied while it changed.
     */
    bool discard_journal;
    /* Small writes reach the backing store together, at the latest with the next sync. */
    bool combine_writes;
    uint64_t cache_bytes;  /* 0 for the default */
    struct budget *budget; /* NULL to have all of that; else one that was made of as many bytes */

    void *context;
    /* Damage and failures, a line each. May be NULL; must not call the volume. */
    void (*log)(void *context, const char *message);
    void (*now)(void *context, struct moment *moment); /* NULL for the system's clocks */
};

/*
 * Opens and, after an unclean stop, recovers. Starts no thread, so the process may still fork.
 * `io` stays the caller's. Fails as volume_probe does, or with -EKEYREJECTED for another key
 * and -EKEYREVOKED for a retired one.
 */
int volume_open(struct io *io, const struct volume_options *options, struct volume **opened,
                struct problem *problem);

/* Starts the thread that does the background work: checkpoints, deletion, resealing, punching. */
int volume_start(struct volume *volume);

/* Does one short step of that work, for a caller without the thread. True if there was one. */
bool volume_work(struct volume *volume);

/* Makes everything written so far part of a durable checkpoint. */
int volume_checkpoint(struct volume *volume, struct problem *problem);

/* Stops the thread, checkpoints if it can, and frees the volume whatever the result. */
int volume_close(struct volume *volume, struct problem *problem);

struct volume_status {
    uint8_t id[VOLUME_ID_BYTES];
    uint64_t size;
    uint64_t capacity;
    uint8_t cipher;
    enum compression compression;
    bool replica;
    bool has_key;
    bool writable;
    bool unclean;   /* opened read-only after an unclean stop, with a journal still to replay */
    bool resealing; /* the head's blocks are being moved to `cipher` and the current key */
    int64_t created_wall_ms;
    uint64_t clock_ms; /* the volume's own clock */
    uint64_t generation;

    uint64_t used_bytes;       /* data and metadata of every version */
    uint64_t free_bytes;       /* what writes may still take, if the host has it */
    uint64_t room_bytes;       /* the part of that which the host has, or has already given */
    uint64_t reserved_bytes;   /* kept back for checkpoints, deletion and recovery */
    uint64_t backing_bytes;    /* taken from the host now */
    bool full;                 /* writes are being refused for lack of space, or are about to be */
    bool host_copies_on_write; /* so on a host that is quite full, even a deletion has to wait */

    uint32_t snapshots;
    uint32_t clones;
    uint32_t deleting; /* hidden versions that still hold space */

    /* Since the volume was opened; damage, since then or the last scrub. */
    int failure; /* the negative errno that made it read-only, or 0 */
    uint64_t damage_count;
    uint64_t bytes_read, bytes_written, flushes, checkpoints;

    /* The last scrub that ran to its end with the volume writable; 0 if none has. */
    int64_t scrubbed_wall_ms;
    uint64_t scrub_damage_count;
};

/* Asks the host for its free space, without the lock, and does no other I/O. */
void volume_status(struct volume *volume, struct volume_status *status);

/* Grows either, where 0 leaves it alone. Works on a full volume. */
int volume_resize(struct volume *volume, uint64_t size, uint64_t capacity, struct problem *problem);

/*
 * Sets how new writes are stored. With `reseal`, background work also moves the head's old blocks
 * to the cipher and the current key, across restarts, until volume_status.resealing ends. It passes
 * over damaged blocks, and waits while the volume is short of space.
 */
int volume_set_encoding(struct volume *volume, uint8_t cipher, enum compression compression,
                        bool reseal, struct problem *problem);

/* Does that work in this thread, a step a call: 1 while there is more, 0 at its end, or -errno. */
int volume_reseal_step(struct volume *volume, uint64_t *next_offset);

void volume_get_keyslots(struct volume *volume, struct keyslots *keyslots);
int volume_set_keyslots(struct volume *volume, const struct keyslots *keyslots,
                        struct problem *problem);

/* Durable bytes for the layers above: zeros at first, never replicated or rolled back. */
void volume_get_memo(struct volume *volume, uint8_t memo[VOLUME_MEMO_BYTES]);
int volume_set_memo(struct volume *volume, const uint8_t memo[VOLUME_MEMO_BYTES],
                    struct problem *problem);

#endif
