/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The three copies of the superblock: two near the start of the backing store, and one in the far
 * area. A checkpoint writes the far one last, so it is never ahead of the first.
 */
#ifndef REDOUBT_STORE_COPIES_H
#define REDOUBT_STORE_COPIES_H

#include "store/superblock.h"

enum superblock_copy {
    FIRST_COPY,
    SECOND_COPY,
    FAR_COPY,
    SUPERBLOCK_COPIES,
};

/* The copies as they were found, and what the best one says. */
struct superblock_copies {
    _Alignas(IO_ALIGNMENT) uint8_t page[SUPERBLOCK_COPIES][PAGE_BYTES];
    struct superblock best;
    enum superblock_copy best_copy;
    bool intact[SUPERBLOCK_COPIES]; /* sound in every part, key slots included */
    bool start_lost;                /* only the far copy is left */
};

static inline uint64_t copy_offset(const struct superblock *super, enum superblock_copy copy)
{
    return copy == FAR_COPY ? super->far.page * PAGE_BYTES : copy * SUPERBLOCK_SPACING;
}

static inline unsigned copy_count(const struct superblock *super)
{
    return super->far.page ? SUPERBLOCK_COPIES : FAR_COPY;
}

/* Picks the newest sound copy; with a keyring, only an authentic one. Fails as volume_open does. */
int copies_read(struct io *io, const struct keyring *keyring, struct superblock_copies *copies,
                struct problem *problem);

/*
 * Whether the far end of the backing store is from a later checkpoint than its start, which no
 * crash brings about. Means nothing while the volume is being written.
 */
bool copies_are_torn(struct io *io, const struct keyring *keyring,
                     const struct superblock_copies *copies);

/* Whether some whole copy is from after a rotation that the best one knows nothing of. */
bool copies_show_later_key(struct io *io, const struct superblock_copies *copies);

/* Makes them all equal to the best, durably. */
int copies_level(struct io *io, struct superblock_copies *copies);

/*
 * Writes the second and the far copy, but for the last sync. With `far_is_new` it takes more syncs,
 * so that no crash leaves a far copy that nothing names, or none at all.
 */
int copies_write_rest(struct io *io, const struct far_areas *far, bool far_is_new, uint8_t *page);

/* Erases every far copy of this volume that `super` does not name. They hold old key slots. */
int copies_erase_strays(struct io *io, const struct superblock *super);

/* Durably zeroes a place for a far copy, whatever it holds. */
int copies_wipe(struct io *io, uint64_t page);

/* The last place for a far copy in the backing store, or 0. */
uint64_t copies_last_far_page(struct io *io);

/* The page of a far copy of any volume, or 0 if there is none. */
uint64_t copies_find_far(struct io *io);

#endif
