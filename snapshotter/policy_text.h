/* SPDX-License-Identifier: BSD-3-Clause */
/* A policy file's names and values, as people type them. Each call edits its text in place. */
#ifndef REDOUBT_SNAPSHOTTER_POLICY_TEXT_H
#define REDOUBT_SNAPSHOTTER_POLICY_TEXT_H

#include <stdbool.h>

enum value_kind {
    VALUE_SWITCH,
    VALUE_DURATION,
    VALUE_PERIOD, /* a duration, or "never" */
    VALUE_COUNT,
    VALUE_PERCENT,
    VALUE_SIZE,
    VALUE_PATH,
    VALUE_TEXT,
    VALUE_COMMAND, /* for the shell, so ; and # start no comment */
    VALUE_SELECTION,
};

char *text_trim(char *text);

/* Takes off spaces, a pair of quotes around the whole, and a comment after it. */
char *text_unwrap(char *text, bool has_comments);

/* Read_Only, "read only" and read-only are one key. */
char *text_normalise(char *name);

/*
 * NULL, or what is wrong with the text. `value` is a bool for a switch, POLICY_TEXT_BYTES for a
 * path, text, command or selection, and else a uint64_t.
 */
const char *parse_policy_value(enum value_kind kind, char *text, void *value);

#endif
