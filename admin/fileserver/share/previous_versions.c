/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/share/previous_versions.h"

#include "admin/fileserver/attach/snapshot_mount.h"
#include "admin/fileserver/share/version_choice.h"
#include "admin/fileserver/share/version_names.h"
#include "common/heap_text.h"
#include "common/units.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define LISTED_MAX 20000 /* twice what nbdkit can list */
#define NAME_BYTES_MAX 512
#define FAILURES_KEPT 256
#define RETRY_MS ((uint64_t)5 * 60 * 1000)

struct snapshot {
    int64_t time;
    size_t position; /* in the server's list, which is oldest first */
    char id[EXPORT_TOKEN_MAX + 1];
    char *export_name;
    bool is_on_line, is_last_clean;
};

struct mounted_version {
    int64_t time;
    char id[EXPORT_TOKEN_MAX + 1];
};

struct failure {
    uint64_t retry_at;
    char id[EXPORT_TOKEN_MAX + 1];
};

struct previous_versions {
    char *uri, *directory;
    unsigned partition;
    struct export_identity volume;
    size_t limit;

    struct mounted_version mounted[PREVIOUS_VERSIONS_MAX];
    size_t mounted_count;
    struct failure failures[FAILURES_KEPT]; /* a ring */
    size_t failure_count;

    /* Of the update under way. */
    struct snapshot listed[LISTED_MAX];
    struct version_candidate candidates[LISTED_MAX];
    bool chosen[LISTED_MAX];
    size_t listed_count;
};

char *previous_versions_directory(const char *mountpoint)
{
    return state_root_path("versions", mountpoint);
}

struct previous_versions *previous_versions_new(const struct attachment *attachment, size_t limit)
{
    struct previous_versions *versions = calloc(1, sizeof *versions);
    if (!versions)
        return NULL;
    versions->uri = attachment_uri(attachment);
    versions->partition = device_partition(&attachment->state);
    versions->directory = previous_versions_directory(attachment->mountpoint);
    versions->volume = attachment_identity(attachment);
    versions->limit = limit;
    /* Everyone else goes through the view, which knows who has lost access since. */
    (void)mkdir(versions->directory, 0700);
    (void)chmod(versions->directory, 0700);
    return versions;
}

void previous_versions_free(struct previous_versions *versions)
{
    if (!versions)
        return;
    free(versions->uri);
    free(versions->directory);
    free(versions);
}

static char *mountpoint_of(const struct previous_versions *versions, int64_t seconds)
{
    return text_format("%s/%s", versions->directory, version_gmt_name(seconds).text);
}

static const struct failure *failure_of(const struct previous_versions *versions, const char *id)
{
    for (size_t i = 0; i < FAILURES_KEPT; i++) {
        const struct failure *failure = &versions->failures[i];
        if (!strcmp(failure->id, id) && failure->retry_at > monotonic_ms())
            return failure;
    }
    return NULL;
}

static int note_export(void *argument, const char *name, const char *description)
{
    struct previous_versions *versions = argument;
    struct export_identity identity = export_identity_parse(description);
    if (strcmp(identity.volume, versions->volume.volume) != 0 ||
        strcmp(identity.kind, "snapshot") != 0 || identity.time <= 0 ||
        strlen(name) > NAME_BYTES_MAX || versions->listed_count == LISTED_MAX ||
        failure_of(versions, identity.id))
        return 0;
    struct snapshot *snapshot = &versions->listed[versions->listed_count];
    *snapshot = (struct snapshot){identity.time, versions->listed_count, "",
                                  strdup(name),  identity.line != 0,     identity.is_before_alarm};
    memcpy(snapshot->id, identity.id, sizeof snapshot->id);
    versions->listed_count += snapshot->export_name != NULL;
    return 0;
}

static int by_time(const void *left, const void *right)
{
    const struct snapshot *a = left, *b = right;
    if (a->time != b->time)
        return a->time < b->time ? -1 : 1;
    return a->position < b->position ? -1 : 1;
}

/* The server tells only of the volume's own line, so a clone gets every snapshot. */
static void choose(struct previous_versions *versions)
{
    const bool knows_line = !strcmp(versions->volume.kind, "volume");
    for (size_t i = 0; i < versions->listed_count; i++) {
        const struct snapshot *snapshot = &versions->listed[i];
        versions->candidates[i] = (struct version_candidate){
            snapshot->time, snapshot->is_on_line || !knows_line, snapshot->is_last_clean};
    }
    version_choose(versions->candidates, versions->listed_count, versions->limit, versions->chosen);
}

/* Leaves in `chosen` only what has yet to be mounted. */
static void unmount_unwanted(struct previous_versions *versions)
{
    for (size_t m = versions->mounted_count; m--;) {
        struct mounted_version *mounted = &versions->mounted[m];
        AUTO_FREE char *mountpoint = mountpoint_of(versions, mounted->time);
        size_t i = 0;
        while (i < versions->listed_count && strcmp(versions->listed[i].id, mounted->id) != 0)
            i++;
        if (i < versions->listed_count && versions->chosen[i] && snapshot_mount_works(mountpoint)) {
            versions->chosen[i] = false;
        } else {
            snapshot_unmount(mountpoint);
            *mounted = versions->mounted[--versions->mounted_count];
        }
    }
}

static void mount_version(struct previous_versions *versions, const struct snapshot *snapshot)
{
    struct problem problem;
    AUTO_FREE char *mountpoint = mountpoint_of(versions, snapshot->time);
    int error = snapshot_mount(versions->uri, versions->partition, snapshot->export_name,
                               mountpoint, &problem);
    if (!error) {
        struct mounted_version *mounted = &versions->mounted[versions->mounted_count++];
        mounted->time = snapshot->time;
        memcpy(mounted->id, snapshot->id, sizeof mounted->id);
        return;
    }
    bool for_good = error == -EMEDIUMTYPE; /* taken before the volume was formatted */
    struct failure *failure = &versions->failures[versions->failure_count++ % FAILURES_KEPT];
    failure->retry_at = for_good ? UINT64_MAX : monotonic_ms() + RETRY_MS;
    memcpy(failure->id, snapshot->id, sizeof failure->id);
    notice("%s is left out of Previous Versions: %s", snapshot->export_name,
           for_good ? "it holds no filesystem" : problem.text);
}

int previous_versions_update(struct previous_versions *versions, struct problem *problem)
{
    versions->listed_count = 0;
    int error =
        export_list(versions->uri, (nbd_list_callback){note_export, versions, NULL}, problem);
    size_t count = versions->listed_count;
    if (!error) {
        qsort(versions->listed, count, sizeof *versions->listed, by_time);
        choose(versions);
        unmount_unwanted(versions);
        for (size_t i = count; i-- && !interrupted();)
            if (versions->chosen[i])
                mount_version(versions, &versions->listed[i]);
    }
    for (size_t i = 0; i < count; i++)
        free(versions->listed[i].export_name);
    return error ? error : (int)versions->mounted_count;
}

void previous_versions_clear(const char *mountpoint)
{
    AUTO_FREE char *parent = previous_versions_directory(mountpoint);
    snapshot_unmount_all(parent);
    (void)rmdir(parent);
}
