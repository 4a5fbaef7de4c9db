/* SPDX-License-Identifier: BSD-3-Clause */
#include "log/log_entry.h"

#include "common/escape.h"
#include "common/hex.h"
#include "common/members.h"
#include "common/units.h"
#include "log/log_caller.h"
#include "log/log_kinds.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define SHORTEST_CUT 16 /* bytes of a text that are still worth having */
#define MESSAGE_BYTES 1024

static json_t *flat_copy(const json_t *details)
{
    json_t *flat = json_object();
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)details, key, value)
    {
        if (json_is_string(value) || json_is_integer(value) || json_is_boolean(value))
            json_object_set_new(flat, key, json_copy(value));
    }
    return flat;
}

static bool shorten_longest(json_t *details)
{
    json_t *longest = NULL, *value;
    const char *key;
    json_object_foreach(details, key, value)
    {
        if (json_string_length(value) > json_string_length(longest))
            longest = value;
    }
    const char *text = json_string_value(longest);
    if (!text || strlen(text) <= SHORTEST_CUT)
        return false;
    size_t length = strlen(text) - strlen(text) / 8 - strlen("...");
    while ((text[length] & 0xc0) == 0x80)
        length--;
    json_t *cut = json_sprintf("%.*s...", (int)length, text);
    const bool done = cut && json_string_set(longest, json_string_value(cut)) == 0;
    json_decref(cut);
    return done;
}

/* The caller goes last of all. */
static bool drop_one(json_t *details)
{
    const char *key, *last = "by";
    json_t *value;
    json_object_foreach(details, key, value)
    {
        if (strcmp(key, "by") != 0)
            last = key;
    }
    return json_object_del(details, last) == 0;
}

void log_entry_make(struct log_entry *entry, const char *event, const json_t *details,
                    json_t *caller)
{
    const struct log_kind *kind = log_kind_find(event);
    const json_t *ok = json_object_get(details, "ok");
    *entry = (struct log_entry){
        .wall_ms = htole64((uint64_t)wall_clock_ms()),
        .outcome = !ok                ? LOG_DONE
                   : json_is_true(ok) ? LOG_PASSED
                                      : LOG_FAILED,
        .weakens =
            (kind && kind->traits & KIND_WEAKENS) || (!ok && member_flag(details, "weakens")),
    };
    (void)snprintf(entry->event, sizeof entry->event, "%s", event);

    json_t *stored = flat_copy(details);
    json_object_del(stored, "ok");
    json_object_del(stored, "weakens");
    json_object_set(stored, "by", caller);
    while (json_dumpb(stored, NULL, 0, JSON_COMPACT) > sizeof entry->details &&
           (shorten_longest(stored) || drop_one(stored)))
        continue;
    (void)json_dumpb(stored, entry->details, sizeof entry->details, JSON_COMPACT);
    json_decref(stored);
}

void log_entry_hash(const struct log_entry *entry, uint8_t hash[HASH_BYTES])
{
    hash_labelled("redoubt log entry", entry, sizeof *entry, hash);
}

bool log_entry_is(const struct log_entry *entry, const char *event)
{
    return strncmp(entry->event, event, sizeof entry->event) == 0;
}

bool log_entries_share_chain(const struct log_entry *a, const struct log_entry *b)
{
    return a->origin == b->origin && !a->recent == !b->recent;
}

json_t *log_entry_details(const struct log_entry *entry)
{
    return json_loadb(entry->details, strnlen(entry->details, sizeof entry->details), 0, NULL);
}

static void put_detail(FILE *out, const char *key, const json_t *value)
{
    const size_t length = strlen(key);
    if (json_is_string(value))
        (void)fputs(json_string_value(value), out);
    else if (length >= 5 && strcmp(key + length - 5, "bytes") == 0)
        (void)fputs(format_size((uint64_t)json_integer_value(value)).text, out);
    else
        (void)fprintf(out, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
}

static void fill_in(FILE *out, const char *text, const json_t *details)
{
    long optional_from = -1;
    bool missing = false;
    for (; *text; text++) {
        if (*text == '[') {
            optional_from = ftell(out);
            missing = false;
        } else if (*text == ']') {
            if (missing)
                (void)fseek(out, optional_from, SEEK_SET);
        } else if (*text == '{') {
            char key[32];
            const size_t length = strcspn(++text, "}");
            (void)snprintf(key, sizeof key, "%.*s", (int)length, text);
            text += length;
            const json_t *value = json_object_get(details, key);
            missing |= !value;
            if (value)
                put_detail(out, key, value);
        } else {
            (void)fputc(*text, out);
        }
    }
}

static json_t *harmless(const char *text)
{
    char *escaped = escape_name(text);
    json_t *string = json_string(escaped);
    free(escaped);
    return string;
}

static json_t *message_of(const struct log_entry *entry, const char *event, const json_t *details)
{
    const struct log_kind *kind = log_kind_find(event);
    char message[MESSAGE_BYTES] = "";
    FILE *out = kind ? fmemopen(message, sizeof message - 1, "w") : NULL;
    if (!out)
        return json_string("an event that this release does not know");
    fill_in(out, entry->outcome == LOG_FAILED && kind->failed_text ? kind->failed_text : kind->text,
            details);
    if (member_flag(details, "last_today"))
        (void)fputs(". No more such reports were recorded that day", out);
    (void)fputc('\0', out);
    (void)fclose(out);
    return harmless(message);
}

json_t *log_entry_describe(const struct log_entry *entry)
{
    char event[sizeof entry->event + 1], who[MESSAGE_BYTES];
    uint8_t hash[HASH_BYTES];
    json_t *stored = log_entry_details(entry);
    json_t *details = flat_copy(stored), *caller = json_object_get(stored, "by");
    const uint64_t wall_ms = log_number(entry->wall_ms);
    (void)snprintf(event, sizeof event, "%.*s", (int)sizeof entry->event, entry->event);
    caller_phrase(caller, who, sizeof who);
    log_entry_hash(entry, hash);

    json_t *described = json_pack(
        "{s:s, s:I, s:o, s:o, s:o, s:I, s:o, s:o, s:O?}", "time",
        format_time((int64_t)wall_ms).text, "time_ms", (json_int_t)wall_ms, "event",
        harmless(event), "who", harmless(who), "message", message_of(entry, event, details),
        "number", (json_int_t)log_number(entry->number), "log",
        hex_string(&entry->origin, sizeof entry->origin), "hash", hex_string(hash, sizeof hash),
        "caller", json_is_object(caller) ? caller : NULL);
    json_object_del(details, "received");
    json_object_del(details, "ok");
    json_object_set_new(described, "weakens", json_boolean(entry->weakens));
    if (entry->outcome != LOG_DONE)
        json_object_set_new(described, "ok", json_boolean(entry->outcome == LOG_PASSED));
    json_object_update_missing_new(described, details);
    json_decref(stored);
    return described;
}
