/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * An open volume, inside the store.
 *
 * One mutex guards all of it. It is never held while blocks are sealed, read or written, nor while
 * a batch or a checkpoint is written or synced. Unless it says otherwise, an internal function
 * that takes the volume is called with the lock held; one that "may wait" lets go of it for a
 * while, after which nodes and heads must be looked up again.
 */
#ifndef REDOUBT_STORE_VOLUME_STATE_H
#define REDOUBT_STORE_VOLUME_STATE_H

#include "store/budget.h"
#include "store/catalog.h"
#include "store/workspace.h"

#include <assert.h>

#define HEADS_MAX (CLONES_MAX + 1)
#define PUNCH_GROUPS_MAX 64

/* What changes about a writable version between checkpoints. The rest is in its record. */
struct head {
    struct version_id id;
    struct tree map;
    uint64_t changed_blocks;
    uint64_t changed_since;
    uint64_t cursor;
    struct lease lease;
    bool unsaved;
};

struct journal {
    uint8_t *pending; /* a batch in the making; NULL unless the volume is writable */
    uint8_t *outgoing;
    size_t entry_room;
    size_t pending_bytes;
    uint64_t pending_blocks;
    size_t frozen_bytes; /* of those, how many the running checkpoint makes needless */
    uint64_t frozen_blocks;

    /* Changes are counted, so that a flush knows which it waits for. */
    uint64_t changes, frozen_changes, durable_changes;
    /* Changes of this generation found no room here, and only its checkpoint has them. */
    uint64_t overflowed_generation;

    struct journal_mark next;
    uint64_t oldest_position; /* that the durable checkpoint needs */
    bool writing;
    pthread_cond_t written;
};

enum checkpoint_phase {
    CHECKPOINT_IDLE,
    CHECKPOINT_NODES,
    CHECKPOINT_FIRST_SUPERBLOCK,
    CHECKPOINT_SECOND_SUPERBLOCK,
    CHECKPOINT_RELEASE,
};

struct checkpoint {
    _Alignas(IO_ALIGNMENT) uint8_t page[PAGE_BYTES]; /* the newest superblock */
    uint8_t far_nodes[BITMAP_HEIGHT][PAGE_BYTES];    /* for the far area, by level from 1 */
    enum checkpoint_phase phase;
    bool stepping; /* some thread is doing the phase's I/O */
    bool stalled;  /* the host had no room for it, so it will be tried again */
    bool wanted;
    bool far_is_new;
    uint64_t far_retry_generation; /* before which no place is sought for the far area */
    uint64_t frozen_at_ms;
    uint64_t closing_nodes; /* that its generation changed; 0 once it is durable */
    /* What takes effect once it is durable. */
    uint64_t size, capacity, journal_position;
};

/* A range of a head that one writer has to itself. */
struct range_lock {
    TAILQ_ENTRY(range_lock) link;
    struct version_id head;
    uint64_t block, count;
    uint8_t cipher; /* how its blocks are to be stored */
    bool compress;
};

struct puncher {
    uint64_t swept_at_ms;
    uint64_t swept_generation;
    uint64_t groups[PUNCH_GROUPS_MAX]; /* without a leaf, and not yet given back */
    unsigned count;
    bool more;
    bool hurried; /* the next sweep takes groups however briefly they have been empty */
    bool host_is_short;
    uint64_t hurried_at_ms;
};

struct relocation {
    uint64_t generation; /* the last whose nodes may have to move; 0 before the first step */
    uint64_t turn, leaf; /* which tree, and where in it */
};

struct prezero {
    uint64_t small_batches; /* in a row */
    uint64_t journal_until;
};

struct volume {
    struct checkpoint checkpoint;
    pthread_mutex_t mutex;
    pthread_cond_t progress;       /* of a checkpoint, or of the readers that it waits for */
    pthread_cond_t range_unlocked; /* a range lock has ended */
    pthread_cond_t work;

    struct io *io;
    struct volume_options options;
    struct keyring *whole_keyring; /* if there are links; then it is that of the options too */
    struct reporter reporter;
    struct superblock
        super; /* what the next checkpoint will say; `generation` is the durable one */
    uint64_t size;
    int failure;

    struct cache cache;
    struct budget_share share;
    struct allocator allocator;
    struct catalog catalog;
    struct journal journal;
    struct workspaces workspaces;
    struct puncher puncher;
    struct prezero prezero;
    struct relocation relocation;
    struct head heads[HEADS_MAX];
    unsigned head_count;

    TAILQ_HEAD(, range_lock) range_locks;
    uint64_t promised_pages; /* for the metadata of writes in flight */
    unsigned readers[2];     /* by the parity of the generation in which they began */
    uint64_t salt, salt_blocks_left;
    uint64_t last_written_block;
    uint64_t reseal_cursor;
    uint64_t leases_from_generation; /* whose checkpoint lets the journal hold them */
    uint64_t host_seen_at_ms;
    bool start_lost; /* it was opened from its far superblock, and no scrub has said so yet */
    bool full;
    atomic_bool overwrite_refused; /* the host has had no room for a page that was allocated */

    bool may_reap;      /* a hidden version may have become removable */
    bool check_running; /* by a caller, who may not know yet that it was cancelled */
    bool check_holds;   /* deletion is paused */

    pthread_t worker;
    bool worker_runs, stopping;
    _Atomic uint64_t bytes_read, bytes_written;
    uint64_t flushes, checkpoints;
};

void volume_lock(struct volume *volume);
void volume_unlock(struct volume *volume);
bool volume_is_locked(const struct volume *volume); /* by this thread; for assertions */

static inline uint64_t open_generation(const struct volume *volume)
{
    return volume->allocator.generation;
}

/* 0 if metadata may be changed, or else why not. */
int volume_changeable(const struct volume *volume);

/* Puts a failure of the shared kinds in words. Needs no lock. */
int explain(struct problem *problem, int error);

/* Makes the volume read-only for good: memory can no longer be trusted to reach the disk. */
int volume_fail(struct volume *volume, int error, const char *doing);

/* While a reader is counted, no address that it could have seen is used again. */
unsigned reader_enter(struct volume *volume);
void reader_leave(struct volume *volume, unsigned ticket);

/*
 * Runs a lookup, reading each node that it misses without the lock and then running it again. May
 * wait. On return, the nodes that the last run saw are valid.
 */
int volume_look_up(struct volume *volume, int (*lookup)(struct volume *, void *, struct miss *),
                   void *argument);

/* Advances and reads the volume's own clock. `moment` may be NULL. */
uint64_t volume_clock(struct volume *volume, struct moment *moment);

/* Makes the state for a superblock and loads its catalog. Needs no lock. */
int volume_new(struct io *io, const struct volume_options *options, const struct superblock *super,
               struct volume **made);
void volume_free(struct volume *volume);

#endif
