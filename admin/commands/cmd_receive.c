/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/cli/output.h"
#include "admin/cli/replica_options.h"
#include "admin/cli/session.h"
#include "admin/remote/frames.h"
#include "admin/remote/loss_report.h"
#include "admin/remote/new_replica.h"
#include "common/hex.h"
#include "stream/stream.h"
#include "volume/backing.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

/* Only the stream can say whose replica this is to be, so its header is read here and handed on. */
static int create_from_header(const char *path, uint64_t capacity, json_t *arguments,
                              struct problem *problem)
{
    uint8_t bytes[STREAM_HEADER_BYTES];
    size_t length = 0;
    while (length < sizeof bytes) {
        ssize_t got = read(STDIN_FILENO, bytes + length, sizeof bytes - length);
        if (got < 0)
            return problem_set(problem, -errno, "cannot read the stream: %s", error_text(-errno));
        if (got == 0)
            break;
        length += (size_t)got;
    }
    struct stream_header header;
    int error = stream_header_decode(bytes, length, &header, problem);
    if (error)
        return error;
    if (header.has_base)
        return problem_set(problem, -ENOENT,
                           "'%s' was sent as a difference from the base snapshot '%s', which is "
                           "missing since there is no replica yet: start with a full stream",
                           header.snapshot.name, header.base.name);

    struct volume_spec spec = {
        .size = header.snapshot.size, .capacity = capacity, .keyslots = header.keyslots};
    memcpy(spec.id, header.volume_id, sizeof spec.id);
    json_object_set_new(arguments, "header", hex_string(bytes, sizeof bytes));
    return new_replica(path, &spec, problem);
}

/* An empty replica would turn away every other volume's streams. */
static void remove_if_empty(struct invocation *invocation)
{
    const char *path = invocation->operands[0], *image = backing_image(path);
    json_t *list = NULL;
    bool empty =
        control_call(session_control(invocation), "snapshot.list", NULL, &list, NULL) == 0 &&
        json_array_size(json_object_get(list, "items")) == 0;
    json_decref(list);
    if (empty && !image)
        (void)unlink(path);
    else if (empty && session_end(invocation) == EXIT_DONE)
        (void)io_rbd_remove(image);
}

/* The block at which a snapshot that has partly arrived would go on, or 0. */
static uint64_t find_bookmark(struct invocation *invocation)
{
    json_t *list = NULL;
    struct control_options options = session_options(invocation);
    options.cancelled = NULL; /* this is asked after Ctrl-C */
    struct control *control = control_new(invocation->operands[0], &options);
    if (control)
        (void)control_call(control, "replica.list", NULL, &list, NULL);
    (void)control_close(control, NULL);
    const uint64_t block = member_number(json_object_get(list, "incoming"), "cursor");
    json_decref(list);
    return block;
}

static void wind_up(struct invocation *invocation, int error, bool new_file)
{
    (void)session_end(invocation);
    const bool cut_short = error == -EINTR || error == -EPIPE;
    const uint64_t bookmark = cut_short ? find_bookmark(invocation) : 0;
    if (bookmark && (interrupted() || !new_file))
        notice("what arrived is kept; to go on, send that snapshot again with --resume %" PRIu64,
               bookmark);
    else if (new_file)
        remove_if_empty(invocation);
}

static void print_receipt(const json_t *result)
{
    print_names("received", json_object_get(result, "received"));
    print_names("pruned", json_object_get(result, "pruned"));
}

static int report_receipt(const struct invocation *invocation, json_t *result)
{
    const bool whole = !member_number(result, "lost_bytes");
    const struct losses_text lost = losses_describe(result);
    const int status = print_result(invocation, result, print_receipt);
    if (whole || status != EXIT_DONE)
        return status;
    notice("the sender was damaged and left out %s, which fails to read here too. `redoubt scrub` "
           "names the snapshots, and with --repair-from mends them from a whole copy",
           lost.text);
    return EXIT_DAMAGE;
}

static int run(struct invocation *invocation)
{
    const char *path = invocation->operands[0];
    if (isatty(STDIN_FILENO))
        return fail_usage(invocation, "the stream comes on standard input: redirect or pipe it");
    widen_pipe(STDIN_FILENO);
    const struct terms terms = terms_from_options(invocation);
    json_t *arguments = json_object();

    struct problem problem;
    json_t *result = NULL;
    int error = control_call(session_control(invocation), "status", NULL, &result, &problem);
    bool new_file = error == -ENOENT;
    if (may_be_vacant(error))
        error = create_from_header(path, terms.capacity, arguments, &problem);
    else if (!error && !member_flag(result, "replica"))
        error = problem_set(&problem, -EROFS,
                            "%s is a primary, not a replica: if it is to become one, run 'redoubt "
                            "demote' on it",
                            path);
    json_decref(result);
    if (!error)
        error = terms_to_arguments(&terms, arguments, &problem);
    if (error) {
        json_decref(arguments);
        return fail_with(error, &problem);
    }

    const struct control_request request = {"replica.receive", arguments, .stream = STDIN_FILENO};
    catch_interrupts();
    error = control_send(session_control(invocation), &request, &result, &problem);
    if (!error)
        return report_receipt(invocation, result);
    const int status = fail_with(error, &problem);
    wind_up(invocation, error, new_file);
    return status;
}

static const struct command receive_command = {
    .name = "receive",
    .operands = "VOL",
    .group = GROUP_REPLICAS,
    .summary = "add the snapshots in a stream to a replica",
    .details = "Reads one stream, or several in a row, from standard input, and makes the replica "
               "if there is none. It needs no key. A snapshot shows only once all of it has "
               "arrived and its digest matches.",
    .example = "redoubt receive copy.rdbt <monday.stream",
    .takes = TAKES_JSON | TAKES_KEY,
    .options = {terms_options},
    .run = run,
};
COMMAND(receive_command)
