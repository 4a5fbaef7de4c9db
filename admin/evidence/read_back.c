/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/evidence/read_back.h"

#include "admin/remote/stream_pipe.h"
#include "common/bytes.h"
#include "common/hex.h"
#include "common/members.h"
#include "common/units.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <unistd.h>

#define LEAF_BYTES (LEAF_BLOCKS * BLOCK_BYTES)

/* One peer takes one call at a time, so here the excerpt waits in memory between the two. */
static int transfer_within(struct transfer_end *from, struct transfer_end *to,
                           struct problem *problem)
{
    const int buffer = memfd_create("redoubt-excerpt", MFD_CLOEXEC);
    const struct control_request give = {from->operation, from->arguments, .stream = buffer};
    const struct control_request take = {to->operation, to->arguments, .stream = buffer};
    int error = peer_send(from->peer, &give, NULL, problem);
    lseek(buffer, 0, SEEK_SET);
    if (error)
        json_decref(to->arguments);
    else
        error = peer_send(to->peer, &take, &to->result, problem);
    close(buffer);
    return error;
}

static int fetch(const struct read_back *reader, json_int_t block, json_int_t count,
                 json_t **opened, struct problem *problem)
{
    struct transfer_end from = {
        .peer = reader->replica,
        .operation = "replica.excerpt",
        .arguments = json_pack("{s:s, s:I, s:I}", "name", reader->snapshot->name, "block", block,
                               "count", count),
    };
    struct transfer_end to = {
        .peer = reader->volume,
        .operation = "replica.open_excerpt",
        .arguments = json_pack("{s:I, s:I}", "block", block, "count", count),
    };
    const int error =
        (from.peer == to.peer ? transfer_within : stream_pipe_run)(&from, &to, problem);
    if (error == -ENOSYS && from.error == -ENOSYS)
        return problem_set(problem, error,
                           "the replica's Redoubt is too old for restore tests: upgrade it there");
    if (error)
        return error;
    json_decref(from.result);
    *opened = to.result;
    if (strcmp(member_text(to.result, "snapshot"), reader->snapshot->fingerprint) != 0)
        return problem_set(problem, -EBADMSG, "it sent another snapshot than it has listed");
    return 0;
}

static int take(struct read_back *reader, const json_t *opened, uint8_t *plain, uint64_t count,
                struct problem *problem)
{
    const char *text = json_string_value(json_object_get(opened, "plain"));
    reader->bytes += member_number(opened, "bytes");
    reader->size = member_number(opened, "size");
    reader->time_ms = (int64_t)member_number(opened, "time_ms");
    reader->data_near = member_number(opened, "data_near");
    memset(plain, 0, count * BLOCK_BYTES);
    if (text && !hex_decode(text, plain, count * BLOCK_BYTES))
        return problem_set(problem, -EPROTO, "the server's answer is malformed: restart it");
    for (uint64_t i = 0; i < count; i++)
        reader->blocks += !all_zero(plain + i * BLOCK_BYTES, BLOCK_BYTES);
    return 0;
}

static int wait_for_turn(const struct read_back *reader, struct problem *problem)
{
    const uint64_t taken_ms = monotonic_ms() - reader->began_ms;
    if (reader->bytes >= reader->bytes_max || (reader->limit_ms && taken_ms > reader->limit_ms))
        return problem_set(problem, -EDQUOT,
                           "the test was at its end before it had read any data: give it a larger "
                           "--sample");
    if (reader->rate)
        sleep_ms(excess(reader->bytes * 1000 / reader->rate, taken_ms));
    return 0;
}

static int read_in_leaf(struct read_back *reader, uint64_t offset, uint64_t length, int output,
                        struct problem *problem)
{
    static uint8_t plain[LEAF_BYTES];
    const uint64_t within = offset % BLOCK_BYTES, count = divide_up(within + length, BLOCK_BYTES);
    json_t *opened = NULL;
    int error = wait_for_turn(reader, problem)
                    ?: fetch(reader, (json_int_t)(offset / BLOCK_BYTES), (json_int_t)count, &opened,
                             problem)
                    ?: take(reader, opened, plain, count, problem);
    json_decref(opened);
    if (error == -EBADMSG) {
        const struct problem cause = *problem;
        return problem_set(problem, error, "%s (in '%s', near offset %" PRIu64 ")", cause.text,
                           reader->snapshot->name, offset);
    }
    if (!error && output >= 0 && write(output, plain + within, length) != (ssize_t)length)
        return problem_set(problem, -ENOMEM, "out of memory");
    return error;
}

int read_back(struct read_back *reader, uint64_t offset, uint64_t length, int output,
              struct problem *problem)
{
    int error = 0;
    for (uint64_t part; !error && length > 0; offset += part, length -= part) {
        part = min_u64(length, LEAF_BYTES - offset % LEAF_BYTES);
        error = read_in_leaf(reader, offset, part, output, problem);
    }
    return error;
}
