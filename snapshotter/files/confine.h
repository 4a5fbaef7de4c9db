/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The one confinement for all that parses a client's bytes: no privilege, no network, no files of
 * this host, no way to other processes, and bounded memory. It needs no user namespace.
 */
#ifndef REDOUBT_SNAPSHOTTER_FILES_CONFINE_H
#define REDOUBT_SNAPSHOTTER_FILES_CONFINE_H

#include "common/problem.h"
#include "snapshotter/files/call_filter.h"

#include <stdint.h>
#include <sys/types.h>

/*
 * Shuts the calling process in for good. It keeps its descriptors and may receive more, but starts
 * no thread: call it before there is one. All that it maps, code and files included, must fit in
 * `memory_bytes`. It is killed when the thread that started it ends.
 */
int confine_self(uint64_t memory_bytes, struct problem *problem);

struct confinement {
    const char *program; /* its path */
    uint64_t memory_bytes;
    pid_t parent;
    struct call_filter filter; /* from call_filter_compile */
};

enum confine_step {
    CONFINE_PRIVILEGES,
    CONFINE_FILES,
    CONFINE_CALLS,
};

/*
 * The same for a program of the system's, between fork and exec. It may also start threads and read
 * the system's libraries. Returns what call_filter_load does, or an error and the step that met it.
 */
int confine_program(struct confinement *confinement, enum confine_step *step);
int confine_explain(enum confine_step step, int error, struct problem *problem);

#endif
