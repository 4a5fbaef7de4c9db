/* SPDX-License-Identifier: BSD-3-Clause */
/* redoubt guard run */
#include "admin/cli/replica_options.h"
#include "admin/commands/cmd_guard.h"
#include "admin/fileserver/guard/alarm_sender.h"
#include "admin/fileserver/guard/bans.h"
#include "admin/fileserver/guard/decoy_watch.h"
#include "admin/fileserver/guard/identify.h"
#include "common/systemd_notify.h"
#include "common/units.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define TICK_MS 250
#define ALARM_PATIENCE_MS 1000 /* the ban waits no longer for a slow storage host */
#define SAME_CLIENT_MS 10000
#define REARM_MS 60000
#define PRIORITY (-10)

struct guard {
    struct invocation *invocation;
    struct peer_options storage;
    struct alarm_sender *sender;
    struct bans bans;
    bool may_ban;
    struct decoys decoys;
    struct decoy_watch *watch;
    struct stat armed_directory;
    uint64_t rearm_at_ms; /* 0 while all decoys are in place */
    pid_t last_client;
    uint64_t last_trip_ms;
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

static void describe_deed(const struct suspect_client *client, const struct decoy_touch *touch,
                          char *text, size_t size)
{
    const char *user = client->user[0] ? client->user : "(unknown)";
    const char *folder = *touch->decoy->folder == '.' ? "" : touch->decoy->folder;
    int length = client->address[0]
                     ? snprintf(text, size, "SMB user %s at %s", user, client->address)
                     : snprintf(text, size, "process %d (%s) of user %s", (int)client->pid,
                                client->program[0] ? client->program : "ended", user);

    snprintf(text + length, size - length, " %s the decoy %s%s%s", touch->deed, folder,
             *folder ? "/" : "", touch->decoy->name);
    for (; *text; text++)
        if ((unsigned char)*text < ' ')
            *text = '?';
}

static void respond(struct guard *guard, const struct decoy_touch *touch)
{
    struct suspect_client client;
    struct problem problem;
    char deed[800];

    if (touch->pid == guard->last_client && monotonic_ms() < guard->last_trip_ms + SAME_CLIENT_MS)
        return;
    identify_process(touch->pid, &client);
    if (!decoy_touch_is_real(guard->watch, touch))
        return;
    identify_through_samba(guard->bans.configuration, &client);
    describe_deed(&client, touch, deed, sizeof(deed));
    notice("%s", deed);
    alarm_sender_send(guard->sender, deed, ALARM_PATIENCE_MS);
    if (guard->may_ban && client.address[0]) {
        if (bans_add(&guard->bans, client.address, deed, &problem) == 0)
            notice("%s is banned and cut off; `redoubt guard unban` lets it back", client.address);
        else
            notice("cannot ban %s: %s", client.address, problem.text);
    }
    guard->last_client = touch->pid;
    guard->last_trip_ms = monotonic_ms();
    guard->rearm_at_ms = guard->last_trip_ms + REARM_MS;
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
        if (decoy_watch_wait(guard->watch, TICK_MS, &touch))
            respond(guard, &touch);
        else if (was_unmounted(guard))
            status = fail("%s was unmounted; start the guard again once it is attached",
                          guard->decoys.directory);
        else if (guard->rearm_at_ms && monotonic_ms() >= guard->rearm_at_ms)
            status = arm(guard);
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

    guard->sender = alarm_sender_start(&guard->storage);
    if (!guard->sender)
        return fail("out of memory or threads");

    int status = snapshots && pthread_create(&thread, NULL, take_snapshots, guard) != 0
                     ? fail("out of threads")
                     : EXIT_DONE;

    if (status == EXIT_DONE) {
        /* To get a look at a client's process before it has gone. */
        setpriority(PRIO_PROCESS, 0, PRIORITY);
        notify_ready();
        status = watch(guard);
        atomic_store(&guard->leaving, true);
        if (snapshots)
            pthread_join(thread, NULL);
    }
    alarm_sender_stop(guard->sender);
    return status;
}

/* A guard that could raise no alarm or ban nobody should say so now, and not during an attack. */
static int check_ready(struct guard *guard)
{
    uint64_t decoys = option_value(guard->invocation, "decoys", DECOYS_DEFAULT);
    struct problem problem;

    if (decoys < 1 || decoys > DECOYS_MAX)
        return fail_usage(guard->invocation, "--decoys takes a number from 1 to %d", DECOYS_MAX);
    if (geteuid() != 0)
        return fail("watching decoys takes root; run it with sudo");
    if (guard->may_ban && (bans_find(&guard->bans, guard->decoys.directory, &problem) != 0 ||
                           bans_prepare(&guard->bans, &problem) != 0))
        return fail("%s. With --no-ban, the guard only raises the alarm", problem.text);
    if (call_storage(&guard->storage, "alarm.status", NULL, NULL, &problem) != 0)
        return fail("cannot reach the volume: %s", problem.text);
    return EXIT_DONE;
}

static int run_guard(struct invocation *invocation)
{
    struct guard guard = {.invocation = invocation,
                          .bans = {.configuration = option_text(invocation, "smb-conf")},
                          .may_ban = !option_given(invocation, "no-ban"),
                          .decoys = {.directory = invocation->operands[0]}};
    struct words ssh_options = {0};
    int status = storage_from_options(invocation, &guard.storage, &ssh_options);

    catch_interrupts();
    if (status == EXIT_DONE)
        status = check_ready(&guard);
    if (status == EXIT_DONE)
        status = arm(&guard);
    if (status == EXIT_DONE)
        status = stand_guard(&guard);
    decoy_watch_free(guard.watch);
    words_free(&ssh_options);
    return status;
}

static const struct command_option run_options[] = {
    {"decoys", OPTION_NUMBER, "N", "how many decoys to keep (default: 8)"},
    {"no-ban", OPTION_FLAG, NULL, "raise the alarm, but leave the client connected"},
    {"snapshot-every", OPTION_DURATION, "TIME", "also ask for a frozen snapshot this often"},
    {0},
};

static const struct command run_command = {
    .name = "guard run",
    .operands = "DIR [VOL]",
    .group = GROUP_RANSOMWARE,
    .summary = "Plant decoy files in a share, and ban a client that touches one",
    .details = "Run it as root on the file server; it stays in the foreground. DIR is the shared "
               "directory. VOL is the volume's path on this machine, or an ssh:// address whose "
               "forced command is `redoubt remote fileserver VOL`. Writing, renaming or deleting "
               "a decoy raises the alarm; reading one does not.",
    .example = "redoubt guard run /srv/office ssh://redoubt@storage\n"
               "redoubt guard run /srv/office /var/lib/redoubt/office.rdbt --snapshot-every 1h",
    .options = {run_options, smb_conf_options, freeze_options, link_options},
    .run = run_guard,
};
COMMAND(run_command)
