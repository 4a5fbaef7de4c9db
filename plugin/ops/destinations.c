/* SPDX-License-Identifier: BSD-3-Clause */
#include "ops/destinations.h"

#include "common/files.h"
#include "common/heap_text.h"
#include "common/members.h"
#include "common/units.h"
#include "ops/replication.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define LOCK_WAIT_MS 10000
#define LOCK_POLL_MS 10

bool same_destination(uint64_t holder, uint64_t other)
{
    return holder >> HOLDER_DISK_BITS == other >> HOLDER_DISK_BITS;
}

/* Tells a volume from an earlier one at its path, and from its own replicas. To be freed. */
static char *identity_of(const struct call *call)
{
    struct volume_status status;
    volume_status(call->volume, &status);
    return text_format("%s-%" PRId64, format_id(status.id).text, status.created_wall_ms);
}

/* Nothing can lie beside a device or an image. */
static char *path_of_records(const struct call *call)
{
    struct stat status;
    AUTO_FREE char *file = realpath(open_volume_path(call->opened), NULL);
    if (file && stat(file, &status) == 0 && S_ISREG(status.st_mode))
        return text_format("%s.replicas", file);
    AUTO_FREE char *identity = identity_of(call);
    if (getenv("STATE_DIRECTORY"))
        return text_format("%s/%s.replicas", getenv("STATE_DIRECTORY"), identity);
    return text_format("%s/.local/state/redoubt/%s.replicas", getenv("HOME") ?: "", identity);
}

static json_t *read_records(const struct call *call)
{
    AUTO_FREE char *path = path_of_records(call);
    AUTO_FREE char *identity = identity_of(call);
    AUTO_FREE char *text = NULL;
    json_t *stored = file_read(path, &text, NULL) == 0 ? json_loads(text, 0, NULL) : NULL;
    const json_t *listed = strcmp(member_text(stored, "volume"), identity) == 0
                               ? json_object_get(stored, "replicas")
                               : NULL;
    json_t *records = json_array();
    for (size_t i = 0; i < json_array_size(listed) && i < DESTINATIONS_MAX; i++)
        if (member_number(json_array_get(listed, i), "holder") > HOLDER_ARRIVAL)
            json_array_append(records, json_array_get(listed, i));
    json_decref(stored);
    return records;
}

static bool has_holder(const json_t *records, uint64_t holder)
{
    for (size_t i = 0; i < json_array_size(records); i++)
        if (member_number(json_array_get(records, i), "holder") == holder)
            return true;
    return false;
}

/* Ahead of all that have been used since: those on record, and those that hold a newer snapshot. */
static void add_unrecorded(json_t *records, uint64_t holder, const struct version_info *held)
{
    size_t place = 0;
    for (const json_t *other; (other = json_array_get(records, place)); place++)
        if (!member_flag(other, "unnamed") || member_number(other, "generation") > held->generation)
            break;
    const json_t *named = destinations_latest(records, holder);
    json_t *destination = named ? json_string(member_text(named, "destination"))
                                : json_sprintf("unknown-%" PRIx64, holder >> HOLDER_DISK_BITS);
    json_array_insert_new(records, place,
                          json_pack("{s:I, s:o, s:b, s:I, s:s, s:I}", "holder", (json_int_t)holder,
                                    "destination", destination, "unnamed", true, "generation",
                                    (json_int_t)held->generation, "snapshot", held->record.name,
                                    "snapshot_ms", (json_int_t)held->record.wall_ms));
}

json_t *destinations_load(const struct call *call)
{
    json_t *records = read_records(call);
    struct version_info held;
    for (uint32_t cursor = 0; version_next_held(call->volume, &cursor, &held) == 0;)
        for (unsigned i = 0; i < VERSION_HOLDS_MAX; i++)
            if (held.holds[i] > HOLDER_ARRIVAL && json_array_size(records) < DESTINATIONS_MAX &&
                !has_holder(records, held.holds[i]))
                add_unrecorded(records, held.holds[i], &held);
    return records;
}

json_t *destinations_latest(const json_t *records, uint64_t holder)
{
    for (size_t i = json_array_size(records); i-- > 0;)
        if (same_destination(member_number(json_array_get(records, i), "holder"), holder))
            return json_array_get(records, i);
    return NULL;
}

/* What root writes for a stopped volume, its server must be able to read. */
static int write_records(const struct call *call, const char *path, json_t *records)
{
    if (!json_array_size(records))
        return unlink(path) == 0 || errno == ENOENT ? 0 : -errno;
    struct stat volume;
    const bool is_file =
        stat(open_volume_path(call->opened), &volume) == 0 && S_ISREG(volume.st_mode);
    struct draft draft;
    const int error = draft_open(&draft, path, is_file ? volume.st_mode & 0666 : 0600);
    if (error)
        return error;
    if (is_file)
        (void)!fchown(fileno(draft.out), volume.st_uid, volume.st_gid);
    AUTO_FREE char *identity = identity_of(call);
    json_t *stored = json_pack("{s:s, s:O}", "volume", identity, "replicas", records);
    (void)json_dumpf(stored, draft.out, JSON_INDENT(1));
    json_decref(stored);
    return draft_commit(&draft, DRAFT_DURABLE);
}

static void make_folders(char *folder)
{
    for (char *slash = folder; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        (void)mkdir(folder, 0700);
        *slash = '/';
    }
    (void)mkdir(folder, 0700);
}

/* The file itself is replaced, so its folder carries the lock. Without one, a note may be lost. */
static int lock_folder_of(const char *path)
{
    AUTO_FREE char *copy = text_copy(path);
    char *folder = dirname(copy);
    if (access(folder, F_OK) != 0)
        make_folders(folder);
    const int lock = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    const uint64_t deadline_ms = monotonic_ms() + LOCK_WAIT_MS;
    while (flock(lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK &&
           monotonic_ms() < deadline_ms)
        sleep_ms(LOCK_POLL_MS);
    return lock;
}

int destinations_edit(struct call *call, void (*edit)(json_t *records, void *context),
                      void *context)
{
    AUTO_FREE char *path = path_of_records(call);
    const int lock = lock_folder_of(path);
    json_t *records = destinations_load(call), *before = read_records(call);
    edit(records, context);
    /* Their holds go on telling of them, and may move. */
    for (size_t i = json_array_size(records); i-- > 0;)
        if (member_flag(json_array_get(records, i), "unnamed"))
            json_array_remove(records, i);
    while (json_array_size(records) > DESTINATIONS_MAX)
        json_array_remove(records, 0);
    const int error = json_equal(records, before) ? 0 : write_records(call, path, records);
    json_decref(records);
    json_decref(before);
    if (lock >= 0)
        close(lock);
    return error ? problem_set(call->problem, error, "cannot write %s: %s", path, error_text(error))
                 : 0;
}

static void drop_destination(json_t *records, void *context)
{
    const uint64_t holder = *(const uint64_t *)context;
    for (size_t i = json_array_size(records); i-- > 0;)
        if (!holder ||
            same_destination(member_number(json_array_get(records, i), "holder"), holder))
            json_array_remove(records, i);
}

int destinations_forget(struct call *call, uint64_t holder)
{
    return destinations_edit(call, drop_destination, &holder);
}
