/* SPDX-License-Identifier: BSD-3-Clause */
#include "tests/sim/ledger.h"

#include "common/bytes.h"
#include "tests/lib/tap.h"

#include <errno.h>
#include <inttypes.h>

#define WORD_BYTES ((uint64_t)8)
#define ZERO_EVERY 7
#define CLUSTER_CELLS 8

uint64_t ledger_init(struct ledger *ledger, struct dice *dice, uint64_t offset)
{
    static const uint64_t lengths[] = {104, 512, 512, 512, 1536, 4096, 9000, CELL_BYTES_MAX};
    for (unsigned i = 0; i < LEDGER_CELLS; i++) {
        if (i % CLUSTER_CELLS == 0)
            offset = (divide_up(offset, BLOCK_BYTES) + (1U << dice_below(dice, 28))) * BLOCK_BYTES;
        ledger->cells[i] = (struct cell){.offset = offset, .length = DICE_PICK(dice, lengths)};
        offset += ledger->cells[i].length;
    }
    return divide_up(offset, BLOCK_BYTES) * BLOCK_BYTES;
}

/* Every word starts with the stamp. Odd stamps are followed by noise; even ones compress. */
void stamp_fill(uint8_t *bytes, uint64_t length, uint64_t offset, uint32_t stamp)
{
    if (stamp % ZERO_EVERY == 0) {
        memset(bytes, 0, length);
        return;
    }
    for (uint64_t at = 0; at < length; at += WORD_BYTES) {
        struct dice noise = {(offset + at) / (stamp % 2 ? WORD_BYTES : BLOCK_BYTES) + stamp};
        put_le64(bytes + at, dice_roll(&noise) << 32 | stamp);
    }
}

int ledger_write(struct cell *cell, struct volume *volume, struct version_id head)
{
    uint8_t bytes[CELL_BYTES_MAX];
    uint32_t stamp = ++cell->started;
    stamp_fill(bytes, cell->length, cell->offset, stamp);
    int result = stamp % ZERO_EVERY == 0
                     ? volume_zero(volume, head, cell->length, cell->offset)
                     : volume_write(volume, head, bytes, cell->length, cell->offset);
    if (result == 0)
        cell->finished = stamp;
    return result;
}

void ledger_finished(const struct ledger *ledger, struct stamps *stamps)
{
    for (unsigned i = 0; i < LEDGER_CELLS; i++)
        stamps->of[i] = ledger->cells[i].finished;
}

void ledger_started(const struct ledger *ledger, struct stamps *stamps)
{
    for (unsigned i = 0; i < LEDGER_CELLS; i++)
        stamps->of[i] = ledger->cells[i].started;
}

bool cell_shows(const struct cell *cell, const uint8_t *bytes, uint32_t low, uint32_t high)
{
    uint8_t expected[BLOCK_BYTES];
    for (uint64_t done = 0, length; done < cell->length; done += length) {
        uint64_t offset = cell->offset + done;
        length = min_u64(BLOCK_BYTES - offset % BLOCK_BYTES, cell->length - done);
        uint32_t stamp = get_le32(bytes + done);
        if (stamp == 0)
            stamp = high / ZERO_EVERY * ZERO_EVERY;
        stamp_fill(expected, length, offset, stamp);
        if (stamp < low || stamp > high || memcmp(expected, bytes + done, length) != 0) {
            tap_note("offset %" PRIu64 " starts with stamp %u; %u to %u, whole, would be right",
                     offset, get_le32(bytes + done), low, high);
            return false;
        }
    }
    return true;
}

int ledger_check(const struct ledger *ledger, struct volume *volume, struct version_id version,
                 const struct stamps *low, const struct stamps *high)
{
    uint8_t bytes[CELL_BYTES_MAX];
    for (unsigned i = 0; i < LEDGER_CELLS; i++) {
        const struct cell *cell = &ledger->cells[i];
        int result = volume_read(volume, version, bytes, cell->length, cell->offset);
        if (result < 0)
            return result;
        if (!cell_shows(cell, bytes, low->of[i], high->of[i]))
            return -EILSEQ;
    }
    return 0;
}
