/* SPDX-License-Identifier: BSD-3-Clause */
#include "bench/command/mounted.h"

#include "admin/cli/remove_tree.h"
#include "bench/command/bench.h"
#include "bench/command/task.h"
#include "common/child.h"
#include "common/files.h"
#include "common/heap_text.h"
#include "common/own_program.h"
#include "common/units.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define MIB ((uint64_t)1 << 20)
#define FILESYSTEM_SLACK (512 * MIB) /* XFS takes no disk under 300 MiB */
#define EVERY_MIN_MS 1000
#define EVERY_MAX_MS 3600000
#define PERIODS_KEPT 2
#define SNAPSHOTS_HELD (PERIODS_KEPT + 2) /* one more at each end of the time that is kept */
#define STOP_GRACE_MS 20000
#define JANITOR_ATTEMPTS 10

const struct command_option mounted_options[] = {
    {"filesystem", OPTION_TEXT, "ext4|xfs|f2fs", "what to format the exports with (default: ext4)"},
    {"snapshot-every", OPTION_DURATION, "TIME",
     "take and prune snapshots of the volumes meanwhile"},
    {0},
};

int mounted_plan_from(const struct invocation *invocation, struct mounted_plan *plan)
{
    const char *name = option_text(invocation, "filesystem");
    *plan = (struct mounted_plan){.filesystem = filesystem_named(name ? name : "ext4")};
    if (!plan->filesystem || !plan->filesystem->mkfs)
        return fail_usage(invocation, "--filesystem takes ext4, xfs or f2fs, not \"%s\"", name);
    if (option_given(invocation, "snapshot-every") &&
        bench_bounded(invocation, "snapshot-every", EVERY_MIN_MS, EVERY_MAX_MS,
                      &plan->snapshot_every_ms))
        return EXIT_USAGE;
    if (geteuid() != 0)
        return fail("%s needs root to mount its scratch volumes: run it with sudo",
                    invocation->command->name);
    return EXIT_DONE;
}

void mounted_describe(const struct mounted_plan *plan, const char *driver, json_t *report)
{
    json_t *settings = report_settings(report);
    put_text(settings, "filesystem", plan->filesystem->name);
    put_text(settings, "driver", driver);
    put_real(settings, "snapshot_every_seconds", (double)plan->snapshot_every_ms / 1000);
    report_method(report,
                  "The reference, \"" UNENCRYPTED
                  "\", is nbdkit's file plugin on a sparse file. It "
                  "and each scratch volume are served on a Unix socket, formatted as %s and "
                  "mounted by `redoubt attach`, through %s.",
                  plan->filesystem->name,
                  strcmp(driver, "nbd") ? "nbdfuse and a loop device" : "the kernel's nbd driver");
    if (plan->snapshot_every_ms)
        report_method(report,
                      "During a volume's turn, the snapshotter takes a snapshot every %s and "
                      "prunes those older than %d periods. Detection is off, since random files "
                      "look like an attack. The reference has no snapshots.",
                      format_duration(plan->snapshot_every_ms).text, PERIODS_KEPT);
}

struct server_spec mounted_spec(const struct mounted_plan *plan, const struct cipher *cipher,
                                uint64_t bytes)
{
    uint64_t size = (bytes + bytes / 4 + FILESYSTEM_SLACK) / MIB * MIB;
    uint64_t history = plan->snapshot_every_ms ? SNAPSHOTS_HELD * bytes / MIB * MIB : 0;
    return (struct server_spec){
        .cipher = cipher, .size = size, .capacity = size + size / 4 + history};
}

/* Otherwise an indexer, or a container that starts meanwhile, could keep a mount busy. */
int mounted_isolate(struct problem *problem)
{
    /* In a chroot, the root is no mount point and refuses; the mounts are then merely visible. */
    if (unshare(CLONE_NEWNS) == 0 &&
        (mount("none", "/", NULL, MS_REC | MS_SLAVE, NULL) == 0 || errno == EINVAL))
        return 0;
    return problem_set(problem, -errno,
                       "cannot make a namespace for the scratch mounts: %s. In a container, this "
                       "takes CAP_SYS_ADMIN",
                       error_text(-errno));
}

/* An attachment outlives whoever made it, and in our namespace no admin would find it. */
static _Noreturn void detach_when_orphaned(pid_t parent, const char *mountpoint)
{
    sigset_t wake;
    sigemptyset(&wake);
    sigaddset(&wake, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &wake, NULL);
    (void)setsid();
    (void)close_range(0, ~0U, 0);
    (void)prctl(PR_SET_PDEATHSIG, SIGUSR1);
    while (getppid() == parent)
        (void)sigwaitinfo(&wake, NULL);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        (void)open("/dev/null", O_RDWR);
    for (int attempt = 0; attempt < JANITOR_ATTEMPTS; attempt++) {
        sleep_ms(1000); /* for a workload to end, or an attach to finish */
        if (task_chore(WORDS(own_program(), "detach", mountpoint), NULL) == 0)
            break;
    }
    _exit(EXIT_DONE);
}

static int start_janitor(struct mounted *mounted, struct problem *problem)
{
    pid_t parent = getpid(), pid = fork();
    if (pid == 0)
        detach_when_orphaned(parent, mounted->mountpoint);
    if (pid < 0)
        return problem_set(problem, -errno, "cannot fork: %s", error_text(-errno));
    mounted->janitor = pid;
    return 0;
}

static int write_policy(struct mounted *mounted, uint64_t every_ms, struct problem *problem)
{
    double every = (double)every_ms / 1000;
    mounted->policy = text_format("%s.policy", mounted->mountpoint);
    AUTO_FREE char *text = text_format("[schedule bench]\nevery = %.3fs\nkeep = %.3fs\n"
                                       "[snapshots]\nonly-if-changed = no\n"
                                       "[detection]\nenabled = no\n"
                                       "[validation]\nevery = never\n"
                                       "[scrub]\nevery = never\n",
                                       every, PERIODS_KEPT * every);
    return file_write(mounted->policy, text, 0600, problem);
}

int mounted_open(struct mounted *mounted, const struct scratch *scratch,
                 const struct mounted_plan *plan, const struct server_spec *spec,
                 struct problem *problem)
{
    *mounted = (struct mounted){.to_make = plan->filesystem};
    int error = server_start(&mounted->server, scratch, spec, problem);
    if (error)
        return error;
    mounted->mountpoint = text_format("%s/%s", scratch->run, mounted->server.name);
    if (spec->cipher && plan->snapshot_every_ms)
        error = write_policy(mounted, plan->snapshot_every_ms, problem);
    return error ? error : start_janitor(mounted, problem);
}

void mounted_close(struct mounted *mounted)
{
    struct problem problem;
    if (mounted->snapshotter)
        (void)child_stop(mounted->snapshotter, STOP_GRACE_MS);
    mounted->snapshotter = 0;
    if (mounted_detach(mounted, &problem))
        notice("%s", problem.text); /* the janitor tries again */
    else if (mounted->janitor && kill(mounted->janitor, SIGKILL) == 0)
        (void)child_wait(mounted->janitor, CHILD_FOREVER);
    mounted->janitor = 0;
    server_stop(&mounted->server);
    text_free(&mounted->mountpoint);
    text_free(&mounted->policy);
}

/* As a program of its own, so that we do not inherit its standing with the memory manager. */
int mounted_attach(struct mounted *mounted, struct problem *problem)
{
    struct words argv = {0};
    words_add_all(&argv, WORDS(own_program(), "attach", mounted->server.uri, mounted->mountpoint,
                               "--reconnect", "1s"));
    if (mounted->to_make)
        words_add_all(&argv, WORDS("--mkfs", mounted->to_make->name));
    int error = task_chore(argv.list, problem);
    words_free(&argv);
    if (error)
        return error;
    mounted->to_make = NULL;
    mounted->attached = true;
    AUTO_FREE char *source = mounted_at(mounted->mountpoint);
    mounted->driver = strstr(source, "nbd") ? "nbd" : "fuse";
    return 0;
}

int mounted_detach(struct mounted *mounted, struct problem *problem)
{
    if (!mounted->attached)
        return 0;
    int error = task_chore(WORDS(own_program(), "detach", mounted->mountpoint), problem);
    mounted->attached = error != 0;
    return error;
}

static int on_filesystem(const char *directory, int (*action)(int fd), const char *verb,
                         struct problem *problem)
{
    int fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int error = fd < 0 || action(fd) ? -errno : 0;
    if (fd >= 0)
        close(fd);
    return error
               ? problem_set(problem, error, "cannot %s %s: %s", verb, directory, error_text(error))
               : 0;
}

int sync_filesystem(const char *directory, struct problem *problem)
{
    return on_filesystem(directory, syncfs, "sync", problem);
}

/* ext4 trims in the background, and drops what is left of that work when it is unmounted. */
static int trim(int fd)
{
    struct fstrim_range everything = {.len = UINT64_MAX};
    return syncfs(fd) || ioctl(fd, FITRIM, &everything);
}

int mounted_discard(const struct mounted *mounted, const char *directory, struct problem *problem)
{
    remove_tree(directory);
    return on_filesystem(mounted->mountpoint, trim, "trim", problem);
}

int mounted_start_snapshots(struct mounted *mounted, struct problem *problem)
{
    if (!mounted->policy)
        return 0;
    return child_start_server(
        WORDS(own_program(), "snapshotter", mounted->server.image, "--policy", mounted->policy),
        &(struct child_server){.log = mounted->server.log}, &mounted->snapshotter, problem);
}

int mounted_stop_snapshots(struct mounted *mounted, struct problem *problem)
{
    pid_t pid = mounted->snapshotter;
    if (!pid)
        return 0;
    mounted->snapshotter = 0;
    if (child_wait(pid, 0) != -ETIMEDOUT)
        return server_blame(&mounted->server,
                            problem_set(problem, -ECHILD, "the snapshotter ended early"), problem);
    (void)child_stop(pid, STOP_GRACE_MS);
    return 0;
}

int mounted_blame(const struct mounted *mounted, int error, struct problem *problem)
{
    siginfo_t ended = {0};
    (void)waitid(P_PID, (id_t)mounted->server.pid, &ended, WEXITED | WNOHANG | WNOWAIT);
    if (ended.si_pid)
        return server_blame(&mounted->server, error, problem);
    const struct problem cause = *problem;
    return problem_set(problem, error, "with %s, %s", mounted->server.name, cause.text);
}
