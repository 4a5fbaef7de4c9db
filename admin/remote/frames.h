/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Messages over a two-way byte link, as docs/internals/format-stream.md has them. A serial line has
 * no end of file and may hold the remains of an earlier session, so a reader finds each message by
 * its magic and checksum and passes over everything else. One thread reads; any may write.
 *
 * Calls fail with -ECONNRESET if the link has closed, -ETIMEDOUT if it stalls, or -EINTR.
 */
#ifndef REDOUBT_ADMIN_REMOTE_FRAMES_H
#define REDOUBT_ADMIN_REMOTE_FRAMES_H

#include <jansson.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#define LINK_VERSION 1
#define MESSAGE_BYTES_MAX ((size_t)512 << 10)
#define KEEPALIVE_MS 1000U

enum message_type {
    MESSAGE_REQUEST = 1,
    MESSAGE_DATA, /* part of a stream; an empty one only shows that the link is alive */
    MESSAGE_DATA_END,
    MESSAGE_EVENT,
    MESSAGE_REPLY,
};

struct frame_head {
    enum message_type type;
    uint32_t tag; /* of the request that it belongs to */
    uint32_t length;
    uint32_t checksum;
};

struct frames {
    int input, output;
    uint64_t timeout_ms;
    bool (*cancelled)(void *context); /* may be NULL */
    void *context;

    pthread_mutex_t writing;
    uint64_t bytes_read;
    size_t start, end; /* what `ahead` holds */
    uint8_t ahead[4096];
    char opening[160]; /* the first bytes that came */
};

/* Given the fields above the mutex. Makes both descriptors non-blocking. */
void frames_init(struct frames *frames);

/*
 * Finds the head of the next message: -EAGAIN if none comes within `wait_ms`. A payload that is
 * then left unread is passed over like any other noise.
 */
int frames_next(struct frames *frames, uint64_t wait_ms, struct frame_head *message);

/* What a far end printed at the start in place of a message, or "". For a link that has failed. */
const char *frames_opening_noise(struct frames *frames);

/* Its payload as a JSON object; -EPROTO if it is none. */
int frames_read_json(struct frames *frames, const struct frame_head *message, json_t **object);

/* Moves its payload into a pipe; -EPIPE if nobody reads that any more. */
int frames_read_data(struct frames *frames, const struct frame_head *message, int pipe);

/* Drops the reference to `object`, which is NULL for a message without payload. */
int frames_write(struct frames *frames, enum message_type type, uint32_t tag, json_t *object);

/*
 * Waits a little for the pipe and passes on what it holds, or else a sign of life. Returns early if
 * the far end speaks. 1 while the pipe is open, 0 once its end has been passed on.
 */
int frames_write_data(struct frames *frames, uint32_t tag, int pipe);

/* Writes enough zeros to complete whatever message the far end may be stuck in. */
int frames_pad(struct frames *frames);

/* Gives a pipe room for several frames, so that its two ends work at the same time. */
void widen_pipe(int pipe);

#endif
