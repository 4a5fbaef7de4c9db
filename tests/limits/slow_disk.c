/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Preloaded, this makes each read of a volume slow for as long as the file $SLOW_WHILE exists.
 * While $STUCK_WHILE exists none returns, and that file grows by a byte for each that waits.
 */
#include <errno.h>
#include <fcntl.h>
#include <liburing.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))
#define DELAY_US 30000

/* So that all reads come through preadv. */
EXPORTED int io_uring_queue_init(unsigned entries, struct io_uring *ring, unsigned flags)
{
    (void)entries, (void)ring, (void)flags;
    return -ENOSYS;
}

static void wait_while_stuck(void)
{
    const char *flag = getenv("STUCK_WHILE");
    const int fd = flag ? open(flag, O_WRONLY | O_APPEND | O_CLOEXEC) : -1;
    if (fd < 0)
        return;
    if (write(fd, "r", 1) != 1)
        abort();
    close(fd);
    while (access(flag, F_OK) == 0)
        usleep(DELAY_US);
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
EXPORTED ssize_t preadv(int fd, const struct iovec *vectors, int count, off_t offset)
{
    const char *flag = getenv("SLOW_WHILE");
    if (flag && access(flag, F_OK) == 0)
        usleep(DELAY_US);
    wait_while_stuck();
    return syscall(SYS_preadv, fd, vectors, count, offset, 0);
}
