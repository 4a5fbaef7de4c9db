/* SPDX-License-Identifier: BSD-3-Clause */
/* Holding a volume still for a check, and verifying what it stores. */
#include "store/check/tree_walk.h"
#include "store/checkpoint.h"
#include "store/copies.h"
#include "store/transaction.h"

#include <errno.h>
#include <stdlib.h>

int store_check_pin(struct store_check *check, void (*frozen)(void *context), void *context)
{
    struct volume *volume = check->volume;
    if (!check->pinning) {
        check->generation = volume->super.generation;
        if (frozen)
            frozen(context);
        return 0;
    }
    /* The heads' own records are provided for, and eight new ones share a leaf. */
    int error =
        transaction_wait(volume, URGENCY_ROLLBACK, (volume->head_count + 4) * RECORD_CHANGE_PAGES);
    if (!error)
        error = transaction_check_slots(volume, volume->head_count, NULL);
    if (error)
        return error;
    for (unsigned i = 0; !error && i < volume->head_count; i++) {
        struct version_id made;
        error = head_snapshot(volume, &volume->heads[i], NULL, &made);
    }
    if (error)
        return volume_fail(volume, error, "holding the volume still");
    check->generation = open_generation(volume);
    volume->check_holds = true;
    error = checkpoint_freeze(volume);
    if (error)
        return error;
    if (frozen)
        frozen(context);
    return checkpoint_through(volume, check->generation);
}

static int begin(struct store_check *check, struct problem *problem)
{
    struct volume *volume = check->volume;
    if (volume->check_running)
        return problem_set(problem, -EBUSY, "a scrub is running already; wait for it to end");
    if (volume->failure)
        return explain(problem, -EROFS);
    check->pinning = volume_changeable(volume) == 0;
    volume->check_running = true;
    volume->check_holds = !check->pinning;
    const int error = store_check_pin(check, NULL, NULL);
    if (error)
        volume->check_running = volume->check_holds = false;
    return explain(problem, error);
}

int store_check_begin(struct volume *volume, struct store_check **begun, struct problem *problem)
{
    struct store_check *check = calloc(1, sizeof *check);
    if (!check)
        return explain(problem, -ENOMEM);
    check->volume = volume;
    volume_lock(volume);
    const int error = begin(check, problem);
    volume_unlock(volume);
    if (error)
        free(check);
    else
        *begun = check;
    return error;
}

void store_check_end(struct store_check *check)
{
    struct volume *volume = check->volume;
    volume_lock(volume);
    volume->check_running = volume->check_holds = false;
    pthread_cond_signal(&volume->work);
    volume_unlock(volume);
    free(check);
}

int store_check_enter(struct store_check *check, unsigned *ticket)
{
    struct volume *volume = check->volume;
    volume_lock(volume);
    const int error = volume->check_holds ? 0 : -ECANCELED;
    if (!error)
        *ticket = reader_enter(volume);
    volume_unlock(volume);
    return error;
}

void store_check_leave(struct store_check *check, unsigned ticket)
{
    volume_lock(check->volume);
    reader_leave(check->volume, ticket);
    volume_unlock(check->volume);
}

/* Without the key or the cipher, the checksum is all there is to go by. */
static bool is_sound(struct workspace *workspace, unsigned index, uint64_t block)
{
    const struct seal *seal = &workspace->pointers[index].seal;
    return hash_checksum(workspace->stored[index], seal->length) == seal->checksum &&
           (!workspace->sealer ||
            workspace_open(workspace, index, block, workspace->block) != -EBADMSG);
}

/* Returns a bit for each damaged block. If the leaf's blocks cannot be read together, tries each.
 */
static uint64_t find_damage(struct workspace *workspace, struct io *io, uint64_t first_block,
                            const struct pointer *pointers)
{
    uint64_t damaged = 0;
    memcpy(workspace->pointers, pointers, LEAF_BLOCKS * sizeof *pointers);
    const bool together = workspace_load(workspace, io, LEAF_BLOCKS) == 0;
    for (unsigned i = 0; i < LEAF_BLOCKS; i++) {
        if (seal_is_hole(&pointers[i].seal))
            continue;
        if (!together)
            workspace->pointers[0] = pointers[i];
        if ((!together && workspace_load(workspace, io, 1) != 0) ||
            !is_sound(workspace, together ? i : 0, first_block + i))
            damaged |= (uint64_t)1 << i;
    }
    return damaged;
}

static int verify_leaf(struct tree_walk *walk, uint64_t first_block, const struct pointer *pointers)
{
    struct volume *volume = walk->check->volume;
    struct workspace *workspace;
    uint64_t damaged = 0;
    uint64_t bytes = 0;
    unsigned ticket;
    int error = workspace_take(&volume->workspaces, &workspace);
    if (error)
        return error;
    error = store_check_enter(walk->check, &ticket);
    if (!error) {
        damaged = find_damage(workspace, volume->io, first_block, pointers);
        store_check_leave(walk->check, ticket);
    }
    workspace_return(&volume->workspaces, workspace);
    for (unsigned i = 0; i < LEAF_BLOCKS; i++) {
        bytes += seal_sectors(&pointers[i].seal) * SECTOR_BYTES;
        if (damaged >> i & 1)
            tree_walk_report(walk,
                             &(struct finding){.kind = FINDING_BLOCK,
                                               .lost = true,
                                               .backing_offset = pointers[i].sector * SECTOR_BYTES,
                                               .version = walk->version,
                                               .offset = (first_block + i) * BLOCK_BYTES,
                                               .length = BLOCK_BYTES,
                                               .birth = pointers[i].birth});
    }
    return error ? error : tree_walk_progress(walk, bytes);
}

/* After an unclean stop, one copy may rightly be a generation behind, and the far one unwritten. */
static bool copy_is_right(const struct store_check *check, const struct superblock_copies *copies,
                          enum superblock_copy copy)
{
    if (check->pinning)
        return copies->intact[copy] &&
               memcmp(copies->page[copy], check->volume->checkpoint.page, PAGE_BYTES) == 0;
    return copies->intact[copy] ||
           (copy == FAR_COPY && copies->intact[FIRST_COPY] &&
            memcmp(copies->page[FIRST_COPY], copies->page[SECOND_COPY], PAGE_BYTES) != 0);
}

static struct finding mend_copy(const struct tree_walk *walk,
                                const struct superblock_copies *copies, enum superblock_copy copy)
{
    struct volume *volume = walk->check->volume;
    struct io *io = volume->io;
    const bool pinning = walk->check->pinning;
    /* Until the journal is dealt with, the gap at the start is the only sign that it may be lost.
     */
    const bool must_stay = !pinning && copies->start_lost && !volume->super.clean;
    struct finding finding = {.kind = FINDING_SUPERBLOCK,
                              .lost = !pinning && !copies->intact[copies->best_copy],
                              .backing_offset = copy_offset(&volume->super, copy)};
    finding.repaired =
        walk->repair && !volume->options.read_only && !finding.lost && !must_stay &&
        io_write(io, finding.backing_offset, volume->checkpoint.page, PAGE_BYTES) == 0 &&
        io->ops->sync(io) == 0;
    return finding;
}

/* Under the lock and between checkpoints, when every copy should be the page last written. */
static void verify_superblocks(struct tree_walk *walk)
{
    struct volume *volume = walk->check->volume;
    struct superblock_copies copies;
    struct finding findings[SUPERBLOCK_COPIES];
    size_t count = 0;
    volume_lock(volume);
    const bool settled = checkpoint_finish(volume) == 0;
    if (copies_read(volume->io, volume->options.keyring, &copies, NULL) != 0)
        memset(&copies, 0, sizeof copies);
    for (unsigned copy = 0; settled && copy < copy_count(&volume->super); copy++) {
        if (!copy_is_right(walk->check, &copies, copy))
            findings[count++] = mend_copy(walk, &copies, copy);
        else if (volume->start_lost && copy != FAR_COPY) /* opening has mended it */
            findings[count++] =
                (struct finding){.kind = FINDING_SUPERBLOCK,
                                 .repaired = true,
                                 .backing_offset = copy_offset(&volume->super, copy)};
    }
    volume->start_lost = false;
    volume_unlock(volume);
    for (size_t i = 0; i < count; i++)
        tree_walk_report(walk, &findings[i]);
}

int store_check_verify(struct store_check *check, bool repair, const struct check_visitor *visitor)
{
    struct volume *volume = check->volume;
    struct tree_walk walk = {.check = check,
                             .visitor = visitor,
                             .both_copies = true,
                             .repair = repair,
                             .leaf = verify_leaf};
    verify_superblocks(&walk);
    int error = tree_walk_live_tree(&walk, &volume->catalog.records);
    if (!error)
        error = tree_walk_live_tree(&walk, &volume->catalog.keysets);
    if (!error)
        error = tree_walk_live_tree(&walk, &volume->allocator.bitmap.tree);
    return error ? error : tree_walk_maps(&walk);
}

struct check_position store_check_reached(const struct store_check *check)
{
    return check->reached;
}

void store_check_resume(struct store_check *check, const struct check_position *position)
{
    check->start = check->reached = *position;
}

static bool shows(struct volume *volume, const struct finding *finding, const struct tree *map)
{
    const uint64_t block = finding->offset / BLOCK_BYTES;
    if (finding->kind == FINDING_MAP) {
        const struct place place = {finding->level, block / LEAF_BLOCKS};
        const uint64_t page = finding->backing_offset / PAGE_BYTES;
        struct link link;
        return tree_find(&volume->cache, map, place, NULL, &link) == 0 && !link.dirty &&
               link.ref.birth == finding->birth &&
               (link.ref.page[0] == page || link.ref.page[1] == page);
    }
    const uint8_t *leaf;
    struct pointer pointer;
    if (tree_leaf(&volume->cache, map, block / LEAF_BLOCKS, NULL, &leaf) != 0 || !leaf)
        return false;
    leaf_get(leaf, block, &pointer);
    return pointer.birth == finding->birth &&
           pointer.sector * SECTOR_BYTES == finding->backing_offset;
}

bool store_check_affects(struct store_check *check, const struct finding *finding,
                         struct version_id version)
{
    struct volume *volume = check->volume;
    if (finding->kind != FINDING_BLOCK && finding->kind != FINDING_MAP)
        return finding->kind == FINDING_RECORD && finding->version.serial == version.serial;
    struct view view;
    volume_lock(volume);
    const bool affected =
        version_view(volume, version, NULL, &view) == 0 && shows(volume, finding, &view.map);
    volume_unlock(volume);
    return affected;
}
