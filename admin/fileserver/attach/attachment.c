/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/attach/attachment.h"

#include "admin/fileserver/attach/blank.h"
#include "admin/fileserver/attach/losses.h"
#include "admin/fileserver/attach/monitor.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#define STATE_KIND "mount"

/* Without a final slash realpath asks nothing of the filesystem there, which may be dead. */
static int resolve(const char *given, struct path *mountpoint, struct problem *problem)
{
    struct path bare = path_format("%s", given);
    for (size_t length = strlen(bare.text); length > 1 && bare.text[length - 1] == '/';)
        bare.text[--length] = '\0';
    if (realpath(bare.text, mountpoint->text))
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
    int error = device_disconnect(state, force, problem);
    if (!error || force)
        error = bridge_stop(state, force, problem);
    if (error)
        bridge_set_impatient(state, false);
    return error;
}

static int check_formattable(const struct run_state *state, const struct bridge *bridge,
                             const char *found, struct problem *problem)
{
    if (bridge->read_only)
        return problem_set(problem, -EROFS, "the export is read-only: attach it without --mkfs");
    int blank = found[0] ? 0 : export_is_blank(bridge_socket(state).text, problem);
    if (blank)
        return blank < 0 ? blank : 0;
    return problem_set(problem, -EEXIST,
                       "the volume holds %s, so it was not formatted. Attach it without --mkfs, or "
                       "create a new volume",
                       found[0] ? found : "data");
}

static int explain_unmountable(const char *found, struct problem *problem)
{
    if (!found[0])
        return problem_set(problem, -EMEDIUMTYPE,
                           "found no filesystem. If the volume is new, add --mkfs ext4");
    return problem_set(problem, -EMEDIUMTYPE,
                       "the volume holds %s, and attach mounts only ext2, ext3, ext4, XFS and "
                       "F2FS. `redoubt iscsi` exports any disk",
                       found);
}

/* Sets `formatting` once a blank volume has been touched. */
static int format_and_mount(const struct attach_plan *plan, const struct attachment *attachment,
                            const struct bridge *bridge, bool *formatting, struct problem *problem)
{
    const struct run_state *state = &attachment->state;
    struct path device = device_path(state), found;
    int error = filesystem_probe(device.text, &found, problem);
    if (!error && plan->format)
        error = check_formattable(state, bridge, found.text, problem);
    if (error)
        return error;
    const struct filesystem *filesystem = plan->format;
    if (!filesystem && !(filesystem = filesystem_named(found.text)))
        return explain_unmountable(found.text, problem);

    *formatting = plan->format != NULL;
    if (plan->format)
        error = filesystem_make(filesystem, device.text, problem);
    if (!error && interrupted())
        error = problem_set(problem, -EINTR, "interrupted");
    if (!error)
        error = state_put(state, "filesystem", filesystem->name, problem);
    if (!error)
        error = filesystem_mount(filesystem, device.text, attachment->mountpoint.text,
                                 bridge->read_only, plan->mount_options, problem);
    return error;
}

static int set_up(const struct attach_plan *plan, const struct attachment *attachment,
                  struct problem *problem)
{
    const struct run_state *state = &attachment->state;
    struct bridge_plan bridge_plan = plan->bridge;
    struct bridge bridge;
    bridge_plan.overlay = true; /* mounting replays the journal, even when read-only */
    int error = bridge_start(state, &bridge_plan, &bridge, problem);
    int device = error ? error : device_connect(state, &bridge_plan, plan->driver, problem);
    if (device < 0)
        return device;

    bool formatting = false;
    bridge_skip_full(state, true); /* nothing has been saved yet that would be worth the wait */
    error = format_and_mount(plan, attachment, &bridge, &formatting, problem);
    bridge_skip_full(state, false);
    if (bridge_status(state).loss == LOSS_FULL)
        error = problem_set(problem, -ENOSPC,
                            "the volume is full, and mounting it takes a few writes. Make room on "
                            "the storage host, where `redoubt status` shows what is short, or "
                            "attach a snapshot");
    if (!error && !bridge.read_only)
        error = monitor_start(state, attachment_filesystem(attachment), attachment->mountpoint.text,
                              problem);
    if (error)
        (void)attachment_unmount(attachment, false, NULL);
    if (error && formatting) {
        /* Or the next attempt would refuse to format what this one left. */
        bridge_set_impatient(state, true);
        (void)fsync(device);
        if (!attachment_is_mounted(attachment))
            export_make_blank(bridge_socket(state).text);
    }
    close(device);
    return error;
}

static int create_at(const struct attach_plan *plan, struct attachment *attachment,
                     struct problem *problem)
{
    const char *mountpoint = attachment->mountpoint.text;
    struct run_state *state = &attachment->state;
    int error = state_open(STATE_KIND, mountpoint, 0, state, problem);
    if (error)
        return error;
    bool occupied = mounted_at(mountpoint).text[0];
    bool remains = attachment_uri(attachment).text[0];
    if (remains) {
        state_close(state);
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
    if (error && attachment_remove(attachment, false, NULL, NULL))
        state_close(state);
    return error;
}

int attachment_create(const struct attach_plan *plan, const char *mountpoint,
                      struct attachment *attachment, struct problem *problem)
{
    bool created = mkdir(mountpoint, 0755) == 0;
    int error = resolve(mountpoint, &attachment->mountpoint, problem);
    if (!error)
        error = create_at(plan, attachment, problem);
    if (error && created)
        (void)rmdir(mountpoint);
    return error;
}

int attachment_open(const char *mountpoint, struct attachment *attachment, struct problem *problem)
{
    /* Its directory may have been removed since it was unmounted. */
    if (resolve(mountpoint, &attachment->mountpoint, NULL))
        attachment->mountpoint = path_format("%s", mountpoint);
    int error = state_open(STATE_KIND, attachment->mountpoint.text, STATE_EXISTING,
                           &attachment->state, problem);
    if (error == -ENOENT)
        problem_set(problem, error, "%s is not a mount point of `redoubt attach`", mountpoint);
    return error;
}

void attachment_close(struct attachment *attachment)
{
    state_close(&attachment->state);
}

bool attachment_is_mounted(const struct attachment *attachment)
{
    struct path device = device_path(&attachment->state);
    return device.text[0] && !strcmp(device.text, mounted_at(attachment->mountpoint.text).text);
}

bool attachment_is_read_only(const struct attachment *attachment)
{
    return !bridge_is_writable(&attachment->state);
}

struct path attachment_uri(const struct attachment *attachment)
{
    return bridge_uri(&attachment->state);
}

struct export_identity attachment_identity(const struct attachment *attachment)
{
    return bridge_identity(&attachment->state);
}

const struct filesystem *attachment_filesystem(const struct attachment *attachment)
{
    return filesystem_named(state_get(&attachment->state, "filesystem").text);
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
    const char *mountpoint = attachment->mountpoint.text;
    const bool busy = umount2(mountpoint, UMOUNT_NOFOLLOW | MNT_EXPIRE) != 0 && errno == EBUSY;
    (void)access(mountpoint, F_OK);
    return busy ? refuse_in_use(mountpoint, problem) : 0;
}

int attachment_unmount(const struct attachment *attachment, bool force, struct problem *problem)
{
    const char *mountpoint = attachment->mountpoint.text;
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
    if (error)
        return problem_set(problem, error,
                           "cannot finish detaching %s: %s. Unmount %s wherever else it is "
                           "mounted, and try again",
                           attachment->mountpoint.text, cause.text,
                           device_path(&attachment->state).text);
    const enum loss_cause concluded = losses_conclude(&attachment->state, loss != NULL);
    if (loss)
        *loss = concluded;
    state_remove(&attachment->state);
    return 0;
}
