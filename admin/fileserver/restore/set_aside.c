/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/restore/set_aside.h"

#include "admin/cli/remove_tree.h"
#include "admin/fileserver/restore/inode.h"
#include "common/units.h"
#include "snapshotter/files/trees/file_changes.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

bool set_aside_holds(const char *path)
{
    return strcmp(path, SET_ASIDE_FOLDER) == 0 || g_str_has_prefix(path, SET_ASIDE_FOLDER "/");
}

/* Whoever may write to the root can leave anything under that name, but not this. Else -EPERM. */
static int find_top(int root)
{
    struct stat status;
    const int top = inode_find(root, SET_ASIDE_FOLDER);
    if (top < 0 || (fstat(top, &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == 0 &&
                    (status.st_mode & ACCESSPERMS) == S_IRWXU))
        return top;
    close(top);
    return -EPERM;
}

int set_aside_find_run(int root, const char *name)
{
    AUTO_CLOSE const int top = find_top(root);
    if (top < 0)
        return top;
    return g_ascii_isdigit(*name) && !strchr(name, '/') ? inode_find(top, name) : -ENOENT;
}

static int evict_impostor(int root)
{
    g_autofree char *name = g_strdup_printf("not-redoubt-restore-%08x", g_random_int());
    if (renameat2(root, SET_ASIDE_FOLDER, root, name, RENAME_NOREPLACE))
        return -errno;
    notice("%s was not a folder of root's alone, so it is now named %s", SET_ASIDE_FOLDER, name);
    return 0;
}

static int open_top(int root)
{
    int top = find_top(root);
    if (top == -EPERM)
        top = evict_impostor(root) ?: -ENOENT;
    if (top == -ENOENT)
        top = mkdirat(root, SET_ASIDE_FOLDER, S_IRWXU) ? -errno : find_top(root);
    /* What it inherited from the root would pass on to every copy. */
    if (top < 0 || removexattr(inode_path(top).text, "system.posix_acl_default") == 0 ||
        errno == ENODATA || errno == ENOTSUP)
        return top;
    const int error = -errno;
    close(top);
    return error;
}

static void remove_staging(int top)
{
    g_autofree char *path = g_strconcat(inode_path(top).text, "/" SET_ASIDE_STAGING, NULL);
    if (access(path, F_OK) == 0)
        remove_tree(path);
}

static int make_folder(int parent, const char *name)
{
    return mkdirat(parent, name, S_IRWXU) && errno != EEXIST ? -errno : inode_find(parent, name);
}

int set_aside_open(struct set_aside *aside, int root)
{
    if (aside->top < 0 && (aside->top = open_top(root)) < 0)
        return aside->top;
    remove_staging(aside->top);
    aside->staging = make_folder(aside->top, SET_ASIDE_STAGING);
    /* Or what it has inherited from the root would pass on to every copy. */
    return aside->staging < 0 ? aside->staging
                              : inode_set_flags(aside->staging, (struct inode_flags){0});
}

void set_aside_close(struct set_aside *aside, int root)
{
    descriptor_close(&aside->run);
    descriptor_close(&aside->staging);
    if (aside->top < 0)
        return;
    remove_staging(aside->top);
    close(aside->top);
    (void)unlinkat(root, SET_ASIDE_FOLDER, AT_REMOVEDIR); /* if it is empty */
}

static int start_run(struct set_aside *aside)
{
    for (int64_t time_ms = wall_clock_ms();; time_ms += 1000) {
        text_set(&aside->run_name, "%s", format_stamp(time_ms).text);
        if (mkdirat(aside->top, aside->run_name, S_IRWXU) == 0)
            break;
        if (errno != EEXIST)
            return -errno;
    }
    const int run = inode_find(aside->top, aside->run_name);
    if (run >= 0)
        (void)inode_set_flags(run, (struct inode_flags){0}); /* to take files of any project */
    return run;
}

/* The folder in which that file of the share is to be kept. */
static int make_place(struct set_aside *aside, const char *path)
{
    if (aside->run < 0 && (aside->run = start_run(aside)) < 0)
        return aside->run;
    g_auto(GStrv) names = g_strsplit(path, "/", -1);
    int folder = inode_find(aside->run, "");
    for (size_t i = 0; folder >= 0 && names[i + 1]; i++) {
        AUTO_CLOSE const int parent = folder;
        folder = make_folder(parent, names[i]);
    }
    return folder;
}

static bool is_same_time(struct timespec a, struct timespec b)
{
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

static bool is_same_version(const struct file_status *a, const struct file_status *b)
{
    return a->id == b->id && a->generation == b->generation && a->mode == b->mode &&
           a->size == b->size && is_same_time(a->modified, b->modified);
}

/* Moving one name of a file changes the time of change of all its names. */
static int check_unchanged(int inode, const struct displaced *displaced)
{
    struct file_status now;
    const int error = inode < 0 ? inode : inode_status(inode, &now);
    if (error)
        return error;
    if (!displaced->path || !is_same_version(&displaced->seen, &now) ||
        (displaced->seen.links == 1 && !is_same_time(displaced->seen.changed, now.changed)))
        return -ESTALE;
    return inode_is_open_for_writing(inode) ? -ETXTBSY : 0;
}

static bool holds_version(int folder, const char *name, const struct file_status *version)
{
    struct file_status now;
    return inode_status_at(folder, name, &now) == 0 && is_same_version(version, &now);
}

/* A save can come between the check and the exchange, so what came out is checked again. */
static int exchange(int place, const char *ours, int folder, const char *name,
                    const struct displaced *occupant)
{
    if (renameat2(place, ours, folder, name, RENAME_EXCHANGE))
        return -errno;
    if (holds_version(place, ours, &occupant->seen))
        return 0;
    return renameat2(place, ours, folder, name, RENAME_EXCHANGE) ? -errno : -ESTALE;
}

static int replace_and_drop(struct set_aside *aside, const char *staged, int folder,
                            const char *name, const struct displaced *occupant)
{
    const int error = exchange(aside->staging, staged, folder, name, occupant);
    if (error)
        return error;
    aside->dropped++;
    (void)unlinkat(aside->staging, staged, 0);
    return 0;
}

static int replace_and_keep(struct set_aside *aside, const char *staged, int folder,
                            const char *name, const struct displaced *occupant)
{
    struct file_status copy;
    AUTO_CLOSE const int place = make_place(aside, occupant->path);
    int error = place < 0 ? place : inode_status_at(aside->staging, staged, &copy);
    if (error)
        return error;
    if (renameat2(aside->staging, staged, place, name, RENAME_NOREPLACE))
        return -errno;
    error = exchange(place, name, folder, name, occupant);
    if (error && holds_version(place, name, &copy))
        (void)renameat(place, name, aside->staging, staged);
    aside->kept += !error;
    return error;
}

/* A folder with a project quota takes only files of its own project. */
static int join_project(int staging, const char *staged, int folder)
{
    struct inode_flags theirs, ours;
    int error = inode_get_flags(folder, &theirs);
    if (error || !(theirs.bits & FS_PROJINHERIT_FL))
        return error;
    AUTO_CLOSE const int copy = inode_find(staging, staged);
    error = copy < 0 ? copy : inode_get_flags(copy, &ours);
    return error ? error : inode_set_flags(copy, (struct inode_flags){ours.bits, theirs.project});
}

int set_aside_replace(struct set_aside *aside, const char *staged, int folder, const char *name,
                      const struct displaced *occupant)
{
    (void)join_project(aside->staging, staged, folder); /* or else the move tells */
    AUTO_CLOSE const int inode = inode_find(folder, name);
    if (inode == -ENOENT) {
        if (renameat2(aside->staging, staged, folder, name, RENAME_NOREPLACE) == 0)
            return 0;
        return errno == EEXIST ? -ESTALE : -errno;
    }
    const int error = check_unchanged(inode, occupant);
    if (error)
        return error;
    return occupant->in_snapshot ? replace_and_drop(aside, staged, folder, name, occupant)
                                 : replace_and_keep(aside, staged, folder, name, occupant);
}

static int move_away(struct set_aside *aside, int folder, const struct displaced *leftover)
{
    const char *name = path_name(leftover->path);
    AUTO_CLOSE const int place = make_place(aside, leftover->path);
    if (place < 0)
        return place;
    if (renameat2(folder, name, place, name, RENAME_NOREPLACE))
        return -errno;
    if (!holds_version(place, name, &leftover->seen))
        return renameat2(place, name, folder, name, RENAME_NOREPLACE) ? -errno : -ESTALE;
    aside->kept++;
    return 0;
}

int set_aside_remove(struct set_aside *aside, int folder, const struct displaced *leftover)
{
    AUTO_CLOSE const int inode = inode_find(folder, path_name(leftover->path));
    const int error = check_unchanged(inode, leftover);
    if (error)
        return error;
    if (!leftover->in_snapshot)
        return move_away(aside, folder, leftover);
    if (unlinkat(folder, path_name(leftover->path), 0))
        return -errno;
    aside->dropped++;
    return 0;
}

int set_aside_empty(int folder, struct displaced *occupant)
{
    AUTO_CLOSE const int inode = inode_find(folder, path_name(occupant->path));
    const int error = check_unchanged(inode, occupant);
    if (error)
        return error;
    if (!S_ISREG(occupant->seen.mode) || occupant->seen.links > 1)
        return -EMLINK; /* which would empty a file under another name too */
    return truncate(inode_path(inode).text, 0) ? -errno : inode_status(inode, &occupant->seen);
}
