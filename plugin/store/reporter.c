/* SPDX-License-Identifier: BSD-3-Clause */
#include "store/reporter.h"

#include <stdarg.h>
#include <stdio.h>

__attribute__((format(printf, 2, 0))) static void emit(const struct reporter *reporter,
                                                       const char *format, va_list arguments)
{
    if (!reporter->log)
        return;
    char message[512];
    (void)vsnprintf(message, sizeof message, format, arguments);
    reporter->log(reporter->context, message);
}

void report(struct reporter *reporter, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    emit(reporter, format, arguments);
    va_end(arguments);
}

void report_damage(struct reporter *reporter, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    reporter->damage_count++;
    emit(reporter, format, arguments);
    va_end(arguments);
}
