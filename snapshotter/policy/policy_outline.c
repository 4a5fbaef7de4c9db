/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/policy/policy_outline.h"

#include "common/heap_text.h"
#include "common/members.h"
#include "common/units.h"

#include <glib.h>
#include <stddef.h>

enum setting_type {
    TYPE_FLAG,
    TYPE_DURATION,
    TYPE_NUMBER,
    TYPE_TEXT,
};

enum weakening {
    NEVER,
    WHEN_LESS,
    WHEN_RARER, /* a period, where 0 is never */
    WHEN_MORE,
    WHEN_LOST,       /* or replaced */
    WHEN_ROUTE_LOST, /* likewise */
};

#define AT(member) offsetof(struct policy, member)

/* The titles are stored, as the keys of an outline. */
static const struct outlined {
    const char *title;
    size_t offset;
    enum setting_type type;
    enum weakening weakening;
} settings[] = {
    {"detection", AT(detect), TYPE_FLAG, WHEN_LESS},
    {"an alarm's lock", AT(alarm_lock_ms), TYPE_DURATION, WHEN_LESS},
    {"refusing writes in an alarm", AT(alarm_read_only), TYPE_FLAG, WHEN_LESS},
    {"the replica", AT(replicas[0].to), TYPE_TEXT, WHEN_LOST},
    {"the command to the replica", AT(replicas[0].via), TYPE_TEXT, WHEN_LOST},
    {"the period of replication", AT(replicas[0].every_ms), TYPE_DURATION, WHEN_RARER},
    {"the limit of replication", AT(replicas[0].limit), TYPE_NUMBER, NEVER},
    {"the period of validation", AT(validate_every_ms), TYPE_DURATION, WHEN_RARER},
    {"the period of scrubs", AT(scrub_every_ms), TYPE_DURATION, WHEN_RARER},
    {"the period of restore tests", AT(restore_test_every_ms), TYPE_DURATION, WHEN_RARER},
    {"the hook", AT(hook), TYPE_TEXT, WHEN_ROUTE_LOST},
    {"the mail server", AT(notify.smtp), TYPE_TEXT, WHEN_ROUTE_LOST},
    {"TLS for mail", AT(notify.smtp_tls), TYPE_FLAG, WHEN_LESS},
    {"the webhook", AT(notify.webhook), TYPE_TEXT, WHEN_ROUTE_LOST},
    {"the heartbeat", AT(notify.heartbeat), TYPE_TEXT, WHEN_ROUTE_LOST},
    {"syslog", AT(notify.syslog), TYPE_FLAG, WHEN_ROUTE_LOST},
    {"the period of the heartbeat", AT(notify.heartbeat_every_ms), TYPE_DURATION, WHEN_RARER},
    {"the period of reminders", AT(notify.remind_every_ms), TYPE_DURATION, WHEN_RARER},
    {"the period of digests", AT(notify.digest_every_ms), TYPE_DURATION, WHEN_RARER},
    {"the grace", AT(notify.grace_ms), TYPE_DURATION, WHEN_MORE},
    {"the file of metrics", AT(metrics_file), TYPE_TEXT, WHEN_LOST},
    {"the file of events", AT(events_file), TYPE_TEXT, NEVER},
    {"skipping unchanged snapshots", AT(only_if_changed), TYPE_FLAG, NEVER},
    {"the percentage of low space", AT(low_space_percent), TYPE_NUMBER, NEVER},
    {"the file server's quota", AT(fileserver_quota), TYPE_NUMBER, NEVER},
    {"keeping the file server's snapshots", AT(fileserver_keep_ms), TYPE_DURATION, WHEN_LESS},
};

static const char *const selections[] = {"newest", "locked", "all", NULL};

/* 0 for no text. */
static json_int_t checksum_of(const char *text)
{
    g_autofree char *hash = g_compute_checksum_for_string(G_CHECKSUM_SHA256, text, -1);
    hash[4] = '\0';
    return *text ? 1 + g_ascii_strtoll(hash, NULL, 16) : 0;
}

static json_int_t value_of(const struct policy *policy, const struct outlined *setting)
{
    const void *member = (const char *)policy + setting->offset;
    if (setting->type == TYPE_TEXT)
        return checksum_of(member);
    return setting->type == TYPE_FLAG ? *(const bool *)member
                                      : (json_int_t) * (const uint64_t *)member;
}

static json_int_t selection_of(const struct policy_replica *replica)
{
    json_int_t selection = 0;
    while (selections[selection + 1] && strcmp(selections[selection], replica->only) != 0)
        selection++;
    return selection;
}

/* Those with a name, each under the checksum of where it is. */
static json_t *outline_replicas(const struct policy *policy)
{
    json_t *replicas = json_object();
    for (unsigned i = 1; i < POLICY_REPLICAS_MAX && policy->replicas[i].name[0]; i++) {
        const struct policy_replica *replica = &policy->replicas[i];
        AUTO_FREE char *key =
            text_format("%lld-%lld", checksum_of(replica->to), checksum_of(replica->via));
        json_object_set_new(replicas, key,
                            json_pack("{s:s, s:I, s:I}", "name", replica->name, "every",
                                      (json_int_t)replica->every_ms, "only",
                                      selection_of(replica)));
    }
    return replicas;
}

json_t *policy_outline(const struct policy *policy)
{
    json_t *tiers = json_array(), *mail = json_array();
    g_auto(GStrv) addresses = g_strsplit(policy->notify.mail, " ", -1);
    for (unsigned i = 0; i < policy->tier_count; i++) {
        const struct tier *tier = &policy->tiers[i];
        json_array_append_new(
            tiers, json_pack("{s:I, s:I, s:I}", "every", (json_int_t)tier->every_ms, "keep",
                             (json_int_t)tier->keep_ms, "lock", (json_int_t)tier->lock_ms));
    }
    for (char **address = addresses; *address; address++)
        json_array_append_new(mail, json_integer(checksum_of(*address)));
    json_t *outline =
        json_pack("{s:o, s:o, s:I, s:o}", "tiers", tiers, "mail", mail, "only",
                  selection_of(&policy->replicas[0]), "replicas", outline_replicas(policy));
    for (size_t i = 0; i < G_N_ELEMENTS(settings); i++)
        json_object_set_new(outline, settings[i].title,
                            json_integer(value_of(policy, &settings[i])));
    if (!json_array_size(mail)) {
        json_object_del(outline, "the mail server");
        json_object_del(outline, "TLS for mail");
    }
    return outline;
}

__attribute__((format(printf, 3, 4))) static void note(struct policy_change *change, bool weakens,
                                                       const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *text = text_vformat(format, arguments);
    va_end(arguments);
    if (!change->text)
        change->text = text_copy(text);
    else
        text_set(&change->text, "%s; %s", weakens ? text : change->text,
                 weakens ? change->text : text);
    change->weakens |= weakens;
}

static bool is_weaker(enum weakening weakening, uint64_t before, uint64_t after)
{
    switch (weakening) {
    case WHEN_LESS:
        return after < before;
    case WHEN_RARER:
        return before && (!after || after > before);
    case WHEN_MORE:
        return after > before;
    case WHEN_LOST:
    case WHEN_ROUTE_LOST:
        return before != 0;
    default:
        return false;
    }
}

static void compare_setting(struct policy_change *change, const struct outlined *setting,
                            uint64_t before, uint64_t after)
{
    const bool weakens = is_weaker(setting->weakening, before, after);
    const char *title = setting->title;
    change->loses_route |= weakens && setting->weakening == WHEN_ROUTE_LOST;
    if (setting->type == TYPE_TEXT)
        note(change, weakens, "%s is %s", title, !after ? "gone" : before ? "another" : "new");
    else if (setting->type == TYPE_FLAG || (setting->weakening == WHEN_RARER && !after))
        note(change, weakens, "%s is %s", title, after ? "on" : "off");
    else if (setting->type == TYPE_DURATION)
        note(change, weakens, "%s is %s, was %s", title, format_duration(after).text,
             before ? format_duration(before).text : "off");
    else
        note(change, weakens, "%s is %ju, was %ju", title, (uintmax_t)after, (uintmax_t)before);
}

/* Whatever its name, some schedule must still be as frequent, and keep or lock for as long. */
static bool is_covered(const json_t *tier, const json_t *tiers, const char *key)
{
    for (size_t i = 0; i < json_array_size(tiers); i++) {
        const json_t *other = json_array_get(tiers, i);
        if (member_number(other, "every") <= member_number(tier, "every") &&
            member_number(other, key) >= member_number(tier, key))
            return true;
    }
    return !member_number(tier, key);
}

static void compare_tiers(struct policy_change *change, const json_t *before, const json_t *after)
{
    bool weakens = false;
    for (size_t i = 0; i < json_array_size(before); i++) {
        const json_t *tier = json_array_get(before, i);
        const bool locked = is_covered(tier, after, "lock");
        if (locked && is_covered(tier, after, "keep"))
            continue;
        weakens = true;
        note(change, true, "a snapshot every %s is no longer %s for %s",
             format_duration(member_number(tier, "every")).text, locked ? "kept" : "locked",
             format_duration(member_number(tier, locked ? "keep" : "lock")).text);
    }
    if (!weakens && !json_equal(before, after))
        note(change, false, "the schedules keep as much or more");
}

static size_t count_missing(const json_t *some, const json_t *among)
{
    size_t missing = json_array_size(some);
    for (size_t i = 0; i < json_array_size(some); i++) {
        size_t k = 0;
        while (k < json_array_size(among) &&
               !json_equal(json_array_get(some, i), json_array_get(among, k)))
            k++;
        missing -= k < json_array_size(among);
    }
    return missing;
}

static void compare_mail(struct policy_change *change, const json_t *before, const json_t *after)
{
    const size_t gone = count_missing(before, after), added = count_missing(after, before);
    if (gone)
        note(change, true, "mail goes to %zu address(es) no longer", gone);
    if (added)
        note(change, false, "mail goes to %zu new address(es)", added);
    change->loses_route |= gone != 0;
}

static void compare_replica(struct policy_change *change, const json_t *before, const json_t *after)
{
    const char *name = member_text(after, "name");
    const uint64_t every_ms = member_number(after, "every"), only = member_number(after, "only");
    AUTO_FREE char *title = text_format("the period of replication %s", name);
    if (every_ms != member_number(before, "every"))
        compare_setting(change, &(struct outlined){title, 0, TYPE_DURATION, WHEN_RARER},
                        member_number(before, "every"), every_ms);
    if (only != member_number(before, "only"))
        note(change, only < member_number(before, "only"), "replication %s sends %s snapshots",
             name, selections[only]);
}

static void compare_replicas(struct policy_change *change, json_t *before, json_t *after)
{
    const char *key;
    const json_t *replica;
    json_object_foreach(before, key, replica)
    {
        if (json_object_get(after, key))
            compare_replica(change, replica, json_object_get(after, key));
        else
            note(change, true, "the replica %s is gone", member_text(replica, "name"));
    }
    json_object_foreach(after, key, replica)
    {
        if (!json_object_get(before, key))
            note(change, false, "the replica %s is new", member_text(replica, "name"));
    }
}

struct policy_change policy_compare(const json_t *before, const json_t *after)
{
    struct policy_change change = {0};
    const uint64_t only = member_number(after, "only");
    compare_tiers(&change, json_object_get(before, "tiers"), json_object_get(after, "tiers"));
    if (only != member_number(before, "only"))
        note(&change, only < member_number(before, "only"), "replication sends %s snapshots",
             selections[only]);
    for (size_t i = G_N_ELEMENTS(settings); i-- > 0;) {
        const uint64_t old = member_number(before, settings[i].title);
        const uint64_t new = member_number(after, settings[i].title);
        if (old != new &&json_object_get(before, settings[i].title) &&
            json_object_get(after, settings[i].title))
            compare_setting(&change, &settings[i], old, new);
    }
    compare_replicas(&change, json_object_get(before, "replicas"),
                     json_object_get(after, "replicas"));
    compare_mail(&change, json_object_get(before, "mail"), json_object_get(after, "mail"));
    return change;
}
