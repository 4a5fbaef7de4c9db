/* SPDX-License-Identifier: BSD-3-Clause */
/* What the snapshot and clone commands have in common. */
#ifndef REDOUBT_ADMIN_COMMANDS_VERSION_COMMANDS_H
#define REDOUBT_ADMIN_COMMANDS_VERSION_COMMANDS_H

#include "admin/cli/output.h"

struct history_list {
    const char *operation;
    const char *const *headings;
    void (*add_row)(struct table *table, const json_t *item);
    const char *if_empty;
};

/* Prints a table, or a JSON array an item at a time, so that a long history takes little memory. */
int history_list(struct invocation *invocation, const struct history_list *list);

void print_forecast(const json_t *result);
void print_deletion(const json_t *result);

#endif
