/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Calls operations on a volume wherever it is: on this machine, in a bucket, over SSH, or at the
 * far end of any command's standard input and output. One thread at a time may use a peer. SIGPIPE
 * must be ignored.
 */
#ifndef REDOUBT_ADMIN_REMOTE_PEER_H
#define REDOUBT_ADMIN_REMOTE_PEER_H

#include "admin/remote/role_filter.h"
#include "admin/remote/s3/bucket.h"

#define LINK_TIMEOUT_DEFAULT_MS ((uint64_t)5 * 60 * 1000)

struct peer;

/* The strings must outlive the peer. */
struct peer_options {
    const char *address; /* a path, ssh://[USER@]HOST[:PORT][/PATH] or s3://BUCKET/PREFIX */
    const char *via;     /* a shell command; `address` is then only a name, and may be NULL */
    const char *const *ssh_options; /* each for ssh -o; NULL after the last, or NULL */
    uint64_t timeout_ms;            /* how long a link may be silent; 0 for the default */
    struct control_options control; /* over a link, the far end's command decides the role */
    struct terms terms;             /* for a path; over a link they are the far end's */
    struct bucket_options bucket;   /* but for what the others say */
};

bool address_is_ssh(const char *address);

/* What holds and `status` know it by, which is the same from any directory. NULL, or to be freed.
 */
char *address_in_full(const char *address);

/* HOST:PATH, \\HOST\SHARE or a URL would become a file here, and pass for a copy elsewhere. */
bool address_is_mistyped(const char *address);
#define ADDRESS_ADVICE                                                                             \
    "write another machine as ssh://[USER@]HOST/PATH and a bucket as s3://BUCKET/PREFIX, or "      \
    "mount its share and give the path. A "                                                        \
    "file here with such a name needs ./ in front"

/* Over a link, waits until the far end has answered. */
int peer_open(const struct peer_options *options, struct peer **peer, struct problem *problem);

/*
 * As control_send, but secrets never cross a link and a stream must be a pipe, and a failure leaves
 * no result. -ECONNRESET or
 * -ETIMEDOUT if the link is lost, after which the peer is good only for closing.
 */
int peer_send(struct peer *peer, const struct control_request *request, json_t **result,
              struct problem *problem);
int peer_call(struct peer *peer, const char *operation, json_t *arguments, json_t **result,
              struct problem *problem);

/* Returns once the volume is free for others. Takes NULL. */
int peer_close(struct peer *peer, struct problem *problem);

#endif
