/* SPDX-License-Identifier: BSD-3-Clause */
/* Each cipher by itself: blocks sealed and opened in memory, by the code that volumes use. */
#ifndef REDOUBT_BENCH_COMMAND_CIPHER_SPEED_H
#define REDOUBT_BENCH_COMMAND_CIPHER_SPEED_H

#include "bench/command/bench.h"

/* Adds two tables and their method to the report. If `ciphers` has `none`, it comes first. */
int measure_cipher_speed(struct bench *bench, const struct cipher_list *ciphers, unsigned rounds,
                         double seconds);

#endif
