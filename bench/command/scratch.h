/* SPDX-License-Identifier: BSD-3-Clause */
/* The two new directories that hold all of a benchmark's files. */
#ifndef REDOUBT_BENCH_COMMAND_SCRATCH_H
#define REDOUBT_BENCH_COMMAND_SCRATCH_H

#include "common/problem.h"

#include <limits.h>
#include <stdint.h>

/* Both paths are absolute, and of mode 0700. */
struct scratch {
    char data[PATH_MAX - 256]; /* on the disk to be measured */
    char run[64];              /* sockets, logs and the key: local, with a short and plain name */
    char key[80];              /* a random key file for scratch volumes */
};

/* With NULL for `parent`, $TMPDIR or /var/tmp. A failure leaves nothing behind. */
int scratch_open(struct scratch *scratch, const char *parent, struct problem *problem);
void scratch_close(struct scratch *scratch);

int scratch_make_sparse(const char *path, uint64_t size, struct problem *problem);

/* -ENOSPC unless `directory` can take `bytes` and still have some room for others. */
int scratch_require_space(const char *directory, uint64_t bytes, struct problem *problem);

#endif
