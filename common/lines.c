/* SPDX-License-Identifier: BSD-3-Clause */
#include "common/lines.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static int fill(char *buffer, size_t size, size_t *length, struct lines *lines)
{
    FILE *file = fopen(lines->path, "re");
    if (!file)
        return -errno;
    struct stat status;
    lines->exposed =
        fstat(fileno(file), &status) == 0 && S_ISREG(status.st_mode) && (status.st_mode & S_IROTH);
    (void)setvbuf(file, NULL, _IONBF, 0); /* nobody would wipe its buffer */
    *length = fread(buffer, 1, size, file);
    int error = ferror(file) ? -errno : 0;
    (void)fclose(file);
    return error;
}

int lines_read(const char *path, char *buffer, size_t size, struct lines *lines,
               struct problem *problem)
{
    *lines = (struct lines){.path = path};
    size_t length = 0;
    int error = fill(buffer, size, &length, lines);
    if (error)
        return problem_set(problem, error, "cannot read %s: %s", path, error_text(error));
    if (memchr(buffer, '\0', length))
        return problem_set(problem, -EINVAL,
                           "%s is in UTF-16 (\"Unicode\"), or no text at all; save it as UTF-8",
                           path);
    if (length == size)
        return problem_set(problem, -EFBIG, "%s has %zu bytes or more; is it the right file?", path,
                           size);
    buffer[length] = '\0';
    lines->marked = !strncmp(buffer, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK));
    lines->rest = buffer + (lines->marked ? strlen(BYTE_ORDER_MARK) : 0);
    return 0;
}

char *lines_next(struct lines *lines)
{
    char *line = lines->rest;
    if (!line || !*line)
        return NULL;
    char *end = line + strcspn(line, "\r\n");
    lines->rest = end + (!strncmp(end, "\r\n", 2) ? 2 : *end != '\0');
    lines->number++;
    *end = '\0';
    return line;
}

int lines_refuse(const struct lines *lines, struct problem *problem, const char *format, ...)
{
    struct problem fault;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(fault.text, sizeof fault.text, format, arguments);
    va_end(arguments);
    return problem_set(problem, -EINVAL, "%s, line %u: %s", lines->path, lines->number, fault.text);
}

/* The bytes of the blank that `text` starts with, or 0. */
static size_t blank_length(const char *text)
{
    if (!strncmp(text, NO_BREAK_SPACE, strlen(NO_BREAK_SPACE)))
        return strlen(NO_BREAK_SPACE);
    return *text && strchr(" \t\v\f", *text);
}

char *line_trim(char *text)
{
    while (blank_length(text))
        text += blank_length(text);
    char *end = text;
    for (char *at = text; *at;) {
        size_t blank = blank_length(at);
        at += blank ? blank : 1;
        if (!blank)
            end = at;
    }
    *end = '\0';
    return text;
}
