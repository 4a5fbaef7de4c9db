/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/policy/policy_text.h"

#include "common/settings.h"
#include "common/units.h"
#include "common/words.h"
#include "snapshotter/policy/policy.h"
#include "volume/alarm_state.h"

#include <glib.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#define SPAN_MS_MIN 1000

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

static const char *parse_span(enum value_kind kind, const char *text, uint64_t *ms)
{
    bool may_be_months = kind == VALUE_LONG_DURATION || kind == VALUE_LONG_PERIOD;
    const char *fault = may_be_months ? parse_long_duration(text, ms) : parse_duration(text, ms);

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
    return parse_number(line_trim(text), percent) || *percent > 100 ? "write 0% to 100%" : NULL;
}

static const char *parse_text(enum value_kind kind, char *text, char *value)
{
    if (strlen(text) >= POLICY_TEXT_BYTES)
        return "it is too long";
    if (kind == VALUE_PATH && *text && *text != '/')
        return "write an absolute path";
    if (kind == VALUE_SELECTION &&
        !is_one_of(settings_word(text), WORDS("locked", "newest", "all")))
        return "write locked, newest or all";
    snprintf(value, POLICY_TEXT_BYTES, "%s", text);
    return NULL;
}

/* Nothing that could end a header or an SMTP command. */
static bool is_address(const char *text)
{
    return g_regex_match_simple("^[-+='%~#&!$*/?.\\w]{1,64}(@[-.\\w]{1,189})?$", text,
                                G_REGEX_RAW | G_REGEX_DOLLAR_ENDONLY, 0);
}

static const char *parse_addresses(char *text, unsigned most, char *value)
{
    unsigned count = 0;

    *value = '\0';
    for (char *rest, *address; (address = strtok_r(count ? NULL : text, ",; \t", &rest)); count++) {
        if (!is_address(address))
            return "write only the address, in ASCII, such as admin@example.org";
        if (count == most)
            return "that is too many addresses";
        g_strlcat(value, count ? " " : "", POLICY_TEXT_BYTES);
        g_strlcat(value, address, POLICY_TEXT_BYTES);
    }
    return NULL;
}

static const char *parse_url(enum value_kind kind, char *text, char *value)
{
    const bool for_mail = kind == VALUE_SMTP_URL;
    const char *const *schemes = for_mail ? WORDS("smtp", "smtps") : WORDS("http", "https");
    GUri *url = g_uri_parse(text, G_URI_FLAGS_ENCODED, NULL);
    const bool fits = url && is_one_of(g_uri_get_scheme(url), schemes) && g_uri_get_host(url) &&
                      *g_uri_get_host(url) && !strpbrk(text, " \t");
    const bool has_login = url && g_uri_get_userinfo(url);

    if (url)
        g_uri_unref(url);
    if (for_mail && !fits)
        return "write smtp://HOST:587 or smtps://HOST";
    if (for_mail && has_login)
        return "give the login as smtp-user and smtp-password-file";
    return fits || !*text ? parse_text(kind, text, value) : "write https://HOST/PATH";
}

const char *parse_policy_value(enum value_kind kind, char *text, void *value)
{
    uint64_t *number = value;

    switch (kind) {
    case VALUE_SWITCH:
        return parse_switch(text, value);
    case VALUE_PERIOD:
    case VALUE_LONG_PERIOD:
        *number = 0;
        return is_one_of(text, WORDS("never", "off", "no", "0")) ? NULL
                                                                 : parse_span(kind, text, number);
    case VALUE_DURATION:
    case VALUE_LONG_DURATION:
        return parse_span(kind, text, number);
    case VALUE_COUNT:
        return parse_number(text, number) || *number > FILESERVER_QUOTA_MAX
                   ? "write a number from 0 to 1000"
                   : NULL;
    case VALUE_PERCENT:
        return parse_percent(text, number);
    case VALUE_RATE:
        return parse_rate(text, number);
    case VALUE_ADDRESS:
    case VALUE_ADDRESSES:
        return parse_addresses(text, kind == VALUE_ADDRESS ? 1 : MAIL_ADDRESSES_MAX, value);
    case VALUE_SMTP_URL:
    case VALUE_WEB_URL:
        return parse_url(kind, text, value);
    default:
        return parse_text(kind, text, value);
    }
}
