/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/relay/fuse/file_calls.h"

#include "common/bytes.h"

#include <err.h>
#include <errno.h>
#include <glib.h>
#include <linux/falloc.h>
#include <string.h>
#include <unistd.h>

#define REQUESTS_IN_FLIGHT 64
#define FOR_EVER_S 1e9

/* Its address is its inode number. It can outlast the disk, which goes when the file is closed. */
struct file_inode {
    _Atomic uint64_t size;
};

// NOLINTBEGIN(performance-no-int-to-ptr): FUSE keeps numbers
static struct file_inode *inode_of(fuse_ino_t number)
{
    return number == FUSE_ROOT_ID ? NULL : (struct file_inode *)(uintptr_t)number;
}

static struct export_file *disk_of(const struct fuse_file_info *file)
{
    return (struct export_file *)(uintptr_t)file->fh;
}
// NOLINTEND(performance-no-int-to-ptr)

static struct file_inode only_inode;

static const struct relay_directory *directory_of(fuse_req_t request)
{
    return fuse_req_userdata(request);
}

static void call_init(void *context, struct fuse_conn_info *connection)
{
    (void)context;
    connection->max_write = BUFFER_DATA_BYTES;
    connection->max_background = connection->congestion_threshold = REQUESTS_IN_FLIGHT;
}

static struct fuse_entry_param entry_for(const struct file_inode *inode)
{
    const fuse_ino_t number = inode ? (uintptr_t)inode : FUSE_ROOT_ID;
    return (struct fuse_entry_param){.ino = number,
                                     .attr = {.st_ino = number,
                                              .st_mode = inode ? S_IFREG | 0600 : S_IFDIR | 0700,
                                              .st_nlink = 1,
                                              .st_uid = geteuid(),
                                              .st_size = inode ? (off_t)inode->size : 0},
                                     .attr_timeout = FOR_EVER_S};
}

/* The kernel asks at each use of the path, and so learns that the disk has grown. */
static void call_lookup(fuse_req_t request, fuse_ino_t parent, const char *name)
{
    (void)parent;
    if (directory_of(request)->only)
        only_inode.size = export_file_size(directory_of(request)->only);
    const struct fuse_entry_param entry = entry_for(&only_inode);
    if (directory_of(request)->only && strcmp(name, "disk") == 0)
        fuse_reply_entry(request, &entry);
    else
        fuse_reply_err(request, ENOENT);
}

static void call_forget(fuse_req_t request, fuse_ino_t number, uint64_t count)
{
    (void)count; /* a snapshot's file is never looked up, so this is the only call for it */
    if (!directory_of(request)->only)
        g_free(inode_of(number));
    fuse_reply_none(request);
}

static void call_getattr(fuse_req_t request, fuse_ino_t number, struct fuse_file_info *file)
{
    (void)file;
    const struct fuse_entry_param entry = entry_for(inode_of(number));
    fuse_reply_attr(request, &entry.attr, entry.attr_timeout);
}

static void hand_out(struct export_file *disk, struct fuse_file_info *file)
{
    file->fh = (uintptr_t)disk;
    file->direct_io = true;
}

static void call_open(fuse_req_t request, fuse_ino_t number, struct fuse_file_info *file)
{
    (void)number;
    hand_out(directory_of(request)->only, file);
    if (disk_of(file))
        fuse_reply_open(request, file);
    else
        fuse_reply_err(request, EPERM);
}

static int open_snapshot(const struct relay_directory *directory, const char *name,
                         struct export_file **disk)
{
    struct upstream_options options = directory->options;
    options.address.name = name;
    struct problem problem;
    const int error = export_file_open(&options, DISK_SNAPSHOT, disk, &problem);
    if (error)
        warnx("cannot open a snapshot: %s", problem.text);
    return error;
}

static void call_create(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode,
                        struct fuse_file_info *file)
{
    (void)parent, (void)mode;
    const struct relay_directory *directory = directory_of(request);
    struct export_file *disk;
    const int error = directory->only ? -EPERM : open_snapshot(directory, name, &disk);
    if (error) {
        fuse_reply_err(request, -error);
        return;
    }
    struct file_inode *inode = g_new(struct file_inode, 1);
    inode->size = export_file_size(disk);
    const struct fuse_entry_param entry = entry_for(inode);
    hand_out(disk, file);
    if (fuse_reply_create(request, &entry, file) != 0) {
        export_file_close(disk);
        g_free(inode);
    }
}

static void call_release(fuse_req_t request, fuse_ino_t number, struct fuse_file_info *file)
{
    (void)number;
    if (!directory_of(request)->only)
        export_file_close(disk_of(file));
    fuse_reply_err(request, 0);
}

static void call_read(fuse_req_t request, fuse_ino_t number, size_t wanted, off_t offset,
                      struct fuse_file_info *file)
{
    (void)number;
    struct buffers *buffers = directory_of(request)->options.buffers;
    const uint64_t length = min_u64(wanted, excess(export_file_size(disk_of(file)), offset));
    void *data = buffers_take(buffers);
    int error = length > BUFFER_DATA_BYTES ? -EINVAL : 0;
    if (length && !error)
        error = export_file_read(disk_of(file), data, length, offset);
    if (error)
        fuse_reply_err(request, -error);
    else
        fuse_reply_buf(request, data, length);
    buffers_release(buffers, data);
}

static void call_write(fuse_req_t request, fuse_ino_t number, const char *data, size_t length,
                       off_t offset, struct fuse_file_info *file)
{
    (void)number;
    const int error = export_file_write(disk_of(file), data, length, offset);
    if (error)
        fuse_reply_err(request, -error);
    else
        fuse_reply_write(request, length);
}

static void call_fsync(fuse_req_t request, fuse_ino_t number, int data_only,
                       struct fuse_file_info *file)
{
    (void)number, (void)data_only;
    fuse_reply_err(request, -export_file_flush(disk_of(file)));
}

static void call_fallocate(fuse_req_t request, fuse_ino_t number, int mode, off_t offset,
                           off_t length, struct fuse_file_info *file)
{
    (void)number;
    int error = -EOPNOTSUPP;
    if (mode & (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE))
        error = export_file_zero(disk_of(file), length, offset, mode & FALLOC_FL_PUNCH_HOLE);
    fuse_reply_err(request, -error);
}

const struct fuse_lowlevel_ops file_calls = {
    .init = call_init,
    .lookup = call_lookup,
    .forget = call_forget,
    .getattr = call_getattr,
    .open = call_open,
    .create = call_create,
    .release = call_release,
    .read = call_read,
    .write = call_write,
    .fsync = call_fsync,
    .fallocate = call_fallocate,
};
