/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/share/version_view.h"

#include "admin/fileserver/share/version_names.h"

#define FUSE_USE_VERSION 31
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fuse.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

#define USUAL_GROUPS 64
#define IS_INDEX (-EISDIR) /* in place of a descriptor: one of the view's own three folders */

static const struct view_plan *served;

/* A path within the view. */
struct view_place {
    bool by_local_time;
    time_t time;      /* of the version */
    const char *rest; /* within that */
};

static struct version_name name_in(const struct view_place *place, time_t time)
{
    return place->by_local_time ? version_local_name(time) : version_gmt_name(time);
}

/* Takes `name` off the front of the path, if it is there. */
static bool take(const char **path, const char *name)
{
    const size_t length = strlen(name);
    if (strncmp(*path, name, length) != 0 || ((*path)[length] && (*path)[length] != '/'))
        return false;
    *path += length + ((*path)[length] == '/');
    return true;
}

static int locate(const char *path, struct view_place *place)
{
    *place = (struct view_place){.rest = path + 1};
    place->by_local_time = take(&place->rest, VIEW_BY_LOCAL_TIME);
    if (!place->by_local_time && !take(&place->rest, VIEW_BY_GMT) && *place->rest)
        return -ENOENT;
    if (!*place->rest)
        return IS_INDEX;
    g_autoptr(GArray) times = version_times(served->versions);
    for (size_t i = 0; i < times->len; i++) {
        place->time = g_array_index(times, time_t, i);
        if (take(&place->rest, name_in(place, place->time).text))
            return 0;
    }
    return -ENOENT;
}

/* NULL if they cannot be had, as for a process that is in no namespace of ours. */
static gid_t *callers_groups(size_t *count)
{
    for (int room = USUAL_GROUPS;;) {
        gid_t *groups = g_new(gid_t, (size_t)room + 1);
        const int found = fuse_getgroups(room, groups + 1);
        groups[0] = fuse_get_context()->gid;
        *count = (size_t)found + 1;
        if (found >= 0 && found <= room)
            return groups;
        g_free(groups);
        if (found < 0)
            return NULL;
        room = found;
    }
}

static int open_folder(time_t time, const char *path, bool is_gated)
{
    struct visitor_ids visitor = {.uid = is_gated ? fuse_get_context()->uid : 0};
    g_autofree gid_t *groups = visitor.uid ? callers_groups(&visitor.group_count) : NULL;
    if (visitor.uid && !groups)
        return -EACCES;
    visitor.groups = groups;
    g_autofree char *version =
        g_build_filename(served->versions, version_gmt_name(time).text, NULL);
    return gate_open_folder(&served->gate, version, path, &visitor);
}

/* Passes the gates of the folders above it. */
static int open_entry(const struct view_place *place, int flags, bool is_gated)
{
    if (!*place->rest)
        return open_folder(place->time, "", false);
    const char *slash = strrchr(place->rest, '/');
    g_autofree char *above = g_strndup(place->rest, slash ? (size_t)(slash - place->rest) : 0);
    const int folder = open_folder(place->time, above, is_gated);
    if (folder < 0)
        return folder;
    int entry = openat(folder, slash ? slash + 1 : place->rest, flags | O_NOFOLLOW | O_CLOEXEC);
    entry = entry < 0 ? -errno : entry;
    close(folder);
    return entry;
}

static int open_path(const char *path, int flags, bool is_gated)
{
    struct view_place place;
    return locate(path, &place) ?: open_entry(&place, flags, is_gated);
}

/* Closes the descriptor, and turns the result of a call on it into FUSE's kind. */
static int finish(int entry, ssize_t result)
{
    const int error = -errno;
    close(entry);
    return result < 0 ? error : (int)result;
}

/* Clients take equal numbers for the same file. */
static ino_t number_in_view(const struct view_place *place, ino_t number)
{
    return number ^ (((ino_t)place->time << 1 | place->by_local_time) << 32);
}

static int describe_index(const char *path, struct stat *status)
{
    if (stat(served->versions, status))
        return -errno;
    status->st_mode = S_IFDIR | 0755;
    status->st_ino = g_str_hash(path);
    return 0;
}

static int view_getattr(const char *path, struct stat *status, struct fuse_file_info *file)
{
    struct view_place place;
    int error = locate(path, &place);
    if (error == IS_INDEX)
        return describe_index(path, status);
    if (file) {
        error = fstat((int)file->fh, status) ? -errno : 0;
    } else if (!error) {
        const int entry = open_entry(&place, O_PATH, true);
        error = entry < 0 ? entry : finish(entry, fstat(entry, status));
    }
    if (!error)
        status->st_ino = number_in_view(&place, status->st_ino);
    return error;
}

static int view_readlink(const char *path, char *target, size_t room)
{
    const int entry = open_path(path, O_PATH, true);
    const int length = entry < 0 ? entry : finish(entry, readlinkat(entry, "", target, room - 1));
    if (length < 0)
        return length;
    target[length] = '\0';
    return 0;
}

static int view_open(const char *path, struct fuse_file_info *file)
{
    const int entry = open_path(path, O_RDONLY | O_NONBLOCK, true);
    file->fh = (uint64_t)entry;
    return entry < 0 ? entry : 0;
}

static int view_read(const char *path, char *buffer, size_t length, off_t offset,
                     struct fuse_file_info *file)
{
    (void)path;
    const ssize_t got = pread((int)file->fh, buffer, length, offset);
    return got < 0 ? -errno : (int)got;
}

static int view_release(const char *path, struct fuse_file_info *file)
{
    (void)path;
    return close((int)file->fh) ? -errno : 0;
}

/* A folder's streams lie behind its own gate. Rights are asked for on the way to it, and do not. */
static int open_for_attribute(const char *path, const char *name)
{
    struct view_place place;
    const int error = locate(path, &place);
    if (error || !g_str_has_prefix(name, "user.DosStream."))
        return error ?: open_entry(&place, O_PATH, g_str_has_prefix(name, "user."));
    const int folder = open_folder(place.time, place.rest, true);
    return folder == -ENOTDIR ? open_entry(&place, O_PATH, true) : folder;
}

static int view_getxattr(const char *path, const char *name, char *value, size_t room)
{
    const int entry = open_for_attribute(path, name);
    if (entry < 0)
        return entry == IS_INDEX ? -ENODATA : entry;
    g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", entry);
    return finish(entry, getxattr(link, name, value, room));
}

static int view_listxattr(const char *path, char *names, size_t room)
{
    const int entry = open_path(path, O_PATH, true);
    if (entry < 0)
        return entry == IS_INDEX ? 0 : entry;
    g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", entry);
    return finish(entry, listxattr(link, names, room));
}

static int view_opendir(const char *path, struct fuse_file_info *file)
{
    struct view_place place;
    const int folder = locate(path, &place) ?: open_folder(place.time, place.rest, true);
    file->fh = (uint64_t)folder;
    return folder < 0 && folder != IS_INDEX ? folder : 0;
}

static int view_releasedir(const char *path, struct fuse_file_info *file)
{
    return (int)file->fh == IS_INDEX ? 0 : view_release(path, file);
}

static void list_index(const char *path, const struct view_place *place, void *list,
                       fuse_fill_dir_t fill)
{
    const struct stat status = {.st_ino = 1, .st_mode = S_IFDIR};
    fill(list, ".", &status, 0, 0);
    fill(list, "..", &status, 0, 0);
    if (!path[1]) {
        fill(list, VIEW_BY_GMT, &status, 0, 0);
        fill(list, VIEW_BY_LOCAL_TIME, &status, 0, 0);
        return;
    }
    g_autoptr(GArray) times = version_times(served->versions);
    for (size_t i = 0; i < times->len; i++)
        fill(list, name_in(place, g_array_index(times, time_t, i)).text, &status, 0, 0);
}

/* All at once: the library keeps the list for the calls that follow. */
static int view_readdir(const char *path, void *list, fuse_fill_dir_t fill, off_t offset,
                        struct fuse_file_info *file, enum fuse_readdir_flags flags)
{
    (void)offset, (void)flags;
    struct view_place place;
    int error = locate(path, &place);
    if (error == IS_INDEX)
        list_index(path, &place, list, fill);
    if (error)
        return error == IS_INDEX ? 0 : error;
    const int folder = openat((int)file->fh, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *entries = folder < 0 ? NULL : fdopendir(folder);
    if (!entries)
        return folder < 0 ? -errno : finish(folder, -1);
    for (const struct dirent *entry; errno = 0, (entry = readdir(entries));) {
        const struct stat status = {.st_ino = number_in_view(&place, entry->d_ino),
                                    .st_mode = DTTOIF(entry->d_type)};
        fill(list, entry->d_name, &status, 0, 0);
    }
    error = -errno;
    closedir(entries);
    return error;
}

/* Samba takes a disk without blocks for a fault. */
static int view_statfs(const char *path, struct statvfs *status)
{
    (void)path;
    if (statvfs(served->gate.mountpoint, status))
        return -errno;
    status->f_bfree = status->f_bavail = 0;
    return 0;
}

static void *view_init(struct fuse_conn_info *connection, struct fuse_config *config)
{
    connection->want |= FUSE_CAP_POSIX_ACL;
    config->use_ino = true;
    return NULL;
}

static const struct fuse_operations operations = {
    .init = view_init,
    .getattr = view_getattr,
    .readlink = view_readlink,
    .open = view_open,
    .read = view_read,
    .release = view_release,
    .statfs = view_statfs,
    .getxattr = view_getxattr,
    .listxattr = view_listxattr,
    .opendir = view_opendir,
    .readdir = view_readdir,
    .releasedir = view_releasedir,
};

/* If someone unmounts it, the process ends too, to be started afresh. */
static void *serve(void *fuse)
{
    (void)fuse_loop_mt(fuse, false);
    (void)kill(getpid(), SIGTERM);
    return NULL;
}

int version_view_start(const struct view_plan *plan, struct problem *problem)
{
    static char program[] = "redoubt";
    static char options[] = "-oro,nosuid,nodev,allow_other,default_permissions,fsname=redoubt";
    static struct fuse *fuse;
    struct fuse_args arguments = FUSE_ARGS_INIT(2, ((char *[]){program, options, NULL}));
    served = plan;
    (void)mkdir(plan->view, 0700);
    fuse = fuse_new(&arguments, &operations, sizeof operations, NULL);
    fuse_opt_free_args(&arguments);
    if (!fuse || fuse_mount(fuse, plan->view))
        return problem_set(
            problem, -EIO,
            "cannot mount %s. Previous Versions need FUSE; --versions 0 does without", plan->view);
    pthread_t thread;
    const int error = -pthread_create(&thread, NULL, serve, fuse);
    return error ? problem_set(problem, error, "cannot start a thread: %s", error_text(error)) : 0;
}
