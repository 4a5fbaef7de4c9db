/* SPDX-License-Identifier: BSD-3-Clause */
/* A table's charts as inline SVG. */
#ifndef REDOUBT_BENCH_COMMAND_CHART_H
#define REDOUBT_BENCH_COMMAND_CHART_H

#include <jansson.h>
#include <stdio.h>

extern const char chart_style[];

/* Rows without a value are left out, and so is a chart without any. */
void write_chart(FILE *out, const json_t *table, const json_t *chart);

#endif
