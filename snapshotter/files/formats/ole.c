/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * OLE compound files: doc, xls, ppt, msg, and OOXML with a password. They have no checksums, so
 * this checks the allocation table, the directory, and what is known of the main streams.
 */
#include "snapshotter/files/formats/formats.h"
#include "snapshotter/files/formats/sample.h"

#include <stdlib.h>

#define HEADER_BYTES 512
#define HEADER_TABLE_AT 76
#define HEADER_TABLE_SECTORS 109
#define ENTRY_BYTES 128
#define ENTRY_STREAM 2
#define ENTRY_ROOT 5
#define SECTOR_SPECIAL 0xfffffffaU /* and above: free, end of chain and the like */
#define SMALL_STREAM 4096          /* those below it are packed inside another */
#define TABLE_BYTES_MAX ((uint64_t)16 << 20)
#define BIFF_RECORD_MAX 8228
#define BIFF_END 0x0a
#define BIFF_TYPE_MAX 0x10ff

struct ole {
    struct file_probe *probe;
    uint32_t sector_bytes;
    uint64_t sectors; /* in the file */
    uint8_t *table;   /* the number of each sector's successor, as stored */
    uint64_t known;   /* how many of those were read */
    bool locked;
};

struct ole_stream {
    uint32_t sector;
    uint64_t within;
};

static uint64_t offset_of(const struct ole *ole, uint32_t sector)
{
    return ((uint64_t)sector + 1) * ole->sector_bytes;
}

/* Beyond what was read of the table, every chain ends. */
static uint32_t successor(const struct ole *ole, uint32_t sector)
{
    return sector < ole->known ? get_le32(ole->table + (size_t)sector * 4) : UINT32_MAX;
}

/* Noise names sectors that are far beyond the end, and a cut file some that are near it. */
static enum format_finding check_sector_number(const struct ole *ole, uint32_t sector)
{
    if (sector < ole->sectors)
        return FINDING_SOUND;
    return sector < 1 << 22 ? FINDING_SHORT : FINDING_BROKEN;
}

static enum format_finding load_table_sector(struct ole *ole, uint32_t sector)
{
    enum format_finding finding = check_sector_number(ole, sector);
    uint64_t first = ole->known;

    if (finding != FINDING_SOUND)
        return finding;
    probe_read(ole->probe, offset_of(ole, sector), ole->table + first * 4, ole->sector_bytes);
    ole->known = min_u64(first + ole->sector_bytes / 4, ole->sectors);
    for (uint64_t i = first; i < ole->known && finding == FINDING_SOUND; i++) {
        uint32_t next = successor(ole, (uint32_t)i);

        if (next < SECTOR_SPECIAL)
            finding = check_sector_number(ole, next);
    }
    return finding;
}

/* The table's sectors are listed in the header, and then in a chain of further lists. */
static enum format_finding load_table(struct ole *ole, const uint8_t *header, uint64_t wanted)
{
    uint32_t next_list = get_le32(header + 68);
    uint64_t count = get_le32(header + 44);
    uint8_t list[4096];
    size_t listed = HEADER_TABLE_SECTORS;
    enum format_finding finding = FINDING_SOUND;

    memcpy(list, header + HEADER_TABLE_AT, listed * 4);
    for (size_t i = 0; count > 0 && ole->known < wanted && finding == FINDING_SOUND; count--) {
        if (!probe_affords(ole->probe, 0, ole->sector_bytes))
            break;
        if (i == listed) {
            if (!probe_read(ole->probe, offset_of(ole, next_list), list, ole->sector_bytes))
                return FINDING_SHORT;
            listed = ole->sector_bytes / 4 - 1;
            next_list = get_le32(list + listed * 4);
            i = 0;
        }
        finding = load_table_sector(ole, get_le32(list + 4 * i++));
    }
    return finding;
}

/* False if the chain ends first. */
static bool stream_skip(struct ole *ole, struct ole_stream *stream, uint64_t length)
{
    for (stream->within += length; stream->within >= ole->sector_bytes;) {
        stream->within -= ole->sector_bytes;
        stream->sector = successor(ole, stream->sector);
        if (stream->sector >= ole->sectors || probe_exhausted(ole->probe))
            return false;
    }
    return !probe_exhausted(ole->probe);
}

static bool stream_read(struct ole *ole, struct ole_stream *stream, uint8_t *bytes, size_t length)
{
    while (length > 0) {
        size_t part = min_u64(length, ole->sector_bytes - stream->within);

        probe_read(ole->probe, offset_of(ole, stream->sector) + stream->within, bytes, part);
        if (!stream_skip(ole, stream, part))
            return false;
        bytes += part;
        length -= part;
    }
    return true;
}

/* The headers of Excel's records stay in the clear even under a password. */
static bool is_sound_workbook(struct ole *ole, struct ole_stream stream, uint64_t size)
{
    uint8_t header[4];
    unsigned previous = 0;

    for (uint64_t at = 0; at + sizeof header <= size;) {
        if (!stream_read(ole, &stream, header, sizeof header))
            break;

        unsigned length = get_le16(header + 2);

        /* Padding follows the last sheet, and need not be zeros. */
        if (get_le16(header) > BIFF_TYPE_MAX || length > BIFF_RECORD_MAX)
            return at > 0 && size - at < SAMPLE_CELL_BYTES;
        if (all_zero(header, sizeof header))
            return previous == BIFF_END;
        previous = get_le16(header);
        if (!stream_skip(ole, &stream, length))
            break;
        at += sizeof header + length;
    }
    return true;
}

/* After its header, Word keeps the text, uncompressed. */
static bool is_sound_word_document(struct ole *ole, struct ole_stream stream)
{
    uint8_t start[SMALL_STREAM - SAMPLE_CELL_BYTES];

    if (!stream_read(ole, &stream, start, sizeof start))
        return true;
    if (start[1] != 0xa5 && start[1] != 0xa6)
        return false;
    if (get_le16(start + 10) & 0x100) {
        ole->locked = true;
        return true;
    }
    return !sample_holds_noise((struct span){start, sizeof start});
}

static bool is_sound_presentation(struct ole *ole, struct ole_stream stream, uint64_t size)
{
    uint8_t header[8];

    for (uint64_t at = 0; at + sizeof header <= size;) {
        if (!stream_read(ole, &stream, header, sizeof header))
            break;

        uint64_t length = get_le32(header + 4);
        uint64_t skipped = (header[0] & 15) == 15 ? 0 : length; /* containers are entered */

        /* With a password all of it is noise, from the first byte. */
        if (length > size - at - sizeof header)
            return at == 0;
        if (all_zero(header, sizeof header))
            return size - at < SMALL_STREAM;
        if (!stream_skip(ole, &stream, skipped))
            break;
        at += sizeof header + skipped;
    }
    return true;
}

static bool is_named(const uint8_t *entry, const char *name)
{
    for (size_t i = 0; i <= strlen(name); i++)
        if (get_le16(entry + 2 * i) != name[i])
            return false;
    return true;
}

static enum format_finding check_entry(struct ole *ole, const uint8_t *entry)
{
    unsigned type = entry[66];
    struct ole_stream stream = {.sector = get_le32(entry + 116)};
    uint64_t size = get_le32(entry + 120);
    bool sound = true;

    if (type > ENTRY_ROOT || (type != 0 && get_le16(entry + 64) > 64))
        return FINDING_BROKEN;
    ole->locked |= type == ENTRY_STREAM && is_named(entry, "EncryptedPackage");
    if (type != ENTRY_STREAM || size < SMALL_STREAM)
        return FINDING_SOUND;
    if (stream.sector >= ole->sectors)
        return check_sector_number(ole, stream.sector);
    if (is_named(entry, "Workbook") || is_named(entry, "Book"))
        sound = is_sound_workbook(ole, stream, size);
    else if (is_named(entry, "WordDocument"))
        sound = is_sound_word_document(ole, stream);
    else if (is_named(entry, "PowerPoint Document"))
        sound = is_sound_presentation(ole, stream, size);
    return sound ? FINDING_SOUND : FINDING_BROKEN;
}

static enum format_finding check_directory(struct ole *ole, uint32_t first)
{
    enum format_finding finding = check_sector_number(ole, first);
    struct ole_stream directory = {.sector = first};
    uint8_t entry[ENTRY_BYTES];

    for (uint64_t seen = 0; finding == FINDING_SOUND; seen += sizeof entry) {
        if (!probe_read(ole->probe, offset_of(ole, directory.sector) + directory.within, entry,
                        sizeof entry))
            return FINDING_SHORT;
        if (seen > ole->probe->size || (seen == 0 && entry[66] != ENTRY_ROOT))
            return FINDING_BROKEN;
        finding = check_entry(ole, entry);
        if (!stream_skip(ole, &directory, sizeof entry))
            break;
    }
    return finding;
}

enum format_finding check_ole(struct file_probe *probe)
{
    uint8_t header[HEADER_BYTES];

    if (!probe_read(probe, 0, header, sizeof header))
        return FINDING_SHORT;

    unsigned shift = get_le16(header + 30);

    if (get_le16(header + 28) != 0xfffe || (shift != 9 && shift != 12))
        return FINDING_BROKEN;

    struct ole ole = {.probe = probe, .sector_bytes = 1U << shift};

    ole.sectors = min_u64(divide_up(probe->size, ole.sector_bytes) - 1, SECTOR_SPECIAL);

    uint64_t wanted = min_u64(ole.sectors, min_u64(probe->allowance, TABLE_BYTES_MAX) / 4);

    probe->partial |= wanted < ole.sectors;
    ole.table = malloc(wanted * 4 + ole.sector_bytes);
    if (!ole.table) {
        probe->failed = true;
        return FINDING_SOUND;
    }

    enum format_finding finding = load_table(&ole, header, wanted);

    if (finding == FINDING_SOUND)
        finding = check_directory(&ole, get_le32(header + 48));
    free(ole.table);
    return finding == FINDING_SOUND && ole.locked ? FINDING_LOCKED : finding;
}
