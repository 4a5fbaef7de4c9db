/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * redoubt-relay USE URI DIRECTORY PATIENCE-MS
 *
 * The one process between a loop device or tgt and the server. It mounts its filesystem on
 * DIRECTORY/fuse, and ends when that is unmounted or on SIGTERM. USE is "disk", "overlay" or
 * "snapshots". Only `redoubt` starts it.
 */
#include "admin/fileserver/relay/fuse/file_calls.h"
#include "common/files.h"
#include "common/heap_text.h"
#include "common/writeback.h"

#include <err.h>
#include <errno.h>
#include <linux/fuse.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WRITE_HEADER_BYTES (sizeof(struct fuse_in_header) + sizeof(struct fuse_write_in))

static struct relay_directory directory;
static struct fuse_session *fuse;

/* Shared while a request is served, and taken for good before the disk is closed. */
static pthread_rwlock_t serving = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

/* Not libfuse's loop, so that a write arrives in a buffer that the backlog can keep. */
static int serve_request(void)
{
    uint8_t *buffer = buffers_take(directory.options.buffers);
    struct fuse_buf request = {.mem = buffer - WRITE_HEADER_BYTES};
    const ssize_t length =
        read(fuse_session_fd(fuse), request.mem, WRITE_HEADER_BYTES + BUFFER_DATA_BYTES);
    const int error = length < 0 ? -errno : 0;
    if (!error) {
        request.size = length;
        pthread_rwlock_rdlock(&serving);
        fuse_session_process_buf(fuse, &request);
        pthread_rwlock_unlock(&serving);
    }
    buffers_release(directory.options.buffers, buffer);
    return error;
}

static void *serve_requests(void *unused)
{
    int error;
    do
        error = serve_request();
    while (!error || error == -EINTR || error == -ENOENT); /* that: a request was taken back */
    if (error != -ENODEV && error != -ECONNABORTED && error != -EBADF)
        warnx("cannot get the kernel's requests: %s", error_text(error));
    kill(getpid(), SIGTERM);
    return unused;
}

static void open_directory(const char *use)
{
    struct problem problem;
    if (!(directory.options.buffers = buffers_new(&problem)))
        errx(EXIT_FAILURE, "%s", problem.text);
    if (strcmp(use, "snapshots") == 0)
        return;
    directory.options.connections = RELAY_CONNECTIONS;
    if (export_file_open(&directory.options,
                         strcmp(use, "overlay") == 0 ? DISK_WITH_OVERLAY : DISK_AS_IT_IS,
                         &directory.only, &problem))
        errx(EXIT_FAILURE, "%s", problem.text);
}

static int mount_directory(const char *state, struct problem *problem)
{
    AUTO_FREE char *mountpoint = text_format("%s/fuse", state);
    AUTO_FREE char *ready = text_format("%s/relay.ready", state);
    char *words[] = {"redoubt-relay", "-osubtype=redoubt", NULL};
    struct fuse_args arguments = FUSE_ARGS_INIT(2, words);
    fuse = fuse_session_new(&arguments, &file_calls, sizeof file_calls, &directory);
    fuse_opt_free_args(&arguments);
    if (!fuse || fuse_session_mount(fuse, mountpoint) != 0)
        return problem_set(problem, -EIO, "cannot mount FUSE, which this kernel must offer");
    for (unsigned i = 0; i < RELAY_REQUESTS; i++) {
        const int error = -pthread_create(&(pthread_t){0}, NULL, serve_requests, NULL);
        if (error)
            return problem_set(problem, error, "cannot start a thread: %s", error_text(error));
    }
    return file_write(ready, "", 0600, problem);
}

/* Or a request that waits for the server, or for room, would keep us for as long. */
static void stop_waiting(void)
{
    struct board *board = board_open(directory.options.board_file, NULL);
    if (board)
        board->skip_outage = board->skip_full = true;
    board_close(board);
}

int main(int argc, char **argv)
{
    if (argc != 5)
        errx(2, "this program is started by `redoubt attach`");
    AUTO_FREE char *board_file = text_format("%s/board", argv[3]);
    directory.options = (struct upstream_options){.address.uri = argv[2],
                                                  .connections = 1,
                                                  .patience_ms = strtoull(argv[4], NULL, 10),
                                                  .board_file = board_file};
    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGTERM);
    sigaddset(&stops, SIGINT);
    pthread_sigmask(SIG_BLOCK, &stops, NULL);
    (void)signal(SIGPIPE, SIG_IGN);
    writeback_become_flusher();
    writeback_shield_from_oom();

    open_directory(argv[1]);
    struct problem problem;
    const int error = mount_directory(argv[3], &problem);
    if (error)
        warnx("%s", problem.text);
    else
        sigwait(&stops, &(int){0});

    stop_waiting();
    pthread_rwlock_wrlock(&serving);
    export_file_close(directory.only);
    if (fuse)
        fuse_session_unmount(fuse);
    _exit(error ? EXIT_FAILURE : EXIT_SUCCESS); /* the other threads still wait */
}
