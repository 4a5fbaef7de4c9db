/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/restore/inode.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <linux/limits.h>
#include <linux/openat2.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

/* The others say how the filesystem has laid the file out, or need a key. */
#define SETTABLE_FLAGS                                                                             \
    ((uint32_t)(INODE_LOCKS | FS_SECRM_FL | FS_UNRM_FL | FS_COMPR_FL | FS_NOCOMP_FL | FS_SYNC_FL | \
                FS_DIRSYNC_FL | FS_NODUMP_FL | FS_NOATIME_FL | FS_JOURNAL_DATA_FL | FS_NOTAIL_FL | \
                FS_TOPDIR_FL | FS_DAX_FL | FS_PROJINHERIT_FL | FS_CASEFOLD_FL))

void descriptor_close(const int *descriptor)
{
    if (*descriptor >= 0)
        close(*descriptor);
}

struct inode_path inode_path(int inode)
{
    struct inode_path path;
    (void)snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", inode);
    return path;
}

int inode_find(int folder, const char *path)
{
    const struct open_how how = {.flags = O_PATH | O_NOFOLLOW | O_CLOEXEC,
                                 .resolve =
                                     RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV};
    const int inode = (int)syscall(SYS_openat2, folder, *path ? path : ".", &how, sizeof how);
    if (inode >= 0)
        return inode;
    if (errno == ELOOP || errno == ENOTDIR)
        return -ENOENT;
    return errno == EXDEV ? -ENOTSUP : -errno;
}

/* The handles of ext4, XFS and F2FS all end in it, and unlike the ioctl need no open file. */
static uint32_t generation_of(int inode)
{
    union {
        struct file_handle handle;
        char room[sizeof(struct file_handle) + MAX_HANDLE_SZ];
    } got = {.handle.handle_bytes = MAX_HANDLE_SZ};
    uint32_t generation = 0;
    int mount;
    if (name_to_handle_at(inode, "", &got.handle, &mount, AT_EMPTY_PATH) == 0 &&
        got.handle.handle_bytes >= sizeof generation)
        memcpy(&generation, got.handle.f_handle + got.handle.handle_bytes - sizeof generation,
               sizeof generation);
    return generation;
}

int inode_status(int inode, struct file_status *status)
{
    struct stat got;
    *status = (struct file_status){0};
    if (fstat(inode, &got))
        return -errno;
    *status = (struct file_status){.id = got.st_ino,
                                   .generation = generation_of(inode),
                                   .mode = got.st_mode,
                                   .uid = got.st_uid,
                                   .gid = got.st_gid,
                                   .links = (uint32_t)got.st_nlink,
                                   .device = (uint32_t)got.st_rdev,
                                   .size = (uint64_t)got.st_size,
                                   .allocated = (uint64_t)got.st_blocks * S_BLKSIZE,
                                   .modified = got.st_mtim,
                                   .accessed = got.st_atim,
                                   .changed = got.st_ctim};
    return 0;
}

int inode_status_at(int folder, const char *path, struct file_status *status)
{
    AUTO_CLOSE const int inode = inode_find(folder, path);
    *status = (struct file_status){0};
    return inode < 0 ? inode : inode_status(inode, status);
}

int inode_open(int inode, int flags)
{
    struct stat status;
    if (fstat(inode, &status))
        return -errno;
    if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))
        return -ENOTSUP;
    const int file = open(inode_path(inode).text, flags | O_NOATIME | O_CLOEXEC);
    return file < 0 ? -errno : file;
}

int inode_attributes(int inode, attribute_visitor *visit, void *context)
{
    const struct inode_path path = inode_path(inode);
    char names[XATTR_LIST_MAX], value[XATTR_SIZE_MAX];
    const ssize_t length = listxattr(path.text, names, XATTR_LIST_MAX);
    int error = length < 0 && errno != ENOTSUP ? -errno : 0;
    for (const char *name = names; !error && name - names < length; name += strlen(name) + 1) {
        /* XFS shows each ACL a second time, in its own encoding. */
        if (g_str_has_prefix(name, "trusted.SGI_ACL_"))
            continue;
        const ssize_t size = getxattr(path.text, name, value, XATTR_SIZE_MAX);
        if (size >= 0)
            error = visit(context, name, value, (size_t)size);
        else if (errno != ENODATA)
            error = -errno;
    }
    return error;
}

int inode_get_flags(int inode, struct inode_flags *flags)
{
    struct fsxattr extended;
    uint32_t bits;
    AUTO_CLOSE const int file = inode_open(inode, O_RDONLY | O_NONBLOCK);
    *flags = (struct inode_flags){0};
    if (file < 0)
        return file == -ENOTSUP ? 0 : file;
    if (ioctl(file, FS_IOC_GETFLAGS, &bits) || ioctl(file, FS_IOC_FSGETXATTR, &extended))
        return errno == ENOTTY ? 0 : -errno;
    *flags = (struct inode_flags){bits & SETTABLE_FLAGS, extended.fsx_projid};
    return 0;
}

static int set_project(int file, uint32_t project)
{
    struct fsxattr extended;
    if (ioctl(file, FS_IOC_FSGETXATTR, &extended))
        return -errno;
    extended.fsx_projid = project;
    return ioctl(file, FS_IOC_FSSETXATTR, &extended) ? -errno : 0;
}

static int set_bits(int file, uint32_t wanted)
{
    uint32_t bits;
    if (ioctl(file, FS_IOC_GETFLAGS, &bits))
        return -errno;
    bits = (bits & ~SETTABLE_FLAGS) | wanted;
    return ioctl(file, FS_IOC_SETFLAGS, &bits) ? -errno : 0;
}

int inode_set_flags(int inode, struct inode_flags flags)
{
    struct inode_flags now;
    int error = inode_get_flags(inode, &now);
    if (error || (now.bits == flags.bits && now.project == flags.project))
        return error;
    AUTO_CLOSE const int file = inode_open(inode, O_RDONLY | O_NONBLOCK);
    error = file < 0 ? file : now.project != flags.project ? set_project(file, flags.project) : 0;
    return error || now.bits == flags.bits ? error : set_bits(file, flags.bits);
}

/* The kernel then refuses a lease. One that is broken at once sends a signal that is ignored. */
bool inode_is_open_for_writing(int inode)
{
    AUTO_CLOSE const int file = inode_open(inode, O_RDONLY | O_NONBLOCK);
    if (file < 0)
        return file == -EWOULDBLOCK;
    return fcntl(file, F_SETSIG, SIGURG) == 0 && fcntl(file, F_SETLEASE, F_RDLCK) != 0 &&
           errno == EAGAIN;
}

ssize_t read_fully(int file, void *buffer, size_t length, uint64_t offset)
{
    size_t done = 0;
    while (done < length) {
        const ssize_t got =
            pread(file, (char *)buffer + done, length - done, (off_t)(offset + done));
        if (got < 0)
            return -errno;
        if (got == 0)
            break;
        done += (size_t)got;
    }
    return (ssize_t)done;
}

int find_data(int file, uint64_t offset, struct byte_range *data)
{
    const off_t start = lseek(file, (off_t)offset, SEEK_DATA);
    const off_t end = start < 0 ? start : lseek(file, start, SEEK_HOLE);
    *data = (struct byte_range){offset, 0};
    if (end < 0)
        return errno == ENXIO ? 0 : -errno;
    *data = (struct byte_range){(uint64_t)start, (uint64_t)(end - start)};
    return 0;
}
