/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/cli/output.h"
#include "admin/cli/session.h"
#include "admin/remote/frames.h"
#include "admin/remote/loss_report.h"
#include "common/units.h"
#include "stream/stream.h"
#include "volume/backing.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

static void print_measure(const json_t *result)
{
    printf("would send %s of data\n", format_size(member_number(result, "bytes")).text);
}

static int finish_stream(const json_t *result)
{
    /* Whoever wrote a backup to a file may unplug the disk next. */
    if (fsync(STDOUT_FILENO) != 0 && errno != EINVAL && errno != EROFS && errno != ENOTSUP)
        return fail("cannot write the stream: %s", error_text(-errno));
    if (!member_number(result, "lost_bytes"))
        return EXIT_DONE;
    notice("the volume is damaged, so the stream lacks %s; the rest of it can be received. Mend "
           "the volume with `redoubt scrub --repair-from`, and send again",
           losses_describe(result).text);
    return EXIT_DAMAGE;
}

static json_t *arguments_from(const struct invocation *invocation)
{
    return json_pack("{s:s, s:s*, s:I, s:I}", "name", invocation->operands[1], "base",
                     option_text(invocation, "from"), "rate",
                     (json_int_t)option_value(invocation, "limit", 0), "start_block",
                     (json_int_t)option_value(invocation, "resume", 0));
}

/* Whatever keeps it from being measured is for the sending itself to report. */
static bool overflows_fat(struct invocation *invocation)
{
    if (!backing_is_on_fat("/proc/self/fd/1"))
        return false;
    json_t *result = NULL;
    (void)control_call(session_control(invocation), "replica.measure", arguments_from(invocation),
                       &result, NULL);
    const uint64_t data = member_number(result, "bytes");
    json_decref(result);
    const uint64_t framing = STREAM_HEADER_BYTES + frame_prefix_bytes(data / BLOCK_BYTES);
    return (uint64_t)lseek(STDOUT_FILENO, 0, SEEK_CUR) + framing + data > FAT_FILE_BYTES_MAX;
}

static int run(struct invocation *invocation)
{
    bool dry_run = option_given(invocation, "dry-run");
    if (invocation->json && !dry_run)
        return fail_usage(invocation,
                          "the stream takes standard output, so --json needs --dry-run");
    if (!dry_run && isatty(STDOUT_FILENO))
        return fail_usage(invocation, "a stream is binary: redirect it to a file or a pipe");

    if (!dry_run && overflows_fat(invocation))
        return fail("that disk is formatted as FAT32, where a file cannot reach 4 GiB, and the "
                    "stream would. Format it as exFAT or ext4, or pipe the stream through `split`");

    const struct control_request request = {
        .operation = dry_run ? "replica.measure" : "replica.send",
        .arguments = arguments_from(invocation),
        .stream = STDOUT_FILENO,
    };
    widen_pipe(STDOUT_FILENO);
    json_t *result = NULL;
    int status = session_send(invocation, &request, &result);
    if (status != EXIT_DONE && interrupted() && !dry_run)
        notice("the stream is incomplete; `redoubt receive` keeps what it gets of it, and prints "
               "the --resume that sends the rest");
    if (status == EXIT_DONE && dry_run)
        return print_result(invocation, result, print_measure);
    if (status == EXIT_DONE)
        status = finish_stream(result);
    json_decref(result);
    return status;
}

static const struct command_option options[] = {
    {"from", OPTION_TEXT, "BASE", "send only the difference from this snapshot"},
    {"limit", OPTION_RATE, "SIZE", "send at most this much a second"},
    {"resume", OPTION_NUMBER, "BOOKMARK",
     "send only the rest, from where `receive` said it stopped"},
    {"dry-run", OPTION_FLAG, NULL, "only say how much it would be"},
    {0},
};

static const struct command send_command = {
    .name = "send",
    .operands = "VOL SNAPSHOT",
    .group = GROUP_REPLICAS,
    .summary = "write a snapshot as a stream, still encrypted",
    .details = "The stream goes to standard output. It needs no key, and the volume may be served "
               "or stopped. `redoubt replicate` does the bookkeeping of bases for you. What cannot "
               "be read is left out and named, and the exit status is then 3.",
    .example = "redoubt send office.rdbt monday >monday.stream\n"
               "redoubt send office.rdbt tuesday --from monday >tuesday.stream",
    .takes = TAKES_JSON | TAKES_KEY, /* a key is never read, but scripts give one to everything */
    .options = {options},
    .run = run,
};
COMMAND(send_command)
