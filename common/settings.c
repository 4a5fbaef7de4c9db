/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * inih is configured when it is compiled, and by default takes 200 bytes a line, ends a value at
 * " ;" and joins indented lines. So it gets one line at a time, and only as far as the value, which
 * also keeps secrets off its stack. It reports no section without keys, so headers are read here.
 */
#include "common/settings.h"

#include <ctype.h>
#include <ini.h>
#include <stdio.h>
#include <string.h>

#define HEAD_BYTES 128

static bool starts_comment(const char *text)
{
    return *text == '#' || *text == ';';
}

/* The quote that ends a value which is quoted as a whole, or NULL. */
static char *closing_quote(const char *value, bool has_comments)
{
    char *closing = *value == '"' || *value == '\'' ? strchr(value + 1, *value) : NULL;
    const char *rest = closing ? closing + 1 + strspn(closing + 1, " \t") : NULL;
    return rest && (!*rest || (has_comments && starts_comment(rest))) ? closing : NULL;
}

static size_t length_before_comment(const char *value)
{
    size_t at = 0;
    while (value[at] &&
           !(starts_comment(value + at) && (at == 0 || isblank((unsigned char)value[at - 1]))))
        at++;
    return at;
}

static void make_spaces_plain(char *text)
{
    for (char *at = text; (at = strstr(at, NO_BREAK_SPACE));) {
        const char *rest = at + strlen(NO_BREAK_SPACE);
        *at++ = ' ';
        memmove(at, rest, strlen(rest) + 1);
    }
}

char *settings_unwrap(char *value, bool has_comments)
{
    make_spaces_plain(value);
    value = line_trim(value);
    char *closing = closing_quote(value, has_comments);
    if (closing) {
        *closing = '\0';
        return line_trim(value + 1);
    }
    if (has_comments)
        value[length_before_comment(value)] = '\0';
    return line_trim(value);
}

bool settings_is_wrapped(const char *value)
{
    size_t length = length_before_comment(value);
    return closing_quote(value, true) || (length && value[length]);
}

char *settings_word(char *text)
{
    text = settings_unwrap(text, false);
    for (char *at = text; *at; at++)
        *at = *at == '_' || *at == ' ' ? '-' : (char)tolower((unsigned char)*at);
    return text;
}

static const char *read_header(char *line, struct settings_item *item)
{
    make_spaces_plain(line);
    char *end = strchr(line, ']');
    if (!end || *settings_unwrap(end + 1, true))
        return "a section's header is a name in [brackets], with nothing after it";
    *end = '\0';
    char *kind = line_trim(line + 1);
    char *name = kind + strcspn(kind, " \t");
    if (*name)
        *name++ = '\0';
    item->section = settings_word(kind);
    item->section_name = settings_word(name);
    return NULL;
}

static int note_key(void *length, const char *section, const char *key, const char *value)
{
    (void)section, (void)value;
    *(size_t *)length = strlen(key);
    return *key != '\0';
}

/* Leaves `item` empty for a comment or a blank line. */
static const char *read_setting(char *line, struct settings_item *item)
{
    char head[HEAD_BYTES];
    size_t separator = strcspn(line, "=:"), key_length = 0;
    (void)snprintf(head, sizeof head, "%.*s", (int)separator + 1, line);
    int bad = ini_parse_string(head, note_key, &key_length);
    explicit_bzero(head, sizeof head);
    if (bad)
        return "expected key = value, a [section], or a comment that starts with #";
    if (key_length) {
        item->value = line_trim(line + separator + 1);
        line[key_length] = '\0';
        item->key = settings_word(line);
    }
    return NULL;
}

int settings_next(struct lines *lines, struct settings_item *item, struct problem *problem)
{
    *item = (struct settings_item){0};
    while (!item->section && !item->key) {
        char *line = lines_next(lines);
        if (!line)
            return 0;
        line = line_trim(line);
        const char *fault = *line == '[' ? read_header(line, item) : read_setting(line, item);
        if (fault)
            return lines_refuse(lines, problem, "%s", fault);
    }
    return 1;
}
