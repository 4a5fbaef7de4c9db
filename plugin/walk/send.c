/* SPDX-License-Identifier: BSD-3-Clause */
#include "walk/send.h"

#include "store/bytes.h"
#include "walk/changes.h"
#include "walk/replica_keys.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

/* Small frames are gathered up to this, so that scattered changes do not cost a write each. */
#define BATCH_BYTES ((size_t)128 << 10)
#define RUN_BYTES_MAX (2 * FRAME_HEAD_BYTES + LEAF_BLOCKS * (SEAL_BYTES + BLOCK_BYTES))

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
    uint8_t batch[BATCH_BYTES + RUN_BYTES_MAX];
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

int stream_measure(struct volume *volume, const struct send_request *request,
                   const struct progress *progress, uint64_t *bytes, struct problem *problem)
{
    *bytes = 0;
    if (!request->base.serial && !request->start_block) {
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
    changes_begin(&changes, volume, request->base, request->snapshot, request->start_block);
    while ((found = changes_next(&changes, &run)) > 0) {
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
    if (error)
        return read_failed(sender->problem, error, 0);

    stream_header_encode(header, sender->batch);
    sender->filled = STREAM_HEADER_BYTES;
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
    frame_encode(frame, sender->sequence++, sender->batch + sender->filled);
    sender->filled += FRAME_HEAD_BYTES;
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

static int add_blocks(struct sender *sender, const struct change_run *run)
{
    put_kept_holes(sender);
    struct seal seals[LEAF_BLOCKS];
    uint8_t *out = sender->batch + sender->filled;
    size_t prefix_bytes = frame_prefix_bytes(run->count);
    int error = volume_read_sealed(sender->volume, sender->request->snapshot, run->block,
                                   run->count, seals, out + prefix_bytes);
    if (error)
        return read_failed(sender->problem, error, run->block);

    const struct frame frame = {FRAME_BLOCKS, run->block, run->count, .seals = seals};
    frame_encode(&frame, sender->sequence++, out);
    sender->filled += prefix_bytes + run->data_bytes;
    return 0;
}

static int put_frames(struct sender *sender, const struct progress *progress)
{
    const struct send_request *request = sender->request;
    changes_begin(&sender->changes, sender->volume, request->base, request->snapshot,
                  request->start_block);
    struct change_run run;
    uint64_t done = 0;
    int found;
    while ((found = changes_next(&sender->changes, &run)) > 0) {
        int error = 0;
        if (run.holes)
            add_holes(sender, &run);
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
