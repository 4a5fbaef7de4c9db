/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Turns a stream into packs and a root. Blocks are stored first, then the nodes that name their
 * packs, and last the root. So nobody learns a key before its object is there.
 */
#include "admin/remote/s3/bucket_keys.h"

#include "admin/remote/s3/crew.h"
#include "admin/remote/s3/map_editor.h"
#include "common/bytes.h"
#include "common/units.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#define UPLOADS_IN_FLIGHT 4U
/* A stage ends with a pause for all uploads, so stages grow: by doubling, up to a few minutes. */
#define FIRST_STAGE_PACKS 8U
#define STAGE_MS (5 * MINUTE_MS)

struct bucket_upload {
    struct bucket *bucket;
    struct problem *problem;
    struct stream_header header;
    GByteArray *stored_header;
    struct root_head head;
    GHashTable *shares;
    struct map_editor editor;
    struct crew crew;
    struct pack_draft *blocks;
    uint64_t packs, stage_end_packs, stage_end_ms;
};

static ssize_t read_stream(void *context, void *buffer, size_t length)
{
    size_t done = 0;
    while (done < length) {
        const ssize_t got = read(*(const int *)context, (char *)buffer + done, length - done);
        if (got == 0)
            break;
        if (got < 0 && errno != EINTR)
            return -errno;
        done += (size_t)MAX(got, 0);
    }
    return (ssize_t)done;
}

static int store_pack(void *context, void *draft, struct problem *problem)
{
    const struct bucket *bucket = context;
    return pack_draft_store(bucket->s3, draft, terms_lock_date(bucket), NULL, problem);
}

static int store_and_wait(struct bucket_upload *upload, struct pack_draft **draft)
{
    if (*draft)
        crew_add(&upload->crew, g_steal_pointer(draft));
    return crew_wait(&upload->crew);
}

static int find_base(struct bucket_upload *upload, struct shelved **base)
{
    if ((*base = shelf_by_record(upload->bucket, &upload->header.base)))
        return 0;
    problem_set(upload->problem, 0,
                "the base '%s' has just been pruned from the bucket: run the command again",
                upload->header.base.name);
    return -ENOENT;
}

/* An upload may last for weeks, and its base may be one that no sweep has cared for. */
static int keep_locked(struct bucket_upload *upload)
{
    struct bucket *bucket = upload->bucket;
    struct root_head *head = &upload->head;
    struct shelved *base = NULL;
    int error = terms_keep_up(bucket, upload->problem);
    if (!error && upload->header.has_base)
        error = find_base(upload, &base);
    if (!error && head->safe_until_ms <= s3_now(bucket->s3) && g_hash_table_size(upload->shares))
        return problem_set(
            upload->problem, -ETIME,
            "the upload of '%s' stalled for longer than what it had stored was safe: "
            "run the command again",
            upload->header.snapshot.name);
    if (error || !bucket->lock_ms)
        return error;
    if (base && base->renewed_ms < bucket->horizon_ms)
        error = lock_snapshot(bucket, base, bucket->horizon_ms, upload->problem);
    if (!error && head->safe_until_ms < bucket->horizon_ms)
        error = lock_packs(bucket, upload->shares, true, bucket->horizon_ms, upload->problem);
    head->safe_until_ms = error ? head->safe_until_ms : bucket->horizon_ms;
    return error;
}

static int store_all(struct bucket_upload *upload)
{
    editor_close(&upload->editor);
    return store_and_wait(upload, &upload->blocks)
               ?: store_and_wait(upload, &upload->editor.nodes)
               ?: keep_locked(upload);
}

static int end_stage(struct bucket_upload *upload)
{
    int error = store_all(upload);
    if (!upload->bucket->lock_ms) /* no sweep deletes a pack while the mark is fresh */
        upload->head.safe_until_ms = s3_now(upload->bucket->s3) + UNLOCKED_GRACE_MS;
    if (!error)
        error = partial_store(upload->bucket, &upload->header, &upload->head, upload->shares,
                              upload->problem);
    upload->stage_end_packs = 2 * upload->packs + FIRST_STAGE_PACKS;
    upload->stage_end_ms = monotonic_ms() + STAGE_MS;
    return error;
}

static bool is_full(const struct pack_draft *draft, uint64_t object_bytes)
{
    return draft && (draft->items->len >= object_bytes ||
                     draft->count > PACK_ITEMS_MAX - 4 * FRAME_BLOCKS_MAX);
}

static int after_frame(struct bucket_upload *upload)
{
    const uint64_t object_bytes = upload->bucket->object_bytes;
    if (is_full(upload->editor.nodes, object_bytes))
        return end_stage(upload);
    if (!is_full(upload->blocks, object_bytes))
        return 0;
    if (++upload->packs >= upload->stage_end_packs || monotonic_ms() >= upload->stage_end_ms)
        return end_stage(upload);
    return crew_add(&upload->crew, g_steal_pointer(&upload->blocks));
}

static int put_blocks(struct bucket_upload *upload, const struct frame *frame)
{
    const uint8_t *data = frame->data;
    if (data && !upload->blocks)
        upload->blocks =
            pack_draft_new(0, upload->bucket->object_bytes + FRAME_BLOCKS_MAX * BLOCK_BYTES);
    int error = 0;
    for (uint64_t i = 0; !error && i < frame->count; i++) {
        const struct seal *seal = &frame->seals[i];
        struct pack_place place = {0};
        if (data && hash_checksum(data, seal->length) != seal->checksum)
            return problem_set(upload->problem, -EPROTO,
                               "the stream is damaged: the data for offset %" PRIu64
                               " fails its checksum. Send it again",
                               (frame->block + i) * BLOCK_BYTES);
        if (data) {
            place =
                pack_draft_add(upload->blocks, ITEM_BLOCK, frame->block + i, data, seal->length);
            data += seal->length;
        }
        error = editor_put_block(&upload->editor, frame->block + i, seal, place);
    }
    upload->head.added_bytes += frame->data_bytes;
    return error;
}

static int put_frame(struct bucket_upload *upload, const struct frame *frame)
{
    const int error =
        frame->type == FRAME_HOLES ? editor_put_holes(&upload->editor, frame->block, frame->count)
        : frame->type == FRAME_LOST_PART ? editor_put_lost(&upload->editor, &frame->part)
                                         : put_blocks(upload, frame);
    upload->head.cursor = frame->block + frame->count;
    if (error == -EBADMSG)
        return problem_set(upload->problem, error,
                           "'%s' cannot be stored, since the bucket has lost a part of the map of "
                           "its base '%s': replicate to a new prefix",
                           upload->header.snapshot.name, upload->header.base.name);
    return error ? error : after_frame(upload);
}

static int put_frames(struct bucket_upload *upload, const struct stream_source *source)
{
    struct frame_reader *reader = frame_reader_new(source, &upload->header);
    if (!reader)
        return problem_set(upload->problem, -ENOMEM, "out of memory");
    struct frame frame;
    int error;
    while (!(error = frame_read(reader, &frame, upload->problem)) && frame.type != FRAME_END &&
           !(error = put_frame(upload, &frame))) {
    }
    free(reader);
    return error;
}

/*
 * Once a snapshot has expired, anyone can delete what only it needs, or store its record again with
 * false places. Its own date is the only one that he cannot have set.
 */
static bool may_have_expired(const struct bucket *bucket, const struct shelved *base)
{
    return bucket->shortest_keep_ms &&
           s3_now(bucket->s3) - (int64_t)bucket->shortest_keep_ms >= base->record.wall_ms &&
           base != shelf_by_fingerprint(bucket, bucket->common) &&
           !g_hash_table_contains(bucket->stored, base->object->key);
}

static int start_from_base(struct bucket_upload *upload)
{
    g_autoptr(GByteArray) bytes = NULL;
    struct shelved *base;
    struct bucket_root root;
    const int error = find_base(upload, &base)
                          ?: shelf_fetch(upload->bucket, base, &bytes, &root, upload->problem);
    if (error)
        return error;
    if (may_have_expired(upload->bucket, base))
        return problem_set(upload->problem, upload->header.start_block ? -ENOENT : -ENOLINK,
                           "'%s' is too old to be trusted as a base in the bucket",
                           base->record.name);
    upload->head = root.head;
    upload->head.added_bytes = 0;
    upload->head.own_in_census = false;
    memcpy(upload->head.base, base->checksum, HASH_BYTES);
    shares_add_stored(upload->shares, root.shares, root.share_count, false);
    return 0;
}

static int start(struct bucket_upload *upload)
{
    struct bucket *bucket = upload->bucket;
    const struct stream_header *header = &upload->header;
    if (memcmp(header->volume_id, bucket->volume_id, VOLUME_ID_BYTES) != 0)
        return problem_set(upload->problem, -EXDEV,
                           "the snapshot is of another volume: each needs a prefix of its own");
    int error = terms_keep_up(bucket, upload->problem);
    if (!error && header->has_base)
        error = start_from_base(upload);
    upload->head.safe_until_ms = terms_lock_date(bucket) ?: s3_now(bucket->s3) + UNLOCKED_GRACE_MS;
    if (!error && header->start_block)
        error = partial_load(bucket, header, &upload->head, upload->shares, upload->problem);
    upload->head.lock_ms = bucket->lock_ms;
    upload->head.keep_ms = bucket->keep_ms;
    return error ? error : keep_locked(upload);
}

static int take_census(struct bucket_upload *upload)
{
    if (g_hash_table_size(upload->shares) <= ROOT_SHARES_MAX)
        return 0;
    const int error =
        shares_add_census(upload->shares, upload->bucket->packs, &upload->head, upload->problem);
    upload->head.census = upload->head.census_shares = 0;
    if (error || g_hash_table_size(upload->shares) <= ROOT_SHARES_MAX / 2)
        return error;
    if (g_hash_table_size(upload->shares) > CENSUS_SHARES_MAX)
        return problem_set(upload->problem, -EFBIG,
                           "the snapshot needs over four million objects: replicate to a new "
                           "prefix, with a larger --object-size");
    struct pack_draft *census = shares_to_census(upload->shares, &upload->head);
    return store_and_wait(upload, &census);
}

static int finish(struct bucket_upload *upload)
{
    const struct snapshot_record *record = &upload->header.snapshot;
    editor_close(&upload->editor);
    if (!hash_equal(upload->head.top.digest, record->digest)) {
        partial_forget(upload->bucket, 0);
        return problem_set(upload->problem, -EPROTO,
                           "what arrived is not the snapshot '%s', whose digest differs: send it "
                           "again",
                           record->name);
    }
    int error = store_all(upload) ?: take_census(upload);
    if (error)
        return error;
    g_autoptr(GByteArray) root =
        root_encode(&upload->head, upload->shares, upload->stored_header, NULL);
    return shelf_add(upload->bucket, record, root, upload->problem);
}

int bucket_run_receive(struct bucket_call *call)
{
    struct bucket *bucket = call->bucket;
    if (!bucket->horizon_ms || bucket->flooded)
        return bucket_run_settle(call) ?: problem_set(call->problem, -EINVAL, "renew comes first");
    int stream = call->request->stream;
    const struct stream_source source = {&stream, read_stream};
    g_autoptr(GHashTable) shares = shares_new();
    g_autofree struct bucket_upload *upload = zeroed(sizeof *upload);
    *upload = (struct bucket_upload){
        .bucket = bucket,
        .problem = call->problem,
        .shares = shares,
        .editor = {bucket->map, &upload->head, shares, .problem = call->problem},
        .crew = {UPLOADS_IN_FLIGHT, store_pack, NULL, pack_draft_free, bucket,
                 .problem = call->problem},
        .stage_end_packs = FIRST_STAGE_PACKS,
        .stage_end_ms = monotonic_ms() + STAGE_MS,
    };
    int error = header_take(&source, &upload->header, &upload->stored_header, call->problem)
                    ?: start(upload)
                    ?: put_frames(upload, &source)
                    ?: finish(upload);
    error = crew_end(&upload->crew, error);
    pack_draft_free(upload->blocks);
    pack_draft_free(upload->editor.nodes);
    if (upload->stored_header)
        g_byte_array_unref(upload->stored_header);
    return error;
}
