/* SPDX-License-Identifier: BSD-3-Clause */
#include "nbdkit/exports.h"

#include "common/units.h"
#include "nbdkit/access.h"
#include "nbdkit/sockets.h"
#include "nbdkit/volumes.h"
#include "volume/alarm_state.h"
#include "volume/describe.h"

#include <errno.h>
#include <inttypes.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#define LISTED_MAX 10000 /* nbdkit fails a longer list */
#define CONNECTIONS_MAX 512

static atomic_uint connection_count;

/* Clients derive SCSI ids and Previous Versions from this, and tell by `head` of a rollback. */
static void describe_export(const struct volume_status *status, const struct version_info *info,
                            char text[EXPORT_DESCRIPTION_BYTES])
{
    size_t used = (size_t)snprintf(text, EXPORT_DESCRIPTION_BYTES,
                                   "volume=%s kind=", format_id(status->id).text);
    char *rest = text + used;
    size_t room = EXPORT_DESCRIPTION_BYTES - used;
    if (info->kind == VERSION_SNAPSHOT)
        (void)snprintf(rest, room, "snapshot id=%s time=%" PRId64, format_id(info->record.id).text,
                       info->record.wall_ms / 1000);
    else if (info->kind == VERSION_CLONE)
        (void)snprintf(rest, room, "clone id=%016" PRIx64 "%016" PRIx64 " head=%" PRIu64,
                       info->id.serial, (uint64_t)info->record.wall_ms, info->id.serial);
    else
        (void)snprintf(rest, room, "volume head=%" PRIu64, info->id.serial);
}

struct listing {
    struct nbdkit_exports *exports;
    const char *volume_name;
    struct volume *volume;
    struct volume_status status;
    size_t room;
    uint64_t *line; /* by slot: the serial of each snapshot that the head grew from */
    bool alarm, refuses_writes;
    struct version_id last_clean;
};

/* People go on missing files after an alarm has ended, so Previous Versions keep this one. */
static int find_former_clean(struct volume *volume, const struct alarm *alarm,
                             struct version_info *at)
{
    int error = alarm->raised_count ? end_of_history(volume, at) : -ENOENT;
    for (unsigned steps = 0; !error && steps < VERSIONS_MAX; steps++) {
        if (at->generation < alarm->suspect_from && at->notes.verdict != VERDICT_SUSPECT &&
            at->notes.verdict != VERDICT_DOUBTFUL && at->notes.validation != VALIDATION_FAILED)
            return 0;
        error = snapshot_before(volume, at, at);
    }
    return -ENOENT;
}

static void trace_line(struct listing *listing)
{
    struct version_info at, before;
    struct alarm alarm;
    int error = version_find(listing->volume, VERSION_HEAD, "", &at, NULL);
    at.generation = UINT64_MAX;
    for (unsigned steps = 0; !error && steps < VERSIONS_MAX; steps++) {
        error = snapshot_before(listing->volume, &at, &before);
        if (!error) {
            listing->line[before.id.slot] = before.id.serial;
            at = before;
        }
    }
    alarm_load(listing->volume, &alarm);
    listing->alarm = alarm_is_active(&alarm);
    listing->refuses_writes = alarm.read_only != 0;
    error = listing->alarm ? alarm_last_clean(listing->volume, &alarm, &at)
                           : find_former_clean(listing->volume, &alarm, &at);
    if (!error)
        listing->last_clean = at.id;
}

/* What `redoubt restore` needs, on a file server that has nothing but its attachment. */
static void describe_history(const struct listing *listing, const struct version_info *info,
                             char text[EXPORT_DESCRIPTION_BYTES])
{
    char *rest = text + strlen(text);
    const size_t room = EXPORT_DESCRIPTION_BYTES - strlen(text);
    const char *clean = listing->alarm ? " clean=1" : " wasclean=1";
    if (info->kind == VERSION_HEAD && listing->alarm)
        (void)snprintf(rest, room, " alarm=1%s", listing->refuses_writes ? " nowrites=1" : "");
    else if (listing->line[info->id.slot] == info->id.serial)
        (void)snprintf(rest, room, " line=%" PRIu64 "%s", info->generation,
                       info->id.serial == listing->last_clean.serial ? clean : "");
}

/* Of too many, lists the newest. The rest can still be opened by name. */
static int list_kind(struct listing *listing, enum version_kind kind, const char *mark)
{
    struct version_id *ids;
    size_t count;
    int error = list_versions(listing->volume, kind, &ids, &count);
    if (error)
        nbdkit_error("%s: cannot list its exports: %s", listing->volume_name, error_text(error));
    int result = 0;
    for (size_t i = count > listing->room ? count - listing->room : 0; i < count && !result; i++) {
        struct version_info info;
        char name[sizeof((struct volume_client){0}.export_name)];
        char description[EXPORT_DESCRIPTION_BYTES];
        if (version_describe(listing->volume, ids[i], &info) != 0 || info.kind != kind ||
            (kind == VERSION_SNAPSHOT && snapshot_authenticate(listing->volume, ids[i], NULL) != 0))
            continue;
        (void)snprintf(name, sizeof name, "%s%s%s", listing->volume_name, mark,
                       *mark ? info.record.name : "");
        describe_export(&listing->status, &info, description);
        describe_history(listing, &info, description);
        result = nbdkit_add_export(listing->exports, name, description);
        listing->room--;
    }
    free(ids);
    return result;
}

static int list_volume(struct open_volume *opened, struct nbdkit_exports *exports)
{
    struct listing listing = {.exports = exports,
                              .volume_name = open_volume_name(opened),
                              .volume = open_volume_enter(opened),
                              .room = LISTED_MAX / volumes_count()};
    if (!listing.volume)
        return 0;
    volume_status(listing.volume, &listing.status);
    listing.line = calloc(VERSIONS_MAX, sizeof *listing.line);
    int result = listing.line ? 0 : -1;
    if (result)
        nbdkit_error("out of memory");
    if (!result && listing.status.has_key && !listing.status.replica) {
        trace_line(&listing);
        result = list_kind(&listing, VERSION_HEAD, "");
        if (!result && access_offers_clones())
            result = list_kind(&listing, VERSION_CLONE, "+");
    }
    if (listing.status.has_key && !result)
        result = list_kind(&listing, VERSION_SNAPSHOT, "@");
    free(listing.line);
    open_volume_leave(opened);
    return result;
}

int exports_list(int readonly, int is_tls, struct nbdkit_exports *exports)
{
    (void)readonly, (void)is_tls;
    for (size_t i = 0; i < volumes_count(); i++) {
        struct open_volume *opened = volumes_at(i);
        if (access_may_see(open_volume_name(opened)) && list_volume(opened, exports) != 0)
            return -1;
    }
    return 0;
}

const char *exports_default(int readonly, int is_tls)
{
    (void)readonly, (void)is_tls;
    const struct open_volume *opened = volumes_default();
    /* Opening explains what is wrong with the empty name; refusing here would not. */
    return opened && access_may_see(open_volume_name(opened)) ? open_volume_name(opened) : "";
}

static void name_peer(char *peer, size_t size)
{
    struct sockaddr_storage address = {0};
    socklen_t length = sizeof address;
    if (nbdkit_peer_name((struct sockaddr *)&address, &length) == 0 && address.ss_family == AF_UNIX)
        (void)snprintf(peer, size, "local process %" PRId64, nbdkit_peer_pid());
    else if (getnameinfo((struct sockaddr *)&address, length, peer, (socklen_t)size, NULL, 0,
                         NI_NUMERICHOST) != 0)
        (void)snprintf(peer, size, "unknown");
}

static int find_volume(struct nbd_connection *handle, size_t name_length, struct problem *problem)
{
    char typed[sizeof handle->client.export_name];
    (void)snprintf(typed, sizeof typed, "%.*s", (int)name_length, handle->client.export_name);
    const char *name = volumes_spelling(typed);
    for (size_t i = 0; name && i < volumes_count(); i++) {
        if (strcmp(name, open_volume_name(volumes_at(i))) == 0 && access_may_see(name)) {
            handle->opened = volumes_at(i);
            return 0;
        }
    }
    if (!name_length && volumes_default())
        name = open_volume_name(volumes_default());
    if (name)
        access_log_if_barred(name);
    return problem_set(problem, -ENOENT, "%s; `nbdinfo --list` shows what is offered",
                       name_length ? "no such volume is offered to this client"
                                   : "the export name must say which volume");
}

static int find_version(struct volume *volume, const char *suffix, struct version_info *info,
                        const struct volume_status *status, struct problem *problem)
{
    if (!status->has_key)
        return problem_set(problem, -ENOKEY, "the key is not loaded; run `redoubt key load`");
    if (*suffix == '@') {
        int error = version_find(volume, VERSION_SNAPSHOT, suffix + 1, info, problem);
        return error ? error : snapshot_authenticate(volume, info->id, problem);
    }
    if (status->replica)
        return problem_set(problem, -EROFS, "a replica offers only its snapshots, as VOLUME@NAME");
    if (*suffix == '\0')
        return version_find(volume, VERSION_HEAD, "", info, problem);
    if (!access_offers_clones())
        return problem_set(problem, -EACCES, "this server does not offer clones on the network");
    return version_find(volume, VERSION_CLONE, suffix + 1, info, problem);
}

/* Writers are told apart by this name, so another spelling of it must not admit a second. */
static void respell_export(struct nbd_connection *handle, char mark,
                           const struct version_info *info)
{
    (void)snprintf(handle->client.export_name, sizeof handle->client.export_name, "%s%.1s%s",
                   open_volume_name(handle->opened), (char[]){mark, '\0'},
                   mark ? info->record.name : "");
}

/* Finding and joining are one step, or a rollback could slip between them unopposed. */
static int join_version(struct nbd_connection *handle, const char *suffix, bool readonly,
                        struct problem *problem)
{
    struct volume *volume = open_volume_enter(handle->opened);
    if (!volume)
        return problem_set(problem, -ESHUTDOWN, "the volume is closed");
    struct volume_status status;
    struct version_info info = {0};
    volume_status(volume, &status);
    open_volume_lock_changes(handle->opened);
    int error = find_version(volume, suffix, &info, &status, problem);
    if (!error) {
        handle->kind = info.kind;
        handle->size = info.record.size;
        handle->client.version = info.id;
        handle->client.writable = !readonly && status.writable && info.kind != VERSION_SNAPSHOT;
        handle->client.since_wall_ms = wall_clock_ms();
        describe_export(&status, &info, handle->description);
        respell_export(handle, *suffix, &info);
        open_volume_add_client(handle->opened, &handle->client);
    }
    open_volume_unlock_changes(handle->opened);
    open_volume_leave(handle->opened);
    return error;
}

/* No name of a volume, snapshot or clone holds a slash. */
static bool cut_lease_suffix(char *name)
{
    char *slash = strrchr(name, '/');
    if (!slash || strcmp(slash, LEASE_SUFFIX) != 0)
        return false;
    *slash = '\0';
    return true;
}

/* The hosts that share a volume could only take its lease from each other. */
static int join_lease(struct nbd_connection *handle, struct problem *problem)
{
    const bool offered =
        handle->client.writable && !access_is_shared(open_volume_name(handle->opened));
    if (!offered && handle->lease.by_lease)
        return problem_set(problem, -EROFS, "a read-only or shared export has no lease");
    if (offered) {
        const size_t used = strlen(handle->description);
        (void)snprintf(handle->description + used, sizeof handle->description - used, " lease=1");
    }
    if (handle->lease.by_lease)
        handle->size += LEASE_SECTOR_BYTES;
    if (handle->client.writable &&
        leases_join(&handle->lease, handle->opened, handle->client.version))
        return problem_set(problem, -ENOMEM, "out of memory");
    return 0;
}

static int open_export(struct nbd_connection *handle, const char *name, bool readonly,
                       struct problem *problem)
{
    char *copy = handle->client.export_name;
    const size_t room = sizeof handle->client.export_name;
    if ((size_t)snprintf(copy, room, "%s", name) >= room)
        return problem_set(problem, -ENAMETOOLONG, "the name is too long");
    handle->lease.by_lease = cut_lease_suffix(copy);
    if (!*copy)
        (void)snprintf(copy, room, "%s", exports_default(readonly, 0));
    if (connection_count > CONNECTIONS_MAX)
        return problem_set(problem, -EUSERS, "the server has its %d connections already",
                           CONNECTIONS_MAX);
    size_t length = strcspn(copy, "@+");
    int error = find_volume(handle, length, problem);
    if (!error)
        error = join_version(handle, copy + length, readonly, problem);
    return error ? error : join_lease(handle, problem);
}

/* The name is the client's text, and must not forge lines in the log. */
static void log_refusal(const struct nbd_connection *handle, const char *reason)
{
    struct problem line;
    problem_set(&line, 0, "refused \"%.200s\" to %s: %s", handle->client.export_name,
                handle->client.peer, reason);
    for (char *letter = line.text; *letter; letter++) {
        if ((unsigned char)*letter < ' ' || *letter == 0x7f)
            *letter = '?';
    }
    nbdkit_error("%s", line.text);
}

void *exports_open(int readonly)
{
    sockets_widen();
    const char *name = nbdkit_export_name();
    struct nbd_connection *handle = name ? calloc(1, sizeof *handle) : NULL;
    if (!handle) {
        nbdkit_error("out of memory");
        return NULL;
    }
    connection_count++;
    name_peer(handle->client.peer, sizeof handle->client.peer);
    struct problem problem;
    if (open_export(handle, name, readonly, &problem) != 0)
        log_refusal(handle, problem.text);
    else if (access_enter(open_volume_name(handle->opened), handle->client.export_name,
                          handle->client.writable, &handle->ticket) == 0)
        return handle;
    exports_close(handle);
    return NULL;
}

void exports_close(void *connection)
{
    struct nbd_connection *handle = connection;
    if (handle->opened)
        open_volume_remove_client(handle->opened, &handle->client);
    leases_part(&handle->lease);
    client_memory_unmap(handle->shared);
    access_leave(handle->ticket);
    connection_count--;
    free(handle);
}
