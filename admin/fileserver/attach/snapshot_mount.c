/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The snapshots in one directory share a relay, which starts with the first of them. Each is only a
 * mount: its loop device and its connection go when that does.
 */
#include "admin/fileserver/attach/snapshot_mount.h"

#include "admin/fileserver/attach/device.h"
#include "admin/fileserver/attach/filesystem.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#define STATE_KIND "snapshots"
#define PATIENCE_MS 20000 /* short: one that gave up is simply mounted again */
#define PROBE_BYTES 4096

static int keep_relay_running(const struct run_state *state, const char *uri,
                              struct problem *problem)
{
    if (bridge_relay_runs(state))
        return 0;
    (void)bridge_stop(state, true, NULL);
    state_clear(state);
    const struct bridge_plan plan = {.uri = uri, .patience_ms = PATIENCE_MS};
    return bridge_start_for_snapshots(state, &plan, problem);
}

static int open_file(const char *uri, const char *export_name, const char *mountpoint,
                     struct problem *problem)
{
    AUTO_FREE char *directory = text_copy(mountpoint);
    *strrchr(directory, '/') = '\0';
    struct run_state state;
    int result = state_open(STATE_KIND, directory, 0, &state, problem);
    if (!result)
        result = keep_relay_running(&state, uri, problem);
    if (!result)
        result = bridge_open_snapshot(&state, export_name, problem);
    state_close(&state);
    return result;
}

/* The disk may have been laid out otherwise then. */
static int find_part(int file, unsigned partition, struct disk_part *part, struct problem *problem)
{
    struct disk_layout layout;
    const int error = disk_layout_read(file, &layout, problem);
    if (error)
        return error;
    if (disk_layout_choose(&layout, layout.count ? partition : 0, part, NULL) ||
        !filesystem_named(part->content))
        return problem_set(problem, -EMEDIUMTYPE, "it holds no filesystem that can be mounted");
    return 0;
}

static int mount_device(const struct filesystem *filesystem, const char *device,
                        const char *mountpoint, struct problem *problem)
{
    if (mkdir(mountpoint, 0755) && errno != EEXIST)
        return problem_set(problem, -errno, "cannot create %s: %s", mountpoint, error_text(-errno));
    const int error = filesystem_mount(filesystem, device, mountpoint, true, NULL, problem);
    if (error)
        (void)rmdir(mountpoint);
    return error;
}

int snapshot_mount(const char *uri, unsigned partition, const char *export_name,
                   const char *mountpoint, struct problem *problem)
{
    const int file = open_file(uri, export_name, mountpoint, problem);
    if (file < 0)
        return file;
    AUTO_FREE char *device = NULL;
    struct disk_part part;
    int error = find_part(file, partition, &part, problem);
    const int loop = error ? error : device_loop_over(file, &part, &device, problem);
    close(file);
    if (loop < 0)
        return loop;
    error = mount_device(filesystem_named(part.content), device, mountpoint, problem);
    close(loop);
    return error;
}

/* A direct read goes all the way to the server. */
bool snapshot_mount_works(const char *mountpoint)
{
    _Alignas(PROBE_BYTES) char block[PROBE_BYTES];
    AUTO_FREE char *device = mounted_at(mountpoint);
    const int fd = open(device, O_RDONLY | O_DIRECT | O_CLOEXEC);
    if (fd < 0)
        return false;
    const bool works = TEMP_FAILURE_RETRY(read(fd, block, sizeof block)) == sizeof block;
    close(fd);
    return works;
}

void snapshot_unmount(const char *mountpoint)
{
    (void)umount2(mountpoint, UMOUNT_NOFOLLOW | MNT_DETACH);
    (void)rmdir(mountpoint);
}

static void unmount_each(const char *directory)
{
    DIR *entries = opendir(directory);
    if (!entries)
        return;
    for (const struct dirent *entry; (entry = readdir(entries));) {
        AUTO_FREE char *mountpoint = text_format("%s/%s", directory, entry->d_name);
        if (entry->d_name[0] == '@')
            snapshot_unmount(mountpoint);
    }
    closedir(entries);
}

void snapshot_unmount_all(const char *directory)
{
    struct run_state state;
    const bool relayed = state_open(STATE_KIND, directory, STATE_EXISTING, &state, NULL) == 0;
    if (relayed)
        bridge_set_impatient(&state, true);
    unmount_each(directory);
    if (relayed) {
        (void)bridge_stop(&state, true, NULL);
        state_remove(&state);
    }
    state_close(&state);
}
