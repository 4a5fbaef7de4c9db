/* SPDX-License-Identifier: BSD-3-Clause */
/* The filesystem in the volume, its attachment, and the group that may use it. */
#include "admin/fileserver/attach/attachment.h"
#include "admin/fileserver/attach/blank.h"
#include "admin/setup/host_files.h"
#include "admin/setup/host_programs.h"
#include "common/bytes.h"
#include "common/own_program.h"

#include <errno.h>
#include <glib.h>
#include <grp.h>
#include <sys/stat.h>
#include <unistd.h>

#define FORMATTING "format"
#define START_BYTES 4096
#define ZERO_BYTES_MAX ((uint64_t)1 << 30)

enum volume_contents {
    HOLDS_NOTHING,
    HOLDS_HALF_A_FORMAT,
    HOLDS_DATA,
};

static bool is_mounted(const struct setup *setup)
{
    AUTO_FREE char *source = mounted_at(setup->mountpoint);
    return *source;
}

static bool is_attached(struct setup *setup)
{
    return is_mounted(setup) && unit_is_active(setup, ATTACH_UNIT);
}

/* Once the unit is in use, somebody has finished by hand, and the reminder is stale. */
static bool is_formatting(struct setup *setup)
{
    return reminder_is_set(setup, FORMATTING) && !unit_is_enabled(setup, ATTACH_UNIT) &&
           !unit_is_active(setup, ATTACH_UNIT);
}

static bool holds_files(const char *path)
{
    GDir *folder = g_dir_open(path, 0, NULL);
    const char *name = NULL;
    while (folder && (name = g_dir_read_name(folder)) && !strcmp(name, "lost+found"))
        ;
    if (folder)
        g_dir_close(folder);
    return name;
}

static int check_mountpoint(struct setup *setup, struct problem *problem)
{
    const char *path = setup->mountpoint;
    if (is_attached(setup) || is_formatting(setup) || !path_exists(path))
        return 0;
    if (is_mounted(setup))
        return problem_set(
            problem, -EBUSY,
            "something is mounted on %s. Detach or unmount it, or choose another name", path);
    if (!g_file_test(path, G_FILE_TEST_IS_DIR) || holds_files(path) ||
        path_exists(setup_text(setup, "%s/lost+found", path)))
        return problem_set(
            problem, -ENOTEMPTY,
            "%s holds data, which the share would hide. Rename it and copy the files "
            "into the share afterwards, or choose another name",
            path);
    return 0;
}

static int check_driver(struct setup *setup, struct problem *problem)
{
    (void)setup;
    if (access("/dev/fuse", F_OK) || access("/dev/loop-control", F_OK))
        return problem_set(problem, -ENODEV,
                           "a file server needs /dev/fuse and loop devices. Use a virtual machine "
                           "in place of a container, or name another with --file-server");
    return need_program("mkfs.ext4", "e2fsprogs", problem);
}

/* mkfs writes the superblock last, so a volume whose start is empty has never been mounted. */
static int examine(struct setup *setup, struct nbd_handle *nbd, struct problem *problem)
{
    uint8_t start[START_BYTES];
    if (nbd_pread(nbd, start, sizeof start, 0, 0))
        return problem_set(problem, -EIO, "cannot read the volume: %s", nbd_get_error());
    if (!all_zero(start, sizeof start))
        return HOLDS_DATA;
    const int blank = export_is_blank(nbd, problem);
    if (blank)
        return blank < 0 ? blank : HOLDS_NOTHING;
    return is_formatting(setup) ? HOLDS_HALF_A_FORMAT : HOLDS_DATA;
}

static int make_blank(struct nbd_handle *nbd, struct problem *problem)
{
    const uint64_t size = (uint64_t)nbd_get_size(nbd);
    int failed = 0;
    for (uint64_t at = 0; !failed && at < size; at += ZERO_BYTES_MAX)
        failed = nbd_zero(nbd, min_u64(size - at, ZERO_BYTES_MAX), at, 0);
    if (failed || nbd_flush(nbd, 0))
        return problem_set(problem, -EIO, "cannot clear the unfinished filesystem: %s",
                           nbd_get_error());
    return HOLDS_NOTHING;
}

/* Returns what the volume holds, after clearing half a format if it `may_clear`. */
static int find_contents(struct setup *setup, bool may_clear, struct problem *problem)
{
    struct nbd_handle *nbd = NULL;
    int contents = export_connect(&(struct export_address){.uri = setup->uri}, &nbd, problem);
    if (contents)
        return contents;
    contents = examine(setup, nbd, problem);
    if (contents == HOLDS_HALF_A_FORMAT && may_clear)
        contents = make_blank(nbd, problem);
    export_disconnect(nbd);
    return contents;
}

static enum step_state look_at_filesystem(struct setup *setup, const char **what)
{
    *what = "make an ext4 filesystem, if the volume is blank";
    return done_if(!reminder_is_set(setup, FORMATTING) &&
                   (is_attached(setup) || find_contents(setup, false, NULL) == HOLDS_DATA));
}

static int format(struct setup *setup, struct problem *problem)
{
    const char *redoubt = own_program(), *path = setup->mountpoint;
    if (is_attached(setup))
        return reminder_clear(setup, FORMATTING, problem);
    if (is_formatting(setup)) /* what an interrupted run left attached */
        (void)run_program(setup, WORDS(redoubt, "detach", path), NULL, NULL);
    const int contents = find_contents(setup, true, problem);
    int error = contents < 0 ? contents : 0;
    if (contents == HOLDS_NOTHING)
        error = reminder_set(setup, FORMATTING, problem)
                    ?: run_program(setup, WORDS(redoubt, "attach", "--mkfs=ext4", setup->uri, path),
                                   NULL, problem)
                    ?: run_program(setup, WORDS(redoubt, "detach", path), NULL, problem);
    return error ?: reminder_clear(setup, FORMATTING, problem);
}

const struct setup_step filesystem_step = {
    .roles = FILE_SERVER, .check = check_driver, .look = look_at_filesystem, .run = format};

static enum step_state look_at_attachment(struct setup *setup, const char **what)
{
    return unit_look(setup, ATTACH_UNIT, setup_text(setup, "which mounts %s", setup->mountpoint),
                     what);
}

static int attach(struct setup *setup, struct problem *problem)
{
    return unit_bring_up(setup, ATTACH_UNIT, problem);
}

const struct setup_step attachment_step = {
    .roles = FILE_SERVER, .check = check_mountpoint, .look = look_at_attachment, .run = attach};

/* Permissions that someone has chosen, or that came with the files, are not ours to change. */
static bool is_untouched(const struct setup *setup, const struct stat *top)
{
    return top->st_uid == 0 && (top->st_mode & ALLPERMS) == 0755 && !holds_files(setup->mountpoint);
}

static int check_group(struct setup *setup, struct problem *problem)
{
    const struct group *group = getgrnam(setup->group);
    struct stat top;
    if (!setup->group_given || !is_attached(setup) || stat(setup->mountpoint, &top) ||
        is_untouched(setup, &top) || (group && group->gr_gid == top.st_gid))
        return 0;
    return problem_set(problem, -EEXIST,
                       "%s belongs to another group than %s, and setup changes no files. Leave "
                       "--group out, or first hand them over with `chgrp -R`",
                       setup->mountpoint, setup->group);
}

static enum step_state look_at_group(struct setup *setup, const char **what)
{
    struct stat top;
    if (is_mounted(setup) && !stat(setup->mountpoint, &top) && !is_untouched(setup, &top)) {
        const struct group *group = getgrgid(top.st_gid);
        setup->group =
            group ? setup_text(setup, "%s", group->gr_name) : setup_text(setup, "%u", top.st_gid);
        *what = setup_text(setup, "give %s to the group %s", setup->mountpoint, setup->group);
        return STEP_DONE;
    }
    *what = setup_text(setup, "give %s to the %sgroup %s", setup->mountpoint,
                       getgrnam(setup->group) ? "" : "new ", setup->group);
    return STEP_TO_DO;
}

/* The set-group-ID bit also has `redoubt share` let members change each other's files. */
static int give_to_group(struct setup *setup, struct problem *problem)
{
    const char *path = setup->mountpoint;
    if (!is_mounted(setup))
        return problem_set(problem, -ENODEV, "%s is not mounted: run `systemctl restart %s`", path,
                           unit_instance(setup, ATTACH_UNIT));
    int error = 0;
    if (!getgrnam(setup->group))
        error = run_program(setup, WORDS("groupadd", "--", setup->group), NULL, problem);
    return error
               ?: unit_outdate(setup, SHARE_UNIT, problem)
               ?: run_program(setup, WORDS("chgrp", "--", setup->group, path), NULL, problem)
               ?: run_program(setup, WORDS("chmod", "2770", path), NULL, problem)
               ?: run_program(setup, WORDS("sync", "--file-system", path), NULL, problem);
}

const struct setup_step group_step = {
    .roles = FILE_SERVER, .check = check_group, .look = look_at_group, .run = give_to_group};
