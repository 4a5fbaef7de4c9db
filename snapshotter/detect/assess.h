/* SPDX-License-Identifier: BSD-3-Clause */
/* Weighs the evidence between two snapshots, and gives a verdict with its reasons. */
#ifndef REDOUBT_SNAPSHOTTER_ASSESS_H
#define REDOUBT_SNAPSHOTTER_ASSESS_H

#include "snapshotter/detect/evidence.h"

#define REASONS_MAX 8
#define REASON_BYTES 200

struct assessment {
    bool suspect;
    bool traces;           /* some evidence, which may be too little to be suspect */
    bool blind;            /* the client encrypts the volume, so nothing can be seen */
    bool import_under_way; /* for the comparison that starts where this one ends */
    char reasons[REASONS_MAX][REASON_BYTES];
    unsigned reason_count;
    struct evidence evidence;
};

int assess(const struct comparison *comparison, struct assessment *assessment,
           struct problem *problem);

#endif
