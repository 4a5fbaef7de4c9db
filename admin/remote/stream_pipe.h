/* SPDX-License-Identifier: BSD-3-Clause */
/* Pipes the stream that one peer sends into an operation of another. */
#ifndef REDOUBT_ADMIN_REMOTE_STREAM_PIPE_H
#define REDOUBT_ADMIN_REMOTE_STREAM_PIPE_H

#include "admin/remote/peer.h"

struct transfer_end {
    struct peer *peer;
    struct control *control; /* if there is no peer */
    const char *operation;
    json_t *arguments; /* the transfer drops this reference */
    json_t *result;    /* the caller's to drop, if the transfer succeeds */
    int error;
};

/* Each end runs in a thread of its own. Fails with the error that caused the other end's. */
int stream_pipe_run(struct transfer_end *from, struct transfer_end *to, struct problem *problem);

int open_stream_pipe(int ends[2], struct problem *problem);

#endif
