/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/policy_text.h"

#include "common/units.h"
#include "common/words.h"
#include "control/alarm.h"
#include "snapshotter/policy.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#define SPAN_MS_MIN 1000

char *text_trim(char *text)
{
    size_t length = strlen(text);

    while (length > 0 && isspace((unsigned char)text[length - 1]))
        text[--length] = '\0';
    return text + strspn(text, " \t");
}

static bool starts_comment(const char *text)
{
    return *text == '#' || *text == ';';
}

char *text_unwrap(char *text, bool has_comments)
{
    text = text_trim(text);

    char *closing = *text == '"' || *text == '\'' ? strchr(text + 1, *text) : NULL;
    const char *rest = closing ? closing + 1 + strspn(closing + 1, " \t") : NULL;

    if (rest && (!*rest || (has_comments && starts_comment(rest)))) {
        *closing = '\0';
        return text_trim(text + 1);
    }
    for (char *at = text; has_comments && *at; at++) {
        if (starts_comment(at) && (at == text || isblank((unsigned char)at[-1]))) {
            *at = '\0';
            break;
        }
    }
    return text_trim(text);
}

char *text_normalise(char *name)
{
    name = text_unwrap(name, false);
    for (char *at = name; *at; at++)
        *at = *at == '_' || *at == ' ' ? '-' : (char)tolower((unsigned char)*at);
    return name;
}

static bool is_one_of(const char *text, const char *const *words)
{
    while (*words && strcasecmp(text, *words) != 0)
        words++;
    return *words != NULL;
}

static const char *parse_switch(const char *text, bool *value)
{
    *value = is_one_of(text, WORDS("yes", "true", "on", "1"));
    return *value || is_one_of(text, WORDS("no", "false", "off", "0")) ? NULL : "write yes or no";
}

static const char *parse_span(const char *text, uint64_t *ms)
{
    const char *fault = parse_duration(text, ms);

    if (fault)
        return fault;
    if (*ms < SPAN_MS_MIN)
        return "the least is 1s";
    return *ms > LOCK_MS_MAX ? "the most is 100 years" : NULL;
}

static const char *parse_percent(char *text, uint64_t *percent)
{
    size_t length = strlen(text);

    if (length == 0 || text[length - 1] != '%')
        return "write a percentage, such as 10%";
    text[length - 1] = '\0';
    return parse_number(text_trim(text), percent) || *percent > 100 ? "write 0% to 100%" : NULL;
}

static const char *parse_text(enum value_kind kind, char *text, char *value)
{
    if (strlen(text) >= POLICY_TEXT_BYTES)
        return "it is too long";
    if (kind == VALUE_PATH && *text && *text != '/')
        return "write an absolute path";
    if (kind == VALUE_SELECTION &&
        !is_one_of(text_normalise(text), WORDS("locked", "newest", "all")))
        return "write locked, newest or all";
    snprintf(value, POLICY_TEXT_BYTES, "%s", text);
    return NULL;
}

const char *parse_policy_value(enum value_kind kind, char *text, void *value)
{
    uint64_t *number = value;

    switch (kind) {
    case VALUE_SWITCH:
        return parse_switch(text, value);
    case VALUE_PERIOD:
        *number = 0;
        return is_one_of(text, WORDS("never", "off", "no", "0")) ? NULL : parse_span(text, number);
    case VALUE_DURATION:
        return parse_span(text, number);
    case VALUE_COUNT:
        return parse_number(text, number) || *number > FILESERVER_QUOTA_MAX
                   ? "write a number from 0 to 1000"
                   : NULL;
    case VALUE_PERCENT:
        return parse_percent(text, number);
    case VALUE_SIZE:
        return parse_size(text, number);
    default:
        return parse_text(kind, text, value);
    }
}
