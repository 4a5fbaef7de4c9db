/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/policy/policy.h"

#include "common/settings.h"
#include "common/units.h"
#include "snapshotter/policy/policy_text.h"
#include "volume/alarm_state.h"
#include "volume/location.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SCHEDULED_MAX 20000 /* the snapshotter looks at every snapshot in each round */
#define FILE_BYTES_MAX ((size_t)1 << 20)
#define PLACEHOLDER "{volume}"

struct setting {
    const char *section;
    const char *key;
    enum value_kind kind;
    size_t offset; /* in struct tier for a schedule, else in struct policy */
};

static const struct setting settings[] = {
    {"schedule", "every", VALUE_DURATION, offsetof(struct tier, every_ms)},
    {"schedule", "keep", VALUE_DURATION, offsetof(struct tier, keep_ms)},
    {"schedule", "lock", VALUE_LONG_DURATION, offsetof(struct tier, lock_ms)},
    {"snapshots", "only-if-changed", VALUE_SWITCH, offsetof(struct policy, only_if_changed)},
    {"snapshots", "low-space", VALUE_PERCENT, offsetof(struct policy, low_space_percent)},
    {"detection", "enabled", VALUE_SWITCH, offsetof(struct policy, detect)},
    {"alarm", "lock", VALUE_LONG_DURATION, offsetof(struct policy, alarm_lock_ms)},
    {"alarm", "read-only", VALUE_SWITCH, offsetof(struct policy, alarm_read_only)},
    {"events", "file", VALUE_PATH, offsetof(struct policy, events_file)},
    {"events", "hook", VALUE_COMMAND, offsetof(struct policy, hook)},
    {"notify", "mail", VALUE_ADDRESSES, offsetof(struct policy, notify.mail)},
    {"notify", "mail-from", VALUE_ADDRESS, offsetof(struct policy, notify.mail_from)},
    {"notify", "smtp", VALUE_SMTP_URL, offsetof(struct policy, notify.smtp)},
    {"notify", "smtp-user", VALUE_TEXT, offsetof(struct policy, notify.smtp_user)},
    {"notify", "smtp-password-file", VALUE_PATH,
     offsetof(struct policy, notify.smtp_password_file)},
    {"notify", "smtp-tls", VALUE_SWITCH, offsetof(struct policy, notify.smtp_tls)},
    {"notify", "webhook", VALUE_WEB_URL, offsetof(struct policy, notify.webhook)},
    {"notify", "heartbeat", VALUE_WEB_URL, offsetof(struct policy, notify.heartbeat)},
    {"notify", "heartbeat-every", VALUE_DURATION,
     offsetof(struct policy, notify.heartbeat_every_ms)},
    {"notify", "ca-file", VALUE_PATH, offsetof(struct policy, notify.ca_file)},
    {"notify", "syslog", VALUE_SWITCH, offsetof(struct policy, notify.syslog)},
    {"notify", "remind", VALUE_PERIOD, offsetof(struct policy, notify.remind_every_ms)},
    {"notify", "digest", VALUE_PERIOD, offsetof(struct policy, notify.digest_every_ms)},
    {"notify", "grace", VALUE_DURATION, offsetof(struct policy, notify.grace_ms)},
    {"fileserver", "quota", VALUE_COUNT, offsetof(struct policy, fileserver_quota)},
    {"fileserver", "keep", VALUE_LONG_DURATION, offsetof(struct policy, fileserver_keep_ms)},
    {"validation", "every", VALUE_LONG_PERIOD, offsetof(struct policy, validate_every_ms)},
    {"scrub", "every", VALUE_LONG_PERIOD, offsetof(struct policy, scrub_every_ms)},
    {"replication", "to", VALUE_TEXT, offsetof(struct policy, replicate_to)},
    {"replication", "via", VALUE_COMMAND, offsetof(struct policy, replicate_via)},
    {"replication", "every", VALUE_PERIOD, offsetof(struct policy, replicate_every_ms)},
    {"replication", "only", VALUE_SELECTION, offsetof(struct policy, replicate_only)},
    {"replication", "limit", VALUE_RATE, offsetof(struct policy, replicate_limit)},
    {"restore-test", "every", VALUE_LONG_PERIOD, offsetof(struct policy, restore_test_every_ms)},
    {"metrics", "file", VALUE_PATH, offsetof(struct policy, metrics_file)},
};

#define SETTING_COUNT (sizeof(settings) / sizeof(settings[0]))

struct parser {
    struct lines lines;
    struct policy *policy;
    struct problem *problem;
    const char *section; /* one of those in `settings`; NULL before the first */
    unsigned set_on_line[SETTING_COUNT];
    unsigned tier_count; /* of the file's own */
    unsigned tier_lines[TIERS_MAX];
};

void policy_default(struct policy *policy)
{
    *policy = (struct policy){
        .tiers = {{"frequent", 5000, 10 * MINUTE_MS, 0},
                  {"minutely", MINUTE_MS, HOUR_MS, 0},
                  {"hourly", HOUR_MS, 48 * HOUR_MS, 48 * HOUR_MS},
                  {"daily", DAY_MS, 30 * DAY_MS, 30 * DAY_MS}},
        .tier_count = 4,
        .only_if_changed = true,
        .low_space_percent = 10,
        .detect = true,
        .alarm_lock_ms = ALARM_LOCK_DEFAULT_MS,
        .notify = {.smtp = "smtp://localhost",
                   .smtp_tls = true,
                   .syslog = true,
                   .heartbeat_every_ms = 5 * MINUTE_MS,
                   .remind_every_ms = 4 * HOUR_MS,
                   .digest_every_ms = 7 * DAY_MS,
                   .grace_ms = 10 * MINUTE_MS},
        .fileserver_quota = FILESERVER_QUOTA_DEFAULT,
        .fileserver_keep_ms = DAY_MS,
        .validate_every_ms = DAY_MS,
        .scrub_every_ms = 30 * DAY_MS,
        .replicate_every_ms = 15 * MINUTE_MS,
        .replicate_only = "locked",
        .restore_test_every_ms = DAY_MS,
    };
}

#define REFUSE(parser, ...) lines_refuse(&(parser)->lines, (parser)->problem, __VA_ARGS__)

static bool in_schedule(const struct parser *parser)
{
    return strcmp(parser->section, "schedule") == 0;
}

static int refuse_key(struct parser *parser, const char *key)
{
    char known[240] = "";

    for (size_t i = 0; i < SETTING_COUNT; i++) {
        size_t used = strlen(known);

        if (strcmp(settings[i].section, parser->section) == 0)
            snprintf(known + used, sizeof(known) - used, "%s%s", used ? ", " : "", settings[i].key);
    }
    return REFUSE(parser, "unknown key '%.60s'; [%s] takes %s", key, parser->section, known);
}

static int set(struct parser *parser, size_t index, char *text)
{
    const struct setting *setting = &settings[index];
    enum value_kind kind = setting->kind;
    void *base = parser->policy;
    char shown[80];

    if (parser->set_on_line[index])
        return REFUSE(parser, "%s was set on line %u already; remove one of the two", setting->key,
                      parser->set_on_line[index]);
    parser->set_on_line[index] = parser->lines.number;
    if (in_schedule(parser)) {
        struct tier *tier = &parser->policy->tiers[parser->tier_count - 1];

        base = tier;
        if (strstr(tier->name, "month")) /* where even "every = 1m" was not meant as minutes */
            kind = VALUE_LONG_DURATION;
    }
    text = settings_unwrap(text, kind != VALUE_COMMAND);
    snprintf(shown, sizeof(shown), "%s",
             kind == VALUE_SMTP_URL || kind == VALUE_WEB_URL ? "..." : text);

    const char *fault = parse_policy_value(kind, text, (char *)base + setting->offset);

    return fault ? REFUSE(parser, "bad value '%s' for %s: %s", shown, setting->key, fault) : 0;
}

static int take_setting(struct parser *parser, const char *key, char *value)
{
    if (!parser->section)
        return REFUSE(parser, "'%.60s' comes before any [section]", key);
    for (size_t i = 0; i < SETTING_COUNT; i++)
        if (strcmp(settings[i].section, parser->section) == 0 && strcmp(settings[i].key, key) == 0)
            return set(parser, i, value);
    return refuse_key(parser, key);
}

static int begin_schedule(struct parser *parser, const char *name)
{
    struct tier *tiers = parser->policy->tiers;

    if (!*name || strlen(name) >= TIER_NAME_BYTES)
        return REFUSE(parser, "a schedule needs a name of up to 32 bytes, as in [schedule hourly]");
    if (parser->tier_count == TIERS_MAX)
        return REFUSE(parser, "there may be %d schedules at most", TIERS_MAX);
    for (unsigned i = 0; i < parser->tier_count; i++)
        if (strcmp(tiers[i].name, name) == 0)
            return REFUSE(parser, "[schedule %s] began on line %u already", name,
                          parser->tier_lines[i]);
    for (size_t i = 0; strcmp(settings[i].section, "schedule") == 0; i++)
        parser->set_on_line[i] = 0;
    parser->tier_lines[parser->tier_count] = parser->lines.number;
    tiers[parser->tier_count] = (struct tier){0};
    snprintf(tiers[parser->tier_count++].name, TIER_NAME_BYTES, "%s", name);
    return 0;
}

static int begin_section(struct parser *parser, const char *kind, const char *name)
{
    for (size_t i = 0; i < SETTING_COUNT; i++) {
        if (strcmp(settings[i].section, kind) != 0)
            continue;
        parser->section = settings[i].section;
        if (in_schedule(parser))
            return begin_schedule(parser, name);
        return *name ? REFUSE(parser, "[%s] takes no name", kind) : 0;
    }
    return REFUSE(
        parser,
        "unknown section [%.60s]; there are [schedule NAME], [snapshots], [detection], "
        "[alarm], [events], [notify], [fileserver], [validation], [scrub], [replication], "
        "[restore-test] and [metrics]",
        kind);
}

static int take_items(struct parser *parser)
{
    struct settings_item item;
    int more;

    while ((more = settings_next(&parser->lines, &item, parser->problem)) > 0) {
        int error = item.section ? begin_section(parser, item.section, item.section_name)
                                 : take_setting(parser, item.key, item.value);

        if (error)
            return error;
    }
    return more;
}

static int most_frequent_first(const void *left, const void *right)
{
    const struct tier *a = left;
    const struct tier *b = right;

    return (a->every_ms > b->every_ms) - (a->every_ms < b->every_ms);
}

static int finish_schedules(struct parser *parser)
{
    struct policy *policy = parser->policy;
    uint64_t snapshots = 0;

    for (unsigned i = 0; i < parser->tier_count; i++) {
        struct tier *tier = &policy->tiers[i];

        parser->lines.number = parser->tier_lines[i];
        if (!tier->keep_ms)
            tier->keep_ms = tier->lock_ms;
        if (!tier->every_ms || !tier->keep_ms)
            return REFUSE(parser, "[schedule %s] needs 'every', and 'keep' or 'lock'", tier->name);
        if (tier->keep_ms < tier->every_ms || tier->keep_ms < tier->lock_ms)
            return REFUSE(parser,
                          "[schedule %s] must keep a snapshot at least as long as '%s'"
                          " (m means minutes; a month is 30d)",
                          tier->name, tier->keep_ms < tier->lock_ms ? "lock" : "every");
        snapshots += tier->keep_ms / tier->every_ms;
        if (snapshots > SCHEDULED_MAX)
            return REFUSE(parser, "with [schedule %s], over %d snapshots would be kept; keep fewer",
                          tier->name, SCHEDULED_MAX);
    }
    if (parser->tier_count > 0)
        policy->tier_count = parser->tier_count;
    qsort(policy->tiers, policy->tier_count, sizeof(policy->tiers[0]), most_frequent_first);
    return 0;
}

static int check_login(const char *path, const struct notify_settings *notify,
                       struct problem *problem)
{
    if (!notify->smtp_user[0] != !notify->smtp_password_file[0])
        return problem_set(problem, -EINVAL,
                           "%s: [notify] needs both smtp-user and smtp-password-file, or neither",
                           path);
    if (notify->smtp_user[0] && !notify->smtp_tls)
        return problem_set(problem, -EINVAL,
                           "%s: a password is sent only over TLS, so remove smtp-tls = no", path);
    return 0;
}

int policy_read(const char *path, struct policy *policy, struct problem *problem)
{
    struct parser parser = {.policy = policy, .problem = problem};
    char *text = malloc(FILE_BYTES_MAX);
    int error = text ? lines_read(path, text, FILE_BYTES_MAX, &parser.lines, problem)
                     : problem_set(problem, -ENOMEM, "out of memory");

    policy_default(policy);
    if (!error)
        error = take_items(&parser);
    free(text);
    if (!error)
        error = check_login(path, &policy->notify, problem);
    return error ? error : finish_schedules(&parser);
}

char *policy_expand(const char *text, const char *volume_name)
{
    char *result = NULL;
    size_t length = 0;
    FILE *out = open_memstream(&result, &length);

    if (!out)
        return NULL;
    for (const char *at; (at = strstr(text, PLACEHOLDER)); text = at + strlen(PLACEHOLDER))
        fprintf(out, "%.*s%s", (int)(at - text), text, volume_name);
    fputs(text, out);
    fclose(out);
    return result;
}

char *policy_replica_address(const struct policy *policy, const char *volume_name)
{
    if (!policy->replicate_to[0])
        return strdup(policy->replicate_via);

    char *to = policy_expand(policy->replicate_to, volume_name);

    if (!to || policy->replicate_via[0] || strstr(to, "://"))
        return to;

    char *path = absolute_path(to);

    free(to);
    return path;
}
