/* SPDX-License-Identifier: BSD-3-Clause */
/* Map and bitmap nodes with any pointers, references and bits, and hashes that fit. */
#include "tests/fuzz/edited.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_edited_volume(1U << PART_MAP_INTERIOR | 1U << PART_MAP_LEAF | 1U << PART_BITMAP, data,
                       size);
    return 0;
}
