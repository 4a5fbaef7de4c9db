/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * scrub --repair-from: a block is asked for by its seal, and a part of the map by its digest. These
 * also prove what comes back.
 */
#include "admin/cli/output.h"
#include "admin/cli/replica_options.h"
#include "admin/cli/session.h"
#include "admin/commands/cmd_scrub.h"
#include "admin/remote/stream_pipe.h"
#include "store/api/transfer.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

struct repair {
    struct control *volume;
    struct peer *replica;
    struct problem problem;
    uint64_t mended;
    int last_refusal; /* of a part of the map */
};

static int mend_block(struct repair *repair, const json_t *version, uint64_t block)
{
    const char *name = member_text(version, "name");
    json_t *place = json_pack("{s:s, s:s, s:I}", "kind", member_text(version, "kind"), "name", name,
                              "block", (json_int_t)block);
    json_t *seal = NULL, *copy = NULL, *outcome = NULL;
    int error =
        control_call(repair->volume, "replica.seal", json_incref(place), &seal, &repair->problem);
    if (!error)
        error = peer_call(repair->replica, "replica.fetch",
                          json_pack("{s:I, s:s, s:s}", "block", (json_int_t)block, "seal",
                                    member_text(seal, "seal"), "name", name),
                          &copy, &repair->problem);
    if (!error && member_text(copy, "data")[0]) {
        json_object_set(place, "data", json_object_get(copy, "data"));
        error = control_call(repair->volume, "replica.mend", json_incref(place), &outcome,
                             &repair->problem);
        repair->mended += member_flag(outcome, "mended");
    }
    json_decref(place);
    json_decref(seal);
    json_decref(copy);
    json_decref(outcome);
    return error;
}

/* These leave one part lost, and the others worth trying. */
static int pass_over_refusal(struct repair *repair, int error, uint64_t block)
{
    if (error == -ENOMSG || error == -EALREADY)
        return 0;
    if (error != -EILSEQ && error != -EAGAIN && error != -ENOKEY && error != -ENOSPC)
        return error;
    if (error != repair->last_refusal)
        notice("cannot mend the map at offset %" PRIu64 ": %s", block * BLOCK_BYTES,
               repair->problem.text);
    repair->last_refusal = error;
    return 0;
}

static int fetch_part(struct repair *repair, const json_t *version, const json_t *part)
{
    const char *name = member_text(version, "name");
    const json_int_t level = (json_int_t)member_number(part, "level");
    const json_int_t block = (json_int_t)member_number(part, "block");
    struct transfer_end from = {
        .peer = repair->replica,
        .operation = "replica.send_part",
        .arguments = json_pack("{s:s, s:I, s:I, s:s}", "name", name, "level", level, "block", block,
                               "digest", member_text(part, "digest")),
    };
    struct transfer_end to = {
        .control = repair->volume,
        .operation = "replica.mend_part",
        .arguments = json_pack("{s:s, s:s, s:I, s:I}", "kind", member_text(version, "kind"), "name",
                               name, "level", level, "block", block),
    };
    const int error = stream_pipe_run(&from, &to, &repair->problem);
    if (error)
        return pass_over_refusal(repair, error, (uint64_t)block);
    json_decref(from.result);
    json_decref(to.result);
    repair->mended++;
    return 0;
}

/* Mends the lost node above `*block`, and moves that to the node's last block. */
static int mend_part(struct repair *repair, const json_t *version, uint64_t *block)
{
    json_t *part = NULL;
    int error =
        control_call(repair->volume, "replica.lost_part",
                     json_pack("{s:s, s:s, s:I}", "kind", member_text(version, "kind"), "name",
                               member_text(version, "name"), "block", (json_int_t)*block),
                     &part, &repair->problem);
    if (!error && member_flag(part, "lost"))
        error = fetch_part(repair, version, part);
    *block |= map_part_blocks((unsigned)member_number(part, "level")) - 1;
    json_decref(part);
    return error;
}

static int mend_range(struct repair *repair, const json_t *damage)
{
    const json_t *version = json_array_get(json_object_get(damage, "versions"), 0);
    const bool map = strcmp(member_text(damage, "kind"), "map") == 0;
    if (!version || !member_flag(damage, "lost") ||
        (!map && strcmp(member_text(damage, "kind"), "data") != 0))
        return 0;
    uint64_t offset = member_number(damage, "offset");
    uint64_t end = offset + member_number(damage, "length");
    int error = 0;
    for (uint64_t block = offset / BLOCK_BYTES; !error && block * BLOCK_BYTES < end; block++) {
        progress_show("fetching", repair->mended * BLOCK_BYTES, 0);
        error = interrupted() ? problem_set(&repair->problem, -EINTR,
                                            "interrupted; what was fetched is kept, and the same "
                                            "command fetches the rest")
                : map         ? mend_part(repair, version, &block)
                              : mend_block(repair, version, block);
    }
    return error;
}

int scrub_repair_from(struct invocation *invocation, const char *replica, const json_t *damage,
                      uint64_t *mended)
{
    struct words ssh_options = {0};
    struct peer_options options = peer_from_options(invocation, replica, &ssh_options);
    options.control.role = ROLE_SENDER;
    options.control.passphrase = NULL;

    struct repair repair = {.volume = session_control(invocation)};
    int error = peer_open(&options, &repair.replica, &repair.problem);
    for (size_t i = 0; !error && i < json_array_size(damage); i++)
        error = mend_range(&repair, json_array_get(damage, i));
    (void)peer_close(repair.replica, NULL);
    words_free(&ssh_options);
    *mended = repair.mended;
    return error ? fail("cannot repair from %s: %s", replica, repair.problem.text) : EXIT_DONE;
}
