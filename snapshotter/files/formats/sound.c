/* SPDX-License-Identifier: BSD-3-Clause */
/* Streams of frames: Ogg, MP3 and FLAC. */
#include "snapshotter/files/formats/formats.h"

#include <zlib.h>

#define OGG_HEADER_BYTES 27
#define OGG_CRC_AT 22
#define OGG_LAST_PAGE 4
#define MP3_FRAMES_MIN 3
#define MP3_SLACK 4096 /* of padding or junk before the first frame */
#define FLAC_LAST_BLOCK 0x80
#define FLAC_INFO_BYTES 34

static uint8_t reversed(uint8_t byte)
{
    return (uint8_t)((byte * 0x80200802ULL & 0x0884422110ULL) * 0x0101010101ULL >> 32);
}

/* Ogg's CRC is zlib's with the bits of each byte in the other order, and without the inversions. */
static bool has_ogg_crc(struct span page)
{
    uint8_t bytes[1024];
    uint8_t stored[4];
    uLong crc = UINT32_MAX;

    for (size_t at = 0; at < page.length; at += sizeof bytes) {
        size_t length = min_u64(page.length - at, sizeof bytes);

        for (size_t i = 0; i < length; i++)
            bytes[i] = reversed(page.bytes[at + i]);
        if (at == 0)
            memset(bytes + OGG_CRC_AT, 0, sizeof stored);
        crc = crc32_z(crc, bytes, length);
    }
    for (size_t i = 0; i < sizeof stored; i++)
        stored[i] = reversed(page.bytes[OGG_CRC_AT + i]);
    return (uint32_t)~crc == get_be32(stored);
}

enum format_finding check_ogg(struct file_probe *probe)
{
    bool ended = false;

    for (uint64_t at = 0; at < probe->size && !probe_exhausted(probe);) {
        uint8_t header[OGG_HEADER_BYTES + UINT8_MAX];

        probe_read(probe, at, header, sizeof header);
        if (memcmp(header, "OggS", 4) != 0)
            return ended ? FINDING_SOUND : FINDING_BROKEN;

        size_t segments = header[OGG_HEADER_BYTES - 1];
        size_t length = OGG_HEADER_BYTES + segments;

        for (size_t i = 0; i < segments; i++)
            length += header[OGG_HEADER_BYTES + i];
        if (!probe_holds(probe, at, length))
            return FINDING_SHORT;
        if (!has_ogg_crc(probe_view(probe, at, length)))
            return FINDING_BROKEN;
        ended = header[5] & OGG_LAST_PAGE;
        at += length;
    }
    return FINDING_SOUND;
}

/* The length of the layer III frame that starts there, or 0. */
static unsigned mp3_frame_length(struct file_probe *probe, uint64_t at)
{
    static const uint16_t kilobits[2][16] = {
        {0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160},
        {0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320},
    };
    static const uint16_t hertz[4][4] = {
        {11025, 12000, 8000}, {0}, {22050, 24000, 16000}, {44100, 48000, 32000}};
    uint8_t header[3];

    probe_read(probe, at, header, sizeof header);

    unsigned version = header[1] >> 3 & 3;
    bool mpeg1 = version == 3;
    unsigned rate = hertz[version][header[2] >> 2 & 3];
    unsigned bits = kilobits[mpeg1][header[2] >> 4] * 1000U;

    if (header[0] != 0xff || (header[1] & 0xe6) != 0xe2 || rate == 0 || bits == 0)
        return 0;
    return (mpeg1 ? 144 : 72) * bits / rate + (header[2] >> 1 & 1);
}

static bool starts_mp3_frames(struct file_probe *probe, uint64_t at)
{
    for (unsigned frames = 0; frames < MP3_FRAMES_MIN; frames++) {
        unsigned length = mp3_frame_length(probe, at);

        if (length == 0)
            return frames > 0 && at == probe->size;
        at += length;
    }
    return true;
}

static uint64_t id3_length(struct file_probe *probe, uint64_t at)
{
    uint8_t header[10];
    uint64_t length = 0;

    probe_read(probe, at, header, sizeof header);
    if (memcmp(header, "ID3", 3) != 0)
        return 0;
    for (size_t i = 6; i < sizeof header; i++)
        length = length << 7 | (header[i] & 0x7f);
    return sizeof header + length;
}

static bool is_mp3_trailer(struct file_probe *probe, uint64_t at)
{
    return probe->size - at <= MP3_SLACK || probe_has(probe, at, "APETAGEX") ||
           probe_has(probe, at, "LYRICS") || probe_has(probe, at, "TAG");
}

/* Recordings often stop amid a frame, and have no length to show that they were cut. */
static enum format_finding check_mp3_frames(struct file_probe *probe, uint64_t at)
{
    while (at < probe->size && !probe_exhausted(probe)) {
        uint64_t length = mp3_frame_length(probe, at);

        if (length == 0)
            length = id3_length(probe, at);
        if (length == 0)
            return is_mp3_trailer(probe, at) ? FINDING_SOUND : FINDING_BROKEN;
        at += length;
    }
    return FINDING_SOUND;
}

static enum format_finding find_mp3_frames(struct file_probe *probe, uint64_t start)
{
    uint8_t gap[MP3_SLACK];

    probe_read(probe, start, gap, sizeof gap);
    for (size_t i = 0; i < sizeof gap; i++) {
        if (gap[i] != 0xff)
            continue;
        if (probe_exhausted(probe))
            return FINDING_SOUND;
        /* Long padding is zeros. Anything else has taken the place of the first frames. */
        if (starts_mp3_frames(probe, start + i))
            return i < 512 || all_zero(gap, i) ? check_mp3_frames(probe, start + i)
                                               : FINDING_BROKEN;
    }
    return FINDING_BROKEN;
}

enum format_finding check_mp3(struct file_probe *probe)
{
    uint64_t start = id3_length(probe, 0);

    if (start == 0)
        return starts_mp3_frames(probe, 0) ? check_mp3_frames(probe, 0) : FINDING_FOREIGN;
    if (start > probe->size)
        return FINDING_SHORT;
    start += id3_length(probe, start);

    struct span next = probe_view(probe, start, 2);

    /* Other kinds of sound have such tags too. */
    if (next.length < 2 || probe_has(probe, start, "fLaC") ||
        (next.bytes[0] == 0xff && next.bytes[1] >= 0xe0 && (next.bytes[1] & 6) != 2))
        return FINDING_FOREIGN;
    return find_mp3_frames(probe, start);
}

/* Frames have no lengths, so only the metadata and the start of the first are checked. */
enum format_finding check_flac(struct file_probe *probe)
{
    uint8_t header[4] = {0};
    uint64_t at = 4;

    while (!(header[0] & FLAC_LAST_BLOCK)) {
        if (probe_exhausted(probe))
            return FINDING_SOUND;
        if (!probe_read(probe, at, header, sizeof header))
            return FINDING_SHORT;

        uint32_t length = get_be32(header) & 0xffffff;

        if ((header[0] & ~FLAC_LAST_BLOCK) > 6 || (at == 4 && length != FLAC_INFO_BYTES))
            return FINDING_BROKEN;
        at += sizeof header + length;
    }
    if (!probe_read(probe, at, header, 2))
        return FINDING_SHORT;
    return get_be16(header) >> 1 == 0xfff8 >> 1 ? FINDING_SOUND : FINDING_BROKEN;
}
