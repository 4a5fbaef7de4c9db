/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The nodes in memory. A node is dirty (owned by one tree, and without an address), frozen
 * (finalized by the running checkpoint and not yet written) or clean. The last two never change,
 * and are found by their hashes, so a reused address needs no invalidation.
 *
 * The caller serialises all calls. A node stays valid until the next cache_trim.
 */
#ifndef REDOUBT_STORE_CACHE_H
#define REDOUBT_STORE_CACHE_H

#include "crypto/keyring.h"
#include "io/io.h"
#include "store/node.h"
#include "store/reporter.h"

#include <pthread.h>
#include <sys/queue.h>

#define CACHE_NODES_MIN 32

struct node {
    TAILQ_ENTRY(node) queue;
    LIST_ENTRY(node) bucket;
    enum tree_kind kind;
    unsigned level;
    bool frozen;
    uint8_t chances; /* how often eviction will still pass it over */
    struct ref ref;  /* to itself, unless it is dirty */
    struct node *dirty_child[NODE_CHILDREN];
    uint8_t page[PAGE_BYTES];
};

LIST_HEAD(node_bucket, node);
TAILQ_HEAD(node_queue, node);

/* Unused nodes, on their way from one cache to another. */
struct node_pool {
    pthread_mutex_t mutex;
    struct node_queue nodes;
};

void node_pool_init(struct node_pool *pool);
void node_pool_destroy(struct node_pool *pool);

struct cache {
    struct io *io;
    struct reporter *reporter;
    /* Mended nodes must bear its MAC. NULL without the key, and on a replica. */
    _Atomic(const struct keyring *) mark_key;
    struct node_bucket *buckets;
    uint64_t bucket_mask;
    struct node_queue clean; /* in the order in which eviction looks at them */
    struct node_queue frozen;
    struct node_queue spare;
    struct node_pool *pool; /* NULL unless memory is shared with other caches */
    uint64_t limit;
    uint64_t intake; /* nodes read or made dirty, since its owner last reset this */
    uint64_t clean_nodes, frozen_nodes, dirty_nodes;
    uint64_t dirty_pages; /* that finalizing the dirty nodes will allocate */
};

/* A node that a lookup lacked, for its caller to read without holding the lock. */
struct miss {
    struct ref ref;
    enum tree_kind kind;
    unsigned level;
};

int cache_init(struct cache *cache, struct io *io, struct reporter *reporter, uint64_t bytes);
void cache_destroy(struct cache *cache);

static inline uint64_t cache_nodes(const struct cache *cache)
{
    return cache->clean_nodes + cache->frozen_nodes + cache->dirty_nodes;
}

/* Trims to a new limit, and passes the nodes that are unused then to the pool. */
void cache_set_limit(struct cache *cache, uint64_t nodes);

/*
 * Finds a node. If it is not in memory: with `miss`, describes it there and returns -EAGAIN; else
 * reads it. -EBADMSG if no copy is good.
 */
int cache_get(struct cache *cache, const struct ref *ref, enum tree_kind kind, unsigned level,
              struct miss *miss, struct node **node);

/* Reads one copy as stored, with any mark, and checks it. It needs no lock. */
bool node_read(const struct cache *cache, const struct miss *wanted, unsigned copy,
               uint8_t *aligned_page);
struct node *cache_add(struct cache *cache, const struct miss *wanted, const uint8_t *page);

/* A dirty copy of `source`, or an empty node if that is NULL. */
struct node *cache_new_dirty(struct cache *cache, enum tree_kind kind, unsigned level,
                             const struct node *source);
void cache_drop_dirty(struct cache *cache, struct node *node);
void cache_freeze(struct cache *cache, struct node *node, const struct ref *ref);
void cache_thaw_all(struct cache *cache);

/* Lets go first of a node that nothing refers to any more. */
void cache_demote(struct cache *cache, struct node *node);
void cache_trim(struct cache *cache);

#endif
