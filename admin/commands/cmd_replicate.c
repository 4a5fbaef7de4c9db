/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/remote/replicate.h"

#include "admin/cli/output.h"
#include "admin/cli/replica_options.h"
#include "admin/cli/session.h"
#include "admin/remote/bookkeeping.h"
#include "admin/remote/log_transfer.h"
#include "admin/remote/loss_report.h"
#include "common/heap_text.h"
#include "common/units.h"
#include "ops/replication.h"
#include "volume/backing.h"
#include "volume/describe.h"
#include "volume/location.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct ends {
    struct peer_options source, replica;
    struct words ssh_options;
    char *replica_name; /* the same from any directory */
};

static bool is_remote(const struct peer_options *end)
{
    return end->via || address_is_ssh(end->address);
}

static bool is_bucket(const struct peer_options *end)
{
    return !end->via && address_is_bucket(end->address);
}

static void print_progress_line(void *context, const char *stage, uint64_t done, uint64_t total)
{
    (void)context;
    static uint64_t start_ms, shown_ms;
    uint64_t now_ms = monotonic_ms();
    catch_interrupts(); /* so that Ctrl-C saves the point to resume from */
    if (!stage || !start_ms || !done)
        start_ms = shown_ms = stage ? now_ms : 0;
    if (!stage || now_ms - shown_ms < 1000 || done > total)
        return;
    shown_ms = now_ms;
    double per_ms = (double)done / (double)(now_ms - start_ms);
    notice("%s: %s of %s, %s/s, %s left", stage, format_size(done).text, format_size(total).text,
           format_size((uint64_t)(per_ms * 1000)).text,
           format_duration((uint64_t)((double)(total - done) / per_ms / 1000 + 1) * 1000).text);
}

/* With --pull, the link leads to the source, and a lone operand is the replica. */
static void find_ends(struct invocation *invocation, struct ends *ends)
{
    const char *const *operands = invocation->operands;
    bool pull = option_given(invocation, "pull");
    ends->replica = peer_from_options(invocation, operands[1], &ends->ssh_options);
    if (option_given(invocation, "progress"))
        ends->replica.control.progress = print_progress_line;
    ends->source = ends->replica;
    ends->source.address = operands[0];
    if (pull && !operands[1]) {
        ends->replica.address = operands[0];
        ends->source.address = NULL;
    }
    (pull ? &ends->replica : &ends->source)->via = NULL;

    ends->source.control.role = is_remote(&ends->source) ? ROLE_SENDER : ROLE_ADMIN;
    ends->replica.control.role = ROLE_RECEIVER;
    ends->replica.control.passphrase = NULL;
    ends->replica.terms = terms_from_options(invocation);
    ends->replica.terms.max_lag_ms = max_lag_from_options(invocation);
    ends->replica.terms.grant_ms = LOCK_MS_MAX;
    ends->replica.terms.allow_read = true;

    const char *name = ends->replica.address ? ends->replica.address : ends->replica.via;
    if (name)
        ends->replica_name = ends->replica.via ? strdup(name) : address_in_full(name);
}

static bool is_one_file(const struct ends *ends)
{
    struct stat source, replica;
    if (is_remote(&ends->source) || is_remote(&ends->replica) || !ends->source.address ||
        !ends->replica.address)
        return false;
    if (backing_image(ends->source.address) || is_bucket(&ends->source))
        return strcmp(ends->source.address, ends->replica.address) == 0;
    return stat(ends->source.address, &source) == 0 && stat(ends->replica.address, &replica) == 0 &&
           source.st_dev == replica.st_dev && source.st_ino == replica.st_ino;
}

static bool names_another_host(const struct peer_options *end)
{
    return end->address && !end->via && address_is_mistyped(end->address);
}

static bool is_directory(const struct peer_options *end)
{
    struct stat status;
    return end->address && !is_remote(end) && stat(end->address, &status) == 0 &&
           S_ISDIR(status.st_mode);
}

static const char *usage_fault(const struct invocation *invocation, const struct ends *ends)
{
    if (!ends->replica.address && !ends->replica.via && !option_given(invocation, "forget"))
        return "say where the replica is: a path, ssh://HOST, s3://BUCKET/PREFIX or --via COMMAND";
    if (option_given(invocation, "pull") && !is_remote(&ends->source))
        return "--pull needs --via COMMAND, or an ssh:// address as the source";
    if (names_another_host(&ends->source) ||
        (names_another_host(&ends->replica) && !option_given(invocation, "forget")))
        return ADDRESS_ADVICE;
    if (is_directory(&ends->replica))
        return "the replica is a file: add its name to the directory, as in DIR/office.rdbt";
    if (is_one_file(ends))
        return "a volume cannot be its own replica";
    if (option_given(invocation, "lock-snapshot") != (option_value(invocation, "for", 0) != 0))
        return "--lock-snapshot NAME and --for TIME go together";
    if (is_remote(&ends->replica) &&
        (option_given(invocation, "lock") || option_given(invocation, "keep") ||
         ends->replica.terms.capacity))
        return "a remote replica sets its own terms: give --lock, --keep and --capacity to its "
               "'redoubt remote receiver' command";
    if (is_bucket(&ends->replica) && ends->replica.terms.capacity)
        return "a bucket has no --capacity: set a quota where it is";
    if (!is_bucket(&ends->replica) && option_given(invocation, "object-size"))
        return "--object-size is for a replica at s3://BUCKET/PREFIX";
    if (option_given(invocation, "dry-run") &&
        (option_given(invocation, "verify") || option_given(invocation, "now") ||
         option_given(invocation, "forget")))
        return "--dry-run changes nothing, so it does not go with --now, --verify or --forget";
    if ((is_remote(&ends->source) || is_bucket(&ends->source)) &&
        (option_given(invocation, "verify") || option_given(invocation, "now") ||
         option_given(invocation, "forget")))
        return "--verify, --now and --forget work only where the source volume is";
    return NULL;
}

static bool parse_selection(const struct invocation *invocation, enum selection *selection)
{
    const char *only = option_text(invocation, "only");
    if (!only)
        *selection = option_given(invocation, "snapshot") ? SELECT_NONE : SELECT_ALL;
    else if (strcmp(only, "locked") == 0)
        *selection = SELECT_LOCKED;
    else if (strcmp(only, "newest") == 0)
        *selection = SELECT_NEWEST;
    else
        return false;
    return true;
}

static void print_released(const json_t *result)
{
    printf("holds released: %u\n", (unsigned)member_number(result, "released"));
}

static int forget(struct invocation *invocation, const char *replica_name)
{
    json_t *arguments =
        replica_name ? json_pack("{s:I, s:o}", "holder", (json_int_t)holder_for(replica_name, 0),
                                 "name", describe_text(invocation->operands[1] ?: replica_name))
                     : NULL;
    json_t *result = NULL;
    int status = session_call(invocation, "replica.release", arguments, &result);
    return status != EXIT_DONE ? status : print_result(invocation, result, print_released);
}

static void print_notice(const char *text)
{
    notice("%s", text);
}

static void print_sent(const json_t *entry)
{
    const char *base = member_text(entry, "base");
    printf("%s %s%s%s: %s", member_flag(entry, "resumed") ? "resumed" : "sent",
           member_text(entry, "name"), base[0] ? " from " : "", base,
           format_size(member_number(entry, "bytes")).text);
    if (member_number(entry, "lost_bytes"))
        printf(", WITHOUT %s", losses_describe(entry).text);
    putchar('\n');
    (void)fflush(stdout);
}

static void print_planned(const json_t *entry)
{
    const char *base = member_text(entry, "base");
    printf("would send %s%s%s: %s\n", member_text(entry, "name"), base[0] ? " from " : "", base,
           format_size(member_number(entry, "bytes")).text);
}

static void print_plan(const json_t *report)
{
    if (!member_flag(report, "ok"))
        return;
    printf("would send %s in all", format_size(member_number(report, "bytes")).text);
    if (member_number(report, "requests"))
        printf(", in about %" PRIu64 " requests", member_number(report, "requests"));
    putchar('\n');
}

static void print_verified(const json_t *verified)
{
    const json_t *snapshots = json_object_get(verified, "snapshots");
    for (size_t i = 0; i < json_array_size(snapshots); i++) {
        const json_t *snapshot = json_array_get(snapshots, i);
        const char *state = member_text(snapshot, "state");
        if (strcmp(state, "forged") == 0 || strcmp(state, "damaged") == 0)
            printf("%s: %s\n", state, member_text(snapshot, "name"));
    }
    if (member_flag(verified, "ok"))
        printf("verified with the key: %s in %zu snapshot%s\n",
               format_size(member_number(verified, "bytes")).text, json_array_size(snapshots),
               json_array_size(snapshots) == 1 ? "" : "s");
}

static void print_report(const json_t *report)
{
    print_names("the replica pruned", json_object_get(report, "pruned"));
    const json_t *locked = json_object_get(report, "locked");
    if (locked)
        printf("%s is locked on the replica for %s\n", member_text(locked, "name"),
               format_duration(member_number(locked, "lock_remaining_ms")).text);
    print_verified(json_object_get(report, "verified"));
    if (member_flag(report, "ok") && member_text(report, "common")[0])
        printf("the replica is up to %s (%s)\n", member_text(report, "common"),
               format_time((int64_t)member_number(report, "common_time_ms")).text);
    else if (member_flag(report, "ok"))
        puts("there is no snapshot to send");
}

static int snapshot_now(struct peer *source, struct problem *problem)
{
    int64_t now_ms = wall_clock_ms();
    char name[64];
    (void)snprintf(name, sizeof name, "replicate-%s-%03d", format_stamp(now_ms).text,
                   (int)(now_ms % 1000));
    return peer_call(source, "snapshot.create",
                     json_pack("{s:s, s:s, s:b}", "name", name, "origin",
                               origin_name(ORIGIN_REPLICATE), "if_changed", true),
                     NULL, problem);
}

/* Those that were made and, in a dry run, those that the snapshots would add. */
static void count_requests(const struct replication *job, const struct ends *ends, json_t *report)
{
    json_t *tally = NULL;
    struct peer *bucket = job->to_bucket ? job->replica : job->from_bucket ? job->source : NULL;
    if (!bucket || peer_call(bucket, "bucket.tally", NULL, &tally, NULL) != 0)
        return;
    uint64_t requests = member_number(tally, "requests");
    const json_t *sent = json_object_get(report, "sent");
    for (size_t i = 0; job->dry_run && i < json_array_size(sent); i++)
        requests += bucket_requests_for(member_number(json_array_get(sent, i), "bytes"),
                                        ends->replica.bucket.object_bytes, job->to_bucket);
    json_object_set_new(report, "requests", json_integer((json_int_t)requests));
    json_decref(tally);
}

static int perform(struct invocation *invocation, const struct ends *ends, struct replication *job,
                   json_t *report, struct problem *problem)
{
    struct peer_options replica = ends->replica;
    replica.bucket.renewed = bookkeeping_renewed;
    replica.bucket.context = job;
    int error = peer_open(&ends->source, &job->source, problem);
    /* A key that is wrong or missing should not come to light only after hours of sending. */
    if (!error && option_given(invocation, "verify"))
        error = peer_call(job->source, "replica.unlocked", NULL, NULL, problem);
    const bool attempted = !error && !job->dry_run;
    if (!error)
        error = peer_open(&replica, &job->replica, problem);
    if (!error && option_given(invocation, "now"))
        error = snapshot_now(job->source, problem);
    if (!error)
        error = replicate(job, report, problem);
    if (member_flag(report, "finished") && option_given(invocation, "verify"))
        error = replica_verify(job, report, problem) ?: error;
    count_requests(job, ends, report);
    log_replication(
        job, &(struct replication_end){&ends->source, &ends->replica, report, error, problem});

    int closing = peer_close(job->replica, error ? NULL : problem);
    error = error ? error : closing;
    if (error && attempted && !interrupted())
        bookkeeping_failure(job, problem);
    closing = peer_close(job->source, error ? NULL : problem);
    return error ? error : closing;
}

static int replicate_between(struct invocation *invocation, const struct ends *ends)
{
    AUTO_FREE char *label = ends->replica.address ? NULL : label_for_command(ends->replica.via);
    struct replication job = {
        .source_path =
            is_remote(&ends->source) || is_bucket(&ends->source) ? NULL : ends->source.address,
        .replica_address = ends->replica_name,
        .replica_label = label ? label : ends->replica_name,
        .disks_take_turns = !is_remote(&ends->replica),
        .from_bucket = is_bucket(&ends->source),
        .to_bucket = is_bucket(&ends->replica),
        .pulls = is_remote(&ends->source),
        .dry_run = option_given(invocation, "dry-run"),
        .lock_name = option_text(invocation, "lock-snapshot"),
        .lock_ms = option_value(invocation, "for", 0),
        /* A bucket paces its own requests. */
        .rate = is_bucket(&ends->replica) ? 0 : option_value(invocation, "limit", 0),
        .max_lag_ms = max_lag_from_options(invocation),
        .notice = print_notice,
    };
    if (!invocation->json)
        job.sent = job.dry_run ? print_planned : print_sent;
    if (!parse_selection(invocation, &job.selection))
        return fail_usage(invocation, "--only takes 'locked' or 'newest'");
    if (!ends->replica_name)
        return fail("cannot find the current directory: give the replica's whole path");
    struct words names = {0};
    const char *name;
    for (size_t i = 0; (name = option_text_at(invocation, "snapshot", i)); i++)
        words_add(&names, "%s", name);
    job.names = names.list;

    struct problem problem;
    json_t *report = json_object();
    int error = perform(invocation, ends, &job, report, &problem);
    words_free(&names);
    json_object_set_new(report, "ok", json_boolean(!error));
    print_result(invocation, report, job.dry_run ? print_plan : print_report);
    if (error && interrupted())
        return fail("interrupted; what arrived is kept, and the same command goes on from there");
    return error ? fail_with(error, &problem) : EXIT_DONE;
}

static int run(struct invocation *invocation)
{
    struct ends ends = {0};
    find_ends(invocation, &ends);
    const char *fault = usage_fault(invocation, &ends);
    int status = fault                                ? fail_usage(invocation, "%s", fault)
                 : option_given(invocation, "forget") ? forget(invocation, ends.replica_name)
                                                      : replicate_between(invocation, &ends);
    words_free(&ends.ssh_options);
    free(ends.replica_name);
    return status;
}

static const struct command_option options[] = {
    {"now", OPTION_FLAG, NULL, "first take a snapshot, if anything has changed"},
    {"only", OPTION_TEXT, "locked|newest", "send only the newest, or that and the locked ones"},
    {"snapshot", OPTION_TEXTS, "NAME", "send this one, however old"},
    {"lock-snapshot", OPTION_TEXT, "NAME", "send this one too, and ask the replica to lock it"},
    {"for", OPTION_LONG_DURATION, "TIME", "how long that lock should last"},
    {"verify", OPTION_FLAG, NULL, "then read the replica back, and check it with the key"},
    {"limit", OPTION_RATE, "SIZE", "send at most this much a second"},
    {"dry-run", OPTION_FLAG, NULL,
     "only say how many bytes, and requests to a bucket, it would take"},
    {"object-size", OPTION_SIZE, "SIZE", "for s3://: how large its objects are (default: 32M)"},
    {"max-lag", OPTION_DURATION, "TIME",
     "from now on, warn if it is this far behind (default: 26h; 0: never)"},
    {"progress", OPTION_FLAG, NULL, "show progress as a line a second, even without a terminal"},
    {"pull", OPTION_FLAG, NULL, "--via leads to the source, and the operand is the replica"},
    {"forget", OPTION_FLAG, NULL, "only forget DEST and release its hold, or without it all"},
    {0},
};

static const struct command replicate_command = {
    .name = "replicate",
    .operands = "VOL [DEST]",
    .group = GROUP_REPLICAS,
    .summary = "bring a replica up to date",
    .details = "Finds the last snapshot that both have, sends those after it, and resumes a "
               "transfer that was cut off. The replica is made if there is none, and never sees "
               "the key. Either side may be a path, ssh://[USER@]HOST[:PORT][/PATH] or "
               "s3://BUCKET/PREFIX.\n\n"
               "What cannot be read is left out and named, and fails to read on the replica too. "
               "The exit status is then 3, until a scrub finds the replica whole.\n\n"
               "A replica remembers --lock and --keep. They and --capacity are for one on this "
               "machine, and the first two for a bucket. A remote one has its own: see `redoubt "
               "remote receiver`.",
    .example = "redoubt replicate office.rdbt /mnt/usb/office.rdbt --max-lag 8d\n"
               "redoubt replicate office.rdbt ssh://replica@vault --limit 10M\n"
               "redoubt replicate office.rdbt s3://backups/office --lock 30d\n"
               "redoubt replicate ssh://storage /backup/office.rdbt --keep 1y\n"
               "redoubt replicate office.rdbt --via 'socat - /dev/ttyUSB0,rawer'",
    .takes = TAKES_KEY | TAKES_JSON,
    .options = {options, terms_options, link_options, bucket_access_options},
    .run = run,
};
COMMAND(replicate_command)
