/* SPDX-License-Identifier: BSD-3-Clause */
/* The fileserver role, given every operation and then a flood, on a real server. */
#include "common/child.h"
#include "common/members.h"
#include "common/units.h"
#include "snapshotter/snapshot_list.h"
#include "tests/lib/tap.h"
#include "volume/alarm_state.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#define FLOODERS 4
#define FLOOD_ROUNDS 150
#define QUOTA 5

static const char *volume;
static atomic_int granted, refused, alarms;

static struct control *connect_as(enum role role)
{
    return control_new(volume, &(struct control_options){.role = role, .served_only = true});
}

static pid_t start_server(void)
{
    const char *key = tap_scratch("key");
    int file = open(key, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    struct problem problem;
    pid_t server;

    tap_require(dprintf(file, "a passphrase for tests\n") > 0 && close(file) == 0);
    volume = tap_scratch("office.rdbt");
    tap_require(child_run(WORDS("redoubt", "create", volume, "--size", "16M", "--key-file", key,
                                "--kdf-memory", "8M", "--kdf-time", "0.01s"),
                          NULL, &problem) == 0);
    tap_require(child_start(WORDS("redoubt", "serve", volume, "--key-file", key, "--unix",
                                  tap_scratch("socket")),
                            &(struct child_options){.output = CHILD_NULL, .orphan_signal = SIGTERM},
                            &server, &problem) == 0);
    for (int tries = 0; tries < 1800 && !control_is_served(volume); tries++)
        sleep_ms(50);
    return server;
}

static void try_every_operation(void)
{
    struct control *control = connect_as(ROLE_FILESERVER);
    const struct operation *operation;
    struct problem problem;
    char allowed[512] = "";

    for (size_t i = 0; (operation = operation_at(i)) != NULL; i++) {
        struct control_request request = {.operation = operation->name,
                                          .arguments = json_pack("{s:s}", "name", "unlocked"),
                                          .stream = open("/dev/null", O_RDWR | O_CLOEXEC)};

        if (control_send(control, &request, NULL, &problem) != -EACCES)
            snprintf(allowed + strlen(allowed), sizeof(allowed) - strlen(allowed), "%s ",
                     operation->name);
        close(request.stream);
    }
    tap_ok(strcmp(allowed, "status alarm.status alarm.raise snapshot.request ") == 0,
           "of all operations, the role may call only these: %s", allowed);
    tap_is(control_call(control, "alarm.raise",
                        json_pack("{s:s, s:s}", "reason", "x", "first_suspect", "unlocked"), NULL,
                        &problem),
           -EACCES, "it cannot cast doubt on an older snapshot");

    json_t *reply = NULL;

    tap_require(control_call(control, "alarm.raise",
                             json_pack("{s:s, s:b}", "reason", "late", "only_if_active", true),
                             &reply, &problem) == 0);
    tap_ok(!member_flag(json_object_get(reply, "alarm"), "active"),
           "a finding that comes after an alarm's end raises no new one");
    json_decref(reply);
    control_close(control, NULL);
}

/* Too long, and the limit falls inside one of its characters. */
static json_t *long_reason(int number)
{
    char text[400];
    size_t length = snprintf(text, sizeof(text), "%03d ", number);

    for (; length + 3 <= sizeof(text); length += 2)
        memcpy(text + length, "\u00e9", 3);
    return json_string(text);
}

static void *flood(void *unused)
{
    struct control *control = connect_as(ROLE_FILESERVER);
    struct problem problem;

    for (int round = 0; round < FLOOD_ROUNDS; round++) {
        int error = control_call(control, "snapshot.request", NULL, NULL, &problem);

        granted += error == 0;
        refused += error == -EDQUOT;
        alarms +=
            control_call(control, "alarm.raise", json_pack("{s:o}", "reason", long_reason(round)),
                         NULL, &problem) == 0;
    }
    control_close(control, NULL);
    return unused;
}

static void check_aftermath(struct control *admin, const struct snapshot_list *before)
{
    struct snapshot_list after = {0};
    struct problem problem;
    json_t *reply = NULL;
    size_t intact = 0;

    tap_require(snapshot_list_load(admin, 0, &after, &problem) == 0);
    tap_require(control_call(admin, "alarm.status", NULL, &reply, &problem) == 0);
    for (const struct listed_snapshot *old = before->entries; old < before->entries + before->count;
         old++) {
        const struct listed_snapshot *now = snapshot_list_find(&after, old->generation);

        intact +=
            now && now->locked_until_ms >= old->locked_until_ms && now->verdict == old->verdict;
    }
    tap_is(intact, 2, "no snapshot is lost, doubted or less locked");
    tap_is(granted, QUOTA, "a flood gets the quota of snapshots");
    tap_is(refused, FLOODERS * FLOOD_ROUNDS - QUOTA, "and a refusal for all the rest");
    tap_is(alarms, FLOODERS * FLOOD_ROUNDS, "every alarm is accepted");
    tap_is(after.count, before->count + QUOTA + 1, "but only the first takes a snapshot");

    const json_t *alarm = json_object_get(reply, "alarm");

    tap_is(member_number(alarm, "count"), 1, "they count as one");
    tap_ok(member_number(json_object_get(alarm, "latest"), "serial") <= 8,
           "with a few reports for the hook");
    tap_ok(strlen(member_text(alarm, "reason")) > 150, "a long reason is cut between characters");
    tap_is(
        control_call(admin, "watch.prune", json_pack("{s:s}", "name", "unlocked"), NULL, &problem),
        -EBUSY, "the server itself refuses pruning meanwhile");
    tap_is(
        control_call(admin, "snapshot.create", json_pack("{s:s}", "name", "later"), NULL, &problem),
        0, "and the admin's snapshots are outside the quota");
    json_decref(reply);
    snapshot_list_free(&after);
}

int main(void)
{
    pid_t server = start_server();
    struct control *admin = connect_as(ROLE_ADMIN);
    struct snapshot_list before = {0};
    struct problem problem;
    pthread_t threads[FLOODERS];

    signal(SIGPIPE, SIG_IGN);
    tap_require(control_call(admin, "watch.remember", json_pack("{s:i}", "fileserver_quota", QUOTA),
                             NULL, &problem) == 0);
    tap_require(control_call(admin, "snapshot.create", json_pack("{s:s}", "name", "unlocked"), NULL,
                             &problem) == 0);
    tap_require(control_call(admin, "snapshot.create",
                             json_pack("{s:s, s:I}", "name", "locked", "lock_ms",
                                       (json_int_t)(2 * ALARM_LOCK_DEFAULT_MS)),
                             NULL, &problem) == 0);
    tap_require(snapshot_list_load(admin, 0, &before, &problem) == 0);
    try_every_operation();
    /* Straight after the newest snapshot, which it must not take for a later one. */
    tap_require(control_call(admin, "alarm.raise", json_pack("{s:o}", "reason", long_reason(-1)),
                             NULL, &problem) == 0);
    for (int i = 0; i < FLOODERS; i++)
        tap_require(pthread_create(&threads[i], NULL, flood, NULL) == 0);
    for (int i = 0; i < FLOODERS; i++)
        pthread_join(threads[i], NULL);
    check_aftermath(admin, &before);
    snapshot_list_free(&before);
    control_close(admin, NULL);
    tap_is(child_stop(server, 90000), 0, "the server is none the worse");
    return tap_done();
}
