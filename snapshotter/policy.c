/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/policy.h"

#include "control/alarm.h"
#include "snapshotter/policy_text.h"

#include <errno.h>
#include <ini.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#define SECOND ((uint64_t)1000)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)
#define SCHEDULED_MAX 20000 /* the snapshotter looks at every snapshot in each round */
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
    {"schedule", "lock", VALUE_DURATION, offsetof(struct tier, lock_ms)},
    {"snapshots", "only-if-changed", VALUE_SWITCH, offsetof(struct policy, only_if_changed)},
    {"snapshots", "low-space", VALUE_PERCENT, offsetof(struct policy, low_space_percent)},
    {"detection", "enabled", VALUE_SWITCH, offsetof(struct policy, detect)},
    {"alarm", "lock", VALUE_DURATION, offsetof(struct policy, alarm_lock_ms)},
    {"alarm", "read-only", VALUE_SWITCH, offsetof(struct policy, alarm_read_only)},
    {"events", "file", VALUE_PATH, offsetof(struct policy, events_file)},
    {"events", "hook", VALUE_COMMAND, offsetof(struct policy, hook)},
    {"fileserver", "quota", VALUE_COUNT, offsetof(struct policy, fileserver_quota)},
    {"fileserver", "keep", VALUE_DURATION, offsetof(struct policy, fileserver_keep_ms)},
    {"validation", "every", VALUE_PERIOD, offsetof(struct policy, validate_every_ms)},
    {"scrub", "every", VALUE_PERIOD, offsetof(struct policy, scrub_every_ms)},
    {"replication", "to", VALUE_TEXT, offsetof(struct policy, replicate_to)},
    {"replication", "via", VALUE_COMMAND, offsetof(struct policy, replicate_via)},
    {"replication", "every", VALUE_PERIOD, offsetof(struct policy, replicate_every_ms)},
    {"replication", "only", VALUE_SELECTION, offsetof(struct policy, replicate_only)},
    {"replication", "limit", VALUE_SIZE, offsetof(struct policy, replicate_limit)},
    {"metrics", "file", VALUE_PATH, offsetof(struct policy, metrics_file)},
};

#define SETTING_COUNT (sizeof(settings) / sizeof(settings[0]))

struct parser {
    FILE *file;
    const char *path;
    struct policy *policy;
    struct problem *problem;
    bool failed;
    int line;
    const char *section; /* one of those in `settings`; NULL before the first */
    int set_on_line[SETTING_COUNT];
    unsigned tier_count; /* of the file's own */
    int tier_lines[TIERS_MAX];
};

void policy_default(struct policy *policy)
{
    *policy = (struct policy){
        .tiers = {{"frequent", 10 * SECOND, 10 * MINUTE, 0},
                  {"minutely", MINUTE, HOUR, 0},
                  {"hourly", HOUR, 48 * HOUR, 48 * HOUR},
                  {"daily", DAY, 30 * DAY, 30 * DAY}},
        .tier_count = 4,
        .only_if_changed = true,
        .low_space_percent = 10,
        .detect = true,
        .alarm_lock_ms = ALARM_LOCK_DEFAULT_MS,
        .fileserver_quota = FILESERVER_QUOTA_DEFAULT,
        .fileserver_keep_ms = DAY,
        .validate_every_ms = DAY,
        .scrub_every_ms = 30 * DAY,
        .replicate_every_ms = 15 * MINUTE,
        .replicate_only = "locked",
    };
}

/* Only the first fault is told. Returns false. */
__attribute__((format(printf, 2, 3))) static bool refuse(struct parser *parser, const char *format,
                                                         ...)
{
    char fault[400];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(fault, sizeof(fault), format, arguments);
    va_end(arguments);
    if (!parser->failed)
        problem_set(parser->problem, -EINVAL, "%s, line %d: %s", parser->path, parser->line, fault);
    parser->failed = true;
    return false;
}

static bool in_schedule(const struct parser *parser)
{
    return strcmp(parser->section, "schedule") == 0;
}

static bool refuse_key(struct parser *parser, const char *key)
{
    char known[120] = "";

    for (size_t i = 0; i < SETTING_COUNT; i++) {
        size_t used = strlen(known);

        if (strcmp(settings[i].section, parser->section) == 0)
            snprintf(known + used, sizeof(known) - used, "%s%s", used ? ", " : "", settings[i].key);
    }
    return refuse(parser, "unknown key '%.60s'; [%s] takes %s", key, parser->section, known);
}

static bool set(struct parser *parser, size_t index, char *text)
{
    const struct setting *setting = &settings[index];
    void *base = parser->policy;
    char shown[80];

    if (parser->set_on_line[index])
        return refuse(parser, "%s was set on line %d already; remove one of the two", setting->key,
                      parser->set_on_line[index]);
    parser->set_on_line[index] = parser->line;
    if (in_schedule(parser))
        base = &parser->policy->tiers[parser->tier_count - 1];
    text = text_unwrap(text, setting->kind != VALUE_COMMAND);
    snprintf(shown, sizeof(shown), "%s", text);

    const char *fault = parse_policy_value(setting->kind, text, (char *)base + setting->offset);

    return !fault || refuse(parser, "bad value '%s' for %s: %s", shown, setting->key, fault);
}

static int take_setting(void *context, const char *section, const char *name, const char *value)
{
    struct parser *parser = context;
    char name_copy[80];
    char value_copy[2 * POLICY_TEXT_BYTES];

    (void)section;
    snprintf(name_copy, sizeof(name_copy), "%s", name);
    snprintf(value_copy, sizeof(value_copy), "%s", value);

    const char *key = text_normalise(name_copy);

    if (!parser->section)
        return refuse(parser, "'%s' comes before any [section]", key);
    for (size_t i = 0; i < SETTING_COUNT; i++)
        if (strcmp(settings[i].section, parser->section) == 0 && strcmp(settings[i].key, key) == 0)
            return set(parser, i, value_copy);
    return refuse_key(parser, key);
}

static bool begin_schedule(struct parser *parser, const char *name)
{
    struct tier *tiers = parser->policy->tiers;

    if (!*name || strlen(name) >= TIER_NAME_BYTES)
        return refuse(parser, "a schedule needs a name of up to 32 bytes, as in [schedule hourly]");
    if (parser->tier_count == TIERS_MAX)
        return refuse(parser, "there may be %d schedules at most", TIERS_MAX);
    for (unsigned i = 0; i < parser->tier_count; i++)
        if (strcmp(tiers[i].name, name) == 0)
            return refuse(parser, "[schedule %s] began on line %d already", name,
                          parser->tier_lines[i]);
    for (size_t i = 0; strcmp(settings[i].section, "schedule") == 0; i++)
        parser->set_on_line[i] = 0;
    parser->tier_lines[parser->tier_count] = parser->line;
    tiers[parser->tier_count] = (struct tier){0};
    snprintf(tiers[parser->tier_count++].name, TIER_NAME_BYTES, "%s", name);
    return true;
}

/* inih reports only sections that hold keys, and without their lines, so headers are read here. */
static bool begin_section(struct parser *parser, char *header)
{
    char *end = strchr(header, ']');

    if (!end || *text_unwrap(end + 1, true))
        return refuse(parser,
                      "a section's header is a line such as [alarm], with nothing after it");
    *end = '\0';

    char *kind = text_trim(header + 1);
    char *name = kind + strcspn(kind, " \t");

    if (*name)
        *name++ = '\0';
    kind = text_normalise(kind);
    name = text_normalise(name);
    for (size_t i = 0; i < SETTING_COUNT; i++) {
        if (strcmp(settings[i].section, kind) != 0)
            continue;
        parser->section = settings[i].section;
        if (in_schedule(parser))
            return begin_schedule(parser, name);
        return !*name || refuse(parser, "[%s] takes no name", kind);
    }
    return refuse(parser,
                  "unknown section [%.60s]; there are [schedule NAME], [snapshots], [detection], "
                  "[alarm], [events], [fileserver], [validation], [scrub], [replication] and "
                  "[metrics]",
                  kind);
}

/* Word processors and web pages leave no-break spaces where people typed plain ones. */
static size_t append_byte(char *line, size_t length, int byte)
{
    if (byte == 0xa0 && length > 0 && line[length - 1] == '\xc2') {
        line[length - 1] = ' ';
        return length;
    }
    line[length] = (char)byte;
    return length == 2 && memcmp(line, "\xef\xbb\xbf", 3) == 0 ? 0 : length + 1;
}

static char *next_line(char *line, int size, void *context)
{
    struct parser *parser = context;
    size_t length = 0;
    int byte = parser->failed ? EOF : getc(parser->file);

    if (byte == EOF)
        return NULL;
    parser->line++;
    for (; byte != EOF && byte != '\n' && byte != '\r'; byte = getc(parser->file)) {
        if (byte == 0 || length + 2 >= (size_t)size) {
            refuse(parser, "%s",
                   byte ? "the line is too long"
                        : "this is UTF-16, or no text at all; save the file as UTF-8");
            return NULL;
        }
        length = append_byte(line, length, byte);
    }
    if (byte == '\r' && (byte = getc(parser->file)) != '\n')
        ungetc(byte, parser->file);
    line[length] = '\0';
    if (*text_trim(line) == '[') {
        begin_section(parser, text_trim(line));
        line[0] = '\0';
    }
    return line;
}

static int most_frequent_first(const void *left, const void *right)
{
    const struct tier *a = left;
    const struct tier *b = right;

    return (a->every_ms > b->every_ms) - (a->every_ms < b->every_ms);
}

static bool finish_schedules(struct parser *parser)
{
    struct policy *policy = parser->policy;
    uint64_t snapshots = 0;

    for (unsigned i = 0; i < parser->tier_count; i++) {
        struct tier *tier = &policy->tiers[i];

        parser->line = parser->tier_lines[i];
        if (!tier->keep_ms)
            tier->keep_ms = tier->lock_ms;
        if (!tier->every_ms || !tier->keep_ms)
            return refuse(parser, "[schedule %s] needs 'every', and 'keep' or 'lock'", tier->name);
        if (tier->keep_ms < tier->every_ms || tier->keep_ms < tier->lock_ms)
            return refuse(parser, "[schedule %s] must keep a snapshot at least as long as '%s'",
                          tier->name, tier->keep_ms < tier->lock_ms ? "lock" : "every");
        snapshots += tier->keep_ms / tier->every_ms;
        if (snapshots > SCHEDULED_MAX)
            return refuse(parser, "with [schedule %s], over %d snapshots would be kept; keep fewer",
                          tier->name, SCHEDULED_MAX);
    }
    if (parser->tier_count > 0)
        policy->tier_count = parser->tier_count;
    qsort(policy->tiers, policy->tier_count, sizeof(policy->tiers[0]), most_frequent_first);
    return true;
}

int policy_read(const char *path, struct policy *policy, struct problem *problem)
{
    struct parser parser = {
        .file = fopen(path, "re"), .path = path, .policy = policy, .problem = problem};

    if (!parser.file)
        return problem_set(problem, -errno, "cannot open the policy %s: %s", path,
                           error_text(-errno));
    policy_default(policy);
    ini_allow_multiline = false; /* an indented key is a key */
    ini_allow_inline_comments = false;
    ini_stop_on_first_error = true;
    ini_max_line = 2 * POLICY_TEXT_BYTES;

    int bad_line = ini_parse_stream(next_line, &parser, take_setting, &parser);
    int error = ferror(parser.file) ? -errno : 0;

    fclose(parser.file);
    if (error)
        return problem_set(problem, error, "cannot read the policy %s: %s", path,
                           error_text(error));
    if (bad_line)
        refuse(&parser, "expected [section], key = value, or a comment that starts with #");
    return !parser.failed && finish_schedules(&parser) ? 0 : -EINVAL;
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
