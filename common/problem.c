/* SPDX-License-Identifier: BSD-3-Clause */
#include "common/problem.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

int problem_set(struct problem *problem, int error, const char *format, ...)
{
    if (problem) {
        va_list arguments;
        va_start(arguments, format);
        (void)vsnprintf(problem->text, sizeof problem->text, format, arguments);
        va_end(arguments);
    }
    return error;
}

const char *error_text(int error)
{
    const char *text = error == -EINTR ? "interrupted" : strerrordesc_np(-error);
    return text ? text : "unknown error";
}
