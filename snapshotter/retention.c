/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/retention.h"

#include "common/bytes.h"
#include "common/members.h"
#include "common/units.h"
#include "store/api/limits.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

/* Each costs a checkpoint, and the next snapshot must not have to wait. */
#define CHANGES_PER_ROUND 16
#define JITTER_MS 200 /* of a deadline that comes from both clocks */

/* It takes a fifth more room to end a shortage, so that one at the threshold is told of once. */
static bool is_below(const struct retention *retention, uint64_t bytes, uint64_t least)
{
    return bytes < least + (retention->short_of_space ? least / 5 : 0);
}

static void watch_space(struct retention *retention, const json_t *status)
{
    uint64_t percent = retention->policy->low_space_percent;
    uint64_t free_bytes = member_number(status, "free_bytes");
    uint64_t room_bytes = member_number(status, "room_bytes");
    uint64_t used_bytes = member_number(status, "used_bytes");
    bool host_is_short =
        room_bytes < free_bytes &&
        is_below(retention, room_bytes, host_room_wanted(used_bytes, room_bytes, percent));
    bool is_short =
        member_flag(status, "full") || host_is_short ||
        is_below(retention, free_bytes, member_number(status, "capacity") / 100 * percent);

    if (is_short == retention->short_of_space)
        return;
    retention->short_of_space = is_short;
    retention->short_since_ms = member_number(status, "clock_ms");

    json_t *details = json_pack("{s:I, s:I}", "free_bytes", (json_int_t)free_bytes, "room_bytes",
                                (json_int_t)room_bytes);

    if (is_short)
        events_tell(
            retention->events, "space-low", details,
            "short of space (%s free), so short-lived snapshots now last only two minutes. %s",
            format_size(room_bytes).text,
            host_is_short ? "Free space on the host's filesystem, or delete snapshots"
                          : "Raise the capacity with `redoubt resize`, or free space on "
                            "the host");
    else
        events_tell(retention->events, "space-ok", details,
                    "there is space again, and snapshots are kept as usual");
}

/* Changes that somebody else's snapshot has caught still need one that the schedule keeps. */
static bool has_changed(const struct snapshot_list *history, const json_t *status)
{
    return history->count == 0 || history->entries[history->count - 1].origin != ORIGIN_SCHEDULE ||
           member_number(json_object_get(status, "head"), "changed_bytes") > 0;
}

static int create(struct control *control, const char *name, uint64_t lock_ms,
                  struct problem *problem)
{
    return control_call(control, "snapshot.create",
                        json_pack("{s:s, s:I, s:s}", "name", name, "lock_ms", (json_int_t)lock_ms,
                                  "origin", "schedule"),
                        NULL, problem);
}

int retention_snapshot(struct control *control, const json_t *status, uint64_t lock_ms,
                       struct problem *problem)
{
    char name[VERSION_NAME_MAX + 1];
    size_t length = snprintf(name, sizeof(name), "auto-%s", format_stamp(wall_clock_ms()).text);
    int error = create(control, name, lock_ms, problem);

    if (error != -EEXIST)
        return error;
    /* The wall clock was set back, or this is the second within a second. */
    snprintf(name + length, sizeof(name) - length, "-%" PRIu64,
             member_number(status, "generation"));
    return create(control, name, lock_ms, problem);
}

int retention_take(struct retention *retention, const struct snapshot_list *history,
                   const json_t *status, struct problem *problem)
{
    watch_space(retention, status);

    struct due due = schedule_due(retention->policy, history);

    if (!due.snapshot || (retention->policy->only_if_changed && !has_changed(history, status)))
        return 0;
    return retention_snapshot(retention->control, status, due.lock_ms, problem);
}

int retention_tend(struct retention *retention, const struct snapshot_list *history, bool alarm,
                   struct problem *problem)
{
    struct fate *fates = calloc(history->count + 1, sizeof(*fates));
    unsigned changes = 0;
    int error = 0;

    if (!fates)
        return problem_set(problem, -ENOMEM, "out of memory");
    schedule_fates(retention->policy, history,
                   retention->short_of_space ? retention->short_since_ms : UINT64_MAX, fates);
    /* What an alarm has held is long overdue when it ends, and must not all go at once. */
    if (retention->under_alarm && !alarm)
        retention->pruning_clock = (struct pruning_clock){0};
    retention->under_alarm = alarm;
    pruning_clock_advance(&retention->pruning_clock, retention->policy, history, fates);
    /* Newest first, so that a backlog of pruning holds up no lock. */
    for (size_t i = history->count; !error && changes < CHANGES_PER_ROUND && i-- > 0;) {
        const struct listed_snapshot *entry = &history->entries[i];

        if (fates[i].lock_until_ms > max_u64(entry->locked_until_ms + JITTER_MS, history->clock_ms))
            error = control_call(retention->control, "snapshot.lock",
                                 json_pack("{s:s, s:I, s:b}", "name", entry->name, "lock_ms",
                                           (json_int_t)(fates[i].lock_until_ms - history->clock_ms),
                                           "at_least", true),
                                 NULL, problem);
        else if (schedule_may_prune(&retention->pruning_clock, entry, fates[i]))
            error = control_call(retention->control, "watch.prune",
                                 json_pack("{s:s}", "name", entry->name), NULL, problem);
        else
            continue;
        changes++;
        /* Deleted, locked, held or alarmed since the history was read. */
        if (error == -ENOENT || error == -ESTALE || error == -EPERM || error == -EBUSY)
            error = 0;
    }
    free(fates);
    return error;
}
