/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The folder in which each file was last seen, since an ext4 inode does not say. A hint is always
 * checked before use, so it may be wrong or missing. The table holds numbers and no names, and is
 * flat, so that processes can share it.
 */
#ifndef REDOUBT_SNAPSHOTTER_FILES_TREES_HINTS_H
#define REDOUBT_SNAPSHOTTER_FILES_TREES_HINTS_H

#include <stddef.h>
#include <stdint.h>

#define HINTS_BYTES ((size_t)64 << 20) /* of which only the part in use takes memory */

struct hint {
    uint32_t id, folder;
};

/* `table` is HINTS_BYTES that began as zeros. */
void hint_put(struct hint *table, uint64_t id, uint64_t folder);
uint64_t hint_get(struct hint *table, uint64_t id); /* 0 if there is none */

#endif
