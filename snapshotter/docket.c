/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/docket.h"

#include "common/bytes.h"
#include "common/members.h"

/* Once the acknowledged snapshot is pruned, an earlier one would bring its damage up again. */
static const struct listed_snapshot *find_base(const struct docket *docket, const json_t *memory)
{
    const struct listed_snapshot *last =
        snapshot_list_before(&docket->history, docket->settled_below);
    const struct listed_snapshot *next = last ? snapshot_list_next(&docket->history, last) : NULL;
    const bool by_acknowledging = docket->settled_below == member_number(memory, "accepted_below");

    return next && by_acknowledging && last->generation < docket->settled_below &&
                   last->generation != member_number(memory, "accepted_snapshot")
               ? next
               : last;
}

int docket_load(struct control *control, struct docket *docket, struct problem *problem)
{
    json_t *reply = NULL;
    int error = snapshot_list_load(control, 0, &docket->history, problem);

    if (!error)
        error = control_call(control, "alarm.status", NULL, &reply, problem);
    if (error)
        return error;

    const json_t *alarm = json_object_get(reply, "alarm");
    const json_t *memory = json_object_get(reply, "memory");

    docket->alarm_active = member_flag(alarm, "active");
    if (docket->alarm_active && strcmp(member_text(alarm, "source"), "detection") != 0)
        docket->reported_serial = member_number(alarm, "serial");
    docket->blindness_told = member_flag(memory, "blindness_told");
    docket->lock_ms = member_number(memory, "lock_ms");
    docket->suspect_from = member_number(memory, "suspect_from");
    docket->settled_below = member_number(memory, "accepted_below");
    docket->suspect_below = docket->alarm_active ? UINT64_MAX : docket->settled_below;
    for (size_t i = 0; i < docket->history.count; i++) {
        const struct listed_snapshot *entry = &docket->history.entries[i];

        if (entry->origin == ORIGIN_ROLLBACK)
            docket->settled_below = max_u64(docket->settled_below, entry->generation + 1);
    }
    docket->base = find_base(docket, memory);
    json_decref(reply);
    return 0;
}

bool docket_condemns(const struct docket *docket, const struct listed_snapshot *entry)
{
    return entry->generation >= docket->suspect_from && entry->generation < docket->suspect_below;
}

int docket_note(struct verdicts *verdicts, const struct listed_snapshot *entry,
                enum snapshot_verdict verdict, struct problem *problem)
{
    return control_call(verdicts->control, "watch.note",
                        json_pack("{s:s, s:i}", "name", entry->name, "verdict", verdict), NULL,
                        problem);
}

int docket_raise(struct verdicts *verdicts, struct docket *docket,
                 const struct listed_snapshot *first, const char *reason, struct problem *problem)
{
    docket->suspect_from =
        min_u64(docket->alarm_active ? docket->suspect_from : UINT64_MAX, first->generation);
    docket->alarm_active = true;
    docket->suspect_below = UINT64_MAX;
    return control_call(verdicts->control, "alarm.raise",
                        json_pack("{s:s, s:s}", "reason", reason, "first_suspect", first->name),
                        NULL, problem);
}
