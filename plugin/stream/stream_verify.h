/* SPDX-License-Identifier: BSD-3-Clause */
/* Lets whoever holds the key check a replica that does not, by the streams that it sends back. */
#ifndef REDOUBT_STREAM_STREAM_VERIFY_H
#define REDOUBT_STREAM_STREAM_VERIFY_H

#include "stream/stream.h"

struct stream_verdict {
    struct stream_header header; /* to compare with what was asked for */
    uint64_t bytes;
    /* The volume has the snapshot and its base too, and the stream is exactly their difference. */
    bool compared;
};

/*
 * Checks the snapshot's own MAC and the tag of every block. -EKEYREJECTED if the snapshot was not
 * made with this key, -EBADMSG if a block is wrong or left out; else fails as frame_read does.
 */
int stream_verify(struct volume *volume, const struct keyring *keyring,
                  const struct stream_source *source, struct stream_verdict *verdict,
                  struct problem *problem);

#endif
