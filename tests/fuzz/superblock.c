/* SPDX-License-Identifier: BSD-3-Clause */
/* Superblocks with any fields, and a checksum that fits. */
#include "tests/fuzz/edited.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_edited_volume(1U << PART_SUPERBLOCK, data, size);
    return 0;
}
