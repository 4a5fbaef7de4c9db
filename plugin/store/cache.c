/* SPDX-License-Identifier: BSD-3-Clause */
#include "store/cache.h"

#include "store/memory.h"

#include "store/mark.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#define CLEAN_NODES_MIN 16 /* so that a path to a leaf survives while much else is dirty */
#define SHARED_NODE_CHANCES 4

_Static_assert(sizeof(struct node) <= MEMORY_BLOCK_BYTES, "a node must fit the reserve");

static uint64_t buckets_for(uint64_t nodes)
{
    uint64_t buckets = CACHE_NODES_MIN;
    while (buckets < nodes)
        buckets *= 2;
    return buckets;
}

int cache_init(struct cache *cache, struct io *io, struct reporter *reporter, uint64_t bytes)
{
    *cache = (struct cache){.io = io, .reporter = reporter};
    TAILQ_INIT(&cache->clean);
    TAILQ_INIT(&cache->frozen);
    TAILQ_INIT(&cache->spare);
    cache->limit = max_u64(bytes / sizeof(struct node), CACHE_NODES_MIN);
    const uint64_t buckets = buckets_for(cache->limit);
    cache->bucket_mask = buckets - 1;
    cache->buckets = calloc(buckets, sizeof *cache->buckets);
    return cache->buckets ? 0 : -ENOMEM;
}

static void free_queue(struct node_queue *queue)
{
    struct node *node = TAILQ_FIRST(queue);
    while (node) {
        struct node *next = TAILQ_NEXT(node, queue);
        memory_give(node);
        node = next;
    }
    TAILQ_INIT(queue);
}

void node_pool_init(struct node_pool *pool)
{
    pthread_mutex_init(&pool->mutex, NULL);
    TAILQ_INIT(&pool->nodes);
}

void node_pool_destroy(struct node_pool *pool)
{
    free_queue(&pool->nodes);
    pthread_mutex_destroy(&pool->mutex);
}

static struct node *take_first(struct node_queue *queue)
{
    struct node *node = TAILQ_FIRST(queue);
    if (node)
        TAILQ_REMOVE(queue, node, queue);
    return node;
}

static struct node *take_from_pool(struct node_pool *pool)
{
    pthread_mutex_lock(&pool->mutex);
    struct node *node = take_first(&pool->nodes);
    pthread_mutex_unlock(&pool->mutex);
    return node;
}

static void pool_spare_nodes(struct cache *cache)
{
    if (!cache->pool)
        return;
    pthread_mutex_lock(&cache->pool->mutex);
    TAILQ_CONCAT(&cache->pool->nodes, &cache->spare, queue);
    pthread_mutex_unlock(&cache->pool->mutex);
}

void cache_destroy(struct cache *cache)
{
    TAILQ_CONCAT(&cache->spare, &cache->clean, queue);
    TAILQ_CONCAT(&cache->spare, &cache->frozen, queue);
    pool_spare_nodes(cache);
    free_queue(&cache->spare);
    free(cache->buckets);
}

static struct node_bucket *bucket_of(struct cache *cache, const struct ref *ref)
{
    return &cache
                ->buckets[(get_le64(ref->local_hash) + mix_u64(ref->page[0])) & cache->bucket_mask];
}

/* Of nodes with equal hashes, one may have been mended, or lost while the other is sound. */
static bool is_same_copy(const struct node *node, const struct ref *ref)
{
    return node->ref.page[0] == ref->page[0] && node->ref.birth == ref->birth;
}

static struct node *lookup(struct cache *cache, const struct ref *ref, enum tree_kind kind,
                           unsigned level)
{
    for (struct node *node = LIST_FIRST(bucket_of(cache, ref)); node;
         node = LIST_NEXT(node, bucket))
        if (node->kind == kind && node->level == level && is_same_copy(node, ref) &&
            memcmp(node->ref.digest, ref->digest, HASH_BYTES) == 0 &&
            memcmp(node->ref.local_hash, ref->local_hash, HASH_BYTES) == 0)
            return node;
    return NULL;
}

/* Nodes are recycled here: handed back to malloc, they would pile up in each thread's arena. */
static struct node *new_node(struct cache *cache, enum tree_kind kind, unsigned level,
                             const uint8_t *page)
{
    struct node *node = take_first(&cache->spare);
    if (!node && cache->pool)
        node = take_from_pool(cache->pool);
    if (!node)
        node = memory_take(sizeof *node, cache->reporter);
    cache->intake++;
    memset(node, 0, page ? offsetof(struct node, page) : sizeof *node);
    if (page)
        memcpy(node->page, page, PAGE_BYTES);
    node->kind = kind;
    node->level = level;
    return node;
}

bool node_read(const struct cache *cache, const struct miss *wanted, unsigned copy,
               uint8_t *aligned_page)
{
    if (io_read(cache->io, wanted->ref.page[copy] * PAGE_BYTES, aligned_page, PAGE_BYTES) != 0)
        return false;
    return node_matches(wanted->kind, wanted->level, aligned_page, &wanted->ref) ||
           (wanted->kind == TREE_MAP &&
            mark_holds(aligned_page, wanted->level, &wanted->ref, cache->mark_key));
}

struct node *cache_add(struct cache *cache, const struct miss *wanted, const uint8_t *page)
{
    struct node *node = lookup(cache, &wanted->ref, wanted->kind, wanted->level);
    if (node)
        return node;
    node = new_node(cache, wanted->kind, wanted->level, page);
    if (wanted->kind == TREE_MAP)
        mark_remove(node->page, wanted->level);
    node->ref = wanted->ref;
    LIST_INSERT_HEAD(bucket_of(cache, &wanted->ref), node, bucket);
    TAILQ_INSERT_TAIL(&cache->clean, node, queue);
    cache->clean_nodes++;
    return node;
}

static int load(struct cache *cache, const struct miss *wanted, struct node **node)
{
    _Alignas(IO_ALIGNMENT) uint8_t page[PAGE_BYTES];
    for (unsigned copy = 0; copy < node_copies(wanted->kind, wanted->level); copy++) {
        if (node_read(cache, wanted, copy, page)) {
            *node = cache_add(cache, wanted, page);
            return 0;
        }
        report_damage(cache->reporter,
                      "damaged %s page at backing offset %" PRIu64 "; run `redoubt scrub`",
                      tree_name(wanted->kind), wanted->ref.page[copy] * PAGE_BYTES);
    }
    return -EBADMSG;
}

/* Many leaves of a map share each other node, and a stream of them must not push those out. */
static uint8_t chances_after_use(const struct node *node)
{
    return node->kind == TREE_MAP && node->level == 0 ? 1 : SHARED_NODE_CHANCES;
}

int cache_get(struct cache *cache, const struct ref *ref, enum tree_kind kind, unsigned level,
              struct miss *miss, struct node **node)
{
    *node = lookup(cache, ref, kind, level);
    if (!*node) {
        const struct miss wanted = {*ref, kind, level};
        if (!miss)
            return load(cache, &wanted, node);
        *miss = wanted;
        return -EAGAIN;
    }
    const uint8_t chances = chances_after_use(*node);
    if ((*node)->chances != chances) /* a store would take the line from other cores' caches */
        (*node)->chances = chances;
    return 0;
}

static unsigned pages_to_allocate(const struct node *node)
{
    return node->kind == TREE_BITMAP ? 0 : node_copies(node->kind, node->level);
}

struct node *cache_new_dirty(struct cache *cache, enum tree_kind kind, unsigned level,
                             const struct node *source)
{
    struct node *node = new_node(cache, kind, level, source ? source->page : NULL);
    cache->dirty_nodes++;
    cache->dirty_pages += pages_to_allocate(node);
    return node;
}

static void end_dirty(struct cache *cache, const struct node *node)
{
    cache->dirty_nodes--;
    cache->dirty_pages -= pages_to_allocate(node);
}

void cache_drop_dirty(struct cache *cache, struct node *node)
{
    end_dirty(cache, node);
    TAILQ_INSERT_HEAD(&cache->spare, node, queue);
}

void cache_freeze(struct cache *cache, struct node *node, const struct ref *ref)
{
    end_dirty(cache, node);
    node->ref = *ref;
    node->frozen = true;
    LIST_INSERT_HEAD(bucket_of(cache, ref), node, bucket);
    TAILQ_INSERT_TAIL(&cache->frozen, node, queue);
    cache->frozen_nodes++;
}

void cache_thaw_all(struct cache *cache)
{
    for (struct node *node = TAILQ_FIRST(&cache->frozen); node; node = TAILQ_NEXT(node, queue))
        node->frozen = false;
    TAILQ_CONCAT(&cache->clean, &cache->frozen, queue);
    cache->clean_nodes += cache->frozen_nodes;
    cache->frozen_nodes = 0;
}

void cache_demote(struct cache *cache, struct node *node)
{
    if (node->frozen)
        return;
    node->chances = 0;
    TAILQ_REMOVE(&cache->clean, node, queue);
    TAILQ_INSERT_HEAD(&cache->clean, node, queue);
}

/* Any node may be from the reserve, and the others are what the rest of the process lacks. */
static void give_back_all(struct cache *cache)
{
    for (struct node *node = TAILQ_FIRST(&cache->clean); node; node = TAILQ_NEXT(node, queue))
        LIST_REMOVE(node, bucket);
    cache->clean_nodes = 0;
    free_queue(&cache->clean);
    free_queue(&cache->spare);
    if (!cache->pool)
        return;
    pthread_mutex_lock(&cache->pool->mutex);
    free_queue(&cache->pool->nodes);
    pthread_mutex_unlock(&cache->pool->mutex);
}

void cache_trim(struct cache *cache)
{
    if (memory_is_short())
        give_back_all(cache);
    const uint64_t room = excess(cache->limit, cache->dirty_nodes + cache->frozen_nodes);
    while (cache->clean_nodes > max_u64(room, CLEAN_NODES_MIN)) {
        struct node *node = TAILQ_FIRST(&cache->clean);
        TAILQ_REMOVE(&cache->clean, node, queue);
        if (node->chances > 0) {
            node->chances--;
            TAILQ_INSERT_TAIL(&cache->clean, node, queue);
            continue;
        }
        LIST_REMOVE(node, bucket);
        TAILQ_INSERT_HEAD(&cache->spare, node, queue);
        cache->clean_nodes--;
    }
}

/* If memory is short the old table stays, and only the speed suffers. */
static void rehash(struct cache *cache, uint64_t count)
{
    struct node_bucket *buckets = calloc(count, sizeof *buckets);
    if (!buckets)
        return;
    free(cache->buckets);
    cache->buckets = buckets;
    cache->bucket_mask = count - 1;
    for (struct node *node = TAILQ_FIRST(&cache->clean); node; node = TAILQ_NEXT(node, queue))
        LIST_INSERT_HEAD(bucket_of(cache, &node->ref), node, bucket);
    for (struct node *node = TAILQ_FIRST(&cache->frozen); node; node = TAILQ_NEXT(node, queue))
        LIST_INSERT_HEAD(bucket_of(cache, &node->ref), node, bucket);
}

void cache_set_limit(struct cache *cache, uint64_t nodes)
{
    cache->limit = max_u64(nodes, CACHE_NODES_MIN);
    cache_trim(cache);
    pool_spare_nodes(cache);
    /* Shrinking lags, so that a limit which wavers does not rebuild the table each time. */
    const uint64_t buckets = buckets_for(cache->limit);
    if (buckets > cache->bucket_mask + 1 || buckets * 4 <= cache->bucket_mask + 1)
        rehash(cache, buckets);
}
