/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/remote/frames.h"

#include "common/bytes.h"
#include "common/units.h"
#include "crypto/hash.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define PIPE_BYTES (1 << 20)
#define POLL_MS 200U
#define COPY_BYTES ((size_t)32 << 10)
#define NO_DEADLINE UINT64_MAX

static const uint8_t MAGIC[8] = {'R', 'D', 'B', 'T', 'L', 'I', 'N', 'K'};

enum frame_offset {
    HEAD_TYPE = 8,
    HEAD_TAG = 12,
    HEAD_LENGTH = 16,
    HEAD_PAYLOAD_CHECKSUM = 20,
    HEAD_CHECKSUM = 24,
    HEAD_BYTES = 28,
};

void widen_pipe(int pipe)
{
    int bytes = fcntl(pipe, F_GETPIPE_SZ);
    if (bytes > 0 && bytes < PIPE_BYTES)
        (void)fcntl(pipe, F_SETPIPE_SZ, PIPE_BYTES);
}

void frames_init(struct frames *frames)
{
    const int ends[] = {frames->input, frames->output};
    for (size_t i = 0; i < 2; i++) {
        (void)fcntl(ends[i], F_SETFL, fcntl(ends[i], F_GETFL) | O_NONBLOCK);
        widen_pipe(ends[i]);
    }
    pthread_mutex_init(&frames->writing, NULL);
    frames->bytes_read = frames->start = frames->end = 0;
}

static bool is_cancelled(const struct frames *frames)
{
    return frames->cancelled && frames->cancelled(frames->context);
}

static int await(const struct frames *frames, int fd, short events, uint64_t deadline_ms)
{
    for (;;) {
        if (is_cancelled(frames))
            return -EINTR;
        uint64_t left_ms = excess(deadline_ms, monotonic_ms());
        struct pollfd watched = {.fd = fd, .events = events};
        if (poll(&watched, 1, (int)min_u64(left_ms, POLL_MS)) > 0)
            return 0;
        if (!left_ms)
            return -ETIMEDOUT;
    }
}

static uint64_t stall_deadline(const struct frames *frames)
{
    return monotonic_ms() + frames->timeout_ms;
}

/* Only the link can time out. Whoever reads a local pipe is busy with the volume. */
static int await_writable(const struct frames *frames, int fd)
{
    return await(frames, fd, POLLOUT, fd == frames->output ? stall_deadline(frames) : NO_DEADLINE);
}

static int write_all(const struct frames *frames, int fd, const void *data, size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t wrote = write(fd, (const uint8_t *)data + done, length - done);
        if (wrote < 0 && errno != EAGAIN && errno != EINTR)
            return fd == frames->output ? -ECONNRESET : -EPIPE;
        int error = wrote < 0 ? await_writable(frames, fd) : 0;
        if (error)
            return error;
        done += wrote < 0 ? 0 : (size_t)wrote;
    }
    return 0;
}

static int read_ahead(struct frames *frames, uint64_t deadline_ms)
{
    memmove(frames->ahead, frames->ahead + frames->start, frames->end - frames->start);
    frames->end -= frames->start;
    frames->start = 0;
    for (;;) {
        int error = await(frames, frames->input, POLLIN, deadline_ms);
        if (error)
            return error;
        ssize_t got =
            read(frames->input, frames->ahead + frames->end, sizeof frames->ahead - frames->end);
        if (got > 0) {
            if (frames->bytes_read < sizeof frames->opening - 1)
                memcpy(frames->opening + frames->bytes_read, frames->ahead + frames->end,
                       min_u64((uint64_t)got, sizeof frames->opening - 1 - frames->bytes_read));
            frames->end += (size_t)got;
            frames->bytes_read += (uint64_t)got;
            return 0;
        }
        if (got == 0 || (errno != EAGAIN && errno != EINTR))
            return -ECONNRESET;
    }
}

const char *frames_opening_noise(struct frames *frames)
{
    if (!frames->bytes_read) /* it may have gone before it could be written to */
        (void)read_ahead(frames, 0);
    return memmem(frames->opening, sizeof frames->opening, MAGIC, sizeof MAGIC) ? ""
                                                                                : frames->opening;
}

static bool find_head(struct frames *frames, struct frame_head *message)
{
    for (; frames->end - frames->start >= HEAD_BYTES; frames->start++) {
        const uint8_t *head = frames->ahead + frames->start;
        if (memcmp(head, MAGIC, sizeof MAGIC) != 0 ||
            get_le32(head + HEAD_CHECKSUM) != hash_checksum(head, HEAD_CHECKSUM) ||
            get_le32(head + HEAD_LENGTH) > MESSAGE_BYTES_MAX)
            continue;
        *message = (struct frame_head){
            .type = (enum message_type)get_le32(head + HEAD_TYPE),
            .tag = get_le32(head + HEAD_TAG),
            .length = get_le32(head + HEAD_LENGTH),
            .checksum = get_le32(head + HEAD_PAYLOAD_CHECKSUM),
        };
        frames->start += HEAD_BYTES;
        return true;
    }
    return false;
}

int frames_next(struct frames *frames, uint64_t wait_ms, struct frame_head *message)
{
    uint64_t deadline_ms = monotonic_ms() + wait_ms;
    for (bool first = true; !find_head(frames, message); first = false) {
        if (!first && monotonic_ms() >= deadline_ms) /* endless noise is no answer either */
            return -EAGAIN;
        int error = read_ahead(frames, deadline_ms);
        if (error)
            return error == -ETIMEDOUT ? -EAGAIN : error;
    }
    return 0;
}

int frames_read_json(struct frames *frames, const struct frame_head *message, json_t **object)
{
    *object = NULL;
    char *text = malloc((size_t)message->length + 1);
    int error = text ? 0 : -ENOMEM;
    for (size_t done = 0; !error && done < message->length;) {
        size_t piece = min_u64(frames->end - frames->start, message->length - done);
        memcpy(text + done, frames->ahead + frames->start, piece);
        frames->start += piece;
        done += piece;
        if (done < message->length)
            error = read_ahead(frames, stall_deadline(frames));
    }
    if (!error && hash_checksum(text, message->length) == message->checksum)
        *object = json_loadb(text, message->length, JSON_REJECT_DUPLICATES, NULL);
    free(text);
    if (error || json_is_object(*object))
        return error;
    json_decref(*object);
    *object = NULL;
    return -EPROTO;
}

/* For a terminal, which cannot be spliced. Returns as splice does, but with -errno. */
static ssize_t copy_piece(const struct frames *frames, int from, int to, size_t length)
{
    uint8_t buffer[COPY_BYTES];
    ssize_t got = read(from, buffer, min_u64(length, sizeof buffer));
    if (got <= 0)
        return got < 0 ? -errno : 0;
    int error = write_all(frames, to, buffer, (size_t)got);
    return error ? error : got;
}

/* Between the link and a local pipe, in either direction, and where possible without copying. */
static int move_bytes(const struct frames *frames, int from, int to, size_t length)
{
    bool can_splice = !isatty(from == frames->input ? from : to);
    while (length) {
        ssize_t moved = can_splice ? splice(from, NULL, to, NULL, length, SPLICE_F_NONBLOCK)
                                   : copy_piece(frames, from, to, length);
        if (can_splice && moved < 0)
            moved = -errno;

        int error = 0;
        if (moved > 0)
            length -= (size_t)moved;
        else if (moved == -EINVAL && can_splice)
            can_splice = false;
        else if (moved == -EAGAIN || moved == -EINTR)
            error =
                await(frames, from, POLLIN, stall_deadline(frames)) ?: await_writable(frames, to);
        else if (moved == -ETIMEDOUT || (moved == -EPIPE && to != frames->output))
            error = (int)moved;
        else
            error = -ECONNRESET;
        if (error)
            return error;
    }
    return 0;
}

int frames_read_data(struct frames *frames, const struct frame_head *message, int pipe)
{
    size_t early = min_u64(frames->end - frames->start, message->length);
    int error = write_all(frames, pipe, frames->ahead + frames->start, early);
    frames->start += early;
    return error ? error : move_bytes(frames, frames->input, pipe, message->length - early);
}

static int write_head(struct frames *frames, const struct frame_head *message)
{
    uint8_t head[HEAD_BYTES];
    memcpy(head, MAGIC, sizeof MAGIC);
    put_le32(head + HEAD_TYPE, message->type);
    put_le32(head + HEAD_TAG, message->tag);
    put_le32(head + HEAD_LENGTH, message->length);
    put_le32(head + HEAD_PAYLOAD_CHECKSUM, message->checksum);
    put_le32(head + HEAD_CHECKSUM, hash_checksum(head, HEAD_CHECKSUM));
    return write_all(frames, frames->output, head, sizeof head);
}

int frames_write(struct frames *frames, enum message_type type, uint32_t tag, json_t *object)
{
    char *text = object ? json_dumps(object, JSON_COMPACT) : NULL;
    size_t length = text ? strlen(text) : 0;
    int error = object && !text ? -ENOMEM : length > MESSAGE_BYTES_MAX ? -EMSGSIZE : 0;
    json_decref(object);
    if (!error) {
        const struct frame_head message = {type, tag, (uint32_t)length,
                                           text ? hash_checksum(text, length) : 0};
        pthread_mutex_lock(&frames->writing);
        error = write_head(frames, &message) ?: write_all(frames, frames->output, text, length);
        pthread_mutex_unlock(&frames->writing);
    }
    free(text);
    return error;
}

int frames_write_data(struct frames *frames, uint32_t tag, int pipe)
{
    struct pollfd watched[] = {{.fd = pipe, .events = POLLIN},
                               {.fd = frames->input, .events = POLLIN}};
    (void)poll(watched, 2, KEEPALIVE_MS);
    if (is_cancelled(frames))
        return -EINTR;
    if (watched[1].revents && !watched[0].revents)
        return 1;

    int ready = 0;
    if (ioctl(pipe, FIONREAD, &ready) != 0)
        return -errno;
    if (!ready && watched[0].revents)
        return frames_write(frames, MESSAGE_DATA_END, tag, NULL);

    /* A stream has checksums of its own, so its bytes need not be looked at here. */
    const struct frame_head message = {MESSAGE_DATA, tag,
                                       (uint32_t)min_u64((uint64_t)ready, MESSAGE_BYTES_MAX), 0};
    pthread_mutex_lock(&frames->writing);
    int error =
        write_head(frames, &message) ?: move_bytes(frames, pipe, frames->output, message.length);
    pthread_mutex_unlock(&frames->writing);
    return error ? error : 1;
}

int frames_pad(struct frames *frames)
{
    static const uint8_t zeros[4096];
    int error = 0;
    pthread_mutex_lock(&frames->writing);
    for (size_t done = 0; !error && done < MESSAGE_BYTES_MAX; done += sizeof zeros)
        error = write_all(frames, frames->output, zeros, sizeof zeros);
    pthread_mutex_unlock(&frames->writing);
    return error;
}
