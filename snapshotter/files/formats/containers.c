/* SPDX-License-Identifier: BSD-3-Clause */
/* Formats of nested chunks: RIFF (WAV, AVI, WebP), MP4 with MOV and HEIC, and Matroska. */
#include "snapshotter/files/formats/formats.h"
#include "snapshotter/files/formats/sample.h"

#define NESTING_MAX 8
#define VIDEO_CHUNKS_SEEN 32
#define VIDEO_UNIT_MAX (1 << 26)
#define EBML_SEGMENT 0x18538067
#define EBML_CLUSTER 0x1f43b675

static bool is_tag(const uint8_t *tag)
{
    for (size_t i = 0; i < 4; i++)
        if (tag[i] < ' ' || tag[i] > '~')
            return false;
    return true;
}

static bool is_among(const uint8_t *tag, const char *tags)
{
    for (; *tags; tags += 4)
        if (memcmp(tag, tags, 4) == 0)
            return true;
    return false;
}

/* With more bits to a sample, loud sound is close to noise. */
static bool is_coarse_pcm(struct file_probe *probe, uint64_t at)
{
    uint8_t format[16];

    probe_read(probe, at, format, sizeof format);
    return get_le16(format) == 1 && get_le16(format + 14) <= 16;
}

static bool is_sound_webp_frame(struct file_probe *probe, const uint8_t *tag, uint64_t at)
{
    if (is_among(tag, "VP8 "))
        return probe_has(probe, at + 3, "\x9d\x01\x2a");
    return !is_among(tag, "VP8L") || probe_has(probe, at, "\x2f");
}

/* The list of a film's frames is entered rather than skipped. */
static enum format_finding check_riff_chunks(struct file_probe *probe, uint64_t end)
{
    bool coarse_pcm = false;

    for (uint64_t at = 12; at + 8 <= end && !probe_exhausted(probe);) {
        uint8_t header[8];

        if (!probe_read(probe, at, header, sizeof header))
            return FINDING_SHORT;

        uint64_t length = get_le32(header + 4);

        if (!is_tag(header) || !is_sound_webp_frame(probe, header, at + 8))
            return FINDING_BROKEN;

        if (is_among(header, "fmt "))
            coarse_pcm = is_coarse_pcm(probe, at + 8);
        /* What follows the sound is often misaligned. */
        if (is_among(header, "data"))
            return coarse_pcm ? sample_uncompressed(probe, at + 8, at + 8 + length) : FINDING_SOUND;
        if (is_among(header, "LIST") && probe_has(probe, at + 8, "movi"))
            length = 4;
        if (length > end)
            return FINDING_BROKEN;
        at += 8 + length + length % 2;
    }
    return FINDING_SOUND;
}

enum format_finding check_riff(struct file_probe *probe)
{
    uint8_t header[12];

    probe_read(probe, 0, header, sizeof header);
    if (!is_among(header + 8, "WAVEAVI WEBP"))
        return is_tag(header + 8) ? FINDING_FOREIGN : FINDING_BROKEN;

    uint64_t length = get_le32(header + 4);
    bool streamed = length >= INT32_MAX - 0xffff && length > probe->size; /* a placeholder */
    enum format_finding finding = check_riff_chunks(probe, streamed ? probe->size : length + 8);

    if (finding == FINDING_BROKEN)
        return finding;
    /* Some writers count the first eight bytes too. */
    return !streamed && length > probe->size ? FINDING_SHORT : FINDING_SOUND;
}

struct box {
    uint8_t type[4];
    uint64_t body;
    uint64_t end;
};

static enum format_finding read_box(struct file_probe *probe, uint64_t at, uint64_t end,
                                    struct box *box)
{
    uint8_t header[16];

    probe_read(probe, at, header, sizeof header);
    memcpy(box->type, header + 4, sizeof box->type);

    uint64_t length = get_be32(header);

    box->body = at + (length == 1 ? 16 : 8);
    if (length <= 1)
        length = length == 1 ? get_be64(header + 8) : end - at;
    if (!is_tag(box->type) || length < box->body - at)
        return FINDING_BROKEN;
    box->end = at + length;
    return length > end - at ? FINDING_SHORT : FINDING_SOUND;
}

/* Whether the track is H.264 or H.265, with a length of four bytes before each unit. */
static bool describes_video_units(struct file_probe *probe, const struct box *box)
{
    struct span span = probe_view(probe, box->body, min_u64(box->end - box->body, 256));
    const uint8_t *avc = span_find(span, "avcC");
    const uint8_t *setup = avc ? avc : span_find(span, "hvcC");
    size_t width_at = avc ? 8 : 25;

    return setup && (size_t)(setup - span.bytes) + width_at < span.length &&
           (setup[width_at] & 3) == 3;
}

/* The frames have no checksums, but the index says where such lengths must be. */
static bool points_at_video_units(struct file_probe *probe, const struct box *box)
{
    size_t width = is_among(box->type, "co64") ? 8 : 4;
    uint64_t chunks = excess(box->end - box->body, 8) / width;
    uint64_t seen = min_u64(chunks, VIDEO_CHUNKS_SEEN);

    for (uint64_t i = 0; i < seen && probe_affords(probe, 0, 0x1000); i++) {
        uint8_t bytes[8];

        probe_read(probe, box->body + 8 + i * (chunks / seen) * width, bytes, width);

        uint64_t at = width == 8 ? get_be64(bytes) : get_be32(bytes);

        if (at > 0 && probe_read(probe, at, bytes, sizeof bytes) &&
            (get_be32(bytes) > VIDEO_UNIT_MAX || all_zero(bytes, sizeof bytes)))
            return false;
    }
    return true;
}

static bool holds_sound_boxes(struct file_probe *probe, const struct box *parent, unsigned nesting)
{
    bool video = false;
    struct box box;

    if (nesting == NESTING_MAX || !is_among(parent->type, "moovtrakmdiaminfstblmooftraf"))
        return true;
    for (uint64_t at = parent->body; at + 8 < parent->end && !probe_exhausted(probe);
         at = box.end) {
        if (read_box(probe, at, parent->end, &box) != FINDING_SOUND ||
            !holds_sound_boxes(probe, &box, nesting + 1))
            return false;
        if (is_among(box.type, "stsd"))
            video = describes_video_units(probe, &box);
        if (video && is_among(box.type, "stcoco64") && !points_at_video_units(probe, &box))
            return false;
    }
    return true;
}

enum format_finding check_mp4(struct file_probe *probe)
{
    bool indexed = false;
    bool filled = false;
    struct box box;

    if (probe_view(probe, 0, 1).bytes[0] != 0)
        return FINDING_FOREIGN;
    for (uint64_t at = 0; at + 8 <= probe->size; at = box.end) {
        if (probe_exhausted(probe))
            return FINDING_SOUND;

        enum format_finding finding = read_box(probe, at, probe->size, &box);

        /* Cameras append data of their own. */
        if (finding != FINDING_SOUND)
            return indexed && filled && !is_among(box.type, "mdatmoof") ? FINDING_SOUND : finding;
        if (!holds_sound_boxes(probe, &box, 0))
            return FINDING_BROKEN;
        indexed |= is_among(box.type, "moovmeta");
        filled |= is_among(box.type, "mdat");
    }
    return indexed ? FINDING_SOUND : FINDING_SHORT;
}

/* The first byte of an EBML number gives its width. 0 if that is invalid. */
static unsigned ebml_width(uint8_t first)
{
    return first ? (unsigned)__builtin_clz(first) - 23 : 0;
}

/* Segments and clusters are entered, since a live recording does not know their lengths. */
enum format_finding check_matroska(struct file_probe *probe)
{
    uint64_t end = probe->size;
    bool in_segment = false;

    for (uint64_t at = 0; at < end && !probe_exhausted(probe);) {
        uint8_t header[16];

        probe_read(probe, at, header, sizeof header);

        unsigned id_width = ebml_width(header[0]);
        unsigned width = ebml_width(header[id_width]);

        if (id_width == 0 || id_width > 4 || width == 0)
            return FINDING_BROKEN;

        uint32_t id = get_be32(header) >> 8 * (4 - id_width);
        uint64_t unknown = ((uint64_t)1 << 7 * width) - 1;
        uint64_t length = get_be64(header + id_width) >> 8 * (8 - width) & unknown;
        bool entered = id == EBML_SEGMENT || id == EBML_CLUSTER;

        at += id_width + width;
        if (!(entered && length == unknown) && !probe_holds(probe, at, length))
            return entered || end == probe->size ? FINDING_SHORT : FINDING_BROKEN;
        if (id == EBML_SEGMENT && length != unknown)
            end = at + length;
        in_segment |= id == EBML_SEGMENT;
        at += entered ? 0 : length;
    }
    return in_segment || probe->partial ? FINDING_SOUND : FINDING_SHORT;
}
