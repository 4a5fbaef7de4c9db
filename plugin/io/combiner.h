/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Holds small writes back and passes them on together. The store puts consecutive writes side by
 * side, and one request for many pages costs the host little more than one for a single page.
 * Nothing is weakened: reads see what is held, and a sync writes it first.
 */
#ifndef REDOUBT_IO_COMBINER_H
#define REDOUBT_IO_COMBINER_H

#include "io/io.h"

#define COMBINER_PAGES 32U
#define COMBINER_WRITE_PAGES_MAX 4U /* a longer write is passed on at once */

/* NULL if memory is short. `below` stays the caller's, and must outlive it. */
struct io *io_combiner_new(struct io *below);

#endif
