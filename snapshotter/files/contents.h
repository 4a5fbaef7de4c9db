/* SPDX-License-Identifier: BSD-3-Clause */
/* Reads a snapshot through the control client, so the volume may be served or not. */
#ifndef REDOUBT_SNAPSHOTTER_FILES_CONTENTS_H
#define REDOUBT_SNAPSHOTTER_FILES_CONTENTS_H

#include "control/client.h"
#include "snapshotter/detect/assess.h"

struct contents {
    struct reader reader;
    struct control *control;
    char name[VERSION_NAME_MAX + 1];
    int exchange;            /* a file in memory, through which the bytes travel */
    bool (*cancelled)(void); /* may be set after opening: reads then fail with -EINTR */
};

/* The struct must stay where it is until it is closed, which is safe after a failure too. */
int contents_open(struct contents *contents, struct control *control, const char *name,
                  uint64_t size, struct problem *problem);
void contents_close(struct contents *contents);

/* With `old` NULL, compares `new` with the snapshot that it grew from. */
int assess_snapshots(struct control *control, const char *old, const char *new,
                     bool import_under_way, struct assessment *assessment, struct problem *problem);

#endif
