/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/files/formats/probe.h"

#include <errno.h>
#include <stdlib.h>

#define ZLIB_CONST
#include <zlib.h>

#define READ_MIN ((uint64_t)2 << 10)
#define TURN_COST 8
#define DEFLATE_BLOCK_COST 512 /* building its tables, even if it holds nothing */

struct probe_buffers {
    const struct specimen *specimen;
    z_stream inflater;
    uint64_t start; /* of the window */
    size_t length;
    uint8_t unpacked[32 << 10];
    uint8_t window[PROBE_VIEW_MAX];
};

int probe_open(struct file_probe *probe, const struct specimen *specimen)
{
    struct probe_buffers *buffers = malloc(sizeof *buffers);

    if (!buffers)
        return -ENOMEM;
    buffers->specimen = specimen;
    buffers->inflater = (z_stream){0};
    if (inflateInit(&buffers->inflater) != Z_OK) {
        free(buffers);
        return -ENOMEM;
    }
    *probe = (struct file_probe){.size = specimen->size, .buffers = buffers};
    probe_restart(probe, 0);
    return 0;
}

void probe_close(struct file_probe *probe)
{
    inflateEnd(&probe->buffers->inflater);
    free(probe->buffers);
}

void probe_restart(struct file_probe *probe, uint64_t allowance)
{
    probe->allowance = allowance;
    probe->spent = 0;
    probe->partial = false;
    probe->buffers->start = 0;
    probe->buffers->length = 0;
}

static void fetch(struct file_probe *probe, uint8_t *buffer, size_t length, uint64_t offset)
{
    const struct specimen *specimen = probe->buffers->specimen;

    probe->spent += length;
    for (size_t done = 0; done < length;) {
        ssize_t got = probe->failed ? -EIO
                                    : specimen->read(specimen->context, buffer + done,
                                                     length - done, offset + done);

        if (got <= 0) {
            probe->failed = true;
            memset(buffer + done, 0, length - done);
            return;
        }
        done += (size_t)got;
    }
}

static size_t buffered_at(const struct probe_buffers *buffers, uint64_t offset)
{
    return offset < buffers->start ? 0 : excess(buffers->start + buffers->length, offset);
}

/* Reads further ahead for as long as the reader goes on where it stopped. */
static void move_window(struct file_probe *probe, uint64_t offset, size_t needed)
{
    struct probe_buffers *buffers = probe->buffers;
    size_t kept = buffered_at(buffers, offset);
    bool in_sequence = offset >= buffers->start && offset - buffers->start <= buffers->length;
    uint64_t ahead = in_sequence ? min_u64(4 * buffers->length, probe->allowance / 8) : 0;
    uint64_t wanted = max_u64(needed, max_u64(ahead, READ_MIN));
    size_t length = min_u64(min_u64(wanted, PROBE_VIEW_MAX), probe->size - offset);

    if (kept)
        memmove(buffers->window, buffers->window + (offset - buffers->start), kept);
    fetch(probe, buffers->window + kept, length - kept, offset + kept);
    buffers->start = offset;
    buffers->length = length;
}

static struct span view(struct file_probe *probe, uint64_t offset, uint64_t length)
{
    struct probe_buffers *buffers = probe->buffers;

    length = min_u64(min_u64(length, PROBE_VIEW_MAX), excess(probe->size, offset));
    if (length == 0)
        return (struct span){buffers->window, 0};
    probe->last_offset = offset;
    if (buffered_at(buffers, offset) < length)
        move_window(probe, offset, length);
    return (struct span){buffers->window + (offset - buffers->start), length};
}

struct span probe_view(struct file_probe *probe, uint64_t offset, uint64_t length)
{
    uint64_t before = probe->spent;
    struct span span = view(probe, offset, length);

    /* A hostile file could otherwise have the same bytes studied again and again for nothing. */
    probe->spent = max_u64(probe->spent, before + span.length / 4);
    return span;
}

struct span probe_next(struct file_probe *probe, uint64_t offset, uint64_t end)
{
    if (offset < end)
        view(probe, offset, 1);
    return view(probe, offset, min_u64(excess(end, offset), buffered_at(probe->buffers, offset)));
}

bool probe_read(struct file_probe *probe, uint64_t offset, void *buffer, size_t length)
{
    struct span span = probe_view(probe, offset, length);

    memcpy(buffer, span.bytes, span.length);
    memset((uint8_t *)buffer + span.length, 0, length - span.length);
    return span.length == length;
}

bool probe_has(struct file_probe *probe, uint64_t offset, const char *text)
{
    size_t length = strlen(text);
    struct span span = probe_view(probe, offset, length);

    return span.length == length && memcmp(span.bytes, text, length) == 0;
}

bool probe_exhausted(struct file_probe *probe)
{
    probe->spent += TURN_COST;
    if (probe->spent < probe->allowance && !probe->failed)
        return false;
    probe->partial = true;
    return true;
}

uint64_t probe_share(const struct file_probe *probe, uint64_t offset)
{
    uint64_t sixteenths = min_u64(offset / divide_up(probe->size, 16), 16);

    return excess(probe->allowance / 64 * (44 + sixteenths), probe->spent);
}

bool probe_affords(struct file_probe *probe, uint64_t offset, uint64_t cost)
{
    if (cost <= probe_share(probe, offset))
        return true;
    probe->partial = true;
    return false;
}

uint32_t probe_crc32(struct file_probe *probe, uint64_t offset, uint64_t length)
{
    uint64_t end = offset + length;
    uint64_t least_spent = probe->spent + length / 2; /* even if it was all in the window */
    uint32_t crc = 0;

    for (struct span span; (span = probe_next(probe, offset, end)).length; offset += span.length)
        crc = (uint32_t)crc32_z(crc, span.bytes, span.length);
    probe->spent = max_u64(probe->spent, least_spent);
    return crc;
}

enum format_finding probe_inflate(struct file_probe *probe, uint64_t offset, uint64_t end,
                                  enum wrapping wrapping, uint64_t limit, struct inflated *inflated)
{
    static const int window_bits[] = {-MAX_WBITS, MAX_WBITS, MAX_WBITS + 16};
    z_stream *stream = &probe->buffers->inflater;
    uint8_t *unpacked = probe->buffers->unpacked;
    uint64_t stop = probe->spent + limit;

    *inflated = (struct inflated){0};
    inflateReset2(stream, window_bits[wrapping]);
    while (probe->spent < stop && !probe_exhausted(probe)) {
        size_t room = min_u64(sizeof probe->buffers->unpacked, stop - probe->spent + READ_MIN);
        struct span input = probe_next(probe, offset, end);

        stream->next_in = input.bytes;
        stream->avail_in = (uInt)input.length;
        stream->next_out = unpacked;
        stream->avail_out = (uInt)room;

        int status = inflate(stream, Z_BLOCK);
        size_t produced = room - stream->avail_out;

        offset += input.length - stream->avail_in;
        probe->last_offset = offset;
        probe->spent += max_u64(produced, DEFLATE_BLOCK_COST);
        inflated->size += produced;
        if (wrapping == WRAPPING_NONE)
            inflated->crc = (uint32_t)crc32_z(inflated->crc, unpacked, produced);
        if (status == Z_STREAM_END) {
            inflated->whole = true;
            inflated->end = offset;
            return FINDING_SOUND;
        }
        /* Bit 7 says that it stopped between blocks, from where it can go on with no input. */
        if (status == Z_BUF_ERROR && !(stream->data_type & 128))
            return FINDING_SHORT;
        probe->failed |= status == Z_MEM_ERROR;
        if (status != Z_OK && status != Z_BUF_ERROR)
            return FINDING_BROKEN;
    }
    probe->partial = true;
    return FINDING_SOUND;
}

const uint8_t *span_find_last(struct span span, const char *text)
{
    size_t length = strlen(text);
    size_t starts = excess(span.length + 1, length);

    for (const uint8_t *at; (at = memrchr(span.bytes, text[0], starts)) != NULL;) {
        if (memcmp(at, text, length) == 0)
            return at;
        starts = (size_t)(at - span.bytes);
    }
    return NULL;
}
