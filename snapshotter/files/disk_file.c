/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/files/disk_file.h"

#include "common/bytes.h"

#define FUSE_USE_VERSION 35
#include <errno.h>
#include <fcntl.h>
#include <fuse_lowlevel.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#define STOP_CHECK_MS 50

struct disk_file {
    struct contents *clone;
    struct partition part;
    uid_t owner;
    char path[32];
    struct fuse_session *session;
    bool mounted, serving;
    pthread_t thread;
    atomic_bool stopping;
    int error;
    struct problem problem;
    uint8_t buffer[READER_BYTES_MAX];
};

static void write_setting(const char *path, const char *format, unsigned id)
{
    FILE *file = fopen(path, "we");

    if (!file)
        return;
    fprintf(file, format, id, id);
    fclose(file);
}

void disk_file_prepare(void)
{
    uid_t user = geteuid();
    gid_t group = getegid();

    /* Root needs none, and a namespace can keep an attached volume mounted after its detach. */
    if (user == 0 || unshare(CLONE_NEWNS | CLONE_NEWUSER) != 0)
        return;
    write_setting("/proc/self/setgroups", "deny", 0);
    write_setting("/proc/self/uid_map", "%u %u 1", user);
    write_setting("/proc/self/gid_map", "%u %u 1", group);
}

static void get_attributes(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *info)
{
    const struct disk_file *file = fuse_req_userdata(request);
    struct stat status = {.st_ino = inode,
                          .st_mode = S_IFREG | 0600,
                          .st_nlink = 1,
                          .st_uid = file->owner,
                          .st_gid = getegid(),
                          .st_size = (off_t)file->part.length};

    (void)info;
    fuse_reply_attr(request, &status, 3600);
}

static size_t clamp(const struct disk_file *file, size_t length, off_t offset)
{
    return min_u64(min_u64(length, READER_BYTES_MAX), excess(file->part.length, offset));
}

static void read_file(fuse_req_t request, fuse_ino_t inode, size_t length, off_t offset,
                      struct fuse_file_info *info)
{
    struct disk_file *file = fuse_req_userdata(request);

    (void)inode, (void)info;
    length = clamp(file, length, offset);
    if (!file->error)
        file->error = file->clone->reader.read(file->clone, file->buffer, length,
                                               file->part.offset + offset, &file->problem);
    if (file->error)
        fuse_reply_err(request, EIO);
    else
        fuse_reply_buf(request, (const char *)file->buffer, length);
}

static void write_file(fuse_req_t request, fuse_ino_t inode, const char *data, size_t length,
                       off_t offset, struct fuse_file_info *info)
{
    struct disk_file *file = fuse_req_userdata(request);

    (void)inode, (void)info;
    length = clamp(file, length, offset);
    if (!file->error && length > 0)
        file->error =
            contents_write(file->clone, data, length, file->part.offset + offset, &file->problem);
    if (file->error || length == 0)
        fuse_reply_err(request, EIO);
    else
        fuse_reply_write(request, length);
}

static void limit_requests(void *context, struct fuse_conn_info *connection)
{
    (void)context;
    connection->max_read = READER_BYTES_MAX;
    connection->max_write = READER_BYTES_MAX;
}

static void *serve(void *context)
{
    struct disk_file *file = context;
    struct pollfd device = {.fd = fuse_session_fd(file->session), .events = POLLIN};
    struct fuse_buf message = {0};

    fcntl(device.fd, F_SETFL, O_NONBLOCK);
    while (!atomic_load(&file->stopping) && !fuse_session_exited(file->session))
        if (poll(&device, 1, STOP_CHECK_MS) > 0 &&
            fuse_session_receive_buf(file->session, &message) > 0)
            fuse_session_process_buf(file->session, &message);
    free(message.mem);
    return NULL;
}

static void start_session(struct disk_file *file)
{
    static const struct fuse_lowlevel_ops operations = {
        .init = limit_requests, .getattr = get_attributes, .read = read_file, .write = write_file};
    char options[80];
    char *words[] = {"redoubt", options, NULL};
    struct fuse_args arguments = FUSE_ARGS_INIT(2, words);

    snprintf(options, sizeof(options), "-odefault_permissions,max_read=%zu%s", READER_BYTES_MAX,
             file->owner == geteuid() ? "" : ",allow_other");
    file->session = fuse_session_new(&arguments, &operations, sizeof(operations), file);
    fuse_opt_free_args(&arguments);
    file->mounted = file->session && fuse_session_mount(file->session, file->path) == 0;
    file->serving = file->mounted && pthread_create(&file->thread, NULL, serve, file) == 0;
}

int disk_file_open(struct contents *clone, struct partition part, uid_t owner,
                   struct disk_file **opened, struct problem *problem)
{
    struct disk_file *file = calloc(1, sizeof(*file));

    if (!file)
        return problem_set(problem, -ENOMEM, "out of memory");
    file->clone = clone;
    file->part = part;
    file->owner = owner;
    /* Not $TMPDIR, which `owner` may be unable to reach. It is only a mount point. */
    snprintf(file->path, sizeof(file->path), "/tmp/redoubt-disk.XXXXXX");

    int mount_point = mkstemp(file->path);

    if (mount_point >= 0) {
        close(mount_point);
        start_session(file);
    }
    if (file->serving) {
        *opened = file;
        return 0;
    }
    disk_file_close(file, NULL);
    return problem_set(
        problem, -EPERM,
        "cannot mount a file in /tmp with FUSE; validation needs access to /dev/fuse");
}

const char *disk_file_path(const struct disk_file *file)
{
    return file->path;
}

int disk_file_close(struct disk_file *file, struct problem *problem)
{
    atomic_store(&file->stopping, true);
    if (file->serving)
        pthread_join(file->thread, NULL);
    if (file->mounted)
        fuse_session_unmount(file->session);
    if (file->session)
        fuse_session_destroy(file->session);
    unlink(file->path);

    int error = file->error ? problem_set(problem, file->error, "%s", file->problem.text) : 0;

    free(file);
    return error;
}
