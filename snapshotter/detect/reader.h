/* SPDX-License-Identifier: BSD-3-Clause */
/* The contents of one snapshot, from wherever they come. */
#ifndef REDOUBT_SNAPSHOTTER_READER_H
#define REDOUBT_SNAPSHOTTER_READER_H

#include "common/problem.h"
#include "store/api/limits.h"

#include <stddef.h>

#define READER_BYTES_MAX ((size_t)256 << 10)

struct reader {
    void *context;
    /* Whole blocks, READER_BYTES_MAX at most. What lies past the end reads as zeros. */
    int (*read)(void *context, uint8_t *buffer, size_t length, uint64_t offset,
                struct problem *problem);
    uint64_t size;
    uint64_t data_bytes; /* all that is no hole */
};

#endif
