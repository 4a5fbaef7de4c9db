/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Fuzzing whole volumes. Random bytes would never get past the first checksum, so an input is a
 * list of edits to the pages of a sample volume, whose hashes are then redone to fit.
 */
#ifndef REDOUBT_TESTS_FUZZ_EDITED_H
#define REDOUBT_TESTS_FUZZ_EDITED_H

#include "tests/sim/anatomy.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Edits pages of the kinds in the mask (1 << kind), then opens, reads, changes and audits. */
void fuzz_edited_volume(unsigned kinds, const uint8_t *data, size_t size);

#endif
