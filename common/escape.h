/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A file's name is any bytes. Its escaped form is UTF-8 that no terminal obeys: \xNN stands for
 * each byte of what is invalid, a control or invisible, and for a backslash.
 */
#ifndef REDOUBT_COMMON_ESCAPE_H
#define REDOUBT_COMMON_ESCAPE_H

/* Each returns text to free. */
char *escape_name(const char *name);
char *unescape_name(const char *escaped); /* leaves alone what is no escape */

/* For a message from elsewhere: puts '?' in place of each byte of a control character. */
void text_make_printable(char *text);

#endif
