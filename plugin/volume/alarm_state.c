/* SPDX-License-Identifier: BSD-3-Clause */
#include "volume/alarm_state.h"

#include "common/bytes.h"
#include "common/units.h"
#include "volume/describe.h"
#include "volume/lineage.h"
#include "volume/memo.h"
#include "volume/write_loss.h"

#include <errno.h>

#define MEMO_VERSION 1

#define MEMO_REASONS 160

/* Where the memo has each of its 64-bit numbers. */
static const struct {
    size_t at, member;
} numbers[] = {
    {8, offsetof(struct alarm, first.serial)},
    {16, offsetof(struct alarm, first.source)},
    {24, offsetof(struct alarm, latest.serial)},
    {32, offsetof(struct alarm, latest.source)},
    {40, offsetof(struct alarm, raised_wall_ms)},
    {48, offsetof(struct alarm, suspect_from)},
    {56, offsetof(struct alarm, acknowledged_serial)},
    {64, offsetof(struct alarm, acknowledged_ms)},
    {72, offsetof(struct alarm, accepted_below)},
    {80, offsetof(struct alarm, announced_serial)},
    {88, offsetof(struct alarm, blindness_told)},
    {96, offsetof(struct alarm, scrubbed_ms)},
    {104, offsetof(struct alarm, validated_ms)},
    {112, offsetof(struct alarm, lock_ms)},
    {120, offsetof(struct alarm, read_only)},
    {128, offsetof(struct alarm, fileserver_quota)},
    {136, offsetof(struct alarm, raised_count)},
    {144, offsetof(struct alarm, raised_ms)},
    {528, offsetof(struct alarm, write_loss.count)},
    {536, offsetof(struct alarm, write_loss.acknowledged)},
    {544, offsetof(struct alarm, write_loss.announced)},
    {552, offsetof(struct alarm, write_loss.writer)},
    {560, offsetof(struct alarm, write_loss.cause)},
    {568, offsetof(struct alarm, write_loss.wall_ms)},
    {576, offsetof(struct alarm, write_loss.clock_ms)},
    {584, offsetof(struct alarm, accepted_snapshot)},
};

#define NUMBER_COUNT (sizeof(numbers) / sizeof(numbers[0]))

_Static_assert(MEMO_REASONS + 2 * ALARM_REASON_BYTES == 528, "the reasons lie between the numbers");

void alarm_load(struct volume *volume, struct alarm *alarm)
{
    uint8_t memo[VOLUME_MEMO_BYTES];

    *alarm = (struct alarm){.lock_ms = ALARM_LOCK_DEFAULT_MS,
                            .fileserver_quota = FILESERVER_QUOTA_DEFAULT};
    volume_get_memo(volume, memo);
    if (get_le64(memo) != MEMO_VERSION)
        return;
    for (size_t i = 0; i < NUMBER_COUNT; i++) {
        uint64_t value = get_le64(memo + numbers[i].at) & INT64_MAX;

        memcpy((char *)alarm + numbers[i].member, &value, sizeof(value));
    }
    memcpy(alarm->first.reason, memo + MEMO_REASONS, ALARM_REASON_BYTES - 1);
    memcpy(alarm->latest.reason, memo + MEMO_REASONS + ALARM_REASON_BYTES, ALARM_REASON_BYTES - 1);
}

static void apply(struct open_volume *opened, const struct alarm *alarm)
{
    bool active = alarm_is_active(alarm);

    open_volume_refuse_writes(
        opened, active && alarm->read_only ? "an alarm is active; see `redoubt recover`" : NULL);
    open_volume_set_note(opened, "alarm", active ? alarm_describe(alarm) : NULL);
}

int alarm_store(struct open_volume *opened, struct volume *volume, const struct alarm *alarm,
                struct problem *problem)
{
    uint8_t memo[VOLUME_MEMO_BYTES];

    volume_get_memo(volume, memo); /* the rest of it has other users */
    put_le64(memo, MEMO_VERSION);
    for (size_t i = 0; i < NUMBER_COUNT; i++) {
        uint64_t value;

        memcpy(&value, (const char *)alarm + numbers[i].member, sizeof(value));
        put_le64(memo + numbers[i].at, value);
    }
    memcpy(memo + MEMO_REASONS, alarm->first.reason, ALARM_REASON_BYTES);
    memcpy(memo + MEMO_REASONS + ALARM_REASON_BYTES, alarm->latest.reason, ALARM_REASON_BYTES);

    int error = memo_write(volume, 0, memo, sizeof(memo), problem);

    if (!error)
        apply(opened, alarm);
    return error;
}

void alarm_restore(struct open_volume *opened, struct volume *volume)
{
    struct alarm alarm;

    alarm_load(volume, &alarm);
    apply(opened, &alarm);
}

static json_t *describe_report(const struct alarm_report *report)
{
    static const char *const sources[] = {"admin", "detection", "fileserver"};
    json_t *reason = json_string(report->reason);

    return json_pack("{s:I, s:s, s:o}", "serial", (json_int_t)report->serial, "source",
                     report->source <= ALARM_FROM_FILESERVER ? sources[report->source] : "unknown",
                     "reason", reason ? reason : json_string(""));
}

json_t *alarm_describe(const struct alarm *alarm)
{
    bool active = alarm_is_active(alarm);

    if (!alarm->first.serial)
        return json_pack("{s:b, s:i}", "active", false, "count", 0);

    json_t *described = describe_report(&alarm->first);

    json_object_update_new(described, json_pack("{s:b, s:I, s:s, s:b}", "active", active, "count",
                                                (json_int_t)alarm->raised_count, "time",
                                                format_time((int64_t)alarm->raised_wall_ms).text,
                                                "read_only", active && alarm->read_only));
    if (alarm->latest.serial > alarm->first.serial)
        json_object_set_new(described, "latest", describe_report(&alarm->latest));
    return described;
}

int snapshot_before(struct volume *volume, const struct version_info *version,
                    struct version_info *before)
{
    const uint64_t generation = version->generation; /* the two may be one */
    const int error = visible_ancestor(volume, version, before);

    return !error && before->generation > generation ? -EBADMSG : error;
}

bool alarm_holds(const struct alarm *alarm, const struct version_info *snapshot)
{
    return alarm_is_active(alarm) && snapshot->arrived_ms <= alarm->raised_ms;
}

static bool is_tainted(const struct alarm *alarm, const struct version_info *info)
{
    if (alarm_is_active(alarm) && info->generation >= alarm->suspect_from)
        return true;
    return info->notes.verdict == VERDICT_SUSPECT && info->generation >= alarm->accepted_below;
}

int end_of_history(struct volume *volume, struct version_info *end)
{
    struct volume_status status;
    struct version_info info;
    uint32_t cursor = 0;
    int error;

    volume_status(volume, &status);
    if (!status.replica) {
        error = version_find(volume, VERSION_HEAD, "", &info, NULL);
        info.generation = UINT64_MAX;
        return error ? error : snapshot_before(volume, &info, end);
    }
    error = -ENOENT;
    while (version_next(volume, &cursor, &info) == 0) {
        if (info.kind == VERSION_SNAPSHOT && (error || info.generation > end->generation)) {
            *end = info;
            error = 0;
        }
    }
    return error;
}

/*
 * A verdict speaks only of what changed since the snapshot before, so damage carries on into later
 * snapshots that are called clean. The choice therefore starts afresh behind each tainted one.
 * Doubtful ones just before it probably hold an attack's first files, and are a last resort.
 */
int alarm_last_clean(struct volume *volume, const struct alarm *alarm, struct version_info *clean)
{
    struct version_info at;
    enum {
        NOTHING,
        DOUBTFUL,
        CLEAN
    } found = NOTHING;

    int error = end_of_history(volume, &at);

    for (unsigned steps = 0; !error && steps < VERSIONS_MAX; steps++) {
        bool doubtful =
            at.notes.validation == VALIDATION_FAILED ||
            (at.notes.verdict == VERDICT_DOUBTFUL && at.generation >= alarm->accepted_below);

        if (is_tainted(alarm, &at)) {
            found = NOTHING;
        } else if (found == NOTHING || (found == DOUBTFUL && !doubtful)) {
            found = doubtful ? DOUBTFUL : CLEAN;
            *clean = at;
        }
        error = snapshot_before(volume, &at, &at);
    }
    if (error && error != -ENOENT)
        return error;
    return found == NOTHING ? -ENOENT : 0;
}
