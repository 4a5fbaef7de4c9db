/* SPDX-License-Identifier: BSD-3-Clause */
/* Writes a snapshot, or its difference from another, as a stream. Needs no key and no thread. */
#ifndef REDOUBT_STREAM_SEND_H
#define REDOUBT_STREAM_SEND_H

#include "stream/stream_losses.h"
#include "volume/progress.h"

struct send_request {
    struct version_id snapshot;
    struct version_id base; /* any other snapshot, or none */
    uint64_t start_block;   /* the receiver's cursor, to resume */
    uint64_t end_block;     /* to send only a part of the map, where that ends; else 0 */
    bool with_key_table;    /* also if the volume has never rotated; release 1.0.0 refuses that */
    struct losses *losses;  /* counts the damage that it goes on past; NULL to stop at any */
};

/* How many bytes of ciphertext the stream would carry. `progress`, here and below, may be NULL. */
int stream_measure(struct volume *volume, const struct send_request *request,
                   const struct progress *progress, uint64_t *bytes, struct problem *problem);

/*
 * Never passes damage off as data: the stream names it as lost, or ends there with -EBADMSG.
 * -ESTALE if either snapshot goes.
 */
int stream_send(struct volume *volume, const struct send_request *request,
                const struct stream_sink *sink, const struct progress *progress,
                struct problem *problem);

#endif
