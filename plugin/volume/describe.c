/* SPDX-License-Identifier: BSD-3-Clause */
#include "volume/describe.h"

#include "common/units.h"
#include "crypto/cipher.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NAME_AT(names, index) ((index) < sizeof(names) / sizeof *(names) ? (names)[index] : NULL)

const char *origin_name(unsigned origin)
{
    static const char *const names[] = {"admin",    "rollback", "schedule", "fileserver",
                                        "received", "demote",   "alarm",    "replicate"};
    return NAME_AT(names, origin);
}

const char *verdict_name(unsigned verdict)
{
    static const char *const names[] = {"none", "clean", "suspect", "blind", "doubtful"};
    return NAME_AT(names, verdict);
}

const char *validation_name(unsigned validation)
{
    static const char *const names[] = {"none", "passed", "failed", "inconclusive"};
    return NAME_AT(names, validation);
}

json_t *describe_text(const char *text)
{
    json_t *string = json_string(text);
    char *plain = string ? NULL : strdup(text);
    if (!plain)
        return string;
    for (char *letter = plain; *letter; letter++) {
        if (*letter & 0x80)
            *letter = '?';
    }
    string = json_string(plain);
    free(plain);
    return string;
}

json_t *describe_optional(const char *text)
{
    return *text ? describe_text(text) : json_null();
}

static json_t *describe_ciphers(uint64_t mask)
{
    json_t *names = json_array();
    for (unsigned id = 1; id <= CIPHER_ID_MAX; id++) {
        const struct cipher *cipher = cipher_by_id(id);
        if (mask >> id & 1)
            json_array_append_new(names, json_string(cipher ? cipher->name : "unknown"));
    }
    return names;
}

/* Null if it has none, or that has been deleted. */
static json_t *describe_parent(struct volume *volume, const struct version_info *info)
{
    struct version_info parent;
    if (info->parent.serial && version_describe(volume, info->parent, &parent) == 0 &&
        parent.kind == VERSION_SNAPSHOT)
        return describe_text(parent.record.name);
    return json_null();
}

static const char *or_unknown(const char *name)
{
    return name ? name : "unknown";
}

static json_int_t excess(uint64_t later, uint64_t earlier)
{
    return later > earlier ? (json_int_t)(later - earlier) : 0;
}

static json_t *describe_keeping(const struct version_info *info, uint64_t clock_ms)
{
    json_int_t remaining_ms = excess(info->locked_until_ms, clock_ms);
    struct phrase until = format_time(wall_clock_ms() + remaining_ms % (INT64_MAX / 2));
    bool held = false;
    for (size_t i = 0; i < VERSION_HOLDS_MAX; i++)
        held |= info->holds[i] != 0;
    return json_pack("{s:s, s:I, s:b, s:I, s:s?, s:b, s:s, s:s, s:s}", "id",
                     format_id(info->record.id).text, "age_ms", excess(clock_ms, info->arrived_ms),
                     "locked", remaining_ms > 0, "lock_remaining_ms", remaining_ms, "locked_until",
                     remaining_ms > 0 ? until.text : NULL, "held", held, "origin",
                     or_unknown(origin_name(info->notes.origin)), "verdict",
                     or_unknown(verdict_name(info->notes.verdict)), "validation",
                     or_unknown(validation_name(info->notes.validation)));
}

json_t *describe_version(struct volume *volume, const struct version_info *info, uint64_t clock_ms)
{
    json_t *version = json_pack(
        "{s:o, s:o, s:s, s:I, s:I, s:I, s:I, s:I, s:I, s:o}", "name",
        describe_text(info->record.name), "parent", describe_parent(volume, info), "time",
        format_time(info->record.wall_ms).text, "time_ms", (json_int_t)info->record.wall_ms, "size",
        (json_int_t)info->record.size, "generation", (json_int_t)info->generation, "changed_bytes",
        (json_int_t)info->changed_bytes, "mapped_bytes", (json_int_t)info->mapped_bytes,
        "stored_bytes", (json_int_t)info->stored_bytes, "ciphers", describe_ciphers(info->ciphers));
    if (info->kind == VERSION_SNAPSHOT)
        json_object_update_new(version, describe_keeping(info, clock_ms));
    return version;
}

struct ranked {
    uint64_t generation;
    struct version_id id;
};

static int compare_ranks(const void *left, const void *right)
{
    const struct ranked *a = left, *b = right;
    if (a->generation != b->generation)
        return a->generation < b->generation ? -1 : 1;
    return (a->id.serial > b->id.serial) - (a->id.serial < b->id.serial);
}

static int gather(struct volume *volume, enum version_kind kind, struct ranked **ranks,
                  size_t *count)
{
    struct version_info info;
    uint32_t cursor = 0;
    size_t room = 0;
    int error;
    while ((error = version_next(volume, &cursor, &info)) == 0) {
        if (info.kind != kind)
            continue;
        if (*count == room) {
            room = room * 2 + 64;
            struct ranked *larger = reallocarray(*ranks, room, sizeof *larger);
            if (!larger)
                return -ENOMEM;
            *ranks = larger;
        }
        (*ranks)[(*count)++] = (struct ranked){info.generation, info.id};
    }
    return error == -ENOENT ? 0 : error;
}

int list_versions(struct volume *volume, enum version_kind kind, struct version_id **ids,
                  size_t *count)
{
    struct ranked *ranks = NULL;
    size_t found = 0;
    int error = gather(volume, kind, &ranks, &found);
    *ids = error ? NULL : calloc(found + 1, sizeof **ids);
    *count = *ids ? found : 0;
    if (*ids && ranks) {
        qsort(ranks, found, sizeof *ranks, compare_ranks);
        for (size_t i = 0; i < found; i++)
            (*ids)[i] = ranks[i].id;
    }
    free(ranks);
    return error || *ids ? error : -ENOMEM;
}

struct slots_text describe_lacking_slots(const struct keyslots *keyslots)
{
    struct slots_text list = {""};
    for (unsigned left = keyslots_in_state(keyslots, KEYSLOT_LACKS_HALF); left; left &= left - 1) {
        const unsigned index = (unsigned)__builtin_ctz(left);
        const size_t used = strlen(list.text);
        struct keyslot_info info;
        keyslots_describe(keyslots, index, &info);
        (void)snprintf(list.text + used, sizeof list.text - used, "%sthe %s in slot %u",
                       !used               ? ""
                       : left & (left - 1) ? ", "
                                           : " and ",
                       info.kind == KEYSLOT_RECOVERY ? "recovery key" : "key", index);
    }
    return list;
}
