/* SPDX-License-Identifier: BSD-3-Clause */
/* TAP for tests written in C. Any thread may report. End main with `return tap_done();`. */
#ifndef REDOUBT_TESTS_TAP_H
#define REDOUBT_TESTS_TAP_H

#include <stdbool.h>
#include <stdint.h>

/* One test point each, described by a printf format. Both return whether it passed. */
#define tap_ok(condition, ...) tap_ok_at(__FILE__, __LINE__, (condition), __VA_ARGS__)
#define tap_is(got, wanted, ...)                                                                   \
    tap_is_at(__FILE__, __LINE__, (int64_t)(got), (int64_t)(wanted), __VA_ARGS__)

/* For set-up that the rest depends on: silent if it holds, else the test ends as failed. */
#define tap_require(condition)                                                                     \
    ((condition) ? (void)0 : tap_bail("%s:%d: %s", __FILE__, __LINE__, #condition))

/* Only for a missing privilege or kernel feature, which `reason` names. */
void tap_skip(const char *description, const char *reason);
void tap_note(const char *format, ...) __attribute__((format(printf, 1, 2)));
void tap_bail(const char *format, ...) __attribute__((format(printf, 1, 2), noreturn));

/* The path of `name` in a directory that is removed at exit. Valid until then. */
const char *tap_scratch(const char *name);

/* Prints the plan and returns the exit status. */
int tap_done(void);

bool tap_ok_at(const char *file, int line, bool passed, const char *format, ...)
    __attribute__((format(printf, 4, 5)));
bool tap_is_at(const char *file, int line, int64_t got, int64_t wanted, const char *format, ...)
    __attribute__((format(printf, 5, 6)));

#endif
