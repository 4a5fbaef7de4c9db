/* SPDX-License-Identifier: BSD-3-Clause */
/* Catalogs with any records and any shape of history, and hashes that fit. */
#include "tests/fuzz/edited.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_edited_volume(1U << PART_CATALOG | 1U << PART_KEYSETS, data, size);
    return 0;
}
