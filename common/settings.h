/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The one syntax of all files of settings: lines of KEY = VALUE or KEY: VALUE under [KIND NAME]
 * headers, and comments that start with # or ;. Spaces, letter case and _ for - make no difference
 * to a key or a header. No message here quotes the file, which may hold secrets.
 */
#ifndef REDOUBT_COMMON_SETTINGS_H
#define REDOUBT_COMMON_SETTINGS_H

#include "common/lines.h"

/* A header has a `section`, and a setting a `key`. The texts lie in the buffer of the lines. */
struct settings_item {
    char *section;
    char *section_name; /* may be empty */
    char *key;
    char *value; /* as written, but for blanks at its ends: see settings_unwrap */
};

/* 1 with the next item, 0 at the end of the file, or -EINVAL. */
int settings_next(struct lines *lines, struct settings_item *item, struct problem *problem);

/*
 * Takes a pair of quotes off a value, in place, and with `has_comments` a comment after it. A shell
 * command has none of ours. A secret is not unwrapped at all, since it may hold any character.
 */
char *settings_unwrap(char *value, bool has_comments);

/* Whether a value is in quotes, or is followed by what looks like a comment. */
bool settings_is_wrapped(const char *value);

/* Read_Only, "read only" and read-only are one word. In place. */
char *settings_word(char *text);

#endif
