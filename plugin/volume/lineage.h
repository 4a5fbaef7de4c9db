/* SPDX-License-Identifier: BSD-3-Clause */
/* The tree of a volume's versions, copied into memory so that it can be walked downwards too. */
#ifndef REDOUBT_VOLUME_LINEAGE_H
#define REDOUBT_VOLUME_LINEAGE_H

#include "store/api/versions.h"

#define LINEAGE_NONE UINT32_MAX

struct relative {
    struct version_id id;
    enum version_kind kind;
    uint32_t parent; /* its position, or LINEAGE_NONE */
    uint32_t end;    /* its descendants fill the positions after its own, up to this one */
    uint64_t generation;
    uint64_t locked_until_ms;
    uint64_t bytes; /* of data and map, shared or not */
};

struct lineage {
    struct relative *versions; /* each before its descendants */
    uint32_t count;
    uint32_t *position_of_slot;
    uint32_t slots;
};

int lineage_load(struct volume *volume, struct lineage *lineage);
void lineage_free(struct lineage *lineage);

/* The position of a version, or LINEAGE_NONE. */
uint32_t lineage_find(const struct lineage *lineage, struct version_id id);

/*
 * The nearest ancestor that still shows, past deleted ones and those of a check; -ENOENT if there
 * is none. Asks the volume, and needs no copy of the tree.
 */
int visible_ancestor(struct volume *volume, const struct version_info *version,
                     struct version_info *ancestor);

#endif
