/* SPDX-License-Identifier: BSD-3-Clause */
/* Valid zip archives of any size that do not compress, as one of photos does not. */
#ifndef REDOUBT_BENCH_COMMAND_ZIP_FILE_H
#define REDOUBT_BENCH_COMMAND_ZIP_FILE_H

#include <stdint.h>
#include <stdio.h>

/* Exactly `size` bytes, from 1 KiB, and never the same twice. 0, or a negative errno. */
int zip_file_write(FILE *out, uint64_t size);

#endif
