/* SPDX-License-Identifier: BSD-3-Clause */
#include "store/copies.h"

#include <errno.h>
#include <inttypes.h>

/* One copy, and what it turned out to be. */
struct found {
    _Alignas(IO_ALIGNMENT) uint8_t page[PAGE_BYTES];
    struct superblock super;
    enum soundness soundness;
};

static bool is_usable(const struct found *found)
{
    return found->soundness == COPY_INTACT || found->soundness == COPY_WITHOUT_KEYSLOTS;
}

/* A primary gains links only by rotating. Whoever has a retired key can forge any generation. */
static bool has_later_key(const struct superblock *one, const struct superblock *other)
{
    return !one->replica && !other->replica && one->key_link_count > other->key_link_count &&
           memcmp(one->id, other->id, VOLUME_ID_BYTES) == 0;
}

static bool is_better(const struct found *one, const struct found *other)
{
    if (one->soundness == COPY_INTACT && other->soundness == COPY_INTACT &&
        has_later_key(&one->super, &other->super) != has_later_key(&other->super, &one->super))
        return has_later_key(&one->super, &other->super);
    return one->soundness == other->soundness ? one->super.generation > other->super.generation
                                              : one->soundness > other->soundness;
}

static bool is_of_volume(const struct found *found, const struct superblock *super)
{
    return is_usable(found) && memcmp(found->super.id, super->id, VOLUME_ID_BYTES) == 0;
}

/* What cannot be read counts as foreign. */
static int read_copy(struct io *io, const struct keyring *keyring, uint64_t offset,
                     struct found *found)
{
    const int error = io_read(io, offset, found->page, PAGE_BYTES);
    if (error)
        memset(found->page, 0, PAGE_BYTES);
    found->super.generation = 0;
    found->soundness = superblock_examine(found->page, keyring, &found->super);
    return error;
}

/* A far copy names its own page, so one that was stored as data, or moved, does not count. */
static void read_far_copy(struct io *io, const struct keyring *keyring, uint64_t page,
                          struct found *found)
{
    (void)read_copy(io, keyring, page * PAGE_BYTES, found);
    if (found->soundness == COPY_DAMAGED || (is_usable(found) && found->super.far.page != page))
        found->soundness = COPY_FOREIGN;
}

uint64_t copies_last_far_page(struct io *io)
{
    uint64_t bytes = 0;
    return io->ops->size(io, &bytes) == 0 ? far_page_before(bytes / PAGE_BYTES) : 0;
}

/* Under the cipher "none" a client can store such a page, but only a replica's, which has no MAC.
 */
static bool outranks(const struct found *one, const struct found *other, bool authenticated)
{
    if (authenticated && is_usable(one) && is_usable(other) &&
        one->super.replica != other->super.replica)
        return other->super.replica;
    return is_better(one, other);
}

/* Tries every place, some hundreds in a large volume. Returns the page of the best copy, or 0. */
static uint64_t search_far(struct io *io, const struct keyring *keyring, struct found *best)
{
    uint64_t best_page = 0;
    struct found found;
    *best = (struct found){0};
    for (uint64_t page = copies_last_far_page(io); page; page = far_page_before(page)) {
        read_far_copy(io, keyring, page, &found);
        if (found.soundness != COPY_FOREIGN && outranks(&found, best, keyring != NULL)) {
            *best = found;
            best_page = page;
        }
    }
    return best_page;
}

uint64_t copies_find_far(struct io *io)
{
    struct found found;
    return search_far(io, NULL, &found);
}

static int refuse_truncated(uint64_t actual, uint64_t needed, struct problem *problem)
{
    return problem_set(problem, -ENODATA,
                       "the volume is truncated: it has %" PRIu64 " bytes and needs at least "
                       "%" PRIu64 "; copy it again in full while it is not being served, or "
                       "restore it from a replica",
                       actual, needed);
}

static int refuse(const struct found *best, uint64_t bytes, struct problem *problem)
{
    if (best->soundness == COPY_FOREIGN)
        return problem_set(problem, -EMEDIUMTYPE,
                           "not a Redoubt volume; check the path. If it was one, every copy of its "
                           "superblock has been overwritten: restore it from a replica");
    if (best->soundness == COPY_OTHER_KEY)
        return problem_set(problem, -EKEYREJECTED,
                           "the superblock does not fit this key: it was edited, or belongs to "
                           "another volume; check the key, or restore the volume from a replica");
    if (superblock_claims_newer_format(best->page))
        return superblock_refuse_newer(best->page, problem);
    if (bytes < JOURNAL_OFFSET)
        return refuse_truncated(bytes, JOURNAL_OFFSET, problem);
    return problem_set(
        problem, -EBADMSG,
        "all copies of the superblock are damaged; restore the volume from a replica");
}

static int refuse_unreadable(int error, struct problem *problem)
{
    return problem_set(problem, error, "cannot read the superblock: %s; check the disk",
                       error_text(error));
}

/* Returns the error of a copy that is there but cannot be read. */
static int read_near_copies(struct io *io, const struct keyring *keyring, uint64_t bytes,
                            struct found *found)
{
    int result = 0;
    for (unsigned copy = FIRST_COPY; copy < FAR_COPY; copy++) {
        const uint64_t offset = copy * SUPERBLOCK_SPACING;
        const int error =
            bytes >= offset + PAGE_BYTES ? read_copy(io, keyring, offset, &found[copy]) : 0;
        if (error)
            result = error;
    }
    return result;
}

/* The far copy stands in for a damaged first one, which a crash can leave ahead of the second. */
static bool far_copy_wins(const struct found *found, const struct found *near)
{
    const struct found *far = &found[FAR_COPY];
    return found[FIRST_COPY].soundness != COPY_INTACT && far->soundness == COPY_INTACT &&
           is_of_volume(far, &near->super) && far->super.generation == near->super.generation + 1;
}

static enum superblock_copy choose_with_far(struct io *io, const struct keyring *keyring,
                                            struct found *found)
{
    const enum superblock_copy best = is_better(&found[SECOND_COPY], &found[FIRST_COPY]);
    const struct found *near = &found[best];
    if (is_usable(near) && near->super.far.page) {
        read_far_copy(io, keyring, near->super.far.page, &found[FAR_COPY]);
        return far_copy_wins(found, near) ? FAR_COPY : best;
    }
    /* A rotation that was cut short may have left the second copy under the old key. */
    if (near->soundness == COPY_OTHER_KEY && found[FIRST_COPY].soundness <= COPY_DAMAGED)
        return search_far(io, keyring, &found[FAR_COPY]) && far_copy_wins(found, near) ? FAR_COPY
                                                                                       : best;
    if (near->soundness > COPY_DAMAGED || superblock_claims_newer_format(near->page))
        return best;
    return search_far(io, keyring, &found[FAR_COPY]) ? FAR_COPY : best;
}

int copies_read(struct io *io, const struct keyring *keyring, struct superblock_copies *copies,
                struct problem *problem)
{
    struct found found[SUPERBLOCK_COPIES] = {0};
    uint64_t bytes;
    int error = io->ops->size(io, &bytes);
    if (error)
        return refuse_unreadable(error, problem);
    error = read_near_copies(io, keyring, bytes, found);
    copies->best_copy = choose_with_far(io, keyring, found);
    const struct found *best = &found[copies->best_copy];
    /* The unreadable copy may be the good one, and opening would write over it. */
    if (error && best->soundness < COPY_INTACT)
        return refuse_unreadable(error, problem);
    if (!is_usable(best))
        return refuse(best, bytes, problem);

    copies->best = best->super;
    copies->start_lost = !is_usable(&found[FIRST_COPY]) && !is_usable(&found[SECOND_COPY]);
    for (unsigned copy = 0; copy < SUPERBLOCK_COPIES; copy++) {
        memcpy(copies->page[copy], found[copy].page, PAGE_BYTES);
        copies->intact[copy] = found[copy].soundness == COPY_INTACT;
    }
    const uint64_t needed =
        group_start(&best->super.geometry, best->super.groups_reached) * PAGE_BYTES;
    return bytes < needed ? refuse_truncated(bytes, needed, problem) : 0;
}

bool copies_are_torn(struct io *io, const struct keyring *keyring,
                     const struct superblock_copies *copies)
{
    struct found far;
    if (!copies->best.far.page || copies->best_copy == FAR_COPY)
        return false;
    if (copies->intact[FAR_COPY])
        far.soundness = superblock_examine(copies->page[FAR_COPY], keyring, &far.super);
    else /* it may have moved while the volume was being copied */
        (void)search_far(io, keyring, &far);
    return far.soundness == COPY_INTACT && is_of_volume(&far, &copies->best) &&
           far.super.replica == copies->best.replica &&
           far.super.generation > copies->best.generation + !copies->intact[FIRST_COPY];
}

bool copies_show_later_key(struct io *io, const struct superblock_copies *copies)
{
    struct found other;
    for (unsigned copy = 0; copy < SUPERBLOCK_COPIES; copy++) {
        if (copies->intact[copy])
            continue;
        other.soundness = superblock_examine(copies->page[copy], NULL, &other.super);
        if (copy == FAR_COPY && copies->best.far.page) /* it may have moved since */
            (void)search_far(io, NULL, &other);
        if (other.soundness == COPY_INTACT && has_later_key(&other.super, &copies->best))
            return true;
    }
    return false;
}

static int write_and_sync(struct io *io, uint64_t offset, uint8_t *page)
{
    const int error = io_write(io, offset, page, PAGE_BYTES);
    return error ? error : io->ops->sync(io);
}

static int erase(struct io *io, uint64_t page)
{
    static _Alignas(IO_ALIGNMENT) uint8_t zeros[PAGE_BYTES];
    return page ? write_and_sync(io, page * PAGE_BYTES, zeros) : 0;
}

int copies_level(struct io *io, struct superblock_copies *copies)
{
    uint8_t *best = copies->page[copies->best_copy];
    int error = 0;
    for (unsigned copy = 0; !error && copy < copy_count(&copies->best); copy++)
        if (memcmp(copies->page[copy], best, PAGE_BYTES) != 0)
            error = write_and_sync(io, copy_offset(&copies->best, copy), best);
    return error ? error : erase(io, copies->best.far.retired);
}

int copies_write_rest(struct io *io, const struct far_areas *far, bool far_is_new, uint8_t *page)
{
    const struct io_run runs[] = {{SUPERBLOCK_SPACING, PAGE_BYTES, page},
                                  {far->page * PAGE_BYTES, PAGE_BYTES, page}};
    if (!far_is_new)
        return io->ops->write(io, runs, far->page ? 2 : 1);
    int error = write_and_sync(io, runs[0].offset, page);
    if (!error)
        error = write_and_sync(io, runs[1].offset, page);
    return error ? error : erase(io, far->retired);
}

int copies_erase_strays(struct io *io, const struct superblock *super)
{
    int error = 0;
    for (uint64_t page = copies_last_far_page(io); page && !error; page = far_page_before(page)) {
        struct found found;
        read_far_copy(io, NULL, page, &found); /* it may be under another of the keys */
        if (page != super->far.page && is_of_volume(&found, super))
            error = erase(io, page);
    }
    return error;
}

int copies_wipe(struct io *io, uint64_t page)
{
    _Alignas(IO_ALIGNMENT) uint8_t bytes[PAGE_BYTES];
    /* A hole stays a hole. */
    if (io_read(io, page * PAGE_BYTES, bytes, PAGE_BYTES) == 0 && all_zero(bytes, PAGE_BYTES))
        return 0;
    return erase(io, page);
}

int volume_probe(struct io *io, struct volume_label *label, struct problem *problem)
{
    struct superblock_copies copies = {0};
    const int error = copies_read(io, NULL, &copies, problem);
    if (error)
        return error;
    memset(label, 0, sizeof *label);
    memcpy(label->id, copies.best.id, VOLUME_ID_BYTES);
    label->replica = copies.best.replica;
    label->start_lost = copies.start_lost;
    label->keyslots[0].table = copies.best.keyslots.table;
    if (!copies.intact[copies.best_copy])
        return 0;
    label->keyslots[label->keyslots_count++] = copies.best.keyslots;

    struct superblock other;
    if (copies.best_copy != FAR_COPY &&
        superblock_examine(copies.page[!copies.best_copy], NULL, &other) == COPY_INTACT &&
        memcmp(&other.keyslots, &copies.best.keyslots, sizeof other.keyslots) != 0)
        label->keyslots[label->keyslots_count++] = other.keyslots;
    return 0;
}
