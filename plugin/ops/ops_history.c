/* SPDX-License-Identifier: BSD-3-Clause */
/* Snapshots, clones and rollback. */
#include "common/units.h"
#include "ops/operation.h"
#include "ops/recording.h"
#include "volume/describe.h"
#include "volume/usage.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* A client that has just disconnected is still listed until its thread has noticed. */
#define DEPARTURE_GRACE_MS 1500
#define POLL_MS 20
#define UNDO_NAME_TRIES 1000

static struct volume_status status_of(const struct call *call)
{
    struct volume_status status;
    volume_status(call->volume, &status);
    return status;
}

static int find(struct call *call, enum version_kind kind, const char *name,
                struct version_info *info)
{
    *info = (struct version_info){0};
    if (kind == VERSION_HEAD && status_of(call).replica)
        return problem_set(call->problem, -EROFS,
                           "%s is a replica, which only receives snapshots; `redoubt promote` "
                           "makes it a primary",
                           open_volume_name(call->opened));
    return version_find(call->volume, kind, name, info, call->problem);
}

static int reply_version(struct call *call, struct version_id id)
{
    struct version_info info;
    int error = version_describe(call->volume, id, &info);
    if (error)
        return error;
    json_t *description = describe_version(call->volume, &info, status_of(call).clock_ms);
    return json_object_update_new(call->result, description) ? -ENOMEM : 0;
}

static int list(struct call *call, enum version_kind kind)
{
    struct version_id *ids = NULL;
    size_t count = 0;
    int error = call_unpack(call, "{}");
    if (!error)
        error = list_versions(call->volume, kind, &ids, &count);
    uint64_t clock_ms = status_of(call).clock_ms;
    for (size_t i = 0; i < count && !error; i++) {
        struct version_info info;
        error = version_describe(call->volume, ids[i], &info);
        if (error == -ESTALE || error == -ENOENT)
            error = 0; /* deleted meanwhile */
        else if (!error && info.kind == kind)
            error = call_emit(call, describe_version(call->volume, &info, clock_ms));
    }
    free(ids);
    return error;
}

static int list_snapshots(struct call *call)
{
    return list(call, VERSION_SNAPSHOT);
}

static int list_clones(struct call *call)
{
    return list(call, VERSION_CLONE);
}

static int parse_origin(struct call *call, const char *origin, struct version_notes *notes)
{
    *notes = (struct version_notes){0};
    while (origin_name(notes->origin) && strcmp(origin_name(notes->origin), origin) != 0)
        notes->origin++;
    if (!origin_name(notes->origin))
        return problem_set(call->problem, -EINVAL, "bad arguments: unknown origin");
    return 0;
}

static bool equals_its_snapshot(struct call *call, const struct version_info *head)
{
    struct version_info parent;
    return head->changed_bytes == 0 && head->parent.serial &&
           version_describe(call->volume, head->parent, &parent) == 0 &&
           parent.kind == VERSION_SNAPSHOT && parent.record.size == head->record.size;
}

static int create_snapshot(struct call *call)
{
    struct snapshot_request request = {0};
    const char *clone = NULL, *origin = origin_name(ORIGIN_ADMIN);
    json_int_t lock_ms = 0;
    int if_changed = 0;
    struct version_info head;
    int error =
        call_unpack(call, "{s:s, s?I, s?s, s?s, s?b}", "name", &request.name, "lock_ms", &lock_ms,
                    "clone", &clone, "origin", &origin, "if_changed", &if_changed);
    if (!error)
        error = parse_origin(call, origin, &request.notes);
    if (!error)
        error =
            clone ? find(call, VERSION_CLONE, clone, &head) : find(call, VERSION_HEAD, "", &head);
    if (error)
        return error;
    if (if_changed && equals_its_snapshot(call, &head))
        return call_reply(call, "{s:b}", "skipped", true);
    struct version_id made;
    request.lock_ms = (uint64_t)lock_ms;
    error = snapshot_create(call->volume, head.id, &request, &made, call->problem);
    return error ? error : reply_version(call, made);
}

static int lock_snapshot(struct call *call)
{
    const char *name;
    json_int_t lock_ms;
    int at_least = 0;
    struct version_info info;
    int error = call_unpack(call, "{s:s, s:I, s?b}", "name", &name, "lock_ms", &lock_ms, "at_least",
                            &at_least);
    if (!error)
        error = find(call, VERSION_SNAPSHOT, name, &info);
    if (error)
        return error;
    error = snapshot_lock(call->volume, info.id, (uint64_t)lock_ms, call->problem);
    return error && !(error == -EPERM && at_least) ? error : reply_version(call, info.id);
}

/*
 * Finds a head and takes the mutex of changes, so that no client can connect before the caller has
 * dealt with it. Unless forced, it fails while one is connected. A failure leaves the mutex free.
 */
static int claim_head(struct call *call, enum version_kind kind, const char *name, bool force,
                      struct version_info *head)
{
    for (uint64_t start = monotonic_ms();; sleep_ms(POLL_MS)) {
        char peer[80];
        open_volume_lock_changes(call->opened);
        int error = find(call, kind, name, head);
        unsigned clients = error ? 0 : open_volume_count_clients(call->opened, head->id, peer);
        if (!error && (force || !clients))
            return 0;
        open_volume_unlock_changes(call->opened);
        if (error)
            return error;
        if (monotonic_ms() - start > DEPARTURE_GRACE_MS)
            return problem_set(call->problem, -EBUSY,
                               "a client is attached (%s, %u connection%s); detach it first, or "
                               "give --force, after which all its requests fail",
                               peer, clients, clients == 1 ? "" : "s");
    }
}

/* The work goes on in the background, so giving up on it loses nothing. */
static int await_deletion(struct call *call, struct version_id id, uint64_t used_before)
{
    struct version_info info;
    while (version_describe(call->volume, id, &info) == 0 && info.children <= 1) {
        struct volume_status status = status_of(call);
        if (status.failure)
            return problem_set(call->problem, status.failure,
                               "it is deleted, but its space cannot be freed: %s",
                               error_text(status.failure));
        uint64_t freed = used_before > status.used_bytes ? used_before - status.used_bytes : 0;
        if (!call_progress(call, "freeing", freed, 0))
            return problem_set(call->problem, -EINTR,
                               "interrupted; it is deleted, and the rest of its space is freed "
                               "while the volume is served");
        sleep_ms(POLL_MS);
    }
    return volume_checkpoint(call->volume, call->problem);
}

static int finish_deletion(struct call *call, const struct version_info *info, bool wait)
{
    int error = wait ? await_deletion(call, info->id, status_of(call).used_bytes) : 0;
    return error ? error
                 : call_reply(call, "{s:s, s:b, s:b}", "name", info->record.name, "deferred",
                              info->children > 1, "freed", wait && info->children <= 1);
}

static int delete_snapshot(struct call *call)
{
    const char *name;
    int wait = 0;
    struct version_info info;
    int error = call_unpack(call, "{s:s, s?b}", "name", &name, "wait", &wait);
    if (!error)
        error = find(call, VERSION_SNAPSHOT, name, &info);
    if (error)
        return error;
    error = version_delete(call->volume, info.id, call->problem);
    if (!error || error == -EPERM)
        call_record(call, error ? "delete-refused" : "snapshot-deleted",
                    json_pack("{s:s}", "snapshot", info.record.name));
    return error ? error : finish_deletion(call, &info, wait);
}

static int delete_clone(struct call *call)
{
    const char *name;
    int force = 0, wait = 0;
    struct version_info info;
    int error = call_unpack(call, "{s:s, s?b, s?b}", "name", &name, "force", &force, "wait", &wait);
    if (!error)
        error = claim_head(call, VERSION_CLONE, name, force, &info);
    if (error)
        return error;
    error = version_delete(call->volume, info.id, call->problem);
    open_volume_unlock_changes(call->opened);
    if (!error)
        call_record(call, "clone-deleted", json_pack("{s:s}", "clone", info.record.name));
    return error ? error : finish_deletion(call, &info, wait);
}

/* Apart from deletion itself, since it needs neither the key nor the right to write. */
static int forecast(struct call *call, enum version_kind kind)
{
    const char *name;
    struct version_info info;
    struct deletion_forecast outlook;
    int error = call_unpack(call, "{s:s}", "name", &name);
    if (!error)
        error = find(call, kind, name, &info);
    if (!error)
        error = usage_forecast_deletion(call->volume, info.id, &outlook, call->problem);
    if (!error)
        error = reply_version(call, info.id);
    return error ? error
                 : call_reply(call, "{s:I, s:b}", "freed_bytes", (json_int_t)outlook.freed_bytes,
                              "deferred", outlook.deferred);
}

static int forecast_snapshot(struct call *call)
{
    return forecast(call, VERSION_SNAPSHOT);
}

static int forecast_clone(struct call *call)
{
    return forecast(call, VERSION_CLONE);
}

static void choose_undo_name(struct call *call, char name[VERSION_NAME_MAX + 1])
{
    struct version_info taken;
    size_t length =
        snprintf(name, VERSION_NAME_MAX, "before-rollback-%s", format_stamp(wall_clock_ms()).text);
    for (unsigned number = 2; number < UNDO_NAME_TRIES &&
                              version_find(call->volume, VERSION_SNAPSHOT, name, &taken, NULL) == 0;
         number++)
        (void)snprintf(name + length, VERSION_NAME_MAX - length, "-%u", number);
}

static int roll_back(struct call *call)
{
    const char *name;
    char chosen[VERSION_NAME_MAX + 1];
    struct snapshot_request undo = {.notes.origin = ORIGIN_ROLLBACK};
    int force = 0;
    struct version_info target, head;
    int error = call_unpack(call, "{s:s, s?b, s?s}", "name", &name, "force", &force, "undo_name",
                            &undo.name);
    if (!error)
        error = find(call, VERSION_SNAPSHOT, name, &target);
    if (!error)
        error = claim_head(call, VERSION_HEAD, "", force, &head);
    if (error)
        return error;
    if (!undo.name) {
        choose_undo_name(call, chosen);
        undo.name = chosen;
    }
    unsigned cut_off = open_volume_count_clients(call->opened, head.id, NULL);
    error = volume_rollback(call->volume, target.id, &undo, call->problem);
    open_volume_unlock_changes(call->opened);
    if (!error)
        call_record(call, "rollback",
                    json_pack("{s:s, s:s}", "snapshot", target.record.name, "undo", undo.name));
    return error ? error
                 : call_reply(call, "{s:s, s:s, s:i}", "name", name, "undo", undo.name,
                              "connections_cut_off", (int)cut_off);
}

static int create_clone(struct call *call)
{
    const char *snapshot, *name;
    struct version_info origin;
    struct version_id made;
    int error = call_unpack(call, "{s:s, s:s}", "snapshot", &snapshot, "name", &name);
    if (!error)
        error = find(call, VERSION_SNAPSHOT, snapshot, &origin);
    if (!error)
        error = clone_create(call->volume, origin.id, name, &made, call->problem);
    if (!error)
        error = reply_version(call, made);
    return error
               ? error
               : call_reply(call, "{s:o}", "volume", describe_text(open_volume_name(call->opened)));
}

const struct operation history_operations[] = {
    {"snapshot.list", ROLE_RECEIVER | ROLE_SENDER, 0, list_snapshots},
    {"snapshot.create", ROLE_ADMIN, NEEDS_WRITE, create_snapshot},
    {"snapshot.lock", ROLE_ADMIN, NEEDS_WRITE, lock_snapshot},
    {"snapshot.forecast", ROLE_ADMIN, 0, forecast_snapshot},
    {"snapshot.delete", ROLE_ADMIN, NEEDS_WRITE, delete_snapshot},
    {"rollback", ROLE_ADMIN, NEEDS_WRITE, roll_back},
    {"clone.list", ROLE_ADMIN, 0, list_clones},
    {"clone.create", ROLE_ADMIN, NEEDS_WRITE, create_clone},
    {"clone.forecast", ROLE_ADMIN, 0, forecast_clone},
    {"clone.delete", ROLE_ADMIN, NEEDS_WRITE, delete_clone},
    {0},
};
