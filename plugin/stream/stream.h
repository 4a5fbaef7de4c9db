/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The bytes of a stream, as docs/internals/format-stream.md has them: a header, then frames of
 * sealed blocks and of holes in ascending order, then an end frame. Its checksums find accidents
 * early and name them. What proves a stream whole is the digest in its snapshot's record.
 */
#ifndef REDOUBT_STREAM_STREAM_H
#define REDOUBT_STREAM_STREAM_H

#include "store/api/transfer.h"

#include <sys/types.h>

#define STREAM_VERSION 1
#define STREAM_HEADER_BYTES ((size_t)1568)
#define STREAM_KEYS_BYTES(links) (KEY_TABLE_BYTES + 4 + (links)*KEY_LINK_BYTES + HASH_BYTES)
#define FRAME_HEAD_BYTES ((size_t)32)
#define FRAME_BLOCKS_MAX 256U

struct stream_sink {
    void *context;
    int (*write)(void *context, const void *data, size_t length); /* all of it, or -errno */
};

struct stream_source {
    void *context;
    ssize_t (*read)(void *context, void *buffer, size_t length); /* short only at the end */
};

struct stream_header {
    uint8_t volume_id[VOLUME_ID_BYTES];
    uint64_t start_block;    /* not 0 when it goes on where an earlier stream stopped */
    uint64_t expected_bytes; /* of ciphertext; only good for showing progress */
    struct snapshot_record snapshot;
    bool has_base;
    struct snapshot_record base;
    struct keyslots keyslots;
    bool has_keys;    /* the key table and the links follow */
    size_t key_bytes; /* of those, once they are read */
};

/* `links` count only with has_keys, and then need their STREAM_KEYS_BYTES. Returns the length. */
size_t stream_header_encode(const struct stream_header *header, const struct key_links *links,
                            uint8_t *out);

/* Of the first `length` bytes of a stream, up to a header's worth. -EPROTO unless they are one. */
int stream_header_decode(const uint8_t *in, size_t length, struct stream_header *header,
                         struct problem *problem);

/* Reads just the header and its keys. -ENODATA if the source is empty. `links` may be NULL. */
int stream_header_read(const struct stream_source *source, struct stream_header *header,
                       struct key_links *links, struct problem *problem);

enum frame_type {
    FRAME_BLOCKS = 1,
    FRAME_HOLES,
    FRAME_END,
    FRAME_LOST_BLOCKS, /* seals without data */
    FRAME_LOST_PART,   /* the digest of a subtree of the map, and nothing that is in it */
};

struct frame {
    enum frame_type type;
    uint64_t block, count;
    /* NULL in a frame that has none. Whoever takes them checks the data against the seals. */
    const struct seal *seals;
    const uint8_t *data;
    size_t data_bytes;
    struct map_part part; /* of FRAME_LOST_PART */
};

static inline bool frame_is_loss(const struct frame *frame)
{
    return frame->type == FRAME_LOST_BLOCKS || frame->type == FRAME_LOST_PART;
}

/* Writes all of a frame but its data, and returns how many bytes that took. */
size_t frame_encode(const struct frame *frame, uint32_t sequence, uint8_t *out);

static inline size_t frame_prefix_bytes(uint64_t seal_count)
{
    return FRAME_HEAD_BYTES + (size_t)seal_count * SEAL_BYTES;
}

struct frame_reader;

/* For the frames that follow `header`; NULL without memory. Release it with free(). */
struct frame_reader *frame_reader_new(const struct stream_source *source,
                                      const struct stream_header *header);

/*
 * Never reads past the frame, which is valid until the next call. -EPIPE if the stream stops short,
 * -EPROTO if it is damaged or breaks the format.
 */
int frame_read(struct frame_reader *reader, struct frame *frame, struct problem *problem);

bool record_equal(const struct snapshot_record *a, const struct snapshot_record *b);

#endif
