/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The lines of a small file that a person wrote. They end in LF, CRLF or CR, and a UTF-8 byte order
 * mark is skipped. Nothing is recoded, since paths and secrets count byte for byte. The only copy
 * is in the caller's buffer, which may thus be secret memory.
 */
#ifndef REDOUBT_COMMON_LINES_H
#define REDOUBT_COMMON_LINES_H

#include "common/problem.h"

#include <stdbool.h>
#include <stddef.h>

#define NO_BREAK_SPACE "\xc2\xa0" /* what web pages and word processors make of a space */

struct lines {
    const char *path;
    unsigned number; /* of the line that lines_next gave last */
    bool marked;     /* the file starts with a byte order mark */
    bool exposed;    /* every user of the host can read it */
    char *rest;
};

/* `path` and `buffer` must outlive `lines`. A file of `size` bytes or more is refused. */
int lines_read(const char *path, char *buffer, size_t size, struct lines *lines,
               struct problem *problem);

/* Without its line end, and for the caller to edit. NULL after the last. */
char *lines_next(struct lines *lines);

/* Describes a fault of the present line, after its path and number. Returns -EINVAL. */
int lines_refuse(const struct lines *lines, struct problem *problem, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Takes blanks off both ends, in place. */
char *line_trim(char *text);

#endif
