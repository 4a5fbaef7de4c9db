/* SPDX-License-Identifier: BSD-3-Clause */
/* The units and limits of the format. */
#ifndef REDOUBT_STORE_API_LIMITS_H
#define REDOUBT_STORE_API_LIMITS_H

#include <stdbool.h>
#include <stdint.h>

#define FORMAT_VERSION 1

#define BLOCK_BYTES ((uint64_t)4096) /* the unit of a volume's contents */
#define PAGE_BYTES ((uint64_t)4096)  /* the unit of the backing store */
#define SECTOR_BYTES ((uint64_t)512) /* the unit in which compressed blocks are packed */
#define PAGE_SECTORS (PAGE_BYTES / SECTOR_BYTES)
#define LEAF_BLOCKS 64U
#define MAP_HEIGHT 6U
#define NODE_CHILDREN 32U
#define NODE_CHILD_BITS 5U

#define VOLUME_BLOCKS_MAX ((uint64_t)1 << 36)
#define VOLUME_SIZE_MAX (VOLUME_BLOCKS_MAX * BLOCK_BYTES) /* 256 TiB */
#define VOLUME_CAPACITY_MAX ((uint64_t)1 << 50)           /* 1 PiB */

#define VERSIONS_MAX 262144U /* snapshots and heads, those being deleted included */
#define SNAPSHOTS_MAX 250000U
#define CLONES_MAX 64U
#define VERSION_NAME_MAX 127 /* bytes of UTF-8 */
#define VERSION_HOLDS_MAX 8
#define LOCK_MS_MAX ((uint64_t)100 * 366 * 86400 * 1000)
#define RECOVERY_PAGES_MAX 65536U

/* How many leaves are below a node, in any tree. */
static inline uint64_t level_span(unsigned level)
{
    return (uint64_t)1 << (NODE_CHILD_BITS * level);
}

static inline bool size_is_valid(uint64_t size)
{
    return size > 0 && size <= VOLUME_SIZE_MAX && size % SECTOR_BYTES == 0;
}

/* The room for writes below which the host, and not the capacity, makes a volume short of space. */
static inline uint64_t host_room_wanted(uint64_t used_bytes, uint64_t room_bytes, uint64_t percent)
{
    const uint64_t least = percent ? (uint64_t)256 << 20 : 0;
    const uint64_t share = (used_bytes + room_bytes) / 100 * percent;
    return share > least ? share : least;
}

#endif
