/* SPDX-License-Identifier: BSD-3-Clause */
/* Writers of an array of reports. Any member may be missing, or of the wrong type. */
#ifndef REDOUBT_BENCH_COMMAND_WRITERS_H
#define REDOUBT_BENCH_COMMAND_WRITERS_H

#include <jansson.h>
#include <stdio.h>

void print_text(const json_t *reports);
void write_csv(FILE *out, const json_t *reports);
void write_html(FILE *out, const json_t *reports);

#endif
