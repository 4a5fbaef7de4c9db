/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Streams, into a replica that has their base and into the key holder's check. The first byte says
 * what the rest is: a whole stream, or edits to a good one, and whether the checksums are then made
 * to fit. Whatever comes, no other bytes show under a genuine record, and the good stream still
 * goes in afterwards.
 */
#include "common/bytes.h"
#include "stream/receive.h"
#include "stream/send.h"
#include "stream/stream_verify.h"
#include "tests/sim/link.h"
#include "tests/sim/rig.h"

#include <stdio.h>
#include <stdlib.h>

#define BLOCKS ((size_t)160)
#define EDIT_BYTES 3
#define require(condition) ((condition) ? (void)0 : give_up(#condition))

enum mode {
    MODE_WHOLE = 1,
    MODE_FIT_CHECKSUMS = 2,
    MODE_TRUNCATE = 4,
};

static struct {
    struct rig primary;
    struct disk *replica; /* has the base */
    struct link good;
    uint8_t base[BLOCKS * BLOCK_BYTES], next[BLOCKS * BLOCK_BYTES];
} world;

static void give_up(const char *condition)
{
    (void)fprintf(stderr, "does not hold: %s\n", condition);
    abort();
}

static int receive(struct rig *replica, struct link *link, struct version_info *made)
{
    const struct stream_source source = link_source(link);
    link->position = 0;
    return stream_receive(replica->volume, &source, &(struct receive_request){0}, NULL, made,
                          &replica->problem);
}

/* Its blocks shrink to a few dozen bytes, so that most edits meet the stream's structure. */
static struct version_id add_snapshot(const char *name, const uint8_t *image,
                                      struct version_id base, struct link *stream)
{
    struct rig *primary = &world.primary;
    struct version_id head = rig_find(primary, VERSION_HEAD, NULL);
    for (size_t at = 0; at < sizeof world.base; at += BLOCK_BYTES)
        if (!base.serial || memcmp(image + at, world.base + at, BLOCK_BYTES) != 0)
            require(volume_write(primary->volume, head, image + at, BLOCK_BYTES, at) == 0);
    struct send_request request = {.base = base, .with_key_table = base.serial != 0};
    const struct stream_sink sink = link_sink(stream);
    require(rig_snapshot(primary, name, 0, &request.snapshot) == 0);
    require(stream_send(primary->volume, &request, &sink, NULL, NULL) == 0);
    return request.snapshot;
}

/* Its cipher handles hang from secret memory, where the leak checker does not look. */
static void close_primary(void)
{
    rig_free(&world.primary);
}

static void build_world(void)
{
    for (size_t block = 0; block < BLOCKS; block++) {
        memset(world.base + block * BLOCK_BYTES, block % 64 < 6 ? 1 : 0, BLOCK_BYTES);
        memset(world.next + block * BLOCK_BYTES, (int[]){1, 2, 2, 0}[block % 4] * (block % 64 < 8),
               BLOCK_BYTES);
    }
    struct volume_spec spec = rig_spec(sizeof world.base);
    spec.compression = COMPRESSION_LZ4;
    rig_create(&world.primary, &spec);
    require(atexit(close_primary) == 0);
    struct link full = {0};
    struct version_id base = add_snapshot("base", world.base, (struct version_id){0}, &full);
    add_snapshot("next", world.next, base, &world.good);

    struct rig replica;
    spec.replica = true;
    rig_create(&replica, &spec);
    require(receive(&replica, &full, NULL) == 0 && rig_close(&replica) == 0);
    world.replica = disk_copy(replica.disk);
    rig_free(&replica);
    link_free(&full);
}

/* Returns the length of the data that its seals describe, as far as the stream has it. */
static size_t fit_seals(uint8_t *seals, size_t count, size_t data_room)
{
    const uint8_t *data = seals + count * SEAL_BYTES;
    size_t length = 0;
    for (size_t i = 0; i < count; i++) {
        struct seal seal;
        seal_decode(seals + i * SEAL_BYTES, &seal);
        if (seal.length > data_room - length)
            break;
        seal.checksum = hash_checksum(data + length, seal.length);
        seal_encode(&seal, seals + i * SEAL_BYTES);
        length += seal.length;
    }
    return length;
}

/* Returns where the frames start. */
static size_t fit_keys(uint8_t *stream, size_t length)
{
    uint8_t *keys = stream + STREAM_HEADER_BYTES;
    const size_t room = length - STREAM_HEADER_BYTES;
    if (!(stream[12] & 1) || room < STREAM_KEYS_BYTES(0))
        return STREAM_HEADER_BYTES;
    const size_t bytes = STREAM_KEYS_BYTES(get_le32(keys + KEY_TABLE_BYTES));
    if (bytes > room)
        return length;
    hash_labelled("redoubt stream keys", keys, bytes - HASH_BYTES, keys + bytes - HASH_BYTES);
    return STREAM_HEADER_BYTES + bytes;
}

static void fit_checksums(uint8_t *stream, size_t length)
{
    if (length < STREAM_HEADER_BYTES)
        return;
    size_t hashed = STREAM_HEADER_BYTES - HASH_BYTES;
    hash_labelled("redoubt stream header", stream, hashed, stream + hashed);
    for (size_t at = fit_keys(stream, length); length - at >= FRAME_HEAD_BYTES;) {
        uint8_t *head = stream + at;
        at += FRAME_HEAD_BYTES;
        uint64_t count = get_le64(head + 16);
        if (get_le32(head) == FRAME_BLOCKS && count <= (length - at) / SEAL_BYTES) {
            at += count * SEAL_BYTES;
            at += fit_seals(head + FRAME_HEAD_BYTES, count, length - at);
            put_le32(head + 24, hash_checksum(head + FRAME_HEAD_BYTES, count * SEAL_BYTES));
        } else if (get_le32(head) == FRAME_LOST_BLOCKS || get_le32(head) == FRAME_LOST_PART) {
            size_t body = get_le32(head) == FRAME_LOST_PART ? 64 : count * SEAL_BYTES;
            body = min_u64(body, length - at);
            put_le32(head + 24, hash_checksum(stream + at, body));
            at += body;
        }
        put_le32(head + 28, hash_checksum(head, 28));
    }
}

static struct link make_stream(uint8_t mode, const uint8_t *data, size_t size)
{
    size_t length = mode & MODE_WHOLE ? size : world.good.length;
    struct link stream = {.bytes = malloc(length + 1), .length = length};
    require(stream.bytes != NULL);
    memcpy(stream.bytes, mode & MODE_WHOLE ? data : world.good.bytes, length);
    for (; !(mode & MODE_WHOLE) && size >= EDIT_BYTES; data += EDIT_BYTES, size -= EDIT_BYTES) {
        size_t place = get_le16(data) % length;
        stream.bytes[place] = data[2];
        if (mode & MODE_TRUNCATE)
            stream.length = place;
    }
    if (mode & MODE_FIT_CHECKSUMS)
        fit_checksums(stream.bytes, stream.length);
    return stream;
}

static bool shows(struct rig *replica, const char *name, const uint8_t *image)
{
    static uint8_t read[sizeof world.base];
    return volume_read(replica->volume, rig_find(replica, VERSION_SNAPSHOT, name), read,
                       sizeof read, 0) == 0 &&
           memcmp(read, image, sizeof read) == 0;
}

/* What a stream names as lost may fail to read, if the replica's status tells of damage. */
static bool shows_all_but_losses(struct rig *replica, const char *name, const uint8_t *image)
{
    const struct version_id id = rig_find(replica, VERSION_SNAPSHOT, name);
    const bool damaged = rig_status(replica).scrub_damage_count > 0;
    uint8_t read[BLOCK_BYTES];
    for (size_t at = 0; at < sizeof world.base; at += BLOCK_BYTES)
        if (volume_read(replica->volume, id, read, BLOCK_BYTES, at) == 0
                ? memcmp(read, image + at, BLOCK_BYTES) != 0
                : !damaged)
            return false;
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!world.replica)
        build_world();
    if (size == 0)
        return 0;
    struct link stream = make_stream(data[0], data + 1, size - 1);
    const struct stream_source source = link_source(&stream);
    struct stream_verdict verdict;
    (void)stream_verify(world.primary.volume, rig_keyring(), &source, &verdict, NULL);

    struct rig replica;
    rig_init(&replica, disk_copy(world.replica));
    replica.options.keyring = rig_keyring();
    require(rig_open(&replica) == 0);
    struct version_info made;
    if (receive(&replica, &stream, &made) != 0) {
        require(rig_status(&replica).snapshots == 1);
        require(receive(&replica, &world.good, NULL) == 0);
        require(shows(&replica, "next", world.next));
    } else if (snapshot_record_authentic(&made.record, rig_keyring())) {
        require(shows_all_but_losses(&replica, "next", world.next));
    }
    require(shows(&replica, "base", world.base));
    rig_free(&replica);
    link_free(&stream);
    return 0;
}
