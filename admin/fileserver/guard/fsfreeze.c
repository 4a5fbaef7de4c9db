/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/guard/fsfreeze.h"

#include "common/child.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/fs.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

/*
 * It freezes too, so there is no moment at which the filesystem is frozen and nobody is bound to
 * thaw it. It prints nothing: the log may be on that filesystem.
 */
static int keep_frozen(int filesystem, int line, uint64_t limit_ms)
{
    struct pollfd caller = {.fd = line, .events = POLLIN};
    sigset_t all;

    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    setsid();

    int error = ioctl(filesystem, FIFREEZE, 0) == 0 ? 0 : -errno;

    send(line, &error, sizeof(error), MSG_NOSIGNAL);
    if (error)
        return 1;

    bool in_time = poll(&caller, 1, limit_ms < INT_MAX ? (int)limit_ms : INT_MAX) > 0;

    return ioctl(filesystem, FITHAW, 0) == 0 && in_time ? 0 : 1;
}

int fsfreeze_begin(struct fsfreeze *freeze, const char *directory, uint64_t limit_ms,
                   struct problem *problem)
{
    int line[2];
    int error = -ECHILD;

    freeze->filesystem = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (freeze->filesystem < 0)
        return problem_set(problem, -errno, "cannot open %s: %s", directory, error_text(-errno));
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, line) != 0) {
        close(freeze->filesystem);
        return problem_set(problem, -EMFILE, "out of file descriptors");
    }
    freeze->line = line[0];
    freeze->thawer = fork();
    if (freeze->thawer == 0) {
        close(line[0]);
        _exit(keep_frozen(freeze->filesystem, line[1], limit_ms));
    }
    close(line[1]);
    while (read(freeze->line, &error, sizeof(error)) < 0 && errno == EINTR)
        continue;
    if (!error)
        return 0;
    fsfreeze_end(freeze, NULL);
    return problem_set(problem, error, "cannot freeze %s: %s", directory,
                       error == -EBUSY ? "it is frozen already" : error_text(error));
}

int fsfreeze_end(struct fsfreeze *freeze, struct problem *problem)
{
    close(freeze->line);

    int status = freeze->thawer > 0 ? child_wait(freeze->thawer, CHILD_FOREVER) : 1;

    if (status > 128) /* killed, so it falls to us */
        ioctl(freeze->filesystem, FITHAW, 0);
    close(freeze->filesystem);
    return status == 0 ? 0
                       : problem_set(problem, -ETIMEDOUT,
                                     "the filesystem was thawed before the snapshot was confirmed, "
                                     "so that may be only crash-consistent; see --freeze-limit");
}
