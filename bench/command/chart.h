/* SPDX-License-Identifier: BSD-3-Clause */
/* A table's charts as SVG. */
#ifndef REDOUBT_BENCH_COMMAND_CHART_H
#define REDOUBT_BENCH_COMMAND_CHART_H

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

void write_chart_style(FILE *out); /* the CSS for a page with charts */

/* Rows without a value are left out, and so is a chart without any. */
void write_chart(FILE *out, const json_t *table, const json_t *chart);

/* A bar chart as a file of its own. False, with nothing written, for any other or an empty one. */
bool write_chart_file(FILE *out, const json_t *table, const json_t *chart);

#endif
