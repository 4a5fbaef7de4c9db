/* SPDX-License-Identifier: BSD-3-Clause */
/* redoubt guard run */
#include "admin/cli/replica_options.h"
#include "admin/commands/cmd_guard.h"
#include "admin/fileserver/guard/responder.h"
#include "common/systemd_notify.h"
#include "common/units.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define TICK_MS 250
#define REARM_MS 60000

struct guard {
    struct invocation *invocation;
    struct peer_options storage;
    struct responder responder;
    struct decoys decoys;
    struct decoy_watch *watch;
    struct stat armed_directory;
    uint64_t rearm_at_ms; /* 0 while all decoys are in place */
    atomic_bool leaving;
};

/* On a full or read-only volume, the decoys that are there are still worth watching. */
static int arm(struct guard *guard)
{
    size_t wanted = option_value(guard->invocation, "decoys", DECOYS_DEFAULT);
    struct problem problem;

    decoy_watch_free(guard->watch);
    guard->watch = NULL;
    guard->rearm_at_ms = 0;
    if (decoys_find(&guard->decoys, &problem) != 0)
        return fail("%s", problem.text);
    if (decoys_plant(&guard->decoys, wanted, &problem) != 0) {
        if (guard->decoys.count == 0)
            return fail("%s", problem.text);
        notice("%s", problem.text);
        guard->rearm_at_ms = monotonic_ms() + REARM_MS;
    }
    if (decoy_watch_start(&guard->decoys, &guard->watch, &problem) != 0)
        return fail("%s", problem.text);
    stat(guard->decoys.directory, &guard->armed_directory);
    notice("watching %zu decoys in %s", guard->decoys.count, guard->decoys.directory);
    return EXIT_DONE;
}

/* The marks went with the filesystem, and decoys must not be planted in the bare mount point. */
static bool was_unmounted(const struct guard *guard)
{
    struct stat now;

    return stat(guard->decoys.directory, &now) != 0 ||
           now.st_dev != guard->armed_directory.st_dev ||
           now.st_ino != guard->armed_directory.st_ino;
}

static int watch(struct guard *guard)
{
    int status = EXIT_DONE;
    struct decoy_touch touch;

    while (status == EXIT_DONE && !interrupted()) {
        responder_tick(&guard->responder);
        if (decoy_watch_wait(guard->watch, TICK_MS, &touch)) {
            if (responder_answer_decoy(&guard->responder, guard->watch, &touch))
                guard->rearm_at_ms = monotonic_ms() + REARM_MS;
        } else if (was_unmounted(guard)) {
            status = fail("%s was unmounted; start the guard again once it is attached",
                          guard->decoys.directory);
        } else if (guard->rearm_at_ms && monotonic_ms() >= guard->rearm_at_ms) {
            status = arm(guard);
        }
    }
    return status;
}

static void *take_snapshots(void *context)
{
    struct guard *guard = context;
    uint64_t every_ms = option_value(guard->invocation, "snapshot-every", 0);
    uint64_t next_ms = monotonic_ms() + every_ms;
    struct problem problem;

    for (; !atomic_load(&guard->leaving); sleep_ms(TICK_MS)) {
        json_t *result = NULL;

        if (monotonic_ms() < next_ms)
            continue;
        if (snapshot_frozen(guard->invocation, &guard->storage, &result, &problem) != 0)
            notice("%s", problem.text);
        json_decref(result);
        next_ms = monotonic_ms() + every_ms;
    }
    return NULL;
}

static int stand_guard(struct guard *guard)
{
    bool snapshots = option_value(guard->invocation, "snapshot-every", 0) > 0;
    pthread_t thread;

    guard->responder.sender = alarm_sender_start(&guard->storage);
    if (!guard->responder.sender)
        return fail("out of memory or threads");

    int status = snapshots && pthread_create(&thread, NULL, take_snapshots, guard) != 0
                     ? fail("out of threads")
                     : EXIT_DONE;

    if (status == EXIT_DONE) {
        setpriority(PRIO_PROCESS, 0, GUARD_PRIORITY);
        notify_ready();
        status = watch(guard);
        atomic_store(&guard->leaving, true);
        if (snapshots)
            pthread_join(thread, NULL);
    }
    alarm_sender_stop(guard->responder.sender);
    return status;
}

static int check_usage(struct guard *guard)
{
    uint64_t decoys = option_value(guard->invocation, "decoys", DECOYS_DEFAULT);

    if (decoys < 1 || decoys > DECOYS_MAX)
        return fail_usage(guard->invocation, "--decoys takes a number from 1 to %d", DECOYS_MAX);
    return geteuid() == 0 ? EXIT_DONE : fail("watching a share takes root; run it with sudo");
}

/* A guard that could raise no alarm should say so now, and not during an attack. */
static int take_post(struct guard *guard)
{
    struct problem problem;
    int status;

    if (responder_open(&guard->responder, &problem) != 0)
        status = fail("%s", problem.text);
    else if (call_storage(&guard->storage, "alarm.status", NULL, NULL, &problem) != 0)
        status = fail("cannot reach the volume: %s", problem.text);
    else
        status = arm(guard) ?: stand_guard(guard);
    responder_close(&guard->responder);
    return status;
}

static int run_guard(struct invocation *invocation)
{
    struct guard guard = {.invocation = invocation,
                          .responder = {.directory = invocation->operands[0],
                                        .share.configuration = option_text(invocation, "smb-conf"),
                                        .may_ban = !option_given(invocation, "no-ban")},
                          .decoys = {.directory = invocation->operands[0]}};
    struct words ssh_options = {0};
    int status = storage_from_options(invocation, &guard.storage, &ssh_options);

    catch_interrupts();
    if (status == EXIT_DONE)
        status = check_usage(&guard);
    if (status == EXIT_DONE)
        status = take_post(&guard);
    decoy_watch_free(guard.watch);
    words_free(&ssh_options);
    return status;
}

static const struct command_option run_options[] = {
    {"decoys", OPTION_NUMBER, "N", "how many decoys to keep (default: 8)"},
    {"no-ban", OPTION_FLAG, NULL, "name the client, but leave it connected"},
    {"snapshot-every", OPTION_DURATION, "TIME", "also ask for a frozen snapshot this often"},
    {0},
};

static const struct command run_command = {
    .name = "guard run",
    .operands = "DIR [VOL]",
    .group = GROUP_RANSOMWARE,
    .summary = "Watch a share, and ban a client that damages files or touches a decoy",
    .details = "Run it as root on the file server; it stays in the foreground. DIR is the shared "
               "directory. VOL is the volume's path on this machine, or an ssh:// address whose "
               "forced command is `redoubt remote fileserver VOL`. Writing, renaming or deleting "
               "a decoy raises the alarm; reading one does not. At any alarm, the client that "
               "wrote the damaged files is named and banned.",
    .example = "redoubt guard run /srv/office ssh://redoubt@storage\n"
               "redoubt guard run /srv/office /var/lib/redoubt/office.rdbt --snapshot-every 1h",
    .options = {run_options, smb_conf_options, freeze_options, link_options},
    .run = run_guard,
};
COMMAND(run_command)
