/* SPDX-License-Identifier: BSD-3-Clause */
#include "bench/command/mounted.h"

#include "bench/command/bench.h"
#include "bench/command/task.h"
#include "common/bytes.h"
#include "common/child.h"
#include "common/files.h"
#include "common/heap_text.h"
#include "common/own_program.h"
#include "common/units.h"
#include "store/api/volume.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define MIB ((uint64_t)1 << 20)
#define FILESYSTEM_SLACK (512 * MIB) /* XFS takes no disk under 300 MiB */
#define EVERY_MIN_MS 1000
#define EVERY_MAX_MS 3600000
#define PERIODS_KEPT 2
#define KEEP_MS_MIN 10000 /* or a busy machine prunes a snapshot before its verdict */
#define JANITOR_ATTEMPTS 10

const struct command_option mounted_options[] = {
    {"filesystem", OPTION_TEXT, "ext4|xfs|f2fs", "what to format the exports with (default: ext4)"},
    {"reference", OPTION_TEXT, BARE_DISK "|" UNENCRYPTED,
     "what to compare with: a loop device, or an attached NBD export (default: " BARE_DISK ")"},
    {"snapshot-every", OPTION_DURATION, "TIME",
     "take snapshots this often and prune them soon (default: as the default policy does)"},
    {"tls", OPTION_FLAG, NULL, "serve the volumes from another network namespace, over TLS"},
    {0},
};

static int choose_reference(const struct invocation *invocation, struct mounted_plan *plan)
{
    const char *name = option_text(invocation, "reference") ?: BARE_DISK;
    plan->bare_reference = strcmp(name, BARE_DISK) == 0;
    plan->tls = option_given(invocation, "tls");
    if (!plan->bare_reference && strcmp(name, UNENCRYPTED) != 0)
        return fail_usage(invocation,
                          "--reference takes " BARE_DISK " or " UNENCRYPTED ", not \"%s\"", name);
    if (plan->tls && !plan->bare_reference)
        return fail_usage(invocation, "--tls compares with the bare disk: leave out --reference");
    return EXIT_DONE;
}

int mounted_plan_from(const struct invocation *invocation, struct mounted_plan *plan)
{
    const char *name = option_text(invocation, "filesystem");
    *plan = (struct mounted_plan){.filesystem = filesystem_named(name ? name : "ext4")};
    if (!plan->filesystem || !plan->filesystem->mkfs)
        return fail_usage(invocation, "--filesystem takes ext4, xfs or f2fs, not \"%s\"", name);
    if (choose_reference(invocation, plan))
        return EXIT_USAGE;
    if (option_given(invocation, "snapshot-every") &&
        bench_bounded(invocation, "snapshot-every", EVERY_MIN_MS, EVERY_MAX_MS,
                      &plan->snapshot_every_ms))
        return EXIT_USAGE;
    if (geteuid() != 0)
        return fail("%s needs root to mount its scratch volumes: run it with sudo",
                    invocation->command->name);
    return EXIT_DONE;
}

const char *mounted_name(const struct mounted_plan *plan, const struct cipher *cipher)
{
    return cipher ? cipher->name : plan->bare_reference ? BARE_DISK : UNENCRYPTED;
}

uint64_t mounted_period_ms(const struct mounted_plan *plan)
{
    return plan->snapshot_every_ms ?: DEFAULT_PERIOD_MS;
}

void mounted_describe(const struct mounted_site *site, json_t *report)
{
    const struct mounted_plan *plan = site->plan;
    json_t *settings = report_settings(report);
    put_text(settings, "reference", mounted_name(plan, NULL));
    put_text(settings, "filesystem", plan->filesystem->name);
    put_text(settings, "driver", site->driver);
    put_real(settings, "snapshot_every_seconds", (double)mounted_period_ms(plan) / 1000);
    put_text(settings, "verdicts_by", site->by_blocks ? "blocks" : "files");
    json_object_set_new(settings, "tls", json_boolean(plan->tls));
    report_method(
        report,
        "Each turn has a new %s on a new image, and only its own processes run. A volume "
        "is served %s, and mounted by `redoubt attach` through %s. The reference is %s.",
        plan->filesystem->name,
        plan->tls ? "from another network namespace, over a veth pair and TLS with a "
                    "pre-shared key"
                  : "on a Unix socket",
        strcmp(site->driver, "nbd") ? "FUSE and a loop device" : "the kernel's nbd driver",
        plan->bare_reference ? "the bare disk: a loop device with direct I/O over a sparse file, "
                               "formatted and mounted with the same options"
                             : "nbdkit's file plugin on a sparse file, attached in the same way");
    report_method(report,
                  "A volume has %s: a snapshot every %s, and detection. Each turn was checked for "
                  "snapshots and verdicts. The reference has none.",
                  plan->snapshot_every_ms
                      ? "the default policy with one schedule, which soon prunes"
                      : "the default policy",
                  format_duration(mounted_period_ms(plan)).text);
}

struct server_spec mounted_spec(const struct cipher *cipher, uint64_t bytes, uint64_t history)
{
    uint64_t size = (bytes + bytes / 4 + FILESYSTEM_SLACK) / MIB * MIB;
    uint64_t capacity = max_u64(volume_default_capacity(size), (size + history) / MIB * MIB);
    return (struct server_spec){.cipher = cipher, .size = size, .capacity = capacity};
}

/* Otherwise an indexer, or a container that starts meanwhile, could keep a mount busy. */
static int isolate_mounts(struct problem *problem)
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

int mounted_site_open(struct mounted_site *site, const struct mounted_plan *plan,
                      const struct scratch *scratch, struct problem *problem)
{
    *site = (struct mounted_site){.plan = plan, .scratch = scratch};
    int error = isolate_mounts(problem);
    return error || !plan->tls ? error : network_open_pair(&site->storage, problem);
}

void mounted_site_close(struct mounted_site *site)
{
    network_close(&site->storage);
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

static int write_policy(const char *path, uint64_t every_ms, struct problem *problem)
{
    const double every = (double)every_ms / 1000;
    const double keep = (double)max_u64(PERIODS_KEPT * every_ms, KEEP_MS_MIN) / 1000;
    AUTO_FREE char *text =
        text_format("[schedule bench]\nevery = %.3fs\nkeep = %.3fs\n", every, keep);
    return file_write(path, text, 0600, problem);
}

static int start_export(struct mounted *mounted, struct server_spec spec, struct problem *problem)
{
    const struct mounted_site *site = mounted->site;
    const uint64_t every_ms = site->plan->snapshot_every_ms;
    AUTO_FREE char *policy = text_format("%s/policy", site->scratch->run);
    spec.policy = every_ms ? policy : "default";
    spec.network = site->plan->tls ? &site->storage : NULL;
    int error = every_ms ? write_policy(policy, every_ms, problem) : 0;
    if (!error)
        error = server_start(&mounted->server, site->scratch, &spec, problem);
    return error ? error : start_janitor(mounted, problem);
}

/* As a program of its own, so that we do not inherit its standing with the memory manager. */
static int attach_export(struct mounted *mounted, struct problem *problem)
{
    const struct mounted_plan *plan = mounted->site->plan;
    struct words argv = {0};
    /* Should a server die, the benchmark is to fail rather than wait. */
    words_add_all(&argv, WORDS(own_program(), "attach", mounted->server.uri, mounted->mountpoint,
                               "--reconnect", "1s"));
    if (!mounted->formatted)
        words_add_all(&argv, WORDS("--mkfs", plan->filesystem->name));
    if (plan->tls) /* older kernels connect nbd devices only from the host's network */
        words_add_all(&argv, WORDS("--driver", "fuse"));
    int error = task_chore(argv.list, problem);
    words_free(&argv);
    if (error)
        return error;
    mounted->formatted = true;
    AUTO_FREE char *source = mounted_at(mounted->mountpoint);
    mounted->site->driver = strstr(source, "nbd") ? "nbd" : "fuse";
    return 0;
}

static int attach(struct mounted *mounted, struct problem *problem)
{
    int error = mounted->disk.image
                    ? bare_disk_mount(&mounted->disk, mounted->site->plan->filesystem,
                                      mounted->mountpoint, problem)
                    : attach_export(mounted, problem);
    mounted->attached = !error;
    return error;
}

static int detach(struct mounted *mounted, struct problem *problem)
{
    if (!mounted->attached)
        return 0;
    int error = mounted->disk.image
                    ? bare_disk_unmount(mounted->mountpoint, problem)
                    : task_chore(WORDS(own_program(), "detach", mounted->mountpoint), problem);
    mounted->attached = error != 0;
    return error;
}

int mounted_open(struct mounted *mounted, struct mounted_site *site, struct server_spec spec,
                 struct problem *problem)
{
    const struct mounted_plan *plan = site->plan;
    *mounted = (struct mounted){
        .site = site, .name = mounted_name(plan, spec.cipher), .is_volume = spec.cipher != NULL};
    mounted->mountpoint = text_format("%s/%s", site->scratch->run, mounted->name);
    int error =
        !mounted->is_volume && plan->bare_reference
            ? bare_disk_open(&mounted->disk, site->scratch, spec.size, plan->filesystem, problem)
            : start_export(mounted, spec, problem);
    if (!error)
        error = attach(mounted, problem);
    if (!error && mounted->is_volume)
        error = protection_take_baseline(&mounted->server, problem);
    return error;
}

void mounted_close(struct mounted *mounted)
{
    struct problem problem;
    if (detach(mounted, &problem))
        notice("%s", problem.text); /* the janitor tries again */
    else if (mounted->janitor && kill(mounted->janitor, SIGKILL) == 0)
        (void)child_wait(mounted->janitor, CHILD_FOREVER);
    server_stop(&mounted->server);
    bare_disk_close(&mounted->disk);
    free(mounted->mountpoint);
    *mounted = (struct mounted){0};
}

int mounted_remount(struct mounted *mounted, struct problem *problem)
{
    int error = detach(mounted, problem);
    return error ? error : attach(mounted, problem);
}

static int on_path(const char *path, int (*action)(int fd), const char *verb,
                   struct problem *problem)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    int error = fd < 0 || action(fd) ? -errno : 0;
    if (fd >= 0)
        close(fd);
    return error ? problem_set(problem, error, "cannot %s %s: %s", verb, path, error_text(error))
                 : 0;
}

int sync_filesystem(const char *directory, struct problem *problem)
{
    return on_path(directory, syncfs, "sync", problem);
}

/* The kernel drops only clean pages. */
static int sync_and_evict(int fd)
{
    if (fdatasync(fd))
        return -1;
    errno = posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
    return errno;
}

int mounted_evict(const struct mounted *mounted, struct problem *problem)
{
    return on_path(mounted->disk.image ?: mounted->server.image, sync_and_evict,
                   "drop the cache of", problem);
}

int mounted_settle(const struct mounted *mounted, struct problem *problem)
{
    if (!mounted->is_volume)
        return 0;
    return protection_settle(&mounted->server, mounted_period_ms(mounted->site->plan), problem);
}

int mounted_count(const struct mounted *mounted, struct protection_tally *tally,
                  struct problem *problem)
{
    *tally = (struct protection_tally){0};
    if (!mounted->is_volume)
        return 0;
    int error = protection_count(&mounted->server, tally, problem);
    if (error)
        return error;
    mounted->site->by_blocks = tally->by_blocks;
    if (!tally->verdicts)
        error = problem_set(problem, -EPROTO, "no snapshot of what was written has a verdict");
    else if (tally->by_blocks && strcmp(mounted->site->plan->filesystem->name, "ext4") == 0)
        error = problem_set(problem, -EPROTO, "verdicts went by blocks, not by files");
    return error ? server_blame(&mounted->server, error, problem) : 0;
}

int mounted_blame(const struct mounted *mounted, int error, struct problem *problem)
{
    siginfo_t ended = {0};
    if (mounted->server.pid)
        (void)waitid(P_PID, (id_t)mounted->server.pid, &ended, WEXITED | WNOHANG | WNOWAIT);
    if (ended.si_pid)
        return server_blame(&mounted->server, error, problem);
    const struct problem cause = *problem;
    return problem_set(problem, error, "with %s, %s", mounted->name, cause.text);
}
