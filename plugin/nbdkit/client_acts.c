/* SPDX-License-Identifier: BSD-3-Clause */
#include "nbdkit/client_acts.h"

#include "common/members.h"
#include "common/restore_note.h"
#include "log/log_caller.h"
#include "volume/acts.h"

#include <string.h>

bool is_restore_note(const void *sector)
{
    return memcmp(sector, RESTORE_NOTE_MARK, RESTORE_NOTE_MARK_BYTES) == 0;
}

/* The client's only own word is a user's name. A snapshot is named only if there is one such. */
int record_restore(const struct nbd_connection *handle, struct volume *volume, const void *sector)
{
    const char *text = (const char *)sector + RESTORE_NOTE_MARK_BYTES;
    json_t *note =
        json_loadb(text, strnlen(text, LEASE_SECTOR_BYTES - RESTORE_NOTE_MARK_BYTES), 0, NULL);
    if (!note)
        return -EINVAL;
    struct version_info snapshot;
    const bool known =
        version_find(volume, VERSION_SNAPSHOT, member_text(note, "snapshot"), &snapshot, NULL) == 0;
    const json_int_t failed = (json_int_t)(member_number(note, "failed") & INT64_MAX);
    json_t *details = json_pack("{s:b, s:I, s:o*, s:s*, s:s*}", "ok", member_flag(note, "ok"),
                                "files", (json_int_t)(member_number(note, "files") & INT64_MAX),
                                "failed", failed ? json_integer(failed) : NULL, "snapshot",
                                known ? snapshot.record.name : NULL, "mode",
                                member_flag(note, "undo") ? "to undo a restore" : NULL);
    const struct log_act act = {"restore", details,
                                caller_at_address(handle->client.peer, member_text(note, "user"))};
    const int error = acts_record(handle->opened, volume, &act);
    json_decref(act.caller);
    json_decref(details);
    json_decref(note);
    return error;
}
