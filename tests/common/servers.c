/* SPDX-License-Identifier: BSD-3-Clause */
/* Unix sockets, waiting for a server, and Samba's tools. */
#include "common/child.h"
#include "common/files.h"
#include "common/heap_text.h"
#include "common/samba_tools.h"
#include "common/unix_socket.h"
#include "tests/lib/tap.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#define PATIENCE_MS 60000

static void test_sockets(void)
{
    char path[UNIX_PATH_BYTES_MAX + 2] = "";
    memset(path, 's', UNIX_PATH_BYTES_MAX);
    tap_is(unix_connect(path, SOCK_STREAM), -ENOENT, "no socket yet");
    const int listener = unix_listen(path), client = unix_connect(path, SOCK_STREAM);
    tap_ok(listener >= 0 && client >= 0, "the longest path works");
    path[UNIX_PATH_BYTES_MAX] = 's';
    tap_is(unix_connect(path, SOCK_STREAM), -ENAMETOOLONG, "a longer one is not cut to fit");
    tap_is(unix_listen(path), -ENAMETOOLONG, "nor to listen on");
    close(client);
    close(listener);
}

static int is_ready(void *path)
{
    return access(path, F_OK) == 0;
}

static int gives_up(void *unused)
{
    (void)unused;
    return -EPROTO;
}

static bool always(void)
{
    return true;
}

static pid_t start(const char *script, bool logs_output)
{
    pid_t pid;
    const struct child_server server = {.log = "log", .logs_output = logs_output};
    tap_require(child_start_server(WORDS("sh", "-c", script), &server, &pid, NULL) == 0);
    return pid;
}

static void test_waiting(void)
{
    struct problem problem;
    struct child_goal goal = {.reached = is_ready,
                              .context = "ready",
                              .poll_ms = 5,
                              .limit_ms = PATIENCE_MS,
                              .ended = "ended",
                              .late = "late"};
    pid_t pid = start("echo out; echo errors >&2", false);
    tap_is(child_await(&pid, &goal, &problem), -ECHILD, "a server that ends is noticed");
    tap_ok(pid == 0 && !strcmp(problem.text, "ended"), "and forgotten");

    pid = start("echo more; : >ready; exec sleep 600", true);
    tap_is(child_await(&pid, &goal, &problem), 0, "one that gets ready is waited for");
    AUTO_FREE char *log = NULL;
    tap_ok(!file_read("log", &log, NULL) && !strcmp(log, "errors\nmore\n"), "both are in the log");

    goal.context = "never";
    goal.limit_ms = 20;
    tap_is(child_await(&pid, &goal, &problem), -ETIMEDOUT, "the wait has a limit");
    goal.interrupted = always;
    tap_is(child_await(&pid, &goal, &problem), -EINTR, "can be interrupted");
    goal.reached = gives_up;
    tap_is(child_await(&pid, &goal, &problem), -EPROTO, "and ends if the condition fails");
    tap_is(child_stop(pid, PATIENCE_MS), 128 + SIGTERM, "the server ran on through all that");
}

static void test_samba(void)
{
    AUTO_FREE char *output = NULL;
    AUTO_FREE char *settings =
        text_format("[global]\nworkgroup = OURS\nprivate dir = %1$s\n"
                    "lock directory = %1$s\nstate directory = %1$s\ncache directory = %1$s\n"
                    "pid directory = %1$s\n",
                    tap_scratch("."));
    struct problem problem;
    tap_require(file_write("our.conf", settings, 0600, NULL) == 0);
    tap_ok(samba_run("our.conf", WORDS("testparm", "-s", "--parameter-name=workgroup"),
                     &(struct child_job){.output = &output}, NULL) == 0 &&
               !strcmp(output, "OURS\n"),
           "testparm reads the given settings");
    tap_is(samba_run("absent.conf", WORDS("testparm", "-s"), NULL, NULL), -EIO, "or fails");
    tap_is(samba_tell("our.conf", "ping", NULL, PATIENCE_MS, &problem), -EIO,
           "a message needs a running smbd");
    tap_ok(strstr(problem.text, "'smbd'") != NULL, "and smbcontrol looked for one");
}

int main(void)
{
    tap_require(chdir(tap_scratch(".")) == 0);
    test_sockets();
    test_waiting();
    test_samba();
    return tap_done();
}
