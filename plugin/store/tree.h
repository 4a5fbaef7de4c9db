/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A copy-on-write radix tree of fixed height, paged through the cache. Maps, the catalog and the
 * bitmap are all such trees. Places in a tree are counted in leaves.
 */
#ifndef REDOUBT_STORE_TREE_H
#define REDOUBT_STORE_TREE_H

#include "store/cache.h"

/* A subtree. While it is dirty, `ref` describes the node that it replaced. */
struct link {
    struct ref ref;
    struct node *dirty;
};

struct tree {
    enum tree_kind kind;
    struct link root;
};

/* A node's place in its tree. */
struct place {
    unsigned level;
    uint64_t first_leaf;
};

static inline bool link_is_empty(const struct link *link)
{
    return !link->dirty && ref_is_null(&link->ref);
}

static inline struct place place_of_root(enum tree_kind kind)
{
    return (struct place){tree_height(kind), 0};
}

static inline uint64_t place_end(struct place place)
{
    return place.first_leaf + level_span(place.level);
}

static inline struct place place_child(struct place place, unsigned child)
{
    return (struct place){place.level - 1, place.first_leaf + child * level_span(place.level - 1)};
}

/* The child that holds `leaf`; the first one if the leaf lies before the node. */
static inline unsigned place_child_at(struct place place, uint64_t leaf)
{
    return (unsigned)(excess(leaf, place.first_leaf) >> (NODE_CHILD_BITS * (place.level - 1)));
}

/* `node` is NULL for an empty subtree, here and below. */
void link_child(const struct node *node, unsigned child, struct link *link);
int link_open(struct cache *cache, enum tree_kind kind, const struct link *link, unsigned level,
              struct miss *miss, struct node **node);

/* The subtree at `wanted.level` that holds `wanted.first_leaf`. */
int tree_find(struct cache *cache, const struct tree *tree, struct place wanted, struct miss *miss,
              struct link *link);
/* A leaf's bytes, or NULL where there is none. */
int tree_leaf(struct cache *cache, const struct tree *tree, uint64_t leaf, struct miss *miss,
              const uint8_t **page);

struct tree_search {
    /* Whether the subtree may hold what is sought. Accepting an empty one ends the search. */
    bool (*wanted)(const struct link *link, unsigned level, uint64_t argument);
    uint64_t argument;
    uint64_t leaf; /* where to start, and then how far the search has come */
    uint64_t end;
    const uint8_t *page; /* the leaf that was found */
    struct place failed; /* the node that could not be read */
};

/* For a search that wants every leaf there is. */
bool link_holds_anything(const struct link *link, unsigned level, uint64_t argument);

/* 1 if a leaf before `end` was found, 0 if not, or -errno. */
int tree_seek(struct cache *cache, const struct tree *tree, struct tree_search *search,
              struct miss *miss);

/* Calls `visit` for every node of a finalized tree. False if some could not be reached. */
bool tree_visit(struct cache *cache, const struct tree *tree,
                void (*visit)(void *context, const struct ref *ref), void *context);

/* What the tree's owner decides while the tree is changed and finalized. */
struct tree_owner {
    void *context;
    /* A stored node has been replaced. Returns whether nothing refers to it any more. */
    bool (*replaced)(void *context, const struct ref *ref, struct place place);
    /* May be NULL. Fills in an empty page to stand for an unreadable node, or returns false. */
    bool (*salvage)(void *context, const struct ref *ref, struct place place, uint8_t *page);
    /* Picks the page for a copy of a dirty node. `old` is the node that it replaced. */
    int (*place)(void *context, const struct ref *old, struct place place, unsigned copy,
                 uint64_t *page);
    /* May be NULL. Gives the summary of a leaf. */
    void (*summarise)(void *context, const uint8_t *page, uint64_t leaf, uint64_t *summary);
};

/* Makes a node and the path to it dirty. The page stays valid until the tree is finalized. */
int tree_edit(struct cache *cache, struct tree *tree, const struct tree_owner *owner,
              struct place wanted, uint8_t **page);

/* Puts a stored subtree in the place of what is there, of which only the top node is freed. */
int tree_replace(struct cache *cache, struct tree *tree, const struct tree_owner *owner,
                 struct place place, const struct ref *ref);

/* Drops dirty nodes that are empty, and gives the rest addresses and hashes and freezes them. */
int tree_finalize(struct cache *cache, struct tree *tree, const struct tree_owner *owner,
                  uint64_t generation);

/* Throws away the tree's dirty nodes. */
void tree_abandon(struct cache *cache, struct tree *tree);

#endif
