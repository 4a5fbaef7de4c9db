/* SPDX-License-Identifier: BSD-3-Clause */
/* The operations that write or read a stream. */
#include "ops/replication.h"

#include "common/bytes.h"
#include "common/hex.h"
#include "common/units.h"
#include "stream/receive.h"
#include "stream/send.h"
#include "stream/stream_mend.h"
#include "stream/stream_verify.h"
#include "stream/write_behind.h"
#include "volume/describe.h"
#include "volume/replica_terms.h"

#include <errno.h>

#define PACE_STEP_MS 50U
#define PACE_BURST_MS 250U /* how much of a stall may be made up for */

struct stream_end {
    struct call *call;
    const char *stage;
    uint64_t bytes;

    uint64_t rate; /* bytes a second; 0 for no limit */
    uint64_t due_us;
    struct write_behind *behind; /* NULL unless what is read gets stored */

    /* The start of the stream, if the caller had to read it to make the replica. */
    uint8_t early[STREAM_HEADER_BYTES];
    size_t early_bytes;
};

static int wait_for_turn(struct stream_end *channel, size_t length)
{
    uint64_t now_us = monotonic_ms() * 1000;
    uint64_t earliest_us = channel->due_us ? excess(now_us, PACE_BURST_MS * 1000ULL) : now_us;
    channel->due_us = max_u64(channel->due_us, earliest_us) + length * 1000000ULL / channel->rate;
    for (uint64_t left_ms; (left_ms = excess(channel->due_us / 1000, monotonic_ms()));) {
        if (call_cancelled(channel->call))
            return -EINTR;
        sleep_ms(min_u64(left_ms, PACE_STEP_MS));
    }
    return 0;
}

static int channel_write(void *context, const void *data, size_t length)
{
    struct stream_end *channel = context;
    size_t step = channel->rate ? channel->rate / (1000 / PACE_STEP_MS) + 1 : length;
    for (size_t done = 0; done < length; done += step) {
        size_t piece = min_u64(step, length - done);
        int error = channel->rate ? wait_for_turn(channel, piece) : 0;
        if (!error)
            error = call_write(channel->call, (const uint8_t *)data + done, piece);
        if (error)
            return error;
        channel->bytes += piece;
    }
    return 0;
}

static ssize_t channel_read(void *context, void *buffer, size_t length)
{
    struct stream_end *channel = context;
    ssize_t got;
    if (channel->bytes < channel->early_bytes) {
        got = (ssize_t)min_u64(length, channel->early_bytes - channel->bytes);
        memcpy(buffer, channel->early + channel->bytes, (size_t)got);
    } else {
        got = call_read(channel->call, buffer, length);
    }
    if (got > 0)
        channel->bytes += (uint64_t)got;
    if (got > 0 && channel->behind)
        write_behind_add(channel->behind, (uint64_t)got);
    return got;
}

static bool channel_progress(void *context, uint64_t done, uint64_t total)
{
    struct stream_end *channel = context;
    return channel->stage ? call_progress(channel->call, channel->stage, done, total)
                          : !call_cancelled(channel->call);
}

int check_reader(struct call *call)
{
    return call->role == ROLE_RECEIVER ? replica_check(call->volume, NULL, call->problem) : 0;
}

static int find_snapshot(struct call *call, const char *name, struct version_id *id)
{
    struct version_info info;
    int error = version_find(call->volume, VERSION_SNAPSHOT, name, &info, call->problem);
    if (!error)
        *id = info.id;
    return error;
}

json_t *describe_lost_ranges(const struct losses *losses)
{
    json_t *ranges = json_array();
    for (const struct lost_range *range = losses->ranges; range < losses->ranges + losses->listed;
         range++)
        json_array_append_new(
            ranges, json_pack("{s:s, s:I, s:I}", "kind", range->map ? "map" : "data", "offset",
                              (json_int_t)range->offset, "length", (json_int_t)range->length));
    return ranges;
}

static int reply_losses(struct call *call, const struct losses *losses)
{
    return call_reply(call, "{s:I, s:o}", "lost_bytes", (json_int_t)losses->bytes, "lost",
                      describe_lost_ranges(losses));
}

static int send_or_measure(struct call *call, bool dry_run)
{
    const char *name, *base = NULL;
    json_int_t start_block = 0, rate = 0;
    struct losses losses = {0};
    struct send_request request = {.losses = &losses};
    int key_table = false;
    int error = call_unpack(call, "{s:s, s?s, s?I, s?I, s?b}", "name", &name, "base", &base,
                            "start_block", &start_block, "rate", &rate, "key_table", &key_table);
    request.with_key_table = key_table;
    if (!error)
        error = check_reader(call);
    if (!error)
        error = find_snapshot(call, name, &request.snapshot);
    if (!error && base)
        error = find_snapshot(call, base, &request.base);
    if (error)
        return error;
    if (request.base.serial == request.snapshot.serial)
        return problem_set(call->problem, -EINVAL,
                           "a snapshot cannot be its own base: name one that the replica has");
    request.start_block = min_u64((uint64_t)start_block, VOLUME_BLOCKS_MAX);

    struct stream_end channel = {.call = call, .stage = name, .rate = (uint64_t)rate};
    const struct progress progress = {&channel, channel_progress};
    const struct stream_sink sink = {&channel, channel_write};
    if (dry_run)
        error = stream_measure(call->volume, &request, &progress, &channel.bytes, call->problem);
    else
        error = stream_send(call->volume, &request, &sink, &progress, call->problem);
    if (losses.bytes)
        volume_note_loss(call->volume);
    if (!error && !dry_run)
        error = reply_losses(call, &losses);
    return error ? error : call_reply(call, "{s:I}", "bytes", (json_int_t)channel.bytes);
}

static int run_replica_send(struct call *call)
{
    return send_or_measure(call, false);
}

static int run_replica_measure(struct call *call)
{
    return send_or_measure(call, true);
}

static int place_part(struct call *call, json_int_t level, json_int_t block, struct map_part *part)
{
    *part = (struct map_part){.level = (unsigned)min_u64((uint64_t)level, MAP_PART_LEVEL_MAX + 1),
                              .first_block = (uint64_t)block};
    if (map_part_is_placed(part))
        return 0;
    return problem_set(call->problem, -EINVAL, "no part of a map lies there");
}

/* {name, level, block, digest} -> a stream of that part alone */
static int run_replica_send_part(struct call *call)
{
    const char *name, *digest;
    json_int_t level, block;
    struct map_part part;
    int error = call_unpack(call, "{s:s, s:I, s:I, s:s}", "name", &name, "level", &level, "block",
                            &block, "digest", &digest)
                    ?: check_reader(call)
                    ?: place_part(call, level, block, &part);
    if (error)
        return error;
    if (!hex_decode(digest, part.digest, HASH_BYTES))
        return problem_set(call->problem, -EINVAL, "that is not a digest");

    struct losses losses = {0};
    struct send_request request = {.start_block = part.first_block,
                                   .end_block = part.first_block + map_part_blocks(part.level),
                                   .losses = &losses};
    struct stream_end channel = {.call = call};
    const struct progress progress = {&channel, channel_progress};
    const struct stream_sink sink = {&channel, channel_write};
    return find_part(call, name, &part, &request.snapshot)
               ?: stream_send(call->volume, &request, &sink, &progress, call->problem);
}

/* {kind, name, level, block}, and the stream of replica.send_part */
static int run_replica_mend_part(struct call *call)
{
    const char *kind, *name;
    json_int_t level, block;
    struct version_info info;
    struct map_part part;
    struct stream_end channel = {.call = call, .stage = "mending the map"};
    const struct progress progress = {&channel, channel_progress};
    const struct stream_source source = {&channel, channel_read};
    return call_unpack(call, "{s:s, s:s, s:I, s:I}", "kind", &kind, "name", &name, "level", &level,
                       "block", &block)
               ?: find_reported_version(call, kind, name, &info)
               ?: place_part(call, level, block, &part)
               ?: stream_mend(call->volume, info.id, &part, &source, &progress, call->problem);
}

/* The note in the status doubles as the claim. */
int claim_receiving(struct call *call)
{
    open_volume_lock_changes(call->opened);
    json_t *notes = open_volume_notes(call->opened);
    bool busy = json_object_get(notes, "receiving") != NULL;
    json_decref(notes);
    if (!busy)
        open_volume_set_note(call->opened, "receiving", json_true());
    open_volume_unlock_changes(call->opened);
    if (busy)
        return problem_set(call->problem, -EBUSY,
                           "the replica is busy with another stream, or being promoted: try again "
                           "when that is done");
    return 0;
}

void release_receiving(struct call *call)
{
    open_volume_set_note(call->opened, "receiving", NULL);
}

/* Streams may follow one another, as they do from `cat monday tuesday`. */
static int receive_streams(struct stream_end *channel, uint64_t lock_ms, json_t *received,
                           struct losses *losses)
{
    struct call *call = channel->call;
    const struct stream_source source = {channel, channel_read};
    const struct progress progress = {channel, channel_progress};
    const struct receive_request request = {lock_ms, {.origin = ORIGIN_RECEIVED}, losses};
    struct problem cause;
    struct version_info made, last = {0};
    int error;
    while (!(error = stream_receive(call->volume, &source, &request, &progress, &made, &cause))) {
        last = made;
        json_array_append_new(received, json_string(made.record.name));
        error = move_holds(call->volume, HOLDER_ARRIVAL, &made.id, 1, &cause);
        if (error)
            break;
    }
    if (!last.id.serial)
        return problem_set(call->problem, error, "%s", cause.text);
    if (error == -ENODATA)
        return 0;
    return problem_set(call->problem, error, "'%s' was received%s, but after it: %s",
                       last.record.name, losses->bytes ? "" : " whole", cause.text);
}

static int run_replica_receive(struct call *call)
{
    struct asked_terms asked = {TERM_NOT_GIVEN, TERM_NOT_GIVEN};
    struct replica_terms terms;
    const char *early = NULL;
    int error = call_unpack(call, "{s?I, s?I, s?s}", "lock_ms", &asked.lock_ms, "keep_ms",
                            &asked.keep_ms, "header", &early);
    if (error)
        return error;
    /* In a replication it is the sending side that shows progress. */
    struct stream_end channel = {call, .stage = call->role == ROLE_RECEIVER ? NULL : "receiving"};
    channel.early_bytes = early ? sizeof channel.early : 0;
    if (early && !hex_decode(early, channel.early, sizeof channel.early))
        return problem_set(call->problem, -EINVAL, "that is not the header of a stream");
    error = terms_before_stream(call, &asked, &terms) ?: claim_receiving(call);
    if (error)
        return error;

    json_t *received = json_array(), *pruned = json_array();
    struct losses losses = {0};
    struct write_behind behind;
    channel.behind = &behind;
    write_behind_start(&behind, open_volume_io(call->opened));
    error = receive_streams(&channel, terms.lock_ms, received, &losses);
    write_behind_stop(&behind);
    /* Pruning first could take the stream's base. Pruning when full lets the next try succeed. */
    struct problem pruning;
    if (terms.keep_ms && (!error || error == -ENOSPC) &&
        prune_replica(call->volume, terms.keep_ms, false, pruned, &pruning) != 0)
        call_notice(call, "cannot prune the replica: %s", pruning.text);
    /* A sender says when its run is over. By hand, each stream is one. */
    if (!error && call->role == ROLE_ADMIN)
        error = terms_after_run(call, &asked, 0, &terms);
    release_receiving(call);

    json_object_set_new(call->result, "received", received);
    json_object_set_new(call->result, "pruned", pruned);
    if (!error)
        error = reply_losses(call, &losses);
    return error ? error : call_reply(call, "{s:I}", "bytes", (json_int_t)channel.bytes);
}

static bool has_fingerprint(const struct snapshot_record *record, const char *wanted)
{
    json_t *fingerprint = fingerprint_of(record);
    bool equal = fingerprint && wanted && strcmp(json_string_value(fingerprint), wanted) == 0;
    json_decref(fingerprint);
    return equal;
}

/* `snapshot` and `base` are the fingerprints of what the replica was asked for. */
static int run_replica_verify(struct call *call)
{
    const char *snapshot, *base = NULL;
    int error = call_unpack(call, "{s:s, s?s}", "snapshot", &snapshot, "base", &base);
    if (error)
        return error;

    struct stream_end channel = {.call = call};
    const struct stream_source source = {&channel, channel_read};
    struct stream_verdict verdict;
    error = stream_verify(call->volume, open_volume_keyring(call->opened), &source, &verdict,
                          call->problem);
    if (error)
        return error;
    const struct stream_header *header = &verdict.header;
    if (!has_fingerprint(&header->snapshot, snapshot) || header->start_block ||
        (header->has_base ? !has_fingerprint(&header->base, base) : base != NULL))
        return problem_set(call->problem, -EBADMSG, "the replica sent something else in its place");
    return call_reply(call, "{s:I, s:b}", "bytes", (json_int_t)verdict.bytes, "compared",
                      verdict.compared);
}

const struct operation stream_operations[] = {
    {"replica.send", ROLES_PEER, NEEDS_STREAM, run_replica_send},
    {"replica.send_part", ROLES_PEER, NEEDS_STREAM, run_replica_send_part},
    {"replica.measure", ROLE_SENDER, 0, run_replica_measure},
    {"replica.receive", ROLE_RECEIVER, NEEDS_WRITE | NEEDS_STREAM, run_replica_receive},
    {"replica.verify", 0, NEEDS_KEY | NEEDS_STREAM, run_replica_verify},
    {"replica.mend_part", 0, NEEDS_WRITABLE_IO | NEEDS_KEY_IF_GIVEN | NEEDS_STREAM,
     run_replica_mend_part},
    {0},
};
