/* SPDX-License-Identifier: BSD-3-Clause */
/* The volume as a whole: its status and its size. */
#include "common/members.h"
#include "common/units.h"
#include "crypto/cipher.h"
#include "crypto/key_table.h"
#include "ops/check_ins.h"
#include "ops/recording.h"
#include "ops/replica_status.h"
#include "ops/restore_tests.h"
#include "volume/describe.h"
#include "volume/former_sizes.h"
#include "volume/growth.h"
#include "volume/usage.h"
#include "volume/write_loss.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define LOW_SPACE_PERCENT 10

/* In rising order of concern. */
enum health {
    HEALTH_OK,
    HEALTH_WARNING,
    HEALTH_DAMAGED,
    HEALTH_FAILED,
};

struct diagnosis {
    enum health health;
    json_t *warnings;
};

__attribute__((format(printf, 3, 4))) static void warn(struct diagnosis *diagnosis,
                                                       enum health health, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    json_array_append_new(diagnosis->warnings, json_vsprintf(format, arguments));
    va_end(arguments);
    if (health > diagnosis->health)
        diagnosis->health = health;
}

static void diagnose_store(const struct volume_status *status, struct diagnosis *diagnosis)
{
    if (status->failure)
        warn(diagnosis, HEALTH_FAILED,
             "read-only since the backing store failed (%s); fix that, then restart the server",
             error_text(status->failure));
    if (status->damage_count)
        warn(diagnosis, HEALTH_DAMAGED,
             "damage was met %" PRIu64 " time(s) since it was opened; `redoubt scrub` names it",
             status->damage_count);
    if (status->scrub_damage_count)
        warn(diagnosis, HEALTH_DAMAGED,
             "the last scrub left, or replication has met, %" PRIu64 " damaged place(s); `redoubt "
             "scrub --repair-from` mends them from another copy",
             status->scrub_damage_count);
    if (status->full)
        warn(diagnosis, HEALTH_WARNING,
             "full, so writes are refused; delete snapshots, raise the capacity with `redoubt "
             "resize`, or free space on the host");
    else if (status->free_bytes < status->capacity / 100 * LOW_SPACE_PERCENT)
        warn(diagnosis, HEALTH_WARNING,
             "only %s is free; delete snapshots, or raise the capacity with `redoubt resize`",
             format_size(status->free_bytes).text);
    if (status->unclean)
        warn(diagnosis, HEALTH_OK,
             "not stopped cleanly; it recovers by itself when next opened with its key");
}

static void reply_keys(struct call *call, const struct volume_status *status,
                       struct diagnosis *diagnosis)
{
    struct keyslots keyslots;
    struct key_table_info table;
    volume_get_keyslots(call->volume, &keyslots);
    key_table_describe(&keyslots.table, &table);
    (void)call_reply(call, "{s:s?}", "key_rotated",
                     table.epoch ? format_time(table.rotated_ms).text : NULL);
    if (status->replica)
        return;
    const bool lacking = keyslots_in_state(&keyslots, KEYSLOT_LACKS_HALF);
    if (table.rotation_owed)
        warn(diagnosis, HEALTH_WARNING,
             "a key that was removed or changed can still read new data, until `redoubt key "
             "rotate` has run%s%s",
             lacking ? " once with " : "", lacking ? describe_lacking_slots(&keyslots).text : "");
    else if (lacking)
        warn(diagnosis, HEALTH_OK,
             "changing a key cannot shut its holder out yet; run `redoubt key rotate` once with %s",
             describe_lacking_slots(&keyslots).text);
}

static void diagnose_ciphers(const struct volume_status *status, uint64_t in_use,
                             struct diagnosis *diagnosis)
{
    for (unsigned id = 1; id <= CIPHER_ID_MAX; id++) {
        const struct cipher *cipher = cipher_by_id(id);
        if (!cipher || !cipher->weakness)
            continue;
        if (id == status->cipher)
            warn(diagnosis, HEALTH_WARNING, "weak cipher %s: %s; `redoubt recipher` changes it",
                 cipher->name, cipher->weakness);
        else if (in_use >> id & 1)
            warn(diagnosis, HEALTH_WARNING, "older blocks still use the weak cipher %s: %s",
                 cipher->name, cipher->weakness);
    }
}

static void reply_write_loss(struct call *call, struct diagnosis *diagnosis)
{
    struct alarm alarm;
    const struct write_loss *loss = &alarm.write_loss;
    alarm_load(call->volume, &alarm);
    call_reply(call, "{s:o}", "write_loss", write_loss_describe(loss));
    if (write_loss_stands(loss))
        warn(diagnosis, HEALTH_WARNING,
             "writes may have been lost before %s: %s. Check the files that were saved last, then "
             "run `redoubt alarm acknowledge`",
             format_time((int64_t)loss->wall_ms).text, loss_cause_text(loss->cause));
}

static void reply_restore_tests(struct call *call, struct diagnosis *diagnosis)
{
    json_t *tests = restore_tests_describe(call->volume);
    if (member_number(tests, "failed"))
        warn(diagnosis, HEALTH_WARNING,
             "a replica failed its restore test; `redoubt log` says which and why. Mend it, then "
             "run `redoubt test-restore`");
    if (member_flag(tests, "overdue"))
        warn(diagnosis, HEALTH_WARNING,
             "a replica's restore test is overdue (last: %s); run `redoubt test-restore` to see "
             "why",
             *member_text(tests, "last") ? member_text(tests, "last") : "never");
    call_reply(call, "{s:o}", "restore_tests", tests);
}

static void diagnose_server(struct call *call, const struct volume_status *status,
                            struct diagnosis *diagnosis)
{
    json_t *notes = open_volume_notes(call->opened);
    const char *awaited = member_text(notes, "key_awaited");
    if (open_volume_is_server(call->opened) && !status->has_key && !status->replica)
        warn(diagnosis, HEALTH_WARNING,
             "the key is not loaded, so clients are refused%s%s; run `redoubt key load`",
             *awaited ? ": " : "", awaited);
    const char *reason = json_string_value(json_object_get(notes, "writes_refused"));
    if (reason)
        warn(diagnosis, HEALTH_WARNING, "writes are refused: %s", reason);
    int alarm = 0;
    json_unpack(notes, "{s:{s:b, s:s}}", "alarm", "active", &alarm, "reason", &reason);
    if (alarm)
        warn(diagnosis, HEALTH_WARNING, "ALARM: %s; see `redoubt recover`", reason ? reason : "");
    json_decref(notes);
}

/* The failure of a scheduled replication is told with its replica. */
static void diagnose_jobs(const struct call *call, json_t *failures, struct diagnosis *diagnosis)
{
    const char *job;
    json_t *failure;
    json_object_foreach(failures, job, failure)
    {
        if (!check_in_has_replica_for(call, job))
            warn(diagnosis, HEALTH_WARNING, "%s fails: %s", job, json_string_value(failure) ?: "");
    }
}

/* Addresses and errors of routes are for the admin alone. `excused` is a route, or "". */
static void reply_snapshotter(struct call *call, const struct volume_status *status,
                              const char *excused, struct diagnosis *diagnosis)
{
    json_t *snapshotter = check_in_describe(call, status);
    const json_t *routes = json_object_get(snapshotter, "routes");
    if (member_flag(snapshotter, "lapsed"))
        warn(diagnosis, HEALTH_WARNING,
             "no snapshotter has been heard from for %s, so no snapshot is taken and no attack "
             "noticed; start it, or serve with --policy",
             format_duration(member_number(snapshotter, "silent_ms")).text);
    for (size_t i = 0; i < json_array_size(routes); i++) {
        const json_t *route = json_array_get(routes, i);
        if (*member_text(route, "error") && strcmp(member_text(route, "name"), excused) != 0)
            warn(diagnosis, HEALTH_WARNING,
                 "%s fails: %s; mend that, and run `redoubt notify test`",
                 member_text(route, "name"), member_text(route, "error"));
    }
    diagnose_jobs(call, json_object_get(snapshotter, "failures"), diagnosis);
    call_reply(call, "{s:o}", "snapshotter", snapshotter);
}

static void reply_own_terms(struct call *call, const struct volume_status *status,
                            uint64_t max_lag_ms, struct diagnosis *diagnosis)
{
    json_t *terms = status->replica ? own_terms_describe(call->volume, status, max_lag_ms) : NULL;
    if (terms && !status->snapshots)
        warn(diagnosis, HEALTH_WARNING, "this replica has no snapshot yet");
    else if (member_number(terms, "silent_ms") > member_number(terms, "max_lag_ms"))
        warn(diagnosis, HEALTH_WARNING,
             "this replica has not been brought up to date for %s; see `redoubt status` on its "
             "source",
             format_duration(member_number(terms, "silent_ms")).text);
    call_reply(call, "{s:o?}", "terms", terms);
}

/* Whoever gives a limit expects a replica. */
static void reply_replicas(struct call *call, const struct volume_status *status,
                           uint64_t max_lag_ms, struct diagnosis *diagnosis)
{
    json_t *replicas = replicas_describe(call, status, max_lag_ms);
    for (size_t i = 0; i < json_array_size(replicas); i++) {
        const char *warning = member_text(json_array_get(replicas, i), "warning");
        if (*warning)
            warn(diagnosis, HEALTH_WARNING, "%s", warning);
    }
    if (max_lag_ms && !status->replica && !json_array_size(replicas) &&
        lag_after(call->volume, status, 0) > max_lag_ms)
        warn(diagnosis, HEALTH_WARNING, "there is no replica");
    call_reply(call, "{s:o, s:I}", "replicas", replicas, "snapshot_age_ms",
               (json_int_t)newest_snapshot_age(call->volume, status));
    reply_own_terms(call, status, max_lag_ms, diagnosis);
}

/* After reply_head. A size above the capacity does no harm while the contents are small. */
static void reply_forecast(struct call *call, const struct volume_status *status,
                           struct diagnosis *diagnosis)
{
    const uint64_t days = growth_forecast(call->volume, status);
    const uint64_t data = member_number(json_object_get(call->result, "head"), "stored_bytes");
    call_reply(call, "{s:o}", "days_left",
               days < DAYS_LEFT_MAX ? json_integer((json_int_t)days) : json_null());
    if (days < DAYS_LEFT_WARNING && !status->full)
        warn(diagnosis, HEALTH_WARNING,
             "full in %s at the present rate; raise the capacity with `redoubt resize`, free space "
             "on the host, or keep less history",
             days_in_words(days).text);
    if (!status->replica && status->size > status->capacity)
        warn(diagnosis, data > status->capacity / 2 ? HEALTH_WARNING : HEALTH_OK,
             "its size of %s exceeds its capacity of %s, so it will be full sooner than clients "
             "expect; raise the capacity with `redoubt resize`",
             format_size(status->size).text, format_size(status->capacity).text);
}

/* A file is sparse and shares its filesystem, neither of which the store can see. */
static void reply_filesystem(struct call *call, const struct volume_status *status,
                             struct diagnosis *diagnosis)
{
    struct stat file;
    struct statvfs filesystem;
    const char *path = open_volume_path(call->opened);
    if (stat(path, &file) != 0 || !S_ISREG(file.st_mode) || statvfs(path, &filesystem) != 0 ||
        !filesystem.f_blocks)
        return;
    uint64_t room = (uint64_t)filesystem.f_bavail * filesystem.f_frsize;
    call_reply(call, "{s:I, s:I}", "backing_bytes", (json_int_t)file.st_blocks * 512,
               "host_free_bytes", (json_int_t)room);
    if (status->room_bytes < status->free_bytes &&
        status->room_bytes <
            host_room_wanted(status->used_bytes, status->room_bytes, LOW_SPACE_PERCENT))
        warn(diagnosis, HEALTH_WARNING,
             "the filesystem that holds it leaves only %s for writes; free space there, or delete "
             "snapshots",
             format_size(status->room_bytes).text);
    if (status->host_copies_on_write)
        warn(diagnosis, HEALTH_OK,
             "its filesystem copies on write, so if something else fills that, even deletion and "
             "rollback wait for room; see \"The host's filesystem\" in the manual on snapshots");
}

/* What takes a pass over the catalog and a sample of the map. Returns the ciphers in use. */
static uint64_t reply_history(struct call *call, const struct volume_status *status,
                              struct diagnosis *diagnosis)
{
    struct version_info info;
    uint64_t ciphers = 0, last_lock_ms = status->clock_ms;
    json_int_t locked = 0;
    for (uint32_t cursor = 0; version_next(call->volume, &cursor, &info) == 0;) {
        ciphers |= info.ciphers;
        if (info.kind != VERSION_SNAPSHOT || info.locked_until_ms <= status->clock_ms)
            continue;
        locked++;
        if (info.locked_until_ms > last_lock_ms)
            last_lock_ms = info.locked_until_ms;
    }
    call_reply(call, "{s:I, s:I}", "locked_snapshots", locked, "longest_lock_ms",
               (json_int_t)(last_lock_ms - status->clock_ms));

    struct held_usage held;
    struct problem problem;
    int error = usage_held(call->volume, &held, &problem);
    if (error)
        warn(diagnosis, error == -EBADMSG || error == -EIO ? HEALTH_DAMAGED : HEALTH_OK,
             "the space that snapshots hold could not be counted: %s", error_text(error));
    else
        call_reply(call, "{s:I, s:I, s:b}", "history_bytes", (json_int_t)held.history_bytes,
                   "locked_bytes", (json_int_t)held.locked_bytes, "history_estimated",
                   held.estimated);
    return ciphers;
}

/* Returns the ciphers that the head uses. */
static uint64_t reply_head(struct call *call, const struct volume_status *status)
{
    struct version_info head;
    if (version_find(call->volume, VERSION_HEAD, "", &head, NULL) != 0) {
        call_reply(call, "{s:n, s:n}", "head", "compression_ratio");
        return 0;
    }
    json_t *description = describe_version(call->volume, &head, status->clock_ms);
    json_object_del(description, "name");
    double ratio = head.stored_bytes ? (double)head.mapped_bytes / (double)head.stored_bytes : 1;
    call_reply(call, "{s:o, s:f}", "head", description, "compression_ratio", ratio);
    return head.ciphers;
}

static int reply_settings(struct call *call, const struct volume_status *status)
{
    const struct cipher *cipher = cipher_by_id(status->cipher);
    return call_reply(
        call, "{s:o, s:s, s:s, s:b, s:b, s:b, s:b, s:s, s:b, s:s, s:b, s:I, s:I}", "name",
        describe_text(open_volume_name(call->opened)), "id", format_id(status->id).text, "created",
        format_time(status->created_wall_ms).text, "served", open_volume_is_server(call->opened),
        "replica", status->replica, "key_loaded", status->has_key, "writable",
        status->writable && !open_volume_refuses_writes(call->opened), "cipher",
        cipher ? cipher->name : "unknown", "weak_cipher", cipher && cipher->weakness, "compression",
        status->compression == COMPRESSION_LZ4 ? "lz4" : "none", "resealing", status->resealing,
        "clock_ms", (json_int_t)status->clock_ms, "generation", (json_int_t)status->generation);
}

static int reply_figures(struct call *call, const struct volume_status *status)
{
    const struct {
        const char *name;
        uint64_t value;
    } figures[] = {
        {"size", status->size},
        {"capacity", status->capacity},
        {"used_bytes", status->used_bytes},
        {"free_bytes", status->free_bytes},
        {"room_bytes", status->room_bytes},
        {"reserved_bytes", status->reserved_bytes},
        {"backing_bytes", status->backing_bytes},
        {"snapshots", status->snapshots},
        {"clones", status->clones},
        {"deleting", status->deleting},
        {"damage_count", status->damage_count},
        {"scrub_damage_count", status->scrub_damage_count},
    };
    for (size_t i = 0; i < sizeof figures / sizeof *figures; i++)
        json_object_set_new(call->result, figures[i].name,
                            json_integer((json_int_t)figures[i].value));
    struct phrase scrubbed = format_time(status->scrubbed_wall_ms);
    return call_reply(
        call, "{s:b, s:b, s:s?, s:I, s:{s:I, s:I, s:I, s:I}}", "full", status->full, "unclean",
        status->unclean, "scrubbed", status->scrubbed_wall_ms ? scrubbed.text : NULL, "scrubbed_ms",
        (json_int_t)status->scrubbed_wall_ms, "io", "bytes_read", (json_int_t)status->bytes_read,
        "bytes_written", (json_int_t)status->bytes_written, "flushes", (json_int_t)status->flushes,
        "checkpoints", (json_int_t)status->checkpoints);
}

/* Of this host and its other clients, which are no business of a remote role. */
static int reply_host(struct call *call)
{
    json_t *notes = open_volume_notes(call->opened);
    json_object_del(notes, CHECK_IN_NOTE);
    json_object_del(notes, SCHEDULED_NOTE);
    return call_reply(call, "{s:o, s:o, s:o, s:o}", "path",
                      describe_text(open_volume_path(call->opened)), "pid",
                      open_volume_is_server(call->opened) ? json_integer(getpid()) : json_null(),
                      "clients", open_volume_describe_clients(call->opened), "notes", notes);
}

static int report_status(struct call *call)
{
    static const char *const health_names[] = {"ok", "warning", "damaged", "failed"};
    int space = 0;
    json_int_t max_lag_ms = 0;
    const char *excused = "";
    int error = call_unpack(call, "{s?b, s?I, s?s}", "space", &space, "max_lag_ms", &max_lag_ms,
                            "excused_route", &excused);
    if (error)
        return error;
    struct volume_status status;
    volume_status(call->volume, &status);
    error = reply_settings(call, &status);
    if (!error)
        error = reply_figures(call, &status);
    if (!error && call->role == ROLE_ADMIN)
        error = reply_host(call);
    if (error)
        return error;

    struct diagnosis diagnosis = {HEALTH_OK, json_array()};
    uint64_t ciphers = reply_head(call, &status);
    if (space && call->role == ROLE_ADMIN)
        ciphers |= reply_history(call, &status, &diagnosis);
    reply_filesystem(call, &status, &diagnosis);
    diagnose_store(&status, &diagnosis);
    diagnose_server(call, &status, &diagnosis);
    reply_write_loss(call, &diagnosis);
    reply_restore_tests(call, &diagnosis);
    if (call->role == ROLE_ADMIN) {
        reply_forecast(call, &status, &diagnosis);
        reply_replicas(call, &status, (uint64_t)max_lag_ms, &diagnosis);
        reply_snapshotter(call, &status, excused, &diagnosis);
        reply_keys(call, &status, &diagnosis);
    }
    diagnose_ciphers(&status, ciphers, &diagnosis);
    return call_reply(call, "{s:s, s:o}", "health", health_names[diagnosis.health], "warnings",
                      diagnosis.warnings);
}

static int resize(struct call *call)
{
    json_int_t size = 0, capacity = 0;
    int error = call_unpack(call, "{s?I, s?I}", "size", &size, "capacity", &capacity);
    if (error)
        return error;
    struct volume_status before, after;
    volume_status(call->volume, &before);
    if ((uint64_t)size > before.size)
        error = former_sizes_add(call->opened, call->volume, before.size, call->problem);
    if (!error)
        error = volume_resize(call->volume, (uint64_t)size, (uint64_t)capacity, call->problem);
    if (error)
        return error;
    volume_status(call->volume, &after);
    if (after.size != before.size || after.capacity != before.capacity)
        call_record(call, "resized",
                    json_pack("{s:I, s:I}", "size_bytes", (json_int_t)after.size, "capacity_bytes",
                              (json_int_t)after.capacity));
    if (after.size > before.size && after.capacity / 2 < after.size)
        call_notice(call,
                    "a capacity of %s has no room for a complete overwrite beside locked "
                    "history; --capacity %s would have",
                    format_size(after.capacity).text,
                    format_size(volume_default_capacity(after.size)).text);
    return call_reply(call, "{s:I, s:I, s:I, s:I}", "size", (json_int_t)after.size, "capacity",
                      (json_int_t)after.capacity, "old_size", (json_int_t)before.size,
                      "old_capacity", (json_int_t)before.capacity);
}

const struct operation volume_operations[] = {
    {"status", ROLES_ALL, 0, report_status},
    {"resize", ROLE_ADMIN, NEEDS_WRITE, resize},
    {0},
};
