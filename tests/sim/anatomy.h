/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Finds the pages of a volume, and redoes its hashes after they have been edited. Offsets and
 * labels are repeated here from docs/internals/format.md, as anyone who edits a volume would have
 * to.
 */
#ifndef REDOUBT_TESTS_SIM_ANATOMY_H
#define REDOUBT_TESTS_SIM_ANATOMY_H

#include "crypto/keyring.h"
#include "tests/sim/disk.h"

#define ANATOMY_PARTS_MAX 400
#define SUPERBLOCK_KEYSLOTS_AT 3072

enum part_kind {
    PART_SUPERBLOCK,
    PART_JOURNAL,
    PART_BITMAP,
    PART_CATALOG,
    PART_KEYSETS,
    PART_MAP_INTERIOR,
    PART_MAP_LEAF,
    PART_DATA,
    PART_KINDS,
};

struct part {
    enum part_kind kind;
    uint64_t page;
    uint64_t twin; /* the page of its other copy, or `page` again */
};

/* Each copy is a part of its own. Journal pages are those that a recovery would replay. */
struct anatomy {
    struct part parts[ANATOMY_PARTS_MAX];
    unsigned count;
};

const char *part_kind_name(enum part_kind kind);
void anatomy_survey(struct anatomy *anatomy, struct disk *disk);

/*
 * Follows the first copy of everything, wherever edits have made it point, and makes the hashes
 * and second copies fit. With a keyring, the MACs of superblock and journal too.
 */
void anatomy_forge(struct disk *disk, const struct keyring *keyring);

#endif
