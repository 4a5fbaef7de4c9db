/* SPDX-License-Identifier: BSD-3-Clause */
/* The control protocol's frames and requests; see docs/reference/control-protocol.md. */
#ifndef REDOUBT_CONTROL_MESSAGE_H
#define REDOUBT_CONTROL_MESSAGE_H

#include "ops/operation.h"

#define REQUEST_BYTES_MAX ((size_t)64 << 10)
#define REPLY_BYTES_MAX ((size_t)16 << 20)

/* One end of a connection. Calls on it fail with -ECONNRESET once the other has gone. */
struct channel {
    int fd;
    /* Asked a few times a second while the other end stalls. True gives up: -EINTR. May be NULL. */
    bool (*impatient)(void *context);
    void *context;
};

/* Sends a descriptor along unless `stream` is -1. A NULL message is the empty frame, "cancel". */
int message_send(const struct channel *channel, const json_t *message, size_t limit, int stream);

/* Reads the next frame that is not empty, to be freed. `stream` may be NULL; else it gets one or
 * -1. */
int frame_receive(const struct channel *channel, size_t limit, char **text, size_t *length,
                  int *stream);

/* True if a cancel frame has come, which it consumes, or the other end has closed. Never waits. */
bool channel_cancelled(const struct channel *channel);

/* For secrets, which follow their request unframed and are never copied in between. */
int channel_write(const struct channel *channel, const void *bytes, size_t length);
int channel_read(const struct channel *channel, void *bytes, size_t length);

struct request {
    json_t *message; /* owns the next two */
    const char *operation;
    json_t *arguments;
    struct {
        bool present, binary;
        size_t length;
    } secrets[CALL_SECRETS_MAX];
};

/* Touches nothing but its arguments. On success, drop `message` afterwards; else -EPROTO. */
int request_parse(const void *text, size_t length, struct request *request,
                  struct problem *problem);
json_t *request_build(const char *operation, json_t *arguments,
                      const struct passphrase *const secrets[CALL_SECRETS_MAX]);

/* A failure as the last message of a call, and back to a negative errno. */
json_t *failure_build(int error, const struct problem *problem);
int failure_parse(const json_t *failure, struct problem *problem);

#endif
