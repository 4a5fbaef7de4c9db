/* SPDX-License-Identifier: BSD-3-Clause */
/* Each probe runs in a child, once free and once confined, against what this test sets up. */
#include "snapshotter/files/confine.h"
#include "common/child.h"
#include "tests/lib/tap.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define MEMORY_BYTES ((size_t)256 << 20)
#define ORDINARY_ID 65532

static struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = "socket"};
static int held, pair[2];
static pid_t bystander;

static bool opens(void)
{
    return open("volume", O_RDONLY) >= 0;
}

static bool creates(void)
{
    return creat("new", 0600) >= 0;
}

static bool truncates(void)
{
    return truncate("volume", 1) == 0;
}

static bool renames(void)
{
    return rename("volume", "volume") == 0;
}

static bool connects(void)
{
    return connect(socket(AF_UNIX, SOCK_STREAM, 0), (void *)&address, sizeof(address)) == 0;
}

static bool signals(void)
{
    return kill(bystander, 0) == 0 || tgkill(bystander, bystander, 0) == 0 ||
           fcntl(pair[0], F_SETOWN, bystander) == 0;
}

static bool limits_another(void)
{
    return prlimit(bystander, RLIMIT_CORE, &(struct rlimit){0, 0}, NULL) == 0;
}

static bool traces(void)
{
    return ptrace(PTRACE_SEIZE, bystander, 0, 0) == 0;
}

static bool forks(void)
{
    return fork() >= 0;
}

static bool executes(void)
{
    return execl("/bin/true", "true", NULL) == 0;
}

static bool outlives(void)
{
    return prctl(PR_SET_PDEATHSIG, 0) == 0;
}

static bool maps_too_much(void)
{
    return mmap(NULL, MEMORY_BYTES, PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0) != MAP_FAILED;
}

static bool works(void)
{
    struct pollfd ready = {.fd = pair[1], .events = POLLIN};
    struct stat status;
    char *text = calloc(1, MEMORY_BYTES / 2);
    bool worked = text && pwrite(held, "abc", 3, 0) == 3 && fstat(held, &status) == 0 &&
                  pread(held, text, 3, 0) == 3 && send(pair[0], text, 3, 0) == 3 &&
                  poll(&ready, 1, -1) == 1 && recv(pair[1], text + 3, 3, 0) == 3 &&
                  strcmp(text, "abcabc") == 0 && usleep(1) == 0;

    free(text);
    return worked && geteuid() != 0 && getegid() != 0;
}

static bool exits(void)
{
    exit(0); /* NOLINT(concurrency-mt-unsafe): a sanitizer's work at exit is what is tested */
}

static bool aborts(void)
{
    (void)signal(SIGABRT, SIG_DFL);
    abort();
}

static void confine(void)
{
    if (confine_self(MEMORY_BYTES, NULL) != 0)
        _exit(2);
}

/* 0 if it succeeded, 1 if it did not. */
static int probe(bool (*attempt)(void), bool confined)
{
    pid_t pid = fork();

    if (pid == 0) {
        if (confined)
            confine();
        _exit(!attempt());
    }
    return child_wait(pid, CHILD_FOREVER);
}

static void check_refused(bool (*attempt)(void), const char *what)
{
    tap_is(probe(attempt, true), 1, "confined, it cannot %s", what);
    tap_is(probe(attempt, false), 0, "which it otherwise can");
}

static void check_death_with_parent(void)
{
    int ends[2];
    char byte;

    tap_require(pipe(ends) == 0 && prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);

    pid_t orphan = 0, parent = fork();

    if (parent == 0 && fork() == 0) {
        confine();
        orphan = getpid();
        _exit(write(ends[1], &orphan, sizeof(orphan)) < 0 || sleep(60));
    }
    if (parent == 0)
        _exit(read(pair[1], &byte, 1) != 1);
    tap_require(read(ends[0], &orphan, sizeof(orphan)) > 0 && write(pair[0], "", 1) == 1);
    tap_is(child_wait(parent, CHILD_FOREVER), 0, "when its parent ends");
    tap_is(child_wait(orphan, CHILD_FOREVER), 128 + SIGKILL, "it is killed");
}

/* The harder case: the user owns the files and the processes. */
static void become_owner(void)
{
    char folder[4096];

    snprintf(folder, sizeof(folder), "%s", tap_scratch("own"));
    tap_require(mkdir(folder, 0700) == 0 && chdir(folder) == 0);
    if (geteuid() != 0)
        return;
    tap_require(chown(".", ORDINARY_ID, ORDINARY_ID) == 0);
    tap_require(chown("..", ORDINARY_ID, ORDINARY_ID) == 0);
    tap_require(setgid(ORDINARY_ID) == 0 && setuid(ORDINARY_ID) == 0);
    tap_require(prctl(PR_SET_DUMPABLE, 1) == 0);
}

static void start_targets(void)
{
    int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    char byte;

    tap_require(creat("volume", 0600) >= 0);
    tap_require(bind(listener, (void *)&address, sizeof(address)) == 0 && listen(listener, 4) == 0);
    bystander = fork();
    if (bystander == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        prctl(PR_SET_PTRACER, getppid());
        _exit(write(pair[0], "", 1) != 1 || pause());
    }
    tap_require(bystander > 0 && read(pair[1], &byte, 1) == 1);
}

int main(void)
{
    held = memfd_create("held", 0);
    tap_require(held >= 0 && socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
    tap_is(probe(works, true), 0, "it uses its descriptors, memory and clocks, and is not root");
    tap_is(probe(exits, true), 0, "it can exit");
    tap_is(probe(aborts, true), 128 + SIGABRT, "and abort");
    check_death_with_parent();

    become_owner();
    start_targets();
    tap_is(probe(works, true), 0, "an ordinary user's process works too");
    check_refused(opens, "open its user's file");
    check_refused(creates, "create one");
    check_refused(truncates, "truncate one");
    check_refused(renames, "rename one");
    check_refused(connects, "connect to its user's socket");
    check_refused(signals, "signal its user's process");
    check_refused(limits_another, "set that one's limits");
    check_refused(traces, "trace it");
    check_refused(forks, "fork");
    check_refused(executes, "run a program");
    check_refused(outlives, "arrange to outlive its parent");
#ifdef __SANITIZE_ADDRESS__
    tap_is(probe(maps_too_much, true), 0, "AddressSanitizer gets all the memory that it wants");
#else
    check_refused(maps_too_much, "exceed its memory");
#endif
    child_stop(bystander, 1000);
    return tap_done();
}
