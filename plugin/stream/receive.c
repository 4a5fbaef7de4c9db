/* SPDX-License-Identifier: BSD-3-Clause */
#include "stream/receive.h"

#include "common/bytes.h"
#include "common/units.h"
#include "store/api/rotation.h"
#include "volume/lineage.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

int replica_check(struct volume *volume, const uint8_t *volume_id, struct problem *problem)
{
    struct volume_status status;
    volume_status(volume, &status);
    if (volume_id && memcmp(volume_id, status.id, VOLUME_ID_BYTES) != 0)
        return problem_set(problem, -EXDEV,
                           "the snapshots are of another volume (id %s, not %s): each volume "
                           "needs a replica of its own",
                           format_id(volume_id).text, format_id(status.id).text);
    if (!status.replica)
        return problem_set(problem, -EROFS,
                           "the destination is a primary, not a replica: if it is to become one, "
                           "run `redoubt demote` on it");
    return 0;
}

int replica_free_deleted(struct volume *volume, struct problem *problem)
{
    int error = volume_finish_deletions(volume, problem);
    return error == -EBUSY ? 0 : error;
}

int replica_discard_incoming(struct volume *volume, struct problem *problem)
{
    struct version_info incoming;
    int error = version_find(volume, VERSION_INCOMING, NULL, &incoming, problem);
    if (!error)
        error = version_delete(volume, incoming.id, problem);
    /* Even with none: a receiver that was killed here has left one hidden, with its space. */
    if (!error || error == -ENOENT)
        error = replica_free_deleted(volume, problem);
    return error;
}

static int refuse_duplicate(struct volume *volume, const struct snapshot_record *record,
                            struct problem *problem)
{
    struct version_info known;
    int error = version_find(volume, VERSION_SNAPSHOT, record->name, &known, problem);
    if (error)
        return error == -ENOENT ? 0 : error;
    if (strcmp(known.record.name, record->name) != 0) /* a source may hold both spellings */
        return 0;
    if (record_equal(&known.record, record))
        return problem_set(problem, -EEXIST, "the replica already has the snapshot '%s'",
                           record->name);
    return problem_set(problem, -EEXIST,
                       "the replica already has a different snapshot named '%s': delete that one "
                       "there, or send a snapshot with another name",
                       record->name);
}

static int find_base(struct volume *volume, const struct stream_header *header,
                     struct version_id *base, struct problem *problem)
{
    *base = (struct version_id){0};
    if (!header->has_base)
        return 0;
    struct version_info info;
    int error = version_find(volume, VERSION_SNAPSHOT, header->base.name, &info, problem);
    if (error && error != -ENOENT)
        return error;
    if (error || !record_equal(&info.record, &header->base))
        return problem_set(problem, -ENOENT,
                           "'%s' was sent as a difference from the base snapshot '%s', which is "
                           "missing on the replica: receive that first, or send a full stream",
                           header->snapshot.name, header->base.name);
    *base = info.id;
    return 0;
}

static int resume_incoming(struct volume *volume, const struct stream_header *header,
                           struct version_id base, struct version_id *incoming,
                           struct problem *problem)
{
    struct version_info info, ancestor;
    uint64_t cursor = 0;
    int error = version_find(volume, VERSION_INCOMING, NULL, &info, problem);
    if (!error)
        error = incoming_cursor(volume, info.id, &cursor);
    if (error || !record_equal(&info.record, &header->snapshot) ||
        (visible_ancestor(volume, &info, &ancestor) ? 0 : ancestor.id.serial) != base.serial ||
        cursor != header->start_block)
        return problem_set(problem, -ENOENT,
                           "the stream resumes '%s' at a point that the replica has not reached: "
                           "send it from the start",
                           header->snapshot.name);
    *incoming = info.id;
    return 0;
}

static int open_incoming(struct volume *volume, const struct stream_header *header,
                         struct version_id *incoming, struct problem *problem)
{
    struct version_id base;
    int error = replica_check(volume, header->volume_id, problem);
    if (!error)
        error = refuse_duplicate(volume, &header->snapshot, problem);
    if (!error)
        error = find_base(volume, header, &base, problem);
    if (error)
        return error;
    if (header->start_block)
        return resume_incoming(volume, header, base, incoming, problem);

    /* Even the same snapshot starts afresh: what arrived before may have come from a liar. */
    error = replica_discard_incoming(volume, problem);
    return error ? error : incoming_begin(volume, base, &header->snapshot, incoming, problem);
}

static int put_frame(struct volume *volume, struct version_id incoming, const struct frame *frame)
{
    if (frame->type == FRAME_HOLES)
        return incoming_put_holes(volume, incoming, frame->block, frame->count);
    if (frame->type == FRAME_LOST_PART)
        return incoming_put_lost_part(volume, incoming, &frame->part);
    return incoming_put(volume, incoming, frame->block, (unsigned)frame->count, frame->seals,
                        frame->data);
}

static int store_frame(struct volume *volume, struct version_id incoming, const struct frame *frame,
                       struct problem *problem)
{
    int error = put_frame(volume, incoming, frame);
    if (error == -EBADMSG && frame->type == FRAME_BLOCKS)
        return problem_set(problem, -EPROTO,
                           "the stream is damaged: the data for offset %" PRIu64 " onwards fails "
                           "its checksum. Send it again",
                           frame->block * BLOCK_BYTES);
    if (error)
        return problem_set(problem, error, "cannot store the stream: %s", error_text(error));
    return 0;
}

static int store_frames(struct volume *volume, struct version_id incoming,
                        const struct stream_source *source, const struct stream_header *header,
                        struct losses *losses, const struct progress *progress,
                        struct problem *problem)
{
    struct frame_reader *reader = frame_reader_new(source, header);
    if (!reader)
        return problem_set(problem, -ENOMEM, "out of memory");

    struct frame frame;
    uint64_t done = 0;
    int error;
    while (!(error = frame_read(reader, &frame, problem)) && frame.type != FRAME_END) {
        error = store_frame(volume, incoming, &frame, problem);
        done += frame.data_bytes;
        if (losses)
            losses_add(losses, &frame, header->snapshot.size);
        if (!error && !progress_report(progress, done, header->expected_bytes))
            error = problem_set(problem, -EINTR, "interrupted");
        if (error)
            break;
    }
    free(reader);
    return error;
}

static int finish(struct volume *volume, struct version_id incoming,
                  const struct stream_header *header, const struct receive_request *request,
                  struct problem *problem)
{
    const struct snapshot_request snapshot = {header->snapshot.name, request->lock_ms,
                                              request->notes};
    int error = incoming_finish(volume, incoming, &header->keyslots, &snapshot, problem);
    if (error != -EBADMSG)
        return error;
    (void)replica_discard_incoming(volume, NULL);
    return problem_set(problem, -EPROTO,
                       "what arrived is not the snapshot '%s', whose digest differs: the stream "
                       "was edited, or put together from several. Send it again",
                       header->snapshot.name);
}

static uint64_t damage_met(struct volume *volume)
{
    struct volume_status status;
    volume_status(volume, &status);
    return status.damage_count;
}

static int explain_damaged_base(struct volume *volume, const struct stream_header *header,
                                struct problem *problem)
{
    volume_note_loss(volume);
    return problem_set(problem, -EBADMSG,
                       "'%s' cannot be received, since the replica has lost a part of the map of "
                       "its base '%s'. Mend it with `redoubt scrub REPLICA --repair-from VOL`, "
                       "or make a new replica",
                       header->snapshot.name, header->base.name);
}

static int explain_full(struct volume *volume, const struct stream_header *header,
                        struct problem *problem)
{
    struct volume_status status;
    volume_status(volume, &status);
    return problem_set(problem, -ENOSPC,
                       "the replica is full: no space is left for '%s', with %s used of a capacity "
                       "of %s. Delete snapshots there, raise its limit with 'redoubt resize "
                       "--capacity', or free space on the disk under it",
                       header->snapshot.name, format_size(status.used_bytes).text,
                       format_size(status.capacity).text);
}

int stream_receive(struct volume *volume, const struct stream_source *source,
                   const struct receive_request *request, const struct progress *progress,
                   struct version_info *made, struct problem *problem)
{
    struct stream_header header;
    struct key_links *links = calloc(1, sizeof *links);
    if (!links)
        return problem_set(problem, -ENOMEM, "out of memory");
    int error = stream_header_read(source, &header, links, problem);
    if (error) {
        free(links);
        return error;
    }

    struct version_id incoming = {0};
    error = open_incoming(volume, &header, &incoming, problem)
                ?: volume_add_key_links(volume, links, problem);
    free(links);
    const uint64_t damage_before = damage_met(volume);
    if (!error) {
        error = store_frames(volume, incoming, source, &header, request->losses, progress, problem);
        if (error) /* saves the cursor; without it a later stream merely resumes further back */
            (void)volume_checkpoint(volume, NULL);
    }
    const bool base_suspect = header.has_base && damage_met(volume) > damage_before;
    if (!error && (error = finish(volume, incoming, &header, request, problem)) == -EPROTO &&
        base_suspect)
        return explain_damaged_base(volume, &header, problem);
    if (error == -ENOSPC)
        return explain_full(volume, &header, problem);
    if (!error && made)
        error = version_describe(volume, incoming, made);
    return error;
}
