/* SPDX-License-Identifier: BSD-3-Clause */
#include "tests/sim/sample.h"

#include "stream/receive.h"
#include "stream/send.h"
#include "tests/lib/tap.h"
#include "tests/sim/link.h"

#include <errno.h>

#define SAMPLE_SIZE (MIB << 20)
#define SCRIBBLE_BLOCK 4096

static const uint64_t sample_blocks[] = {0, 1, 2, 3, 63, 64, 65, 66, 200000000};
static const char *const snapshot_names[SAMPLE_SNAPSHOTS + 1] = {NULL, "1", "2", "3"};

static bool rewrites(unsigned edition, size_t index)
{
    return edition == 1 || (edition + index) % 3 == 0;
}

/* Raw blocks, packed ones and holes take turns. */
static void block_contents(unsigned edition, size_t index, uint8_t bytes[BLOCK_BYTES])
{
    static const size_t noise_bytes[] = {BLOCK_BYTES, 700, BLOCK_BYTES, 1500, 0};
    while (!rewrites(edition, index))
        edition--;
    struct dice dice = {edition * 1000 + index};
    memset(bytes, 0, BLOCK_BYTES);
    dice_fill(&dice, bytes, noise_bytes[(edition + index) % COUNT_OF(noise_bytes)]);
}

static void write_edition(struct rig *rig, unsigned edition)
{
    uint8_t bytes[BLOCK_BYTES];
    struct version_id head = rig_find(rig, VERSION_HEAD, NULL);
    for (size_t i = 0; i < COUNT_OF(sample_blocks); i++) {
        block_contents(edition, i, bytes);
        if (rewrites(edition, i))
            tap_require(volume_write(rig->volume, head, bytes, BLOCK_BYTES,
                                     sample_blocks[i] * BLOCK_BYTES) == 0);
    }
    if (edition <= SAMPLE_SNAPSHOTS)
        tap_require(rig_snapshot(rig, snapshot_names[edition], 0, NULL) == 0);
    else if (edition == SAMPLE_CHECKPOINTED)
        tap_require(volume_checkpoint(rig->volume, NULL) == 0);
    else
        tap_require(volume_flush(rig->volume) == 0);
}

static struct disk *replicate(struct rig *primary, struct volume_spec spec)
{
    struct rig rig;
    struct send_request request = {0};
    spec.replica = true;
    rig_create(&rig, &spec);
    for (unsigned edition = 1; edition <= SAMPLE_SNAPSHOTS; edition++) {
        struct link link = {0};
        const struct stream_sink sink = link_sink(&link);
        const struct stream_source source = link_source(&link);
        request.base = request.snapshot;
        request.snapshot = rig_find(primary, VERSION_SNAPSHOT, snapshot_names[edition]);
        tap_require(stream_send(primary->volume, &request, &sink, NULL, NULL) == 0);
        tap_require(stream_receive(rig.volume, &source, &(struct receive_request){0}, NULL, NULL,
                                   NULL) == 0);
        link_free(&link);
    }
    tap_require(rig_close(&rig) == 0);
    return rig.disk;
}

void sample_build(struct sample *sample)
{
    struct rig rig;
    struct volume_spec spec = rig_spec(SAMPLE_SIZE);
    spec.compression = COMPRESSION_LZ4;
    rig_create(&rig, &spec);
    sample->editions[0] = disk_copy(rig.disk);
    for (unsigned edition = 1; edition <= SAMPLE_EDITIONS; edition++) {
        write_edition(&rig, edition);
        sample->editions[edition] = disk_copy(rig.disk);
    }
    sample->killed = sample->editions[SAMPLE_EDITIONS];
    sample->replica = replicate(&rig, spec);
    tap_require(rig_close(&rig) == 0);
    sample->stopped = rig.disk;
}

void sample_free(struct sample *sample)
{
    for (unsigned edition = 0; edition <= SAMPLE_EDITIONS; edition++)
        disk_free(sample->editions[edition]);
    disk_free(sample->stopped);
    disk_free(sample->replica);
}

static bool is_of_editions(const uint8_t *bytes, size_t index, unsigned oldest, unsigned newest)
{
    uint8_t expected[BLOCK_BYTES];
    for (unsigned edition = oldest; edition <= newest; edition++) {
        block_contents(edition, index, expected);
        if (memcmp(bytes, expected, BLOCK_BYTES) == 0)
            return true;
    }
    return false;
}

void sample_read(struct rig *rig, struct version_id version, unsigned oldest, unsigned newest,
                 struct reading *reading)
{
    uint8_t bytes[BLOCK_BYTES];
    for (size_t i = 0; i < COUNT_OF(sample_blocks); i++) {
        if (volume_read(rig->volume, version, bytes, BLOCK_BYTES, sample_blocks[i] * BLOCK_BYTES))
            reading->refused++;
        else if (is_of_editions(bytes, i, oldest, newest))
            reading->right++;
        else
            reading->wrong++;
    }
}

void sample_read_snapshots(struct rig *rig, struct reading *reading)
{
    for (unsigned edition = 1; edition <= SAMPLE_SNAPSHOTS; edition++) {
        struct version_id snapshot = rig_find(rig, VERSION_SNAPSHOT, snapshot_names[edition]);
        if (snapshot_authenticate(rig->volume, snapshot, NULL) == 0)
            sample_read(rig, snapshot, edition, edition, reading);
        else
            reading->refused += COUNT_OF(sample_blocks);
    }
}

int sample_scribble(struct rig *rig, unsigned blocks)
{
    uint8_t bytes[BLOCK_BYTES];
    struct dice dice = {0};
    struct version_id head = rig_find(rig, VERSION_HEAD, NULL);
    int result = 0;
    for (unsigned i = 0; i < blocks && result == 0; i++) {
        dice_fill(&dice, bytes, sizeof bytes);
        result = volume_write(rig->volume, head, bytes, sizeof bytes,
                              (SCRIBBLE_BLOCK + i) * BLOCK_BYTES);
    }
    return result < 0 ? result : volume_checkpoint(rig->volume, NULL);
}
