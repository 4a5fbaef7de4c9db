/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/restore/plan_log.h"

#include "admin/fileserver/relay/lease_client.h"
#include "admin/fileserver/relay/request.h"
#include "admin/fileserver/restore/plan_report.h"
#include "common/members.h"
#include "common/restore_note.h"
#include "log/log_caller.h"

#include <errno.h>

#define NOTE_HANDSHAKE_MS 10000

/* The person, as far as this host knows one. */
static json_t *user_name(void)
{
    json_t *process = caller_of_process(), *caller = caller_with_names(process, "admin");
    json_t *name = json_object_get(caller, "login")
                       ?: json_object_get(json_object_get(caller, "claimed"), "sudo")
                              ?: json_object_get(caller, "user");
    json_incref(name);
    json_decref(process);
    json_decref(caller);
    return name;
}

static void write_note(const struct plan *plan, int error, char sector[LEASE_SECTOR_BYTES])
{
    const struct plan_item *first = plan->items->pdata[0];
    const struct past_snapshot *snapshot = plan->since ?: first->source;
    const size_t failed = plan_count(plan, OUTCOME_FAILED);
    json_t *note = json_pack("{s:b, s:I, s:I, s:b, s:o*, s:o*}", "ok", !error && !failed, "files",
                             (json_int_t)plan_count(plan, OUTCOME_DONE), "failed",
                             (json_int_t)failed, "undo", plan->undone != NULL, "user", user_name(),
                             "snapshot", snapshot ? json_string(snapshot->name) : NULL);
    memcpy(sector, RESTORE_NOTE_MARK, RESTORE_NOTE_MARK_BYTES);
    (void)json_dumpb(note, sector + RESTORE_NOTE_MARK_BYTES,
                     LEASE_SECTOR_BYTES - RESTORE_NOTE_MARK_BYTES, JSON_COMPACT);
    json_decref(note);
}

static int send_note(const char *uri, const char *sector, struct problem *problem)
{
    const struct export_address address = {
        .uri = uri, .by_lease = true, .handshake_ms = NOTE_HANDSHAKE_MS};
    struct nbd_handle *nbd;
    int error = export_connect(&address, &nbd, problem);
    if (error)
        return error;
    const struct nbd_request request = {.kind = REQUEST_WRITE,
                                        .offset = (uint64_t)nbd_get_size(nbd) - LEASE_SECTOR_BYTES,
                                        .length = LEASE_SECTOR_BYTES,
                                        .source = sector};
    error = request_send(nbd, &request, NULL);
    export_disconnect(nbd);
    return error ? problem_set(problem, error, "%s",
                               error == -EINVAL ? "the server runs an older Redoubt"
                                                : error_text(error))
                 : 0;
}

void plan_log(const struct plan *plan, int error)
{
    char sector[LEASE_SECTOR_BYTES] = "";
    struct problem problem;
    write_note(plan, error, sector);
    if (send_note(plan->history->uri, sector, &problem))
        notice("the volume's log has no entry for this restore: %s", problem.text);
}
