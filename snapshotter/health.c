/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/health.h"

#include "common/bytes.h"
#include "common/members.h"
#include "common/units.h"

#define SNAPSHOT_AGE_DEFAULT_MS (2 * HOUR_MS)

void health_add(struct health_check *check, enum health_state state, const char *what,
                const char *detail)
{
    size_t used = strlen(check->text);

    snprintf(check->text + used, sizeof(check->text) - used, "%s%s%s", used ? "; " : "", what,
             detail);
    if (state > check->state)
        check->state = state;
}

static enum health_state state_of_warnings(const json_t *status)
{
    const char *health = member_text(status, "health");

    if (member_flag(status, "full"))
        return STATE_CRITICAL;
    if (strcmp(health, "ok") == 0)
        return STATE_OK;
    return strcmp(health, "warning") == 0 ? STATE_WARNING : STATE_CRITICAL;
}

/* A replica cannot see whether its source has changed, so it goes only by a limit that is given. */
static void judge_snapshots(const json_t *status, uint64_t limit_ms, struct health_check *check)
{
    const uint64_t age_ms = member_number(status, "snapshot_age_ms");
    const uint64_t every_ms = member_number(json_object_get(status, "snapshotter"), "every_ms");

    if (member_flag(status, "replica") && limit_ms && age_ms > limit_ms)
        health_add(check, STATE_WARNING, "no snapshot has arrived for ",
                   format_duration(age_ms).text);
    if (member_number(json_object_get(status, "head"), "changed_bytes") &&
        age_ms > (limit_ms ?: max_u64(SNAPSHOT_AGE_DEFAULT_MS, 2 * every_ms)))
        health_add(check, STATE_WARNING, "there are changes, and no snapshot for ",
                   format_duration(age_ms).text);
}

void health_judge(const json_t *status, const struct health_limits *limits,
                  struct health_check *check)
{
    const json_t *warnings = json_object_get(status, "warnings");
    const json_t *alarm = json_object_get(json_object_get(status, "notes"), "alarm");

    *check = (struct health_check){STATE_OK, ""};
    if (member_flag(alarm, "active"))
        health_add(check, STATE_CRITICAL, "alarm: ", member_text(alarm, "reason"));
    for (size_t i = 0; i < json_array_size(warnings); i++)
        health_add(check, state_of_warnings(status), "",
                   json_string_value(json_array_get(warnings, i)));
    if (!member_flag(status, "served"))
        health_add(check, limits && limits->expect_served ? STATE_CRITICAL : STATE_OK, "not served",
                   "");
    judge_snapshots(status, limits ? limits->snapshot_age_ms : 0, check);
    if (check->state == STATE_OK)
        health_add(check, STATE_OK, format_size(member_number(status, "free_bytes")).text, " free");
}
