/* SPDX-License-Identifier: BSD-3-Clause */
/* Questions about the ascending ranges in which two disks differ. */
#ifndef REDOUBT_SNAPSHOTTER_FILES_READERS_RANGES_H
#define REDOUBT_SNAPSHOTTER_FILES_READERS_RANGES_H

#include "snapshotter/files/trees/file_tree.h"

struct range_list {
    const struct byte_range *ranges;
    size_t count;
};

/* The index of the first range that ends after `offset`, or `count`. */
static inline size_t ranges_from(struct range_list list, uint64_t offset)
{
    size_t low = 0, high = list.count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (list.ranges[middle].offset + list.ranges[middle].length <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static inline bool ranges_meet(struct range_list list, uint64_t offset, uint64_t length)
{
    size_t first = ranges_from(list, offset);

    return first < list.count && list.ranges[first].offset < offset + length;
}

#endif
