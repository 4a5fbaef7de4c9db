/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The one confinement for all that parses a client's bytes: no privilege, no network, no files of
 * this host, no way to other processes, and bounded memory. It needs no user namespace.
 */
#ifndef REDOUBT_SNAPSHOTTER_FILES_CONFINE_H
#define REDOUBT_SNAPSHOTTER_FILES_CONFINE_H

#include "common/problem.h"

#include <stdint.h>

/*
 * Shuts the calling process in for good. It keeps its descriptors and may receive more, but starts
 * no thread: call it before there is one. All that it maps, code and files included, must fit in
 * `memory_bytes`. It is killed when the thread that started it ends.
 */
int confine_self(uint64_t memory_bytes, struct problem *problem);

#endif
