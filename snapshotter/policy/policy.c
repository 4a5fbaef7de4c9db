/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/policy/policy.h"

#include "common/heap_text.h"
#include "common/settings.h"
#include "common/units.h"
#include "snapshotter/policy/policy_text.h"
#include "volume/alarm_state.h"
#include "volume/location.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SCHEDULED_MAX 20000 /* the snapshotter looks at every snapshot in each round */
#define FILE_BYTES_MAX ((size_t)1 << 20)
#define PLACEHOLDER "{volume}"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-"
#define BUCKET_SCHEME "s3://"
#define BUCKET_EVERY_MS HOUR_MS     /* each snapshot there is paid for until it is pruned */
#define BUCKET_EVERY_MAX_MS WEEK_MS /* under a third of its usual lock */

struct setting {
    const char *section;
    const char *key;
    enum value_kind kind;
    size_t offset; /* in struct tier, struct policy_replica or else struct policy */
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
    {"replication", "to", VALUE_TEXT, offsetof(struct policy_replica, to)},
    {"replication", "via", VALUE_COMMAND, offsetof(struct policy_replica, via)},
    {"replication", "every", VALUE_PERIOD, offsetof(struct policy_replica, every_ms)},
    {"replication", "only", VALUE_SELECTION, offsetof(struct policy_replica, only)},
    {"replication", "limit", VALUE_RATE, offsetof(struct policy_replica, limit)},
    {"replication", "credentials", VALUE_PATH, offsetof(struct policy_replica, credentials)},
    {"replication", "allow-http", VALUE_SWITCH, offsetof(struct policy_replica, allow_http)},
    {"restore-test", "every", VALUE_LONG_PERIOD, offsetof(struct policy, restore_test_every_ms)},
    {"metrics", "file", VALUE_PATH, offsetof(struct policy, metrics_file)},
};

#define SETTING_COUNT (sizeof(settings) / sizeof(settings[0]))

struct parser {
    struct lines lines;
    struct policy *policy;
    struct problem *problem;
    const char *section; /* one of those in `settings`; NULL before the first */
    unsigned replica;    /* the one that this section is about; 0 in other sections */
    unsigned set_on_line[POLICY_REPLICAS_MAX][SETTING_COUNT];
    unsigned replica_lines[POLICY_REPLICAS_MAX];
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
        .restore_test_every_ms = DAY_MS,
    };
    for (unsigned i = 0; i < POLICY_REPLICAS_MAX; i++)
        policy->replicas[i] = (struct policy_replica){.every_ms = 15 * MINUTE_MS, .only = "locked"};
}

#define REFUSE(parser, ...) lines_refuse(&(parser)->lines, (parser)->problem, __VA_ARGS__)

static bool in_schedule(const struct parser *parser)
{
    return strcmp(parser->section, "schedule") == 0;
}

static bool in_replication(const struct parser *parser)
{
    return strcmp(parser->section, "replication") == 0;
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
    unsigned *line = &parser->set_on_line[parser->replica][index];
    char shown[80];

    if (*line)
        return REFUSE(parser, "%s was set on line %u already; remove one of the two%s",
                      setting->key, *line,
                      in_replication(parser) ? ", or begin a [replication NAME]" : "");
    *line = parser->lines.number;
    if (in_replication(parser))
        base = &parser->policy->replicas[parser->replica];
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
        parser->set_on_line[0][i] = 0;
    parser->tier_lines[parser->tier_count] = parser->lines.number;
    tiers[parser->tier_count] = (struct tier){0};
    snprintf(tiers[parser->tier_count++].name, TIER_NAME_BYTES, "%s", name);
    return 0;
}

static int begin_replication(struct parser *parser, const char *name)
{
    struct policy_replica *replicas = parser->policy->replicas;
    unsigned place = *name ? 1 : 0;

    if (strlen(name) >= TIER_NAME_BYTES || name[strspn(name, NAME_CHARACTERS)])
        return REFUSE(parser, "name a replica with up to 32 plain letters, digits and -");
    for (; place < POLICY_REPLICAS_MAX && replicas[place].name[0]; place++)
        if (strcmp(replicas[place].name, name) == 0)
            return REFUSE(parser, "[replication %s] began on line %u already", name,
                          parser->replica_lines[place]);
    if (place == POLICY_REPLICAS_MAX)
        return REFUSE(parser, "there may be %d replicas with a name, and one without",
                      POLICY_REPLICAS_MAX - 1);
    snprintf(replicas[place].name, TIER_NAME_BYTES, "%s", name);
    parser->replica_lines[place] = parser->lines.number;
    parser->replica = place;
    return 0;
}

static int begin_section(struct parser *parser, const char *kind, const char *name)
{
    parser->replica = 0;
    for (size_t i = 0; i < SETTING_COUNT; i++) {
        if (strcmp(settings[i].section, kind) != 0)
            continue;
        parser->section = settings[i].section;
        if (in_schedule(parser))
            return begin_schedule(parser, name);
        if (in_replication(parser))
            return begin_replication(parser, name);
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

static bool replica_has(const struct parser *parser, unsigned place, const char *key)
{
    for (size_t i = 0; i < SETTING_COUNT; i++)
        if (strcmp(settings[i].section, "replication") == 0 && strcmp(settings[i].key, key) == 0)
            return parser->set_on_line[place][i];
    return false;
}

static int finish_bucket(struct parser *parser, unsigned place)
{
    struct policy_replica *bucket = &parser->policy->replicas[place];

    if (!replica_has(parser, place, "every"))
        bucket->every_ms = BUCKET_EVERY_MS;
    if (!replica_has(parser, place, "only"))
        snprintf(bucket->only, sizeof(bucket->only), "newest");
    if (strpbrk(bucket->to + strlen(BUCKET_SCHEME), ":@?"))
        return REFUSE(parser, "write a bucket as s3://BUCKET/PREFIX. Its login and its server's "
                              "address belong in the file that 'credentials' names");
    if (!bucket->every_ms || bucket->every_ms > BUCKET_EVERY_MAX_MS)
        return REFUSE(parser, "only a run renews a bucket's locks, so 'every' must be 1w at most");
    return 0;
}

static bool are_one_place(const struct policy_replica *a, const struct policy_replica *b)
{
    char *first = policy_replica_address(a, PLACEHOLDER);
    char *second = policy_replica_address(b, PLACEHOLDER);
    const bool same = first && second && *first && strcmp(first, second) == 0;

    free(first);
    free(second);
    return same;
}

static int finish_replica(struct parser *parser, unsigned place)
{
    const struct policy_replica *replicas = parser->policy->replicas, *replica = &replicas[place];

    parser->lines.number = parser->replica_lines[place];
    if (replica->name[0] && !policy_replica_is_set(replica))
        return REFUSE(parser, "[replication %s] needs 'to' or 'via'", replica->name);
    for (unsigned i = 0; i < place; i++)
        if (are_one_place(&replicas[i], replica))
            return REFUSE(parser, "the section on line %u names this replica too",
                          parser->replica_lines[i]);
    if (policy_replica_is_bucket(replica))
        return finish_bucket(parser, place);
    if (replica->credentials[0] || replica->allow_http)
        return REFUSE(parser, "'credentials' and 'allow-http' go with to = s3://BUCKET/PREFIX");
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
    for (unsigned i = 0; !error && i < POLICY_REPLICAS_MAX; i++)
        error = finish_replica(&parser, i);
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

bool policy_replica_is_bucket(const struct policy_replica *replica)
{
    return !replica->via[0] && strncasecmp(replica->to, BUCKET_SCHEME, strlen(BUCKET_SCHEME)) == 0;
}

char *policy_replica_address(const struct policy_replica *replica, const char *volume_name)
{
    if (!replica->to[0])
        return strdup(replica->via);

    char *to = policy_expand(replica->to, volume_name);

    while (to && policy_replica_is_bucket(replica) && to[strlen(to) - 1] == '/')
        to[strlen(to) - 1] = '\0';
    if (!to || replica->via[0] || strstr(to, "://"))
        return to;

    char *path = absolute_path(to);

    free(to);
    return path;
}

void policy_replica_words(const struct policy_replica *replica, const char *volume_path,
                          const char *volume_name, struct words *argv)
{
    AUTO_FREE char *destination = policy_expand(replica->to, volume_name);
    AUTO_FREE char *credentials = policy_expand(replica->credentials, volume_name);

    if (replica->via[0])
        words_add(argv, "--via=%s", replica->via);
    if (replica->limit)
        words_add(argv, "--limit=%" PRIu64 "B", replica->limit);
    if (credentials && *credentials)
        words_add(argv, "--credentials=%s", credentials);
    if (replica->allow_http)
        words_add(argv, "--allow-http");
    words_add_all(argv, WORDS("--", volume_path));
    if (destination && *destination)
        words_add(argv, "%s", destination);
}
