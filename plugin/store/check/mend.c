/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Rebuilding a lost map node from another volume's copy of what was below it.
 *
 * The node is rewritten in its own pages, with a mark, so no ref changes and every version that
 * shares it is mended at once. What its relatives still have is shared with them again. The rest is
 * stored anew with the node's own birth, and is durable before the node is written: a crash leaves
 * the node lost or whole, and at worst leaks. What only the old node referred to is a leak too,
 * which the next scrub reclaims.
 */
#include "store/check/relatives.h"
#include "store/check/tree_walk.h"
#include "store/lost.h"
#include "store/mark.h"
#include "store/transaction.h"
#include "store/write.h"

#include <errno.h>
#include <stdlib.h>

#define HOLD_ATTEMPTS 8

struct sectors {
    uint64_t first, count;
};

struct leaf_draft {
    _Alignas(IO_ALIGNMENT) uint8_t page[PAGE_BYTES];
    struct relatives_node relatives;
};

struct mend {
    struct leaf_draft drafts[MAP_HEIGHT + 1]; /* by level */
    struct volume *volume;
    struct store_check *check;
    struct relatives relatives;
    struct place place;
    struct ref lost;

    const struct mend_source *source;
    struct sealed_run run; /* the next that has not been used */
    bool has_run;

    struct sectors *taken; /* to give back, unless the node comes to refer to them */
    size_t taken_count, taken_room;
};

static int next_run(struct mend *mend)
{
    const int result = mend->source->next(mend->source->context, &mend->run);
    mend->has_run = result > 0;
    return result > 0 ? 0 : result;
}

static bool has_run_in(const struct mend *mend, struct place place)
{
    return mend->has_run && mend->run.block < place_end(place) * LEAF_BLOCKS;
}

static int skip_runs_in(struct mend *mend, struct place place)
{
    int error = 0;
    while (!error && has_run_in(mend, place))
        error = next_run(mend);
    return error;
}

static int note_taken(struct mend *mend, uint64_t first, uint64_t count)
{
    struct sectors *last = mend->taken_count ? &mend->taken[mend->taken_count - 1] : NULL;
    if (last && last->first + last->count == first) {
        last->count += count;
        return 0;
    }
    if (!mend->taken || mend->taken_count == mend->taken_room) {
        const size_t room = 2 * mend->taken_room + LEAF_BLOCKS;
        struct sectors *grown = reallocarray(mend->taken, room, sizeof *grown);
        if (!grown)
            return -ENOMEM;
        mend->taken = grown;
        mend->taken_room = room;
    }
    mend->taken[mend->taken_count++] = (struct sectors){first, count};
    return 0;
}

static void give_back(struct mend *mend)
{
    for (size_t i = 0; i < mend->taken_count; i++) {
        volume_lock(mend->volume);
        if (volume_changeable(mend->volume) == 0)
            allocator_free(&mend->volume->allocator, mend->taken[i].first, mend->taken[i].count);
        volume_unlock(mend->volume);
    }
}

/* A block that the source lacks or has wrong stays lost, and does not cost its neighbours. */
static void queue_block(struct workspace *workspace, unsigned index, uint64_t block,
                        const struct seal *seal, const uint8_t *data)
{
    workspace->pointers[index].seal = *seal;
    workspace->stored[index] = (uint8_t *)data;
    const bool sound = data && hash_checksum(data, seal->length) == seal->checksum &&
                       (!workspace->sealer ||
                        workspace_open(workspace, index, block, workspace->block) != -EBADMSG);
    workspace->source[index] = sound ? data : lost_block_filler(seal);
}

static bool share_block(struct leaf_draft *draft, const uint8_t *leaf, uint64_t block,
                        const struct seal *seal)
{
    struct pointer pointer;
    leaf_get(leaf, block, &pointer);
    if (!seal_equal(&pointer.seal, seal))
        return false;
    pointer_encode(&pointer, draft->page + block % LEAF_BLOCKS * POINTER_BYTES);
    return true;
}

static int store_run(struct mend *mend, struct leaf_draft *draft, const struct chunk *chunk)
{
    struct workspace *workspace = chunk->workspace;
    const uint8_t *data = mend->run.data;
    for (unsigned i = 0; i < chunk->count; i++) {
        const struct seal *seal = &mend->run.seals[i];
        const uint64_t block = chunk->block + i;
        workspace->pointers[i] = (struct pointer){0};
        if (!seal_is_valid(seal))
            return -EILSEQ;
        if (!seal_is_hole(seal) && !share_block(draft, draft->relatives.inherited, block, seal) &&
            !share_block(draft, draft->relatives.parents, block, seal))
            queue_block(workspace, i, block, seal, data);
        data = data ? data + seal->length : NULL;
    }
    int error = chunk_store_unlinked(mend->volume, chunk);
    for (unsigned i = 0; !error && i < chunk->count; i++) {
        struct pointer *pointer = &workspace->pointers[i];
        if (seal_is_hole(&pointer->seal))
            continue;
        pointer->birth = mend->lost.birth;
        pointer_encode(pointer, draft->page + (chunk->block + i) % LEAF_BLOCKS * POINTER_BYTES);
        error = note_taken(mend, pointer->sector, seal_sectors(&pointer->seal));
    }
    return error;
}

static int draft_leaf(struct mend *mend, struct place place, struct leaf_draft *draft)
{
    const struct sealed_run *run = &mend->run;
    int error = 0;
    while (!error && has_run_in(mend, place)) {
        if (!run->seals || run->block < place.first_leaf * LEAF_BLOCKS ||
            run->count > place_end(place) * LEAF_BLOCKS - run->block)
            return -EILSEQ;
        struct chunk chunk = {.block = run->block, .count = run->count};
        error = workspace_take(&mend->volume->workspaces, &chunk.workspace);
        if (error)
            return error;
        error = store_run(mend, draft, &chunk);
        workspace_return(&mend->volume->workspaces, chunk.workspace);
        if (!error)
            error = next_run(mend);
    }
    return error;
}

static int take_pages(struct mend *mend, unsigned level, struct ref *ref)
{
    volume_lock(mend->volume);
    int error = reserve_wait(mend->volume, URGENCY_TRIM, node_copies(TREE_MAP, level));
    if (!error)
        error = lost_place_node(mend->volume, level, ref);
    volume_unlock(mend->volume);
    for (size_t copy = 0; copy < 2; copy++)
        if (ref->page[copy] && note_taken(mend, ref->page[copy] * PAGE_SECTORS, PAGE_SECTORS) != 0)
            error = -ENOMEM;
    return error;
}

static int write_copies(struct io *io, const struct ref *ref, unsigned level, uint8_t *page)
{
    int error = 0;
    for (unsigned copy = 0; !error && copy < node_copies(TREE_MAP, level); copy++)
        error = io_write(io, ref->page[copy] * PAGE_BYTES, page, PAGE_BYTES);
    return error;
}

static int draft_node(struct mend *mend, struct place place);

static int build_subtree(struct mend *mend, struct place place, struct ref *ref)
{
    struct leaf_draft *draft = &mend->drafts[place.level];
    if (!mend->run.seals && mend->run.part.level == place.level)
        return lost_ref(&mend->run.part, mend->lost.birth, ref)
                   ?: take_pages(mend, place.level, ref)
                   ?: next_run(mend);
    const int error = draft_node(mend, place);
    if (error || all_zero(draft->page, PAGE_BYTES))
        return error;
    if (memcmp(draft->page, draft->relatives.parents, PAGE_BYTES) == 0) {
        *ref = draft->relatives.parents_ref;
        return 0;
    }
    ref->birth = mend->lost.birth;
    node_summarise(TREE_MAP, place.level, draft->page, ref);
    node_hash(TREE_MAP, place.level, draft->page, ref);
    return take_pages(mend, place.level, ref)
               ?: write_copies(mend->volume->io, ref, place.level, draft->page);
}

static int draft_node(struct mend *mend, struct place place)
{
    struct leaf_draft *draft = &mend->drafts[place.level];
    memset(draft->page, 0, PAGE_BYTES);
    int error = relatives_read(&mend->relatives, place, &draft->relatives);
    if (!error && place.level == 0)
        return draft_leaf(mend, place, draft);
    for (unsigned child = 0; !error && child < NODE_CHILDREN; child++) {
        const struct place below = place_child(place, child);
        struct ref ref;
        ref_decode(draft->relatives.inherited + child * REF_BYTES, &ref);
        if (!ref_is_null(&ref))
            error = skip_runs_in(mend, below);
        else if (has_run_in(mend, below))
            error = build_subtree(mend, below, &ref);
        ref_encode(&ref, draft->page + child * REF_BYTES);
    }
    return error;
}

/* 0 if the check still holds and the node is still lost. With the lock held. */
static int check_still_lost(struct mend *mend)
{
    struct volume *volume = mend->volume;
    struct node *node;
    int error = volume->check_holds ? volume_changeable(volume) : -ECANCELED;
    if (error)
        return error;
    for (unsigned copy = 0; copy < node_copies(TREE_MAP, mend->place.level); copy++)
        if (!page_is_usable(&volume->allocator.bitmap.geometry, mend->lost.page[copy]))
            return -EBADMSG;
    error = cache_get(&volume->cache, &mend->lost, TREE_MAP, mend->place.level, NULL, &node);
    return error == -EBADMSG ? 0 : error ? error : -EALREADY;
}

/* Synced under the lock: the journal must not come to name a change to a leaf that is not there. */
static int put_in_place(struct mend *mend, uint8_t *page)
{
    struct volume *volume = mend->volume;
    struct io *io = volume->io;
    volume_lock(volume);
    int error = check_still_lost(mend)
                    ?: mark_put(page, mend->place.level, &mend->lost, volume->options.keyring);
    if (!error) {
        mend->taken_count = 0;
        error = write_copies(io, &mend->lost, mend->place.level, page) ?: io->ops->sync(io);
        if (error)
            volume_fail(volume, error, "mending the map");
    }
    volume_unlock(volume);
    return error;
}

static int rebuild(struct mend *mend)
{
    uint8_t *page = mend->drafts[mend->place.level].page;
    struct ref built;
    const int error = next_run(mend) ?: draft_node(mend, mend->place);
    if (error)
        return error;
    node_hash(TREE_MAP, mend->place.level, page, &built);
    if (mend->has_run || !hash_equal(built.digest, mend->lost.digest))
        return -EILSEQ;
    return volume_checkpoint(mend->volume, NULL) ?: put_in_place(mend, page);
}

static int find_node(struct mend *mend, struct version_id version)
{
    struct volume *volume = mend->volume;
    struct view view;
    struct link link = {0};
    volume_lock(volume);
    int error = version_view(volume, version, NULL, &view)
                    ?: tree_find(&volume->cache, &view.map, mend->place, NULL, &link);
    mend->lost = link.ref;
    if (!error)
        error = link.dirty || ref_is_null(&link.ref) ? -EALREADY : check_still_lost(mend);
    if (!error)
        error = relatives_find(&mend->relatives, volume, version.slot, link.ref.birth);
    volume_unlock(volume);
    return error;
}

/* Half removed, a version would have one parent before its cursor and another behind it. */
static int hold_still(struct mend *mend, struct problem *problem)
{
    struct volume *volume = mend->volume;
    for (unsigned attempt = 0; attempt < HOLD_ATTEMPTS; attempt++) {
        const int error = volume_finish_deletions(volume, problem)
                              ?: store_check_begin(volume, &mend->check, problem);
        if (error)
            return error;
        volume_lock(volume);
        const bool settled = volume->super.reaping_slot == SLOT_NONE;
        volume_unlock(volume);
        if (settled)
            return 0;
        store_check_end(mend->check);
    }
    return problem_set(problem, -EBUSY, "snapshots keep being deleted; try again when that ends");
}

static int explain_mending(int error, struct problem *problem)
{
    if (error == -EILSEQ)
        return problem_set(problem, error, "what was fetched is not the part that was lost");
    if (error == -EALREADY)
        return problem_set(problem, error, "that part of the map is not lost any more");
    if (error == -EAGAIN)
        return problem_set(problem, error,
                           "the disk cannot read that part of the map in a later version either; "
                           "mend, overwrite or delete that one first");
    if (error == -EBUSY)
        return problem_set(problem, error, "that snapshot is still arriving; try again afterwards");
    return explain(problem, error == -ECANCELED ? -ENOSPC : error);
}

int volume_mend_map(struct volume *volume, struct version_id version, const struct map_part *part,
                    const struct mend_source *source, struct problem *problem)
{
    if (!map_part_is_placed(part))
        return problem_set(problem, -EINVAL, "no part of a map lies there");
    struct mend *mend = aligned_alloc(_Alignof(struct mend), sizeof *mend);
    if (!mend)
        return explain(problem, -ENOMEM);
    memset(mend, 0, sizeof *mend);
    mend->volume = volume;
    mend->place = place_of_part(part);
    mend->source = source;
    int error = hold_still(mend, problem);
    if (!error) {
        error = explain_mending(find_node(mend, version) ?: rebuild(mend), problem);
        give_back(mend);
        store_check_end(mend->check);
    }
    free(mend->relatives.heirs);
    free(mend->taken);
    free(mend);
    return error;
}
