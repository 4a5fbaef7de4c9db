/* SPDX-License-Identifier: BSD-3-Clause */
#include "common/problem.h"

#include <errno.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool is_inside_character(char byte)
{
    return (byte & 0xc0) == 0x80;
}

static void keep_both_ends(struct problem *problem, const char *whole)
{
    const int half = (sizeof problem->text - sizeof "...") / 2;
    int head = half;
    const char *tail = whole + strlen(whole) - half;
    while (head > 0 && is_inside_character(whole[head]))
        head--;
    while (is_inside_character(*tail))
        tail++;
    (void)snprintf(problem->text, sizeof problem->text, "%.*s...%s", head, whole, tail);
}

int problem_set(struct problem *problem, int error, const char *format, ...)
{
    if (!problem)
        return error;
    va_list arguments, again;
    char *whole;
    va_start(arguments, format);
    va_copy(again, arguments);
    const int length = vsnprintf(problem->text, sizeof problem->text, format, arguments);
    if (length >= (int)sizeof problem->text && vasprintf(&whole, format, again) == length) {
        keep_both_ends(problem, whole);
        free(whole);
    }
    va_end(again);
    va_end(arguments);
    return error;
}

const char *error_text(int error)
{
    const char *text = error == -EINTR ? "interrupted" : strerrordesc_np(-error);
    return text ? text : "unknown error";
}
