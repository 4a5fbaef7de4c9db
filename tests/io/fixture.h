/* SPDX-License-Identifier: BSD-3-Clause */
/* What the tests of the backing store share. */
#ifndef REDOUBT_TESTS_IO_FIXTURE_H
#define REDOUBT_TESTS_IO_FIXTURE_H

#include "io/file.h"

#define PAGE ((size_t)IO_ALIGNMENT)
#define ROUND_TRIP_BYTES (4096 * PAGE)

struct io *fixture_open(const char *path, struct io_file_options options);

/* The result of opening, with the file closed again. */
int fixture_try_open(const char *path, struct io_file_options options);

/*
 * Writes hundreds of runs, adjacent and apart, within ROUND_TRIP_BYTES of `base`, and reads them
 * back both as one call and one by one.
 */
bool fixture_round_trip(struct io *io, uint64_t base, unsigned seed);

/* How many rings the process has open. */
int fixture_count_rings(void);

/* Runs `body` in a child process, and returns what it returned, or -1 if it died. */
int fixture_in_child(int (*body)(void));

/* From now on the kernel answers this thread's system call `number` with `error`. */
bool fixture_refuse(int number, int error);

#endif
