/* SPDX-License-Identifier: BSD-3-Clause */
#include "stream/stream.h"

#include "common/bytes.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

static const uint8_t MAGIC[8] = {'R', 'D', 'B', 'T', 'S', 'E', 'N', 'D'};
static const char HEADER_LABEL[] = "redoubt stream header";
static const char KEYS_LABEL[] = "redoubt stream keys";

#define FLAG_KEYS 1U
#define KEYS_LINKS_AT (KEY_TABLE_BYTES + 4)
#define PART_BYTES ((size_t)HASH_BYTES + (size_t)8 * SUMMARY_FIELDS)

enum header_offset {
    HEADER_VERSION = 8,
    HEADER_REQUIRED_FLAGS = 12,
    HEADER_VOLUME_ID = 16,
    HEADER_START_BLOCK = 32,
    HEADER_EXPECTED_BYTES = 40,
    HEADER_SNAPSHOT = 48,
    HEADER_BASE = 280,
    HEADER_KEYSLOTS = 512,
    HEADER_HASH = 1536,
};

enum head_offset {
    HEAD_TYPE = 0,
    HEAD_SEQUENCE = 4,
    HEAD_BLOCK = 8,
    HEAD_COUNT = 16,
    HEAD_SEALS_CHECKSUM = 24,
    HEAD_CHECKSUM = 28,
};

_Static_assert(HEADER_BASE - HEADER_SNAPSHOT == SNAPSHOT_RECORD_BYTES, "the stream format moved");
_Static_assert(HEADER_HASH - HEADER_KEYSLOTS == KEYSLOT_COUNT * KEYSLOT_BYTES,
               "the stream format moved");
_Static_assert(FRAME_BLOCKS_MAX <= SEALED_BLOCKS_MAX, "a frame is stored in one call");

struct frame_reader {
    struct stream_source source;
    uint64_t position; /* in the stream, for messages */
    uint32_t sequence;
    uint64_t next_block;
    uint64_t size_blocks;
    struct seal seals[FRAME_BLOCKS_MAX];
    uint8_t buffer[FRAME_BLOCKS_MAX * BLOCK_BYTES];
};

bool record_equal(const struct snapshot_record *a, const struct snapshot_record *b)
{
    uint8_t encoded[2][SNAPSHOT_RECORD_BYTES];
    snapshot_record_encode(a, encoded[0]);
    snapshot_record_encode(b, encoded[1]);
    return memcmp(encoded[0], encoded[1], SNAPSHOT_RECORD_BYTES) == 0;
}

static size_t encode_keys(const struct key_table *table, const struct key_links *links,
                          uint8_t *out)
{
    const size_t hashed = STREAM_KEYS_BYTES(links->count) - HASH_BYTES;
    memcpy(out, table, KEY_TABLE_BYTES);
    put_le32(out + KEY_TABLE_BYTES, links->count);
    memcpy(out + KEYS_LINKS_AT, links->link, links->count * KEY_LINK_BYTES);
    hash_labelled(KEYS_LABEL, out, hashed, out + hashed);
    return hashed + HASH_BYTES;
}

size_t stream_header_encode(const struct stream_header *header, const struct key_links *links,
                            uint8_t *out)
{
    memset(out, 0, STREAM_HEADER_BYTES);
    memcpy(out, MAGIC, sizeof MAGIC);
    put_le32(out + HEADER_VERSION, STREAM_VERSION);
    put_le32(out + HEADER_REQUIRED_FLAGS, header->has_keys ? FLAG_KEYS : 0);
    memcpy(out + HEADER_VOLUME_ID, header->volume_id, VOLUME_ID_BYTES);
    put_le64(out + HEADER_START_BLOCK, header->start_block);
    put_le64(out + HEADER_EXPECTED_BYTES, header->expected_bytes);
    snapshot_record_encode(&header->snapshot, out + HEADER_SNAPSHOT);
    if (header->has_base)
        snapshot_record_encode(&header->base, out + HEADER_BASE);
    memcpy(out + HEADER_KEYSLOTS, header->keyslots.slot, sizeof header->keyslots.slot);
    hash_labelled(HEADER_LABEL, out, HEADER_HASH, out + HEADER_HASH);
    return STREAM_HEADER_BYTES + (header->has_keys ? encode_keys(&header->keyslots.table, links,
                                                                 out + STREAM_HEADER_BYTES)
                                                   : 0);
}

static int truncated(struct problem *problem, uint64_t position)
{
    return problem_set(problem, -EPIPE,
                       "the stream is truncated: it ends after %" PRIu64 " bytes, in the middle of "
                       "a snapshot. Send it again",
                       position);
}

static int damaged(struct problem *problem, uint64_t position, const char *fault)
{
    return problem_set(problem, -EPROTO,
                       "the stream is damaged at byte %" PRIu64 ": %s. Send it again", position,
                       fault);
}

static int unreadable(struct problem *problem, ssize_t error)
{
    return problem_set(problem, (int)error, "cannot read the stream: %s", error_text((int)error));
}

/* The version comes before the length, since a later format may have a header of another size. */
static int check_envelope(const uint8_t *in, size_t length, struct problem *problem)
{
    if (length == 0)
        return problem_set(problem, -ENODATA, "the stream is empty: see whether its sender failed");
    if (memcmp(in, MAGIC, min_u64(length, sizeof MAGIC)) != 0)
        return problem_set(problem, -EPROTO,
                           "this is not a Redoubt stream: give it the output of `redoubt send`");
    if (length >= HEADER_REQUIRED_FLAGS && get_le32(in + HEADER_VERSION) != STREAM_VERSION)
        return problem_set(problem, -EPROTO,
                           "the stream has format version %" PRIu32 ", and this program reads "
                           "version %d: upgrade Redoubt here",
                           get_le32(in + HEADER_VERSION), STREAM_VERSION);
    if (length < STREAM_HEADER_BYTES)
        return truncated(problem, length);

    uint8_t hash[HASH_BYTES];
    hash_labelled(HEADER_LABEL, in, HEADER_HASH, hash);
    if (!hash_equal(hash, in + HEADER_HASH))
        return damaged(problem, 0, "its header fails its checksum");
    if (get_le32(in + HEADER_REQUIRED_FLAGS) & ~FLAG_KEYS)
        return problem_set(problem, -EPROTO,
                           "the stream needs features that this program lacks (flags 0x%" PRIx32
                           "): upgrade Redoubt here",
                           get_le32(in + HEADER_REQUIRED_FLAGS));
    return 0;
}

int stream_header_decode(const uint8_t *in, size_t length, struct stream_header *header,
                         struct problem *problem)
{
    int error = check_envelope(in, length, problem);
    if (error)
        return error;

    memset(header, 0, sizeof *header);
    memcpy(header->volume_id, in + HEADER_VOLUME_ID, VOLUME_ID_BYTES);
    header->start_block = get_le64(in + HEADER_START_BLOCK);
    header->expected_bytes = min_u64(get_le64(in + HEADER_EXPECTED_BYTES), VOLUME_SIZE_MAX);
    header->has_base = !all_zero(in + HEADER_BASE, SNAPSHOT_RECORD_BYTES);
    header->has_keys = get_le32(in + HEADER_REQUIRED_FLAGS) & FLAG_KEYS;
    memcpy(header->keyslots.slot, in + HEADER_KEYSLOTS, sizeof header->keyslots.slot);

    if (!snapshot_record_decode(in + HEADER_SNAPSHOT, &header->snapshot))
        return damaged(problem, HEADER_SNAPSHOT, "its snapshot has an impossible name or size");
    if (header->has_base && !snapshot_record_decode(in + HEADER_BASE, &header->base))
        return damaged(problem, HEADER_BASE, "its base has an impossible name or size");
    if (header->snapshot.epoch && !header->has_keys)
        return damaged(problem, HEADER_SNAPSHOT, "its snapshot needs keys that it does not carry");
    if (header->start_block > VOLUME_BLOCKS_MAX)
        return damaged(problem, HEADER_START_BLOCK, "it starts past the end of any volume");
    return 0;
}

static int read_on(const struct stream_source *source, uint64_t position, uint8_t *out,
                   size_t length, struct problem *problem)
{
    const ssize_t got = source->read(source->context, out, length);
    if (got < 0)
        return unreadable(problem, got);
    return (size_t)got == length ? 0 : truncated(problem, position + (uint64_t)got);
}

static int read_keys(const struct stream_source *source, struct stream_header *header,
                     struct key_links *links, uint8_t *bytes, struct problem *problem)
{
    int error = read_on(source, STREAM_HEADER_BYTES, bytes, KEYS_LINKS_AT, problem);
    if (error)
        return error;
    const uint32_t count = get_le32(bytes + KEY_TABLE_BYTES);
    if (count > KEY_LINKS_MAX)
        return damaged(problem, STREAM_HEADER_BYTES, "it claims too many retired keys");
    header->key_bytes = STREAM_KEYS_BYTES(count);
    error = read_on(source, STREAM_HEADER_BYTES + KEYS_LINKS_AT, bytes + KEYS_LINKS_AT,
                    header->key_bytes - KEYS_LINKS_AT, problem);
    if (error)
        return error;
    uint8_t hash[HASH_BYTES];
    hash_labelled(KEYS_LABEL, bytes, header->key_bytes - HASH_BYTES, hash);
    if (!hash_equal(hash, bytes + header->key_bytes - HASH_BYTES))
        return damaged(problem, STREAM_HEADER_BYTES, "its keys fail their checksum");
    memcpy(&header->keyslots.table, bytes, KEY_TABLE_BYTES);
    if (links) {
        links->count = count;
        memcpy(links->link, bytes + KEYS_LINKS_AT, count * KEY_LINK_BYTES);
    }
    return 0;
}

int stream_header_read(const struct stream_source *source, struct stream_header *header,
                       struct key_links *links, struct problem *problem)
{
    uint8_t bytes[STREAM_HEADER_BYTES];
    ssize_t length = source->read(source->context, bytes, sizeof bytes);
    if (length < 0)
        return unreadable(problem, length);
    if (links)
        links->count = 0;
    int error = stream_header_decode(bytes, (size_t)length, header, problem);
    if (error || !header->has_keys)
        return error;
    uint8_t *keys = malloc(STREAM_KEYS_BYTES(KEY_LINKS_MAX));
    error = keys ? read_keys(source, header, links, keys, problem)
                 : problem_set(problem, -ENOMEM, "out of memory");
    free(keys);
    return error;
}

static bool has_seals(const struct frame *frame)
{
    return frame->type == FRAME_BLOCKS || frame->type == FRAME_LOST_BLOCKS;
}

/* What lies between a frame's head and its data. */
static size_t body_bytes(const struct frame *frame)
{
    return has_seals(frame)                 ? frame->count * SEAL_BYTES
           : frame->type == FRAME_LOST_PART ? PART_BYTES
                                            : 0;
}

size_t frame_encode(const struct frame *frame, uint32_t sequence, uint8_t *out)
{
    uint8_t *body = out + FRAME_HEAD_BYTES;
    const size_t length = body_bytes(frame);
    for (size_t i = 0; has_seals(frame) && i < frame->count; i++)
        seal_encode(&frame->seals[i], body + i * SEAL_BYTES);
    if (frame->type == FRAME_LOST_PART) {
        memcpy(body, frame->part.digest, HASH_BYTES);
        for (size_t i = 0; i < SUMMARY_FIELDS; i++)
            put_le64(body + HASH_BYTES + 8 * i, frame->part.summary[i]);
    }

    put_le32(out + HEAD_TYPE, frame->type);
    put_le32(out + HEAD_SEQUENCE, sequence);
    put_le64(out + HEAD_BLOCK, frame->block);
    put_le64(out + HEAD_COUNT, frame->count);
    put_le32(out + HEAD_SEALS_CHECKSUM, length ? hash_checksum(body, length) : 0);
    put_le32(out + HEAD_CHECKSUM, hash_checksum(out, HEAD_CHECKSUM));
    return FRAME_HEAD_BYTES + length;
}

struct frame_reader *frame_reader_new(const struct stream_source *source,
                                      const struct stream_header *header)
{
    struct frame_reader *reader = malloc(sizeof *reader);
    if (!reader)
        return NULL;
    reader->source = *source;
    reader->position = STREAM_HEADER_BYTES + header->key_bytes;
    reader->sequence = 0;
    reader->next_block = header->start_block;
    reader->size_blocks = divide_up(header->snapshot.size, BLOCK_BYTES);
    return reader;
}

static int take(struct frame_reader *reader, uint8_t *buffer, size_t length,
                struct problem *problem)
{
    reader->position += length;
    return read_on(&reader->source, reader->position - length, buffer, length, problem);
}

/* NULL if the head, already decoded into `frame`, may come next; or else what is wrong with it. */
static const char *head_fault(const struct frame_reader *reader, const uint8_t *head,
                              const struct frame *frame)
{
    if (get_le32(head + HEAD_CHECKSUM) != hash_checksum(head, HEAD_CHECKSUM))
        return "a frame fails its checksum";
    if (get_le32(head + HEAD_SEQUENCE) != reader->sequence)
        return "a frame is missing, repeated or out of order";
    if (frame->type < FRAME_BLOCKS || frame->type > FRAME_LOST_PART)
        return "a frame is of no known type";
    if (!body_bytes(frame) && get_le32(head + HEAD_SEALS_CHECKSUM) != 0)
        return "a frame without seals has a checksum for them";
    if (frame->type == FRAME_END)
        return frame->block || frame->count ? "the end frame names blocks" : NULL;
    if (frame->block < reader->next_block)
        return "its blocks are out of order";
    if (frame->count == 0 || (has_seals(frame) && frame->count > FRAME_BLOCKS_MAX))
        return "a frame has an impossible length";

    /* Holes may lie further out, where the base was larger than the snapshot. */
    uint64_t end = has_seals(frame) ? reader->size_blocks : VOLUME_BLOCKS_MAX;
    if (frame->count > excess(end, frame->block) ||
        (frame->type == FRAME_LOST_PART && frame->block >= reader->size_blocks))
        return "a frame lies past the end of the snapshot";
    return NULL;
}

static int read_blocks(struct frame_reader *reader, uint32_t seals_checksum, struct frame *frame,
                       struct problem *problem)
{
    uint64_t start = reader->position;
    size_t seal_bytes = frame->count * SEAL_BYTES;
    int error = take(reader, reader->buffer, seal_bytes, problem);
    if (error)
        return error;
    if (hash_checksum(reader->buffer, seal_bytes) != seals_checksum)
        return damaged(problem, start, "the seals of a frame fail their checksum");

    for (size_t i = 0; i < frame->count; i++) {
        struct seal *seal = &reader->seals[i];
        seal_decode(reader->buffer + i * SEAL_BYTES, seal);
        if (seal_is_hole(seal) || !seal_is_valid(seal))
            return damaged(problem, start + i * SEAL_BYTES, "a seal is malformed");
        frame->data_bytes += frame->type == FRAME_BLOCKS ? seal->length : 0;
    }
    frame->seals = reader->seals;
    if (frame->type != FRAME_BLOCKS)
        return 0;
    frame->data = reader->buffer;
    return take(reader, reader->buffer, frame->data_bytes, problem);
}

static int read_part(struct frame_reader *reader, uint32_t checksum, struct frame *frame,
                     struct problem *problem)
{
    struct map_part *part = &frame->part;
    int error = take(reader, reader->buffer, PART_BYTES, problem);
    if (error)
        return error;
    part->first_block = frame->block;
    while (part->level < MAP_PART_LEVEL_MAX && map_part_blocks(part->level) < frame->count)
        part->level++;
    memcpy(part->digest, reader->buffer, HASH_BYTES);
    for (size_t i = 0; i < SUMMARY_FIELDS; i++)
        part->summary[i] = get_le64(reader->buffer + HASH_BYTES + 8 * i);
    if (hash_checksum(reader->buffer, PART_BYTES) == checksum && map_part_is_placed(part) &&
        map_part_blocks(part->level) == frame->count && !all_zero(part->digest, HASH_BYTES))
        return 0;
    return damaged(problem, reader->position - PART_BYTES, "a lost part of the map is malformed");
}

int frame_read(struct frame_reader *reader, struct frame *frame, struct problem *problem)
{
    uint8_t head[FRAME_HEAD_BYTES];
    int error = take(reader, head, sizeof head, problem);
    if (error)
        return error;

    *frame = (struct frame){
        .type = (enum frame_type)get_le32(head + HEAD_TYPE),
        .block = get_le64(head + HEAD_BLOCK),
        .count = get_le64(head + HEAD_COUNT),
    };
    const char *fault = head_fault(reader, head, frame);
    if (fault)
        return damaged(problem, reader->position - sizeof head, fault);

    reader->sequence++;
    reader->next_block = frame->block + frame->count;
    const uint32_t checksum = get_le32(head + HEAD_SEALS_CHECKSUM);
    if (frame->type == FRAME_LOST_PART)
        return read_part(reader, checksum, frame, problem);
    return has_seals(frame) ? read_blocks(reader, checksum, frame, problem) : 0;
}
