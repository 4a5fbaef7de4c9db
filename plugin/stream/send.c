/* SPDX-License-Identifier: BSD-3-Clause */
#include "stream/send.h"

#include "common/bytes.h"
#include "crypto/key_table.h"
#include "store/api/rotation.h"
#include "stream/changes.h"
#include "volume/replica_keys.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

/* Small frames are gathered up to this, so that scattered changes do not cost a write each. */
#define BATCH_BYTES ((size_t)128 << 10)
#define RUN_BYTES_MAX                                                                              \
    (FRAME_HEAD_BYTES + LEAF_BLOCKS * (FRAME_HEAD_BYTES + SEAL_BYTES + BLOCK_BYTES))
#define HEADER_BYTES_MAX (STREAM_HEADER_BYTES + STREAM_KEYS_BYTES(KEY_LINKS_MAX))

struct sender {
    struct volume *volume;
    const struct send_request *request;
    const struct stream_sink *sink;
    struct problem *problem;
    struct stream_header header;
    struct changes changes;
    struct frame holes; /* kept back for as long as the next run may lengthen it */
    uint32_t sequence;
    size_t filled;
    uint8_t batch[HEADER_BYTES_MAX + BATCH_BYTES + RUN_BYTES_MAX];
};

static int read_failed(struct problem *problem, int error, uint64_t block)
{
    if (error == -ESTALE || error == -ENOENT)
        return problem_set(problem, -ESTALE,
                           "the snapshot or its base was deleted while it was being sent");
    if (error == -EIO || error == -EBADMSG)
        return problem_set(problem, -EBADMSG,
                           "the volume that sends is damaged near offset %" PRIu64
                           ": run `redoubt scrub` on it",
                           block * BLOCK_BYTES);
    return problem_set(problem, error, "cannot read the snapshot: %s", error_text(error));
}

static void begin_changes(struct changes *changes, struct volume *volume,
                          const struct send_request *request)
{
    changes_begin(changes, volume, request->base, request->snapshot, request->start_block);
    changes->pass_damage = request->losses != NULL;
}

static int next_change(struct changes *changes, const struct send_request *request,
                       struct change_run *run)
{
    const int found = changes_next(changes, run);
    return request->end_block && run->block >= request->end_block ? 0 : found;
}

int stream_measure(struct volume *volume, const struct send_request *request,
                   const struct progress *progress, uint64_t *bytes, struct problem *problem)
{
    *bytes = 0;
    if (!request->base.serial && !request->start_block && !request->end_block) {
        struct version_info info;
        int error = version_describe(volume, request->snapshot, &info);
        if (error)
            return read_failed(problem, error, 0);
        *bytes = info.stored_bytes;
        return 0;
    }

    struct changes changes;
    struct change_run run;
    int found;
    begin_changes(&changes, volume, request);
    while ((found = next_change(&changes, request, &run)) > 0) {
        *bytes += run.data_bytes;
        if (!progress_report(progress, 0, 0))
            return problem_set(problem, -EINTR, "interrupted");
    }
    return found ? read_failed(problem, found, run.block) : 0;
}

static int describe_snapshot(struct sender *sender, struct version_id id,
                             struct snapshot_record *record)
{
    struct version_info info;
    int error = version_describe(sender->volume, id, &info);
    if (error || info.kind != VERSION_SNAPSHOT)
        return read_failed(sender->problem, error ? error : -ESTALE, 0);
    *record = info.record;
    return 0;
}

static int put_header(struct sender *sender, const struct progress *progress)
{
    const struct send_request *request = sender->request;
    struct stream_header *header = &sender->header;
    struct volume_status status;
    volume_status(sender->volume, &status);
    memcpy(header->volume_id, status.id, VOLUME_ID_BYTES);
    header->start_block = request->start_block;
    header->has_base = request->base.serial != 0;

    int error = describe_snapshot(sender, request->snapshot, &header->snapshot);
    if (!error && header->has_base)
        error = describe_snapshot(sender, request->base, &header->base);
    if (!error)
        error = stream_measure(sender->volume, request, progress, &header->expected_bytes,
                               sender->problem);
    if (error)
        return error;

    if (status.replica)
        error = replica_slots_to_send(sender->volume, request->snapshot, &header->keyslots);
    else
        volume_get_keyslots(sender->volume, &header->keyslots);
    struct key_links *links;
    if (error || (error = volume_get_key_links(sender->volume, &links)))
        return read_failed(sender->problem, error, 0);

    struct key_table_info table;
    key_table_describe(&header->keyslots.table, &table);
    header->has_keys =
        request->with_key_table || links->count || table.epoch || header->snapshot.epoch;
    sender->filled = stream_header_encode(header, links, sender->batch);
    free(links);
    return 0;
}

static int flush_batch(struct sender *sender)
{
    int error = sender->sink->write(sender->sink->context, sender->batch, sender->filled);
    sender->filled = 0;
    if (error)
        return problem_set(sender->problem, error, "cannot write the stream: %s",
                           error_text(error));
    return 0;
}

static void put_bare_frame(struct sender *sender, const struct frame *frame)
{
    sender->filled += frame_encode(frame, sender->sequence++, sender->batch + sender->filled);
}

static void put_kept_holes(struct sender *sender)
{
    if (sender->holes.count)
        put_bare_frame(sender, &sender->holes);
    sender->holes.count = 0;
}

static void add_holes(struct sender *sender, const struct change_run *run)
{
    if (sender->holes.block + sender->holes.count != run->block)
        put_kept_holes(sender);
    if (!sender->holes.count)
        sender->holes = (struct frame){.type = FRAME_HOLES, .block = run->block};
    sender->holes.count += run->count;
}

/* Once the backing store has failed as a whole, a read that fails is no sign of a loss. */
static int put_loss(struct sender *sender, const struct frame *frame)
{
    struct volume_status status;
    volume_status(sender->volume, &status);
    if (status.failure)
        return read_failed(sender->problem, -EIO, frame->block);
    put_kept_holes(sender);
    put_bare_frame(sender, frame);
    losses_add(sender->request->losses, frame, sender->header.snapshot.size);
    return 0;
}

static int put_blocks(struct sender *sender, uint64_t block, unsigned count)
{
    struct seal seals[LEAF_BLOCKS];
    int error = volume_read_sealed(sender->volume, sender->request->snapshot, block, count, seals,
                                   sender->batch + sender->filled + frame_prefix_bytes(count));
    if (error)
        return error;
    put_bare_frame(sender, &(struct frame){FRAME_BLOCKS, block, count, .seals = seals});
    for (unsigned i = 0; i < count; i++)
        sender->filled += seals[i].length;
    return 0;
}

static int put_blocks_singly(struct sender *sender, const struct change_run *run)
{
    int error = 0;
    for (unsigned i = 0; !error && i < run->count; i++) {
        const uint64_t block = run->block + i;
        error = put_blocks(sender, block, 1);
        if (error == -EIO)
            error = put_loss(sender, &(struct frame){FRAME_LOST_BLOCKS, block, 1,
                                                     .seals = &run->pointers[i].seal});
        else if (error)
            error = read_failed(sender->problem, error, block);
    }
    return error;
}

static int add_blocks(struct sender *sender, const struct change_run *run)
{
    put_kept_holes(sender);
    int error = put_blocks(sender, run->block, (unsigned)run->count);
    if (error == -EIO && sender->request->losses)
        return put_blocks_singly(sender, run);
    return error ? read_failed(sender->problem, error, run->block) : 0;
}

static int put_frames(struct sender *sender, const struct progress *progress)
{
    const struct send_request *request = sender->request;
    begin_changes(&sender->changes, sender->volume, request);
    struct change_run run;
    uint64_t done = 0;
    int found;
    while ((found = next_change(&sender->changes, request, &run)) > 0) {
        int error = 0;
        if (run.holes)
            add_holes(sender, &run);
        else if (run.lost)
            error = put_loss(
                sender, &(struct frame){FRAME_LOST_PART, run.block, run.count, .part = run.part});
        else
            error = add_blocks(sender, &run);
        if (!error && sender->filled >= BATCH_BYTES)
            error = flush_batch(sender);
        if (error)
            return error;
        done += run.data_bytes;
        if (!progress_report(progress, done, sender->header.expected_bytes))
            return problem_set(sender->problem, -EINTR, "interrupted");
    }
    if (found)
        return read_failed(sender->problem, found, run.block);

    put_kept_holes(sender);
    put_bare_frame(sender, &(struct frame){.type = FRAME_END});
    return flush_batch(sender);
}

int stream_send(struct volume *volume, const struct send_request *request,
                const struct stream_sink *sink, const struct progress *progress,
                struct problem *problem)
{
    struct sender *sender = calloc(1, sizeof *sender);
    if (!sender)
        return problem_set(problem, -ENOMEM, "out of memory");
    sender->volume = volume;
    sender->request = request;
    sender->sink = sink;
    sender->problem = problem;

    int error = put_header(sender, progress);
    if (!error)
        error = put_frames(sender, progress);
    free(sender);
    return error;
}
