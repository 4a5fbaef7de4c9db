/* SPDX-License-Identifier: BSD-3-Clause */
#include "store/tree.h"

#include <errno.h>

void link_child(const struct node *node, unsigned child, struct link *link)
{
    if (!node) {
        *link = (struct link){0};
        return;
    }
    ref_decode(node->page + child * REF_BYTES, &link->ref);
    link->dirty = node->dirty_child[child];
}

static void set_child(struct node *node, unsigned child, const struct link *link)
{
    ref_encode(&link->ref, node->page + child * REF_BYTES);
    node->dirty_child[child] = link->dirty;
}

int link_open(struct cache *cache, enum tree_kind kind, const struct link *link, unsigned level,
              struct miss *miss, struct node **node)
{
    *node = link->dirty;
    if (link->dirty || ref_is_null(&link->ref))
        return 0;
    return cache_get(cache, &link->ref, kind, level, miss, node);
}

int tree_find(struct cache *cache, const struct tree *tree, struct place wanted, struct miss *miss,
              struct link *link)
{
    *link = tree->root;
    struct place place = place_of_root(tree->kind);
    while (place.level > wanted.level && !link_is_empty(link)) {
        struct node *node;
        const int error = link_open(cache, tree->kind, link, place.level, miss, &node);
        if (error)
            return error;
        const unsigned child = place_child_at(place, wanted.first_leaf);
        link_child(node, child, link);
        place = place_child(place, child);
    }
    return 0;
}

int tree_leaf(struct cache *cache, const struct tree *tree, uint64_t leaf, struct miss *miss,
              const uint8_t **page)
{
    struct link link;
    struct node *node = NULL;
    int error = tree_find(cache, tree, (struct place){0, leaf}, miss, &link);
    if (!error)
        error = link_open(cache, tree->kind, &link, 0, miss, &node);
    *page = node ? node->page : NULL;
    return error;
}

bool link_holds_anything(const struct link *link, unsigned level, uint64_t argument)
{
    (void)level, (void)argument;
    return !link_is_empty(link);
}

struct seeker {
    struct cache *cache;
    enum tree_kind kind;
    struct tree_search *search;
    struct miss *miss;
};

static int seek_below(const struct seeker *seeker, const struct link *link, struct place place)
{
    struct tree_search *search = seeker->search;
    if (!search->wanted(link, place.level, search->argument)) {
        search->leaf = place_end(place);
        return 0;
    }
    struct node *node;
    int result = link_open(seeker->cache, seeker->kind, link, place.level, seeker->miss, &node);
    if (result) {
        search->failed = place;
        return result;
    }
    if (!node || place.level == 0) {
        search->page = node ? node->page : NULL;
        return 1;
    }
    while (!result && search->leaf < min_u64(search->end, place_end(place))) {
        const unsigned child = place_child_at(place, search->leaf);
        struct link below;
        link_child(node, child, &below);
        result = seek_below(seeker, &below, place_child(place, child));
    }
    return result;
}

int tree_seek(struct cache *cache, const struct tree *tree, struct tree_search *search,
              struct miss *miss)
{
    const struct seeker seeker = {cache, tree->kind, search, miss};
    const struct place root = place_of_root(tree->kind);
    if (search->leaf >= min_u64(search->end, place_end(root)))
        return 0;
    return seek_below(&seeker, &tree->root, root);
}

struct visitor {
    struct cache *cache;
    enum tree_kind kind;
    void (*visit)(void *context, const struct ref *ref);
    void *context;
};

static bool visit_below(const struct visitor *visitor, const struct ref *ref, unsigned level)
{
    if (ref_is_null(ref))
        return true;
    visitor->visit(visitor->context, ref);
    if (level == 0)
        return true;
    struct node *node;
    if (cache_get(visitor->cache, ref, visitor->kind, level, NULL, &node))
        return false;
    bool complete = true;
    for (unsigned child = 0; child < NODE_CHILDREN; child++) {
        struct link link;
        link_child(node, child, &link);
        complete &= visit_below(visitor, &link.ref, level - 1);
    }
    return complete;
}

bool tree_visit(struct cache *cache, const struct tree *tree,
                void (*visit)(void *context, const struct ref *ref), void *context)
{
    const struct visitor visitor = {cache, tree->kind, visit, context};
    return visit_below(&visitor, &tree->root.ref, tree_height(tree->kind));
}

static int make_dirty(struct cache *cache, enum tree_kind kind, const struct tree_owner *owner,
                      struct link *link, struct place place)
{
    struct node *stored;
    const int error = link_open(cache, kind, link, place.level, NULL, &stored);
    if (error && (error != -EBADMSG || !owner->salvage))
        return error;
    struct node *node = cache_new_dirty(cache, kind, place.level, stored);
    if (error && !owner->salvage(owner->context, &link->ref, place, node->page)) {
        cache_drop_dirty(cache, node);
        return error;
    }
    link->dirty = node;
    if (!ref_is_null(&link->ref) && owner->replaced(owner->context, &link->ref, place) && stored)
        cache_demote(cache, stored);
    return 0;
}

static int edit_node(struct cache *cache, struct tree *tree, const struct tree_owner *owner,
                     struct place wanted, struct node **edited)
{
    struct place place = place_of_root(tree->kind);
    int error = tree->root.dirty ? 0 : make_dirty(cache, tree->kind, owner, &tree->root, place);
    struct node *node = tree->root.dirty;
    while (!error && place.level > wanted.level) {
        const unsigned child = place_child_at(place, wanted.first_leaf);
        place = place_child(place, child);
        if (!node->dirty_child[child]) {
            struct link link;
            link_child(node, child, &link);
            error = make_dirty(cache, tree->kind, owner, &link, place);
            node->dirty_child[child] = link.dirty;
        }
        node = node->dirty_child[child];
    }
    *edited = node;
    return error;
}

int tree_edit(struct cache *cache, struct tree *tree, const struct tree_owner *owner,
              struct place wanted, uint8_t **page)
{
    struct node *node;
    const int error = edit_node(cache, tree, owner, wanted, &node);
    *page = error ? NULL : node->page;
    return error;
}

struct sealing {
    struct cache *cache;
    const struct tree_owner *owner;
    uint64_t generation;
};

typedef int seal_pass(const struct sealing *sealing, struct link *link, struct place place);

static int pass_children(const struct sealing *sealing, struct node *node, struct place place,
                         seal_pass *pass)
{
    int error = 0;
    for (unsigned child = 0; !error && place.level > 0 && child < NODE_CHILDREN; child++) {
        if (!node->dirty_child[child])
            continue;
        struct link link;
        link_child(node, child, &link);
        error = pass(sealing, &link, place_child(place, child));
        set_child(node, child, &link);
    }
    return error;
}

static bool is_empty(const struct node *node)
{
    /* A bitmap leaf of zeros still says something: that the host has given us its group. */
    if (node->kind == TREE_BITMAP && node->level == 0)
        return false;
    return all_zero(node->dirty_child, sizeof node->dirty_child) &&
           all_zero(node->page, PAGE_BYTES);
}

/* Second copies are placed in a pass of their own, which keeps them away from the first. */
static int prune_and_mirror(const struct sealing *sealing, struct link *link, struct place place)
{
    struct node *node = link->dirty;
    const int error = pass_children(sealing, node, place, prune_and_mirror);
    if (error)
        return error;
    if (is_empty(node)) {
        cache_drop_dirty(sealing->cache, node);
        *link = (struct link){0};
        return 0;
    }
    if (node_copies(node->kind, place.level) == 1)
        return 0;
    return sealing->owner->place(sealing->owner->context, &link->ref, place, 1, &node->ref.page[1]);
}

static int place_and_hash(const struct sealing *sealing, struct link *link, struct place place)
{
    const struct tree_owner *owner = sealing->owner;
    struct node *node = link->dirty;
    struct ref ref = {.page = {0, node->ref.page[1]}, .birth = sealing->generation};
    int error = pass_children(sealing, node, place, place_and_hash);
    if (!error)
        error = owner->place(owner->context, &link->ref, place, 0, &ref.page[0]);
    if (error)
        return error;
    node_summarise(node->kind, place.level, node->page, &ref);
    if (place.level == 0 && owner->summarise)
        owner->summarise(owner->context, node->page, place.first_leaf, ref.summary);
    node_hash(node->kind, place.level, node->page, &ref);
    cache_freeze(sealing->cache, node, &ref);
    *link = (struct link){.ref = ref};
    return 0;
}

int tree_finalize(struct cache *cache, struct tree *tree, const struct tree_owner *owner,
                  uint64_t generation)
{
    const struct sealing sealing = {cache, owner, generation};
    const struct place root = place_of_root(tree->kind);
    const int error = tree->root.dirty ? prune_and_mirror(&sealing, &tree->root, root) : 0;
    if (error || !tree->root.dirty)
        return error;
    return place_and_hash(&sealing, &tree->root, root);
}

static void abandon_below(struct cache *cache, struct node *node)
{
    for (unsigned child = 0; child < NODE_CHILDREN; child++)
        if (node->dirty_child[child])
            abandon_below(cache, node->dirty_child[child]);
    cache_drop_dirty(cache, node);
}

void tree_abandon(struct cache *cache, struct tree *tree)
{
    if (tree->root.dirty)
        abandon_below(cache, tree->root.dirty);
    tree->root.dirty = NULL;
}

int tree_replace(struct cache *cache, struct tree *tree, const struct tree_owner *owner,
                 struct place place, const struct ref *ref)
{
    const struct link new = {.ref = *ref};
    struct link old = tree->root;
    if (place.level == tree_height(tree->kind)) {
        tree->root = new;
    } else {
        const unsigned child = place.first_leaf / level_span(place.level) % NODE_CHILDREN;
        struct node *parent;
        const int error = edit_node(cache, tree, owner,
                                    (struct place){place.level + 1, place.first_leaf}, &parent);
        if (error)
            return error;
        link_child(parent, child, &old);
        set_child(parent, child, &new);
    }
    if (old.dirty)
        abandon_below(cache, old.dirty);
    else if (!ref_is_null(&old.ref))
        (void)owner->replaced(owner->context, &old.ref, place);
    return 0;
}
