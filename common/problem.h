/* SPDX-License-Identifier: BSD-3-Clause */
/* A failure in words, for the person who asked: the cause, then the next step. */
#ifndef REDOUBT_COMMON_PROBLEM_H
#define REDOUBT_COMMON_PROBLEM_H

struct problem {
    char text[768];
};

/*
 * Describes the failure unless `problem` is NULL, and returns `error`, a negative errno. A text
 * that does not fit loses its middle, so that the cause still follows an over-long name.
 */
int problem_set(struct problem *problem, int error, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* What a negative errno means; unlike strerror, safe in any thread. */
const char *error_text(int error);

#endif
