/* SPDX-License-Identifier: BSD-3-Clause */
/* Edits setup->conf_text and setup->policy_text, and leaves the admin's other lines as they are. */
#ifndef REDOUBT_ADMIN_SETUP_SETTING_EDITS_H
#define REDOUBT_ADMIN_SETUP_SETTING_EDITS_H

#include "admin/setup/setup.h"

/* A variable of NAME.conf, or `fallback`. `unit` is the one that reads it, or NULL for setup. */
const char *variable_get(struct setup *setup, const char *name, const char *fallback);
void variable_set(struct setup *setup, const char *name, const char *value, const char *unit);

/* The value of an option in a variable such as SERVE_OPTIONS, or NULL. */
const char *variable_option(struct setup *setup, const char *name, const char *option);
/* Puts `options` in place of those that the regular expression `replaced` matches. */
void variable_set_options(struct setup *setup, const char *name, const char *replaced,
                          const char *options, const char *unit);

void policy_set(struct setup *setup, const char *section, const char *key, const char *value);
/* Reads setup->policy_text into setup->policy. */
int policy_reread(struct setup *setup, struct problem *problem);

#endif
