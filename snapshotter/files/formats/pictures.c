/* SPDX-License-Identifier: BSD-3-Clause */
/* PNG, GIF, TIFF and BMP. */
#include "snapshotter/files/formats/formats.h"
#include "snapshotter/files/formats/sample.h"

#include <ctype.h>

#define PNG_CHUNK_OVERHEAD 12
#define GIF_EXTENSION 0x21
#define GIF_IMAGE 0x2c
#define GIF_TRAILER 0x3b
#define TIFF_ENTRY_BYTES 12
#define TIFF_PAGES_MAX 1024
#define BMP_HEADER_BYTES 54

static bool is_png_type(const uint8_t *type)
{
    return isalpha(type[0]) && isalpha(type[1]) && isalpha(type[2]) && isalpha(type[3]);
}

/* For a file too long to follow: whether the last chunk of pixels in it goes past its end. */
static bool png_ends_amid_pixels(struct file_probe *probe)
{
    if (span_find(probe_view(probe, excess(probe->size, 1024), 1024), "IEND"))
        return false;

    struct span tail = probe_view(probe, excess(probe->size, PROBE_VIEW_MAX), PROBE_VIEW_MAX);
    const uint8_t *type = span_find_last(tail, "IDAT");

    return type && type - tail.bytes >= 4 && !span_find(tail, "IEND") &&
           get_be32(type - 4) < 1 << 20 &&
           get_be32(type - 4) + 8 > (size_t)(tail.bytes + tail.length - type);
}

static enum format_finding check_png_chunks(struct file_probe *probe)
{
    if (!probe_has(probe, 4, "\r\n\x1a\n"))
        return FINDING_BROKEN;
    for (uint64_t at = 8; !probe_exhausted(probe);) {
        uint8_t header[8];
        uint8_t crc[4];

        if (!probe_read(probe, at, header, sizeof header))
            return FINDING_SHORT;

        uint64_t length = get_be32(header);

        if (!is_png_type(header + 4))
            return FINDING_BROKEN;
        if (memcmp(header + 4, "IEND", 4) == 0)
            return FINDING_SOUND;
        if (!probe_holds(probe, at, length + PNG_CHUNK_OVERHEAD))
            return FINDING_SHORT;
        if (probe_affords(probe, at, length)) {
            uint32_t actual = probe_crc32(probe, at + 4, length + 4);

            probe_read(probe, at + 8 + length, crc, sizeof crc);
            if (actual != get_be32(crc))
                return FINDING_BROKEN;
        }
        at += length + PNG_CHUNK_OVERHEAD;
    }
    return FINDING_SOUND;
}

enum format_finding check_png(struct file_probe *probe)
{
    enum format_finding finding = check_png_chunks(probe);

    return finding == FINDING_SOUND && png_ends_amid_pixels(probe) ? FINDING_SHORT : finding;
}

static uint64_t gif_palette_bytes(uint8_t flags)
{
    return flags & 0x80 ? 6U << (flags & 7) : 0;
}

/* Writers fill their blocks. Many changes of length mean that the lengths are being misread. */
static enum format_finding skip_gif_blocks(struct file_probe *probe, uint64_t *at)
{
    unsigned changes = 0;

    for (uint8_t previous = 0, length; !probe_exhausted(probe); previous = length) {
        if (!probe_read(probe, *at, &length, 1))
            return changes > 8 ? FINDING_BROKEN : FINDING_SHORT;
        *at += 1 + length;
        if (length == 0)
            break;
        changes += length != previous;
    }
    return FINDING_SOUND;
}

enum format_finding check_gif(struct file_probe *probe)
{
    uint8_t header[13];
    bool pictured = false;

    probe_read(probe, 0, header, sizeof header);
    for (uint64_t at = sizeof header + gif_palette_bytes(header[10]); !probe_exhausted(probe);) {
        /* Some writers leave out the trailer. */
        if (at >= probe->size)
            return pictured && at == probe->size ? FINDING_SOUND : FINDING_SHORT;
        probe_read(probe, at, header, 10);
        if (header[0] == GIF_TRAILER && pictured)
            return FINDING_SOUND;
        if (header[0] != GIF_IMAGE && header[0] != GIF_EXTENSION)
            return FINDING_BROKEN;
        pictured |= header[0] == GIF_IMAGE;
        at += header[0] == GIF_IMAGE ? 11 + gif_palette_bytes(header[9]) : 2;

        enum format_finding finding = skip_gif_blocks(probe, &at);

        if (finding != FINDING_SOUND)
            return finding;
    }
    return FINDING_SOUND;
}

enum tiff_tag {
    TIFF_BITS = 258,
    TIFF_COMPRESSION = 259,
    TIFF_STRIP_OFFSETS = 273,
    TIFF_STRIP_LENGTHS = 279,
    TIFF_TILE_OFFSETS = 324,
    TIFF_TILE_LENGTHS = 325,
};

struct tiff {
    struct file_probe *probe;
    bool little;
};

struct tiff_page {
    uint64_t bits;
    uint64_t compression;
    uint64_t first_strip;
    uint64_t last_strip;
    uint64_t last_length;
};

static uint64_t tiff_number(struct tiff tiff, uint64_t at, size_t width)
{
    uint8_t bytes[4];

    probe_read(tiff.probe, at, bytes, sizeof bytes);
    if (width == 2)
        return tiff.little ? get_le16(bytes) : get_be16(bytes);
    return tiff.little ? get_le32(bytes) : get_be32(bytes);
}

static enum format_finding read_tiff_entry(struct tiff tiff, uint64_t at, struct tiff_page *page)
{
    uint64_t tag = tiff_number(tiff, at, 2);
    uint64_t type = tiff_number(tiff, at + 2, 2);
    uint64_t count = tiff_number(tiff, at + 4, 4);
    size_t width = type == 3 ? 2 : 4;
    uint64_t first = count * width > 4 ? tiff_number(tiff, at + 8, 4) : at + 8;
    uint64_t last = first + excess(count, 1) * width;

    if (type > 0xff)
        return FINDING_BROKEN;
    if (tag == TIFF_BITS) {
        page->bits = tiff_number(tiff, first, width);
    } else if (tag == TIFF_COMPRESSION) {
        page->compression = tiff_number(tiff, first, width);
    } else if (tag == TIFF_STRIP_OFFSETS || tag == TIFF_TILE_OFFSETS) {
        page->first_strip = tiff_number(tiff, first, width);
        page->last_strip = tiff_number(tiff, last, width);
        return probe_holds(tiff.probe, last, width) ? FINDING_SOUND : FINDING_SHORT;
    } else if (tag == TIFF_STRIP_LENGTHS || tag == TIFF_TILE_LENGTHS) {
        page->last_length = tiff_number(tiff, last, width);
    }
    return FINDING_SOUND;
}

static enum format_finding check_tiff_pixels(struct file_probe *probe, const struct tiff_page *page)
{
    uint64_t end = page->last_strip + page->last_length;
    struct inflated inflated;

    if (page->first_strip >= probe->size || page->last_strip >= probe->size)
        return FINDING_BROKEN;
    if (end > probe->size)
        return FINDING_SHORT;
    if (page->compression == 1 && page->bits <= 8)
        return sample_uncompressed(probe, page->first_strip, end);
    if (page->compression == 8 && page->first_strip > 0)
        return probe_inflate(probe, page->first_strip, probe->size, WRAPPING_ZLIB,
                             probe_share(probe, page->first_strip), &inflated);
    return FINDING_SOUND;
}

/* Moves `at` to the next page's directory. */
static enum format_finding check_tiff_page(struct tiff tiff, uint64_t *at)
{
    struct tiff_page page = {.compression = 1};
    uint64_t entries = tiff_number(tiff, *at, 2);

    for (*at += 2; entries > 0; entries--, *at += TIFF_ENTRY_BYTES) {
        if (probe_exhausted(tiff.probe))
            return FINDING_SOUND;
        if (!probe_holds(tiff.probe, *at, TIFF_ENTRY_BYTES))
            return FINDING_SHORT;

        enum format_finding finding = read_tiff_entry(tiff, *at, &page);

        if (finding != FINDING_SOUND)
            return finding;
    }
    *at = tiff_number(tiff, *at, 4);
    return check_tiff_pixels(tiff.probe, &page);
}

enum format_finding check_tiff(struct file_probe *probe)
{
    struct tiff tiff = {probe, probe_has(probe, 0, "II")};
    uint64_t at = tiff_number(tiff, 4, 4);
    enum format_finding finding = FINDING_SOUND;

    if (at + 2 <= probe->size && tiff_number(tiff, at, 2) == 0)
        return FINDING_BROKEN;
    for (unsigned pages = 0; at != 0 && pages < TIFF_PAGES_MAX && finding == FINDING_SOUND;
         pages++) {
        if (probe_exhausted(probe))
            break;
        finding = probe_holds(probe, at, 2) ? check_tiff_page(tiff, &at) : FINDING_SHORT;
    }
    return finding;
}

enum format_finding check_bmp(struct file_probe *probe)
{
    uint8_t header[BMP_HEADER_BYTES];

    probe_read(probe, 0, header, sizeof header);

    uint32_t info_length = get_le32(header + 14);
    uint64_t pixels = get_le32(header + 10);
    uint64_t width = get_le32(header + 18);
    int64_t height = (int32_t)get_le32(header + 22); /* negative if the top row comes first */
    uint64_t rows = (uint64_t)(height < 0 ? -height : height);
    uint32_t compression = get_le32(header + 30);

    if (info_length < 40 || info_length > 124)
        return get_le32(header + 2) == probe->size && info_length > 124 ? FINDING_BROKEN
                                                                        : FINDING_FOREIGN;
    if (get_le16(header + 26) != 1 || width >= 1 << 24 || rows >= 1 << 24)
        return FINDING_BROKEN;
    if (compression != 0 && compression != 3)
        return FINDING_SOUND;

    uint64_t length = divide_up(width * get_le16(header + 28), 32) * 4 * rows;

    if (sample_uncompressed(probe, pixels, pixels + length) != FINDING_SOUND)
        return FINDING_BROKEN;
    return probe_holds(probe, pixels, length) ? FINDING_SOUND : FINDING_SHORT;
}
