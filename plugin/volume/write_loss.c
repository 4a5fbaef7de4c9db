/* SPDX-License-Identifier: BSD-3-Clause */
#include "volume/write_loss.h"

#include "common/bytes.h"
#include "common/units.h"
#include "log/log_caller.h"
#include "volume/acts.h"

/* Each costs a checkpoint and runs the hook, and a file server can report as many as it likes. */
#define FURTHER_LOSS_AFTER_MS ((uint64_t)3600 * 1000)

static void enter_in_log(struct open_volume *opened, struct volume *volume, enum loss_cause cause)
{
    json_t *details = json_pack("{s:s}", "cause", loss_cause_name(cause));
    const struct log_act act = {"writes-lost", details, caller_at_address(NULL, NULL)};
    (void)acts_record(opened, volume, &act);
    json_decref(act.caller);
    json_decref(details);
}

int write_loss_record(struct open_volume *opened, struct volume *volume, uint64_t writer,
                      enum loss_cause cause)
{
    struct volume_status status;
    struct alarm alarm;
    struct write_loss *loss = &alarm.write_loss;
    int error = 0;
    writer &= INT64_MAX; /* as much as the memo keeps */
    open_volume_lock_changes(opened);
    alarm_load(volume, &alarm);
    volume_status(volume, &status);
    const bool recent = excess(status.clock_ms, loss->clock_ms) < FURTHER_LOSS_AFTER_MS;
    const bool is_news =
        (writer != loss->writer || cause != loss->cause) && !(write_loss_stands(loss) && recent);
    if (is_news) {
        loss->count++;
        loss->writer = writer;
        loss->cause = cause;
        loss->wall_ms = (uint64_t)wall_clock_ms();
        loss->clock_ms = status.clock_ms;
        error = alarm_store(opened, volume, &alarm, NULL);
    }
    open_volume_unlock_changes(opened);
    if (is_news && !error)
        enter_in_log(opened, volume, cause);
    return error;
}

json_t *write_loss_describe(const struct write_loss *loss)
{
    if (!loss->count)
        return json_null();
    return json_pack("{s:I, s:s, s:s, s:s, s:b}", "count", (json_int_t)loss->count, "time",
                     format_time((int64_t)loss->wall_ms).text, "cause",
                     loss_cause_name(loss->cause), "reason", loss_cause_text(loss->cause),
                     "acknowledged", !write_loss_stands(loss));
}
