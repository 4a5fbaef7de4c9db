/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/attach/attachment.h"

#include "admin/fileserver/attach/blank.h"
#include "admin/fileserver/attach/losses.h"
#include "admin/fileserver/attach/monitor.h"
#include "admin/fileserver/attach/syncer.h"
#include "common/heap_text.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#define STATE_KIND "mount"

/* Without a final slash realpath asks nothing of the filesystem there, which may be dead. */
static int resolve(const char *given, struct attachment *attachment, struct problem *problem)
{
    AUTO_FREE char *bare = text_copy(given);
    for (size_t length = strlen(bare); length > 1 && bare[length - 1] == '/';)
        bare[--length] = '\0';
    *attachment = (struct attachment){.mountpoint = realpath(bare, NULL), .state.fd = -1};
    if (attachment->mountpoint)
        return 0;
    return problem_set(problem, -errno, "cannot use %s: %s", given, error_text(-errno));
}

static int check_empty(const char *mountpoint, struct problem *problem)
{
    DIR *directory = opendir(mountpoint);
    if (!directory)
        return problem_set(problem, -errno, "cannot use %s: %s", mountpoint, error_text(-errno));
    const struct dirent *entry;
    while ((entry = readdir(directory)) &&
           (!strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..")))
        ;
    bool empty = !entry;
    closedir(directory);
    if (!empty)
        return problem_set(problem, -ENOTEMPTY,
                           "%s holds files, which a mount would hide. Choose an empty directory",
                           mountpoint);
    return 0;
}

static int take_down(const struct run_state *state, bool force, struct problem *problem)
{
    monitor_stop(state);
    (void)losses_check(state);
    bridge_set_impatient(state, true);
    syncer_stop(state);
    int error = device_disconnect(state, force, problem);
    if (!error || force)
        error = bridge_stop(state, force, problem);
    if (error)
        bridge_set_impatient(state, false);
    return error;
}

static int check_formattable(const struct bridge *bridge, const char *found,
                             struct problem *problem)
{
    if (bridge->read_only)
        return problem_set(problem, -EROFS, "the export is read-only: attach it without --mkfs");
    if (bridge->blank && !found[0])
        return 0;
    return problem_set(problem, -EEXIST,
                       "the volume holds %s, so it was not formatted. Attach it without --mkfs, or "
                       "create a new volume",
                       found[0] ? found : "data");
}

static int check_mountable(const struct bridge *bridge, const struct disk_part *part,
                           struct problem *problem)
{
    const struct filesystem *filesystem = filesystem_named(part->content);
    if (filesystem && (filesystem->options || bridge->read_only))
        return 0;
    if (filesystem)
        return problem_set(problem, -EMEDIUMTYPE,
                           "the volume holds NTFS, of which attach mounts only snapshots: name one "
                           "as VOLUME@SNAPSHOT. `redoubt iscsi` exports the volume itself");
    if (!part->content[0] && !part->number)
        return problem_set(problem, -EMEDIUMTYPE,
                           "found no filesystem. If the volume is new, add --mkfs ext4");
    return problem_set(problem, -EMEDIUMTYPE,
                       "the %s holds %s, and attach mounts only ext2, ext3, ext4, XFS, F2FS and "
                       "snapshots of NTFS. `redoubt iscsi` exports any disk",
                       part->number ? "partition" : "volume",
                       part->content[0] ? part->content : "no known filesystem");
}

/* Sets `device` to a descriptor of what is to be mounted, even on failure. */
static int find_filesystem(const struct attach_plan *plan, const struct run_state *state,
                           const struct bridge *bridge, int *device,
                           const struct filesystem **filesystem, struct problem *problem)
{
    struct disk_layout layout;
    struct disk_part part;
    int error = disk_layout_read(*device, &layout, problem);
    *filesystem = plan->format;
    if (error || plan->format)
        return error ? error : check_formattable(bridge, layout.whole.content, problem);
    if ((error = disk_layout_choose(&layout, plan->partition, &part, problem)) ||
        (error = check_mountable(bridge, &part, problem)))
        return error;
    *filesystem = filesystem_named(part.content);
    if (!part.number)
        return 0;
    const int partition = device_narrow(state, &part, problem);
    if (partition < 0)
        return partition;
    close(*device);
    *device = partition;
    return 0;
}

/* Sets `formatting` once a blank volume has been touched. */
static int format_and_mount(const struct attach_plan *plan, const struct attachment *attachment,
                            const struct bridge *bridge, int *held, bool *formatting,
                            struct problem *problem)
{
    const struct run_state *state = &attachment->state;
    const struct filesystem *filesystem;
    int error = find_filesystem(plan, state, bridge, held, &filesystem, problem);
    if (error)
        return error;
    AUTO_FREE char *device = device_path(state);
    *formatting = plan->format != NULL;
    if (plan->format)
        error = filesystem_make(filesystem, device, problem);
    if (!error && interrupted())
        error = problem_set(problem, -EINTR, "interrupted");
    if (!error)
        error = state_put(state, "filesystem", filesystem->name, problem);
    if (!error)
        error = filesystem_mount(filesystem, device, attachment->mountpoint, bridge->read_only,
                                 plan->mount_options, problem);
    return error;
}

static int set_up(const struct attach_plan *plan, const struct attachment *attachment,
                  struct problem *problem)
{
    const struct run_state *state = &attachment->state;
    struct bridge_plan bridge_plan = plan->bridge;
    struct bridge bridge = {0};
    bridge_plan.overlay = true; /* mounting replays the journal, even when read-only */
    bridge_plan.checks_blank = plan->format;
    int error = device_choose(plan->driver, &bridge_plan, problem);
    if (!error)
        error = bridge_start(state, &bridge_plan, &bridge, problem);
    int device = error ? error : device_connect(state, &bridge_plan, problem);
    if (device < 0)
        return device;

    bool formatting = false;
    bridge_skip_full(state, true); /* nothing has been saved yet that would be worth the wait */
    error = format_and_mount(plan, attachment, &bridge, &device, &formatting, problem);
    bridge_skip_full(state, false);
    if (bridge_status(state).loss == LOSS_FULL)
        error = problem_set(problem, -ENOSPC,
                            "the volume is full, and mounting it takes a few writes. Make room on "
                            "the storage host, where `redoubt status` shows what is short, or "
                            "attach a snapshot");
    if (!error && !bridge.read_only)
        error = monitor_start(state, attachment_filesystem(attachment), attachment->mountpoint,
                              problem);
    if (!error && !bridge.read_only)
        error = syncer_start(state, attachment->mountpoint, problem);
    if (error)
        (void)attachment_unmount(attachment, false, NULL);
    if (error && formatting) {
        /* Or the next attempt would refuse to format what this one left. */
        bridge_set_impatient(state, true);
        (void)fsync(device);
        if (!attachment_is_mounted(attachment))
            device_make_blank(device, bridge.size);
    }
    close(device);
    return error;
}

static int create_at(const struct attach_plan *plan, struct attachment *attachment,
                     struct problem *problem)
{
    const char *mountpoint = attachment->mountpoint;
    struct run_state *state = &attachment->state;
    int error = state_open(STATE_KIND, mountpoint, 0, state, problem);
    if (error)
        return error;
    AUTO_FREE char *source = mounted_at(mountpoint);
    AUTO_FREE char *uri = attachment_uri(attachment);
    bool occupied = source[0], remains = uri[0];
    if (remains) {
        return problem_set(problem, -EBUSY, "%s %s: `redoubt detach` it first", mountpoint,
                           occupied ? "is already attached" : "was unmounted but not detached");
    }
    error = occupied
                ? problem_set(problem, -EBUSY, "something is already mounted on %s", mountpoint)
                : check_empty(mountpoint, problem);
    if (!error)
        error = take_down(state, true, problem); /* what a killed attempt may have started */
    state_clear(state);
    if (!error)
        error = set_up(plan, attachment, problem);
    if (error)
        (void)attachment_remove(attachment, false, NULL, NULL);
    return error;
}

int attachment_create(const struct attach_plan *plan, const char *mountpoint,
                      struct attachment *attachment, struct problem *problem)
{
    bool created = mkdir(mountpoint, 0755) == 0;
    int error = resolve(mountpoint, attachment, problem);
    if (!error)
        error = create_at(plan, attachment, problem);
    if (error && created)
        (void)rmdir(mountpoint);
    return error;
}

int attachment_open(const char *mountpoint, struct attachment *attachment, struct problem *problem)
{
    /* Its directory may have been removed since it was unmounted. */
    if (resolve(mountpoint, attachment, NULL))
        attachment->mountpoint = text_copy(mountpoint);
    int error =
        state_open(STATE_KIND, attachment->mountpoint, STATE_EXISTING, &attachment->state, problem);
    if (error == -ENOENT)
        problem_set(problem, error, "%s is not a mount point of `redoubt attach`", mountpoint);
    return error;
}

bool attachment_peek(const char *mountpoint, struct attachment *attachment)
{
    *attachment = (struct attachment){
        .mountpoint = text_copy(mountpoint),
        .state = {.directory = state_root_path(STATE_KIND, mountpoint), .fd = -1}};
    return state_has(&attachment->state, "filesystem");
}

void attachment_close(struct attachment *attachment)
{
    state_close(&attachment->state);
    text_free(&attachment->mountpoint);
}

void attachment_unlock(struct attachment *attachment)
{
    state_unlock(&attachment->state);
}

bool attachment_is_mounted(const struct attachment *attachment)
{
    AUTO_FREE char *device = device_path(&attachment->state);
    AUTO_FREE char *source = mounted_at(attachment->mountpoint);
    return device[0] && !strcmp(device, source);
}

bool attachment_is_read_only(const struct attachment *attachment)
{
    return !bridge_is_writable(&attachment->state);
}

char *attachment_uri(const struct attachment *attachment)
{
    return bridge_uri(&attachment->state);
}

struct export_identity attachment_identity(const struct attachment *attachment)
{
    return bridge_identity(&attachment->state);
}

const struct filesystem *attachment_filesystem(const struct attachment *attachment)
{
    AUTO_FREE char *name = state_get(&attachment->state, "filesystem");
    return filesystem_named(name);
}

static int refuse_in_use(const char *mountpoint, struct problem *problem)
{
    return problem_set(problem, -EBUSY,
                       "%s is in use. `fuser -vm` on it shows by whom; stop them and try again",
                       mountpoint);
}

/* MNT_EXPIRE only marks an unused mount, and the next access takes the mark off again. */
int attachment_check_unused(const struct attachment *attachment, struct problem *problem)
{
    const char *mountpoint = attachment->mountpoint;
    const bool busy = umount2(mountpoint, UMOUNT_NOFOLLOW | MNT_EXPIRE) != 0 && errno == EBUSY;
    (void)access(mountpoint, F_OK);
    return busy ? refuse_in_use(mountpoint, problem) : 0;
}

int attachment_unmount(const struct attachment *attachment, bool force, struct problem *problem)
{
    const char *mountpoint = attachment->mountpoint;
    if (!attachment_is_mounted(attachment))
        return 0;
    bridge_set_impatient(&attachment->state, true);
    if (umount2(mountpoint, UMOUNT_NOFOLLOW | (force ? MNT_DETACH : 0)) == 0)
        return 0;
    int error = -errno;
    bridge_set_impatient(&attachment->state, false);
    if (error == -EBUSY)
        return refuse_in_use(mountpoint, problem);
    return problem_set(problem, error, "cannot unmount %s: %s", mountpoint, error_text(error));
}

int attachment_remove(struct attachment *attachment, bool force, enum loss_cause *loss,
                      struct problem *problem)
{
    struct problem cause;
    int error = take_down(&attachment->state, force, &cause);
    AUTO_FREE char *device = device_path(&attachment->state);
    if (error)
        return problem_set(problem, error,
                           "cannot finish detaching %s: %s. Unmount %s wherever else it is "
                           "mounted, and try again",
                           attachment->mountpoint, cause.text, device);
    const enum loss_cause concluded = losses_conclude(&attachment->state, loss != NULL);
    if (loss)
        *loss = concluded;
    state_remove(&attachment->state);
    return 0;
}
