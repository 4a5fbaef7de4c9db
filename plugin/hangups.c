/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * When a connection fails, nbdkit 1.32.5 shuts its socket down and forgets it. Each thread that was
 * waiting its turn to reply then fails an assertion, which ends the server for every volume. The
 * plugin API has no say in any of that, so two of nbdkit's calls to the C library are replaced.
 */
#include "hangups.h"

#include "common/units.h"
#include "imports.h"
#include "nbdkit_api.h"

#include <dlfcn.h>
#include <errno.h>
#include <sys/socket.h>

#define LAST_REPLIES_MS 250

/* A reply that cannot be sent is dropped. nbdkit meets the end of the connection when it reads. */
static ssize_t send_or_drop(int fd, const void *data, size_t length, int flags)
{
    const ssize_t sent = send(fd, data, length, flags);
    if (sent >= 0 || errno == EINTR || errno == EAGAIN)
        return sent;
    (void)shutdown(fd, SHUT_RDWR);
    return (ssize_t)length;
}

/*
 * For a failed read. nbdkit's lock lets no further reply begin during this call, and those under
 * way can no longer block. Nothing tells when they are through, so they are given ample time.
 */
static int shut_down_after_replies(int fd, int how)
{
    const int result = shutdown(fd, how);
    sleep_ms(LAST_REPLIES_MS);
    return result;
}

void hangups_guard(void)
{
    if (dlsym(RTLD_DEFAULT, "nbdkit_disconnect")) /* came with the fix, in 1.34 */
        return;
    if (!imports_redirect("send", (any_function *)send_or_drop) ||
        !imports_redirect("shutdown", (any_function *)shut_down_after_replies))
        nbdkit_error("warning: a client that hangs up may end this nbdkit; use 1.34 or later");
}
