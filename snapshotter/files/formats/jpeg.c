/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * JPEG. In a scan, 0xff is followed only by zero or a marker, which noise violates within a few
 * hundred bytes. Decoding the picture would show little more, at many times the cost.
 */
#include "snapshotter/files/formats/formats.h"

#define MARKER_FIRST 0xc0
#define MARKER_RESTART 0xd0 /* the first of eight, which are used in turn */
#define MARKER_START 0xd8
#define MARKER_END 0xd9
#define MARKER_SCAN 0xda
#define MARKER_EXIF 0xe1
#define MARKER_LOSSLESS_FRAME 0xf7 /* JPEG-LS escapes in another way */
#define TAIL_BYTES 4096
#define TAIL_ESCAPES_MIN 6

static bool is_restart(unsigned marker)
{
    return marker >= MARKER_RESTART && marker < MARKER_START;
}

/* Leaves `at` on the marker that ends the scan. */
static enum format_finding skip_scan(struct file_probe *probe, uint64_t *at, uint64_t end)
{
    unsigned restarts = 0;

    while (!probe_exhausted(probe)) {
        struct span span = probe_next(probe, *at, end);

        if (span.length < 2)
            span = probe_view(probe, *at, min_u64(excess(end, *at), 2));
        if (span.length < 2)
            return FINDING_SHORT;

        const uint8_t *last = span.bytes + span.length - 1;

        for (const uint8_t *p = span.bytes; (p = memchr(p, 0xff, (size_t)(last - p))); p++) {
            if (p[1] == 0 || p[1] == 0xff)
                continue;
            if (!is_restart(p[1])) {
                *at += (uint64_t)(p - span.bytes);
                return FINDING_SOUND;
            }
            if (p[1] != MARKER_RESTART + restarts++ % 8)
                return FINDING_BROKEN;
        }
        *at += span.length - 1;
    }
    return FINDING_SOUND;
}

/* Exif can fill the first 64 KiB, and damage there would otherwise be stepped over. */
static bool is_sound_exif(struct file_probe *probe, uint64_t at, uint64_t length)
{
    struct span exif = probe_view(probe, at, min_u64(length, 512));

    if (exif.length < 16 || memcmp(exif.bytes, "Exif\0\0", 6) != 0)
        return true;

    bool little = exif.bytes[6] == 'I';

    if ((little ? get_le32(exif.bytes + 10) : get_be32(exif.bytes + 10)) != 8)
        return true;

    size_t count = little ? get_le16(exif.bytes + 14) : get_be16(exif.bytes + 14);
    unsigned untyped = 0;

    for (size_t entry = 16; count-- > 0 && entry + 12 <= exif.length; entry += 12)
        untyped += exif.bytes[entry + (little ? 3 : 2)] != 0;
    return untyped < 3;
}

static enum format_finding check_segments(struct file_probe *probe, uint64_t at, uint64_t end)
{
    bool scanned = false;

    while (!probe_exhausted(probe)) {
        uint8_t header[4];

        if (at + 2 > end)
            return FINDING_SHORT;
        probe_read(probe, at, header, sizeof header);

        unsigned marker = header[1];
        unsigned length = get_be16(header + 2);

        if (header[0] != 0xff || marker < MARKER_FIRST)
            return FINDING_BROKEN;
        if (marker == 0xff) {
            at++;
            continue;
        }
        if (marker == MARKER_END)
            return scanned ? FINDING_SOUND : FINDING_BROKEN;
        if (marker == MARKER_LOSSLESS_FRAME && !scanned)
            return FINDING_FOREIGN;
        if (marker == MARKER_EXIF && !is_sound_exif(probe, at + 4, excess(length, 2)))
            return FINDING_BROKEN;
        at += 2 + length;
        if (marker != MARKER_SCAN)
            continue;
        scanned = true;

        enum format_finding finding = skip_scan(probe, &at, end);

        if (finding != FINDING_SOUND)
            return finding;
    }
    return FINDING_SOUND;
}

enum format_finding check_jpeg_in(struct file_probe *probe, uint64_t start, uint64_t end)
{
    if (!probe_has(probe, start, "\xff\xd8\xff"))
        return FINDING_BROKEN;
    return check_segments(probe, start + 2, end);
}

/* Phones append all sorts of data, so a last marker cannot be required. Half a scan is telling. */
static bool ends_amid_scan(struct file_probe *probe)
{
    struct span tail = probe_view(probe, excess(probe->size, TAIL_BYTES), TAIL_BYTES);
    unsigned escapes = 0;

    for (size_t i = 0; i + 1 < tail.length; i++) {
        if (tail.bytes[i] != 0xff)
            continue;
        if (tail.bytes[i + 1] != 0 && !is_restart(tail.bytes[i + 1]))
            return false;
        escapes++;
    }
    return escapes >= TAIL_ESCAPES_MIN;
}

/* A pass that did not reach the end must agree with one that did, so both look at the tail. */
enum format_finding check_jpeg(struct file_probe *probe)
{
    enum format_finding finding = check_jpeg_in(probe, 0, probe->size);

    return finding == FINDING_SOUND && ends_amid_scan(probe) ? FINDING_SHORT : finding;
}
