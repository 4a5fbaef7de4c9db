/* SPDX-License-Identifier: BSD-3-Clause */
/* Holding a volume still for a census, and verifying what it stores. */
#include "store/check/tree_walk.h"
#include "store/checkpoint.h"
#include "store/copies.h"
#include "store/transaction.h"

#include <errno.h>
#include <stdlib.h>

int census_pin(struct census *census, void (*frozen)(void *context), void *context)
{
    struct volume *volume = census->volume;
    if (!census->pinning) {
        census->generation = volume->super.generation;
        if (frozen)
            frozen(context);
        return 0;
    }
    /* The heads' own records are provided for, and eight new ones share a leaf. */
    int error =
        change_wait(volume, URGENCY_ROLLBACK, (volume->head_count + 4) * RECORD_CHANGE_PAGES);
    if (!error)
        error = change_check_slots(volume, volume->head_count, NULL);
    if (error)
        return error;
    for (unsigned i = 0; !error && i < volume->head_count; i++) {
        struct version_id made;
        error = head_freeze(volume, &volume->heads[i], NULL, &made);
    }
    if (error)
        return volume_fail(volume, error, "holding the volume still");
    census->generation = open_generation(volume);
    volume->census_holds = true;
    error = checkpoint_freeze(volume);
    if (error)
        return error;
    if (frozen)
        frozen(context);
    return checkpoint_through(volume, census->generation);
}

static int begin(struct census *census, struct problem *problem)
{
    struct volume *volume = census->volume;
    if (volume->census_taken)
        return problem_set(problem, -EBUSY, "a scrub is running already; wait for it to end");
    if (volume->failure)
        return explain(problem, -EROFS);
    census->pinning = volume_changeable(volume) == 0;
    volume->census_taken = true;
    volume->census_holds = !census->pinning;
    const int error = census_pin(census, NULL, NULL);
    if (error)
        volume->census_taken = volume->census_holds = false;
    return explain(problem, error);
}

int census_begin(struct volume *volume, struct census **begun, struct problem *problem)
{
    struct census *census = calloc(1, sizeof *census);
    if (!census)
        return explain(problem, -ENOMEM);
    census->volume = volume;
    volume_lock(volume);
    const int error = begin(census, problem);
    volume_unlock(volume);
    if (error)
        free(census);
    else
        *begun = census;
    return error;
}

void census_end(struct census *census)
{
    struct volume *volume = census->volume;
    volume_lock(volume);
    volume->census_taken = volume->census_holds = false;
    pthread_cond_signal(&volume->work);
    volume_unlock(volume);
    free(census);
}

int census_enter(struct census *census, unsigned *ticket)
{
    struct volume *volume = census->volume;
    volume_lock(volume);
    const int error = volume->census_holds ? 0 : -ECANCELED;
    if (!error)
        *ticket = reader_enter(volume);
    volume_unlock(volume);
    return error;
}

void census_leave(struct census *census, unsigned ticket)
{
    volume_lock(census->volume);
    reader_leave(census->volume, ticket);
    volume_unlock(census->volume);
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

static int verify_leaf(struct survey *survey, uint64_t first_block, const struct pointer *pointers)
{
    struct volume *volume = survey->census->volume;
    struct workspace *workspace;
    uint64_t damaged = 0;
    uint64_t bytes = 0;
    unsigned ticket;
    int error = workspace_take(&volume->workspaces, &workspace);
    if (error)
        return error;
    error = census_enter(survey->census, &ticket);
    if (!error) {
        damaged = find_damage(workspace, volume->io, first_block, pointers);
        census_leave(survey->census, ticket);
    }
    workspace_return(&volume->workspaces, workspace);
    for (unsigned i = 0; i < LEAF_BLOCKS; i++) {
        bytes += seal_sectors(&pointers[i].seal) * SECTOR_BYTES;
        if (damaged >> i & 1)
            survey_report(survey,
                          &(struct finding){.kind = FINDING_BLOCK,
                                            .lost = true,
                                            .backing_offset = pointers[i].sector * SECTOR_BYTES,
                                            .version = survey->version,
                                            .offset = (first_block + i) * BLOCK_BYTES,
                                            .length = BLOCK_BYTES,
                                            .birth = pointers[i].birth});
    }
    return error ? error : survey_progress(survey, bytes);
}

/* After an unclean stop, one copy may rightly be a generation behind, and the far one unwritten. */
static bool copy_is_right(const struct census *census, const struct superblock_copies *copies,
                          enum superblock_copy copy)
{
    if (census->pinning)
        return copies->intact[copy] &&
               memcmp(copies->page[copy], census->volume->checkpoint.page, PAGE_BYTES) == 0;
    return copies->intact[copy] ||
           (copy == FAR_COPY && copies->intact[FIRST_COPY] &&
            memcmp(copies->page[FIRST_COPY], copies->page[SECOND_COPY], PAGE_BYTES) != 0);
}

static struct finding mend_copy(const struct survey *survey, const struct superblock_copies *copies,
                                enum superblock_copy copy)
{
    struct volume *volume = survey->census->volume;
    struct io *io = volume->io;
    const bool pinning = survey->census->pinning;
    /* Until the journal is dealt with, the gap at the start is the only sign that it may be lost.
     */
    const bool must_stay = !pinning && copies->start_lost && !volume->super.clean;
    struct finding finding = {.kind = FINDING_SUPERBLOCK,
                              .lost = !pinning && !copies->intact[copies->best_copy],
                              .backing_offset = copy_offset(&volume->super, copy)};
    finding.repaired =
        survey->repair && !volume->options.read_only && !finding.lost && !must_stay &&
        io_write(io, finding.backing_offset, volume->checkpoint.page, PAGE_BYTES) == 0 &&
        io->ops->sync(io) == 0;
    return finding;
}

/* Under the lock and between checkpoints, when every copy should be the page last written. */
static void verify_superblocks(struct survey *survey)
{
    struct volume *volume = survey->census->volume;
    struct superblock_copies copies;
    struct finding findings[SUPERBLOCK_COPIES];
    size_t count = 0;
    volume_lock(volume);
    const bool settled = checkpoint_finish(volume) == 0;
    if (copies_read(volume->io, volume->options.keyring, &copies, NULL) != 0)
        memset(&copies, 0, sizeof copies);
    for (unsigned copy = 0; settled && copy < copy_count(&volume->super); copy++) {
        if (!copy_is_right(survey->census, &copies, copy))
            findings[count++] = mend_copy(survey, &copies, copy);
        else if (volume->start_lost && copy != FAR_COPY) /* opening has mended it */
            findings[count++] =
                (struct finding){.kind = FINDING_SUPERBLOCK,
                                 .repaired = true,
                                 .backing_offset = copy_offset(&volume->super, copy)};
    }
    volume->start_lost = false;
    volume_unlock(volume);
    for (size_t i = 0; i < count; i++)
        survey_report(survey, &findings[i]);
}

int census_verify(struct census *census, bool repair, const struct census_visitor *visitor)
{
    struct volume *volume = census->volume;
    struct survey survey = {.census = census,
                            .visitor = visitor,
                            .both_copies = true,
                            .repair = repair,
                            .leaf = verify_leaf};
    verify_superblocks(&survey);
    int error = survey_live_tree(&survey, &volume->catalog.records);
    if (!error)
        error = survey_live_tree(&survey, &volume->catalog.keysets);
    if (!error)
        error = survey_live_tree(&survey, &volume->space.bitmap.tree);
    return error ? error : survey_maps(&survey);
}

struct census_position census_reached(const struct census *census)
{
    return census->reached;
}

void census_resume(struct census *census, const struct census_position *position)
{
    census->start = census->reached = *position;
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

bool census_affects(struct census *census, const struct finding *finding, struct version_id version)
{
    struct volume *volume = census->volume;
    if (finding->kind != FINDING_BLOCK && finding->kind != FINDING_MAP)
        return finding->kind == FINDING_RECORD && finding->version.serial == version.serial;
    struct view view;
    volume_lock(volume);
    const bool affected =
        version_view(volume, version, NULL, &view) == 0 && shows(volume, finding, &view.map);
    volume_unlock(volume);
    return affected;
}
