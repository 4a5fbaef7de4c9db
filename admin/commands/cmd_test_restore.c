/* SPDX-License-Identifier: BSD-3-Clause */
/* redoubt test-restore. */
#include "admin/cli/output.h"
#include "admin/cli/replica_options.h"
#include "admin/cli/session.h"
#include "admin/evidence/restore_test.h"
#include "common/heap_text.h"
#include "common/units.h"
#include "control/control_record.h"
#include "volume/describe.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* A quarter of a replica's usual allowance, which leaves room for tests by hand. */
#define SAMPLE_BYTES ((uint64_t)32 << 20)
#define SAMPLE_BYTES_MIN ((uint64_t)1 << 20)
#define SAMPLE_MS (10 * MINUTE_MS)

static void print_files(const json_t *outcome)
{
    printf("%" PRIu64 " files came back and were checked with the key; %" PRIu64
           " of them also open as valid documents\n",
           member_number(outcome, "files"), member_number(outcome, "valid"));
    if (member_number(outcome, "partly_read"))
        printf("large files, of which only pieces were read: %" PRIu64 "\n",
               member_number(outcome, "partly_read"));
    if (member_number(outcome, "local_bytes"))
        printf("%s of the filesystem's journal and tables were read from the volume instead\n",
               format_size(member_number(outcome, "local_bytes")).text);
}

static void print_outcome(const json_t *outcome)
{
    if (!member_flag(outcome, "ok"))
        return;
    if (member_number(outcome, "files"))
        print_files(outcome);
    else
        printf("no files were read, because %s; %" PRIu64
               " blocks came back instead and were checked with the key\n",
               restore_test_excuse(outcome), member_number(outcome, "blocks"));
    if (member_number(outcome, "unreadable"))
        printf("files or folders that the snapshot itself holds in no readable form: %" PRIu64
               "; see `redoubt validate`\n",
               member_number(outcome, "unreadable"));
    printf("restore test passed: %s read from %s (%s)\n",
           format_size(member_number(outcome, "bytes")).text, member_text(outcome, "snapshot"),
           format_time((int64_t)member_number(outcome, "snapshot_time_ms")).text);
}

/* As `replicate` names it. */
static char *name_of(const struct peer_options *replica)
{
    const char *name = replica->address ?: replica->via ?: "";
    char *path = *name && !replica->via ? address_in_full(name) : NULL;
    return path ? path : text_copy(name);
}

/* So that `status` tells of a failure until that replica passes. */
static void remember(struct peer *volume, const struct peer_options *replica, bool ok)
{
    AUTO_FREE char *name = name_of(replica);
    struct problem problem;
    if (peer_call(volume, "restore_test.note",
                  json_pack("{s:o, s:b}", "destination", describe_text(name), "ok", ok), NULL,
                  &problem) != 0)
        notice("`redoubt status` will not show this result: %s", problem.text);
}

static int test_with(struct invocation *invocation, struct peer *volume,
                     const struct peer_options *replica, json_t *outcome, struct problem *problem)
{
    const bool alone = !replica->address && !replica->via;
    struct restore_test test = {
        .volume = volume,
        .replica = alone ? volume : NULL,
        .sample_bytes = option_value(invocation, "sample", SAMPLE_BYTES),
        .limit_ms = option_given(invocation, "sample") ? 0 : SAMPLE_MS,
        .rate = option_value(invocation, "limit", 0),
        .cancelled = replica->control.cancelled,
    };
    catch_interrupts();
    int error = alone ? 0 : peer_open(replica, &test.replica, problem);
    if (!error)
        error = restore_test_run(&test, outcome, problem);
    if (!alone)
        (void)peer_close(test.replica, NULL);
    if (!error || error == -EBADMSG)
        remember(volume, replica, !error);
    return error;
}

static int test_between(struct invocation *invocation, const struct peer_options *replica,
                        json_t *outcome, struct problem *problem)
{
    const struct peer_options options = {.address = invocation->operands[0],
                                         .control = session_options(invocation)};
    struct peer *volume = NULL;
    int error = peer_open(&options, &volume, problem)
                    ?: peer_call(volume, "replica.unlocked", NULL, NULL, problem);
    error = error ? -ENOKEY : test_with(invocation, volume, replica, outcome, problem);
    (void)peer_close(volume, NULL);
    return error;
}

/* An entry has room for only a few details. */
static void record(struct invocation *invocation, const struct peer_options *replica,
                   const json_t *outcome)
{
    AUTO_FREE char *name = name_of(replica);
    const char *destination = replica->address ? name : replica->via ? NULL : "this replica";
    json_t *details =
        json_pack("{s:o}", "destination", describe_text(log_destination(destination)));
    const char *const *keys = !member_flag(outcome, "finished") ? WORDS("error")
                              : !member_flag(outcome, "ok")     ? WORDS("ok", "error")
                              : member_number(outcome, "files")
                                  ? WORDS("ok", "snapshot", "files", "valid", "bytes")
                                  : WORDS("ok", "snapshot", "blocks", "no_files", "bytes");
    for (; *keys; keys++)
        json_object_set(details, *keys, json_object_get(outcome, *keys));
    control_record(session_control(invocation),
                   member_flag(outcome, "finished") ? "restore-test" : "restore-test-missed",
                   details);
}

static int run(struct invocation *invocation)
{
    if (option_value(invocation, "sample", SAMPLE_BYTES) < SAMPLE_BYTES_MIN)
        return fail_usage(invocation, "--sample must be at least 1M");
    if (address_is_ssh(invocation->operands[0]))
        return fail_usage(invocation, "VOL must be on this machine: run the test where the key is");
    struct words ssh_options = {0};
    struct peer_options replica =
        peer_from_options(invocation, invocation->operands[1], &ssh_options);
    replica.control.role = ROLE_RECEIVER;
    replica.control.passphrase = NULL;
    replica.terms.allow_read = true;

    struct problem problem;
    json_t *outcome = json_object();
    const int error = test_between(invocation, &replica, outcome, &problem);
    words_free(&ssh_options);
    json_object_update_new(outcome, json_pack("{s:b, s:b, s:o?}", "ok", !error, "finished",
                                              !error || error == -EBADMSG, "error",
                                              error ? describe_text(problem.text) : NULL));
    /* A wrong key, Ctrl-C or a forgotten DEST says nothing of a replica. */
    if (error != -ENOKEY && !interrupted() && (error != -EROFS || replica.address || replica.via))
        record(invocation, &replica, outcome);
    print_result(invocation, outcome, print_outcome);
    if (error == -EBADMSG) {
        fail("the replica failed its restore test: %s. Mend damage with `redoubt scrub REPLICA "
             "--repair-from VOL`, or make a new replica; then test again",
             problem.text);
        return EXIT_DAMAGE;
    }
    return error ? fail("the replica could not be tested: %s", problem.text) : EXIT_DONE;
}

static const struct command_option options[] = {
    {"sample", OPTION_SIZE, "SIZE", "how much to read (default: 32M, or what 10 minutes allow)"},
    {"limit", OPTION_RATE, "SIZE", "read at most this much a second"},
    {0},
};

static const struct command test_restore_command = {
    .name = "test-restore",
    .operands = "VOL [DEST]",
    .group = GROUP_REPLICAS,
    .summary = "read sample files back from a replica, and check them",
    .details = "Picks files by chance from the replica's newest snapshot, checks every block of "
               "them with the key, and logs the result. Nothing is written out, and the key stays "
               "here. A policy with a replica does this every day. The exit status is 3 if the "
               "replica fails, and 1 if it could not be tested.\n\n"
               "Without DEST or --via, VOL is itself a replica, and is tested with its passphrase.",
    .example = "redoubt test-restore office.rdbt /mnt/usb/office.rdbt\n"
               "redoubt test-restore office.rdbt ssh://replica@vault",
    .takes = TAKES_KEY | TAKES_JSON,
    .options = {options, link_options, bucket_access_options},
    .run = run,
};
COMMAND(test_restore_command)
