/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What one request needs to move blocks between plaintext and the backing store, without the
 * volume's lock. Workspaces are pooled: keyed ciphers and warm buffers are dear to make.
 */
#ifndef REDOUBT_STORE_WORKSPACE_H
#define REDOUBT_STORE_WORKSPACE_H

#include "store/allocator.h"

#include <pthread.h>
#include <stdatomic.h>

/* Longer requests are served a chunk at a time. */
#define CHUNK_BLOCKS 256U

struct workspace {
    SLIST_ENTRY(workspace) link;
    struct sealer *sealer; /* NULL without the key */
    unsigned piece_blocks; /* how much of a client's request to serve at a time */
    struct pointer pointers[CHUNK_BLOCKS];
    const uint8_t *source[CHUNK_BLOCKS]; /* what is to be stored for each block */
    uint8_t *stored[CHUNK_BLOCKS];       /* where each is in `buffer` */
    struct io_run runs[CHUNK_BLOCKS];
    struct extent extents[CHUNK_BLOCKS];
    unsigned extent_count;
    uint8_t block[BLOCK_BYTES];    /* for a block that a request covers in part */
    uint8_t squeezed[BLOCK_BYTES]; /* for one that is opened but still compressed */
    /* Two pages a block: a packed one may straddle two, and a write compresses into the rest. */
    _Alignas(IO_ALIGNMENT) uint8_t buffer[2 * PAGE_BYTES * CHUNK_BLOCKS];
};

/* What the volumes of a budget share. */
struct workspace_budget {
    atomic_int spare;         /* how many more they may have, beyond one each */
    atomic_uint busy_volumes; /* that have any */
};

struct workspaces {
    pthread_mutex_t mutex;
    pthread_cond_t returned;
    const struct keyring *keyring;
    SLIST_HEAD(, workspace) idle;
    unsigned count, limit;
    struct workspace_budget *budget; /* NULL for a volume that is alone */
    bool waited;                     /* since workspaces_are_crowded */
    bool wanted;                     /* since the last trim */
};

void workspaces_init(struct workspaces *pool, const struct keyring *keyring);
void workspaces_destroy(struct workspaces *pool);
/* Frees them if none was wanted since the last call. */
void workspaces_trim(struct workspaces *pool);

/* Whether one has lately not been enough. */
bool workspaces_are_crowded(struct workspaces *pool);
/* Those above the limit are freed as they are returned. */
void workspaces_set_limit(struct workspaces *pool, unsigned limit);

/* May wait for one. Take it before the volume's lock, and before any claim. */
int workspace_take(struct workspaces *pool, struct workspace **workspace);
void workspace_return(struct workspaces *pool, struct workspace *workspace);

/* Reads what the first `count` pointers point to, and sets `stored`. */
int workspace_load(struct workspace *workspace, struct io *io, unsigned count);

/* Gives the plaintext of one loaded pointer. -EBADMSG if it is not authentic. */
int workspace_open(struct workspace *workspace, unsigned index, uint64_t block, uint8_t *plain);

/* Sets `source` and each seal's length and encoding. A block of zeros becomes a hole. */
void workspace_prepare(struct workspace *workspace, const uint8_t *plain, unsigned count,
                       uint8_t cipher, bool compress);

#endif
