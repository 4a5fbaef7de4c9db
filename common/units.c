/* SPDX-License-Identifier: BSD-3-Clause */
#include "common/units.h"
#include "common/hex.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#define SECOND ((uint64_t)1000)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)
#define YEAR (365 * DAY)
#define FRACTION_SCALE_MAX 1000000000000ULL
#define BARE_SIZE_MIN 4096

static const char too_large[] = "it is too large";
static const char months_or_minutes[] =
    "that may mean months or minutes; write 180d for six months, or 6min for six minutes";
static const char thousands_or_fraction[] =
    "a point before three digits may mark thousands or a fraction; for 1.500 write 1500 or 1.5";

struct unit_spellings {
    const char *spellings; /* separated by spaces */
    uint64_t worth;
};

static const struct unit_spellings size_units[] = {
    {"b byte bytes", 1},      {"k kb kib", 1ULL << 10},
    {"m mb mib", 1ULL << 20}, {"g gb gib", 1ULL << 30},
    {"t tb tib", 1ULL << 40}, {"p pb pib", 1ULL << 50},
    {"e eb eib", 1ULL << 60}, {NULL, 0},
};

static const struct unit_spellings duration_units[] = {
    {"ms msec millisecond milliseconds", 1},
    {"s sec secs second seconds", SECOND},
    {"m min mins minute minutes", MINUTE},
    {"h hr hrs hour hours", HOUR},
    {"d day days", DAY},
    {"w week weeks", 7 * DAY},
    {"y year years", YEAR},
    {NULL, 0},
};

static const struct unit_spellings month_units[] = {{"mo mos mon mth mths month months", 1},
                                                    {NULL, 0}};

static const struct unit_spellings bit_units[] = {
    {"bit bits bps", 1},
    {"kbit kbits kbps", 1000},
    {"mbit mbits mbps", 1000000},
    {"gbit gbits gbps", 1000000000},
    {NULL, 0},
};

/* A decimal number, exactly: whole + fraction / scale. */
struct decimal {
    uint64_t whole, fraction, scale;
};

static const char *skip_blanks(const char *text)
{
    return text + strspn(text, " \t");
}

static const char *read_decimal(const char **cursor, struct decimal *number)
{
    const char *text = skip_blanks(*cursor);
    *number = (struct decimal){.scale = 1};
    if (*text == '-')
        return "it cannot be negative";
    if (!isdigit((unsigned char)text[*text == '.']))
        return "it must start with a number";
    for (; isdigit((unsigned char)*text); text++) {
        uint64_t digit = (uint64_t)(*text - '0');
        if (number->whole > (INT64_MAX - digit) / 10)
            return too_large;
        number->whole = number->whole * 10 + digit;
    }
    if (*text == '.') {
        for (text++; isdigit((unsigned char)*text); text++) {
            if (number->scale < FRACTION_SCALE_MAX) {
                number->fraction = number->fraction * 10 + (uint64_t)(*text - '0');
                number->scale *= 10;
            }
        }
    }
    if (*text == ',')
        return "a comma is ambiguous; write fractions with a point and thousands with nothing";
    *cursor = skip_blanks(text);
    return NULL;
}

/* A number and the word after it, which may be empty. */
struct term {
    struct decimal number;
    const char *unit;
    size_t unit_length;
};

static const char *read_term(const char **cursor, struct term *term)
{
    const char *fault = read_decimal(cursor, &term->number);
    if (fault)
        return fault;
    term->unit = *cursor;
    for (term->unit_length = 0; isalpha((unsigned char)term->unit[term->unit_length]);)
        term->unit_length++;
    *cursor = skip_blanks(term->unit + term->unit_length);
    return NULL;
}

/* What the term's unit is worth, or 0. */
static uint64_t worth_of(const struct term *term, const struct unit_spellings *units)
{
    for (; units->spellings; units++) {
        for (const char *spelling = units->spellings; *spelling;) {
            size_t size = strcspn(spelling, " ");
            if (size == term->unit_length && strncasecmp(spelling, term->unit, size) == 0)
                return units->worth;
            spelling = skip_blanks(spelling + size);
        }
    }
    return 0;
}

/* Much of the world writes 1500 as 1.500. */
static bool may_be_thousands(const struct decimal *number)
{
    return number->scale == 1000 && number->whole > 0 && number->whole < 1000;
}

/* Rounds up, so that a tiny amount never turns into the 0 that means "none" or "default". */
static bool add_scaled(uint64_t *sum, const struct decimal *number, uint64_t worth)
{
    unsigned __int128 total = (unsigned __int128)number->whole * worth + *sum;
    total += ((unsigned __int128)number->fraction * worth + number->scale - 1) / number->scale;
    *sum = (uint64_t)total;
    return total <= INT64_MAX;
}

static const char *read_bytes(const char *text, struct term *term, uint64_t *bytes)
{
    const char *fault = read_term(&text, term);
    if (fault)
        return fault;
    uint64_t worth = term->unit_length ? worth_of(term, size_units) : 1;
    if (!worth || *text)
        return "the unit must be one of K, M, G, T and P, as in 100G or 1.5TiB";
    if (may_be_thousands(&term->number))
        return thousands_or_fraction;
    if (worth == 1 && term->number.fraction)
        return "a fraction needs a unit, as in 1.5T";
    *bytes = 0;
    return add_scaled(bytes, &term->number, worth) ? NULL : too_large;
}

const char *parse_small_size(const char *text, uint64_t *bytes)
{
    struct term term;
    return read_bytes(text, &term, bytes);
}

const char *parse_size(const char *text, uint64_t *bytes)
{
    struct term term;
    const char *fault = read_bytes(text, &term, bytes);
    if (!fault && !term.unit_length && *bytes && *bytes < BARE_SIZE_MIN)
        return "so small a number needs a unit; write 100G, 100M or 100K, or 100B for bytes";
    return fault;
}

const char *parse_rate(const char *text, uint64_t *bytes)
{
    struct term term;
    const char *rest = text;
    const char *fault = read_term(&rest, &term);
    if (fault)
        return fault;
    bool small_b = term.unit_length > 1 && term.unit[term.unit_length - 1] == 'b';
    if (small_b || worth_of(&term, bit_units))
        return "this counts bytes a second, and that may mean bits; write 10M or 10MB for 10 MiB, "
               "which is about 84 Mbit";
    return parse_size(text, bytes);
}

const char *parse_bit_rate(const char *text, uint64_t *bits)
{
    struct term term;
    const char *fault = read_term(&text, &term);
    if (fault)
        return fault;
    uint64_t worth = worth_of(&term, bit_units);
    if (!worth || *text)
        return "the unit must be mbit or gbit, such as 1gbit or 100mbit";
    if (may_be_thousands(&term.number))
        return thousands_or_fraction;
    *bits = 0;
    return add_scaled(bits, &term.number, worth) ? NULL : too_large;
}

static bool is_lone_m(const struct term *term)
{
    return term->unit_length == 1 && tolower((unsigned char)term->unit[0]) == 'm';
}

/* `before` is the unit of the term before, or 0. Only hours before it make M mean minutes. */
static const char *duration_fault(const struct term *term, uint64_t worth, uint64_t before)
{
    if (worth_of(term, month_units))
        return "months differ in length; write days, such as 180d for six months";
    if (!worth)
        return "it needs one of the units s, m (minutes), h, d, w and y, as in 90m or 30d";
    if (is_lone_m(term) && ((term->unit[0] == 'M' && before != HOUR) || before == YEAR))
        return months_or_minutes;
    /* Seconds with three decimals are how programs write milliseconds. */
    return worth != SECOND && may_be_thousands(&term->number) ? thousands_or_fraction : NULL;
}

const char *parse_duration(const char *text, uint64_t *ms)
{
    uint64_t before = 0;
    bool after_lone_m = false;
    *ms = 0;
    do {
        struct term term;
        const char *fault = read_term(&text, &term);
        if (fault)
            return fault;
        if (!*text && !term.unit_length && !term.number.whole && !term.number.fraction)
            return NULL;
        uint64_t worth = worth_of(&term, duration_units);
        fault = after_lone_m && worth >= DAY ? months_or_minutes /* as in 6m15d */
                                             : duration_fault(&term, worth, before);
        if (fault)
            return fault;
        if (!add_scaled(ms, &term.number, worth))
            return too_large;
        before = worth;
        after_lone_m = is_lone_m(&term);
    } while (*text);
    return NULL;
}

const char *parse_long_duration(const char *text, uint64_t *ms)
{
    struct term term;
    const char *fault = parse_duration(text, ms);
    if (!fault && !read_term(&text, &term) && !*text && is_lone_m(&term) && *ms && *ms < HOUR)
        return months_or_minutes;
    return fault;
}

const char *parse_number(const char *text, uint64_t *number)
{
    struct decimal decimal;
    const char *fault = read_decimal(&text, &decimal);
    if (fault)
        return fault;
    *number = decimal.whole;
    return *text || decimal.scale != 1 ? "it must be a whole number" : NULL;
}

struct phrase format_size(uint64_t bytes)
{
    static const char *const names[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    struct phrase phrase;
    double amount = (double)bytes;
    size_t unit = 0;
    for (; amount >= 1024; unit++)
        amount /= 1024;
    uint64_t tenths = (uint64_t)(amount * 10 + 0.5);
    int decimals = tenths % 10 && tenths < 1000;
    (void)snprintf(phrase.text, sizeof phrase.text, "%.*f %s", decimals, amount, names[unit]);
    return phrase;
}

struct phrase format_duration(uint64_t ms)
{
    static const struct unit_spellings steps[] = {
        {"d", DAY}, {"h", HOUR}, {"m", MINUTE}, {"s", SECOND}};
    struct phrase phrase;
    for (size_t i = 0; i < 3; i++) {
        const struct unit_spellings *major = &steps[i], *minor = &steps[i + 1];
        uint64_t rounded = ms + minor->worth / 2;
        if (ms < major->worth)
            continue;
        int length = snprintf(phrase.text, sizeof phrase.text, "%" PRIu64 "%s",
                              rounded / major->worth, major->spellings);
        uint64_t rest = rounded % major->worth / minor->worth;
        if (rest)
            (void)snprintf(phrase.text + length, sizeof phrase.text - (size_t)length,
                           " %" PRIu64 "%s", rest, minor->spellings);
        return phrase;
    }
    (void)snprintf(phrase.text, sizeof phrase.text, "%.2gs", (double)ms / 1000);
    return phrase;
}

static struct phrase format_utc(int64_t wall_ms, bool for_name)
{
    struct phrase phrase;
    time_t seconds = (time_t)(wall_ms / 1000);
    struct tm parts;
    if (!gmtime_r(&seconds, &parts) ||
        !strftime(phrase.text, sizeof phrase.text,
                  for_name ? "%Y%m%d-%H%M%S" : "%Y-%m-%dT%H:%M:%SZ", &parts))
        return (struct phrase){"unknown"};
    return phrase;
}

struct phrase format_time(int64_t wall_ms)
{
    return format_utc(wall_ms, false);
}

struct phrase format_stamp(int64_t wall_ms)
{
    return format_utc(wall_ms, true);
}

struct phrase format_id(const uint8_t id[16])
{
    struct phrase phrase;
    hex_encode(id, 16, phrase.text);
    return phrase;
}

static int64_t read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

uint64_t monotonic_ms(void)
{
    return (uint64_t)read_clock(CLOCK_MONOTONIC);
}

int64_t wall_clock_ms(void)
{
    return read_clock(CLOCK_REALTIME);
}

struct timespec timespec_of_ms(uint64_t ms)
{
    return (struct timespec){(time_t)(ms / 1000), (long)(ms % 1000) * 1000000};
}

void sleep_ms(uint64_t ms)
{
    const struct timespec pause = timespec_of_ms(ms);
    nanosleep(&pause, NULL);
}
