/* SPDX-License-Identifier: BSD-3-Clause */
#include "ops/recording.h"

#include "crypto/key_table.h"
#include "log/log_caller.h"
#include "volume/acts.h"

#include <string.h>

void call_record(struct call *call, const char *event, json_t *details)
{
    const struct log_act act = {event, details,
                                caller_with_names(call->caller, role_name(call->role))};
    struct volume *volume = call->volume ?: open_volume_enter(call->opened);
    const int error = acts_record(call->opened, volume, &act);
    if (volume && !call->volume)
        open_volume_leave(call->opened);
    const bool waits = open_volume_is_server(call->opened) && error != -EROFS &&
                       error != -EUCLEAN && error != -ENOBUFS;
    if (error)
        call_notice(call, "the log of %s has no entry for this%s: %s",
                    open_volume_name(call->opened), waits ? " yet" : "",
                    error == -EUCLEAN   ? "the start of the volume, where it lies, is overwritten"
                    : error == -ENOBUFS ? "it cannot be written, and too many entries are waiting"
                                        : error_text(error));
    json_decref(act.caller);
    json_decref(details);
}

void call_record_slots(struct call *call, const struct keyslots *before,
                       const struct keyslots *after)
{
    char change[(KEYSLOT_COUNT + 1) * 40] = "";
    size_t used = 0;
    for (unsigned i = 0; i < KEYSLOT_COUNT; i++) {
        struct keyslot_info old, new;
        if (memcmp(before->slot[i], after->slot[i], KEYSLOT_BYTES) == 0)
            continue;
        keyslots_describe(before, i, &old);
        keyslots_describe(after, i, &new);
        const bool removed = new.kind == KEYSLOT_UNUSED;
        used += (size_t)snprintf(
            change + used, sizeof change - used, "%s%s the %s in slot %u", used ? ", " : "",
            removed                      ? "removed"
            : old.kind == KEYSLOT_UNUSED ? "added"
                                         : "replaced",
            (removed ? old : new).kind == KEYSLOT_RECOVERY ? "recovery key" : "key", i);
    }
    struct key_table_info was, is;
    key_table_describe(&before->table, &was);
    key_table_describe(&after->table, &is);
    if (is.epoch != was.epoch)
        snprintf(change + used, sizeof change - used, "%srotated the master key", used ? ", " : "");
    if (*change)
        call_record(call, "key-changed", json_pack("{s:s}", "change", change));
}
