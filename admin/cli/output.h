/* SPDX-License-Identifier: BSD-3-Clause */
/* What commands print: JSON, tables and progress. */
#ifndef REDOUBT_ADMIN_CLI_OUTPUT_H
#define REDOUBT_ADMIN_CLI_OUTPUT_H

#include "admin/cli/command.h"
#include "common/members.h"

#include <jansson.h>

void print_json(const json_t *value);

/* Prints `result` as JSON under --json and else through `as_text`, drops it, returns EXIT_DONE. */
int print_result(const struct invocation *invocation, json_t *result,
                 void (*as_text)(const json_t *result));

/* Asks on standard error, and reads a line. Only y and yes are true. */
bool is_confirmed(const char *question);

/* Aligned columns. A heading that starts with '>' aligns its column to the right. */
struct table;
struct table *table_new(const char *const *headings); /* NULL after the last */
/* Fills the next cell, row by row. Control characters are shown as '?'. */
void table_cell(struct table *table, const char *format, ...) __attribute__((format(printf, 2, 3)));
void table_print(struct table *table); /* and frees it */
void table_free(struct table *table);

/* Bytes done, rate and time left, on standard error if that is a terminal. `total` may be 0. */
void progress_show(const char *stage, uint64_t done, uint64_t total);
/* The same line for work that is counted in steps: "what (3 of 12)". `total` may be 0. */
void progress_step(const char *what, unsigned step, unsigned total);
void progress_clear(void);

/* If it names a file, steps also go there as JSON. `redoubt job start` sets it. */
#define PROGRESS_VARIABLE "REDOUBT_PROGRESS_FILE"

#endif
