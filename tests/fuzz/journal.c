/* SPDX-License-Identifier: BSD-3-Clause */
/* Journal batches with any entries, and MACs that fit. */
#include "tests/fuzz/edited.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_edited_volume(1U << PART_JOURNAL, data, size);
    return 0;
}
