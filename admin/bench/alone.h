/* SPDX-License-Identifier: BSD-3-Clause */
/* Each cipher by itself: blocks sealed and opened in memory, by the code that volumes use. */
#ifndef REDOUBT_ADMIN_BENCH_ALONE_H
#define REDOUBT_ADMIN_BENCH_ALONE_H

#include "admin/bench/bench.h"

/* Adds two tables and their method to the report. If `ciphers` has `none`, it comes first. */
int measure_ciphers_alone(struct bench *bench, const struct cipher_list *ciphers, unsigned rounds,
                          double seconds);

#endif
