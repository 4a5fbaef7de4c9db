/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A file that a relay and the commands around it all map. Through it they tell each other how
 * things stand, without waiting for each other, and what it says outlasts any of them.
 */
#ifndef REDOUBT_ADMIN_FILESERVER_RELAY_BOARD_H
#define REDOUBT_ADMIN_FILESERVER_RELAY_BOARD_H

#include "common/lease_sector.h"
#include "common/problem.h"

#include <stdatomic.h>

struct board {
    /* The commands set these. */
    atomic_bool skip_outage; /* hardly wait for a server that is away */
    atomic_bool skip_full;   /* hardly wait for room */

    /* The relay sets these. */
    _Atomic uint64_t writer;     /* 0 unless it has a lease */
    _Atomic uint64_t room_bytes; /* as last reported, less what has been sent since */
    _Atomic uint64_t heard_ms;   /* when the server last answered, by monotonic_ms */
    _Atomic uint64_t size;       /* that it serves; rises when the volume grows */
    _Atomic uint64_t former_sizes[FORMER_SIZES]; /* as last reported, before `size` rises */
    atomic_uint waiting;                         /* changes that wait for room */
    atomic_bool alarm;
    atomic_bool gave_up;
    atomic_bool closed; /* it ended in good order */

    _Atomic enum loss_cause loss; /* whoever saw it */
};

/* Creates the file, all zeros, if need be. NULL on failure. */
struct board *board_open(const char *path, struct problem *problem);
void board_close(struct board *board); /* takes NULL */

/* The first cause stays, except that an attachment can outlive a failed request. */
void board_note_loss(struct board *board, enum loss_cause cause);

#endif
