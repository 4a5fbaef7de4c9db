/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A reference for racing threads. The volume is cut into cells of any size and alignment, each
 * with one writer, who stamps it with rising numbers. Whatever the schedule, a read must show a
 * stamp between the last one finished before it and the last one started by its end.
 */
#ifndef REDOUBT_TESTS_SIM_LEDGER_H
#define REDOUBT_TESTS_SIM_LEDGER_H

#include "tests/sim/rig.h"

#define LEDGER_CELLS 240
#define CELL_BYTES_MAX (12 * BLOCK_BYTES)

struct stamps {
    uint32_t of[LEDGER_CELLS];
};

struct cell {
    uint64_t offset, length;
    _Atomic uint32_t started, finished;
};

struct ledger {
    struct cell cells[LEDGER_CELLS];
};

/* Lays the cells out from `offset` on, in clusters far apart. Returns where they end. */
uint64_t ledger_init(struct ledger *ledger, struct dice *dice, uint64_t offset);

/* Gives the cell its next stamp. Some stamps stand for zeros, and are sent as such. */
int ledger_write(struct cell *cell, struct volume *volume, struct version_id head);

void ledger_finished(const struct ledger *ledger, struct stamps *stamps);
void ledger_started(const struct ledger *ledger, struct stamps *stamps);

/* Whether each block's share of the cell shows one stamp from `low` to `high`, whole. */
bool cell_shows(const struct cell *cell, const uint8_t *bytes, uint32_t low, uint32_t high);

/* Reads every cell. 0, the error of a read, or -EILSEQ for wrong bytes. */
int ledger_check(const struct ledger *ledger, struct volume *volume, struct version_id version,
                 const struct stamps *low, const struct stamps *high);

/* The bytes for `stamp` at any offset and length that are multiples of 8. */
void stamp_fill(uint8_t *bytes, uint64_t length, uint64_t offset, uint32_t stamp);

#endif
