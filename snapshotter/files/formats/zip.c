/* SPDX-License-Identifier: BSD-3-Clause */
/* Zip, and so OOXML and OpenDocument. libarchive cannot skip about or stop within an allowance. */
#include "snapshotter/files/formats/formats.h"

#define LOCAL_BYTES 30
#define CENTRAL_BYTES 46
#define END_BYTES 22
#define END64_BYTES 56
#define LOCATOR_BYTES 20
#define BATCH 64 /* entries taken from the directory before going to see them */

#define FLAG_ENCRYPTED 1
#define FLAG_SIZES_FOLLOW 8
#define METHOD_STORED 0
#define METHOD_DEFLATED 8
#define METHOD_MAX 99

struct directory {
    uint64_t start;
    uint64_t end;
};

struct zip_entry {
    uint16_t flags;
    uint16_t method;
    uint32_t crc;
    uint64_t packed;
    uint64_t size;
    uint64_t offset;
    uint16_t name_length;
    uint16_t extra_length;
};

bool zip_is_office_document(const uint8_t *head)
{
    static const char *const first_names[] = {
        "[Content_Types].xml", "_rels/", "docProps/", "word/", "xl/", "ppt/", "mimetype",
    };

    if (memcmp(head, "PK\3\4", 4) != 0 || get_le16(head + 6) & FLAG_ENCRYPTED)
        return false;
    for (size_t i = 0; i < sizeof first_names / sizeof *first_names; i++)
        if (memcmp(head + LOCAL_BYTES, first_names[i], strlen(first_names[i])) == 0)
            return true;
    return false;
}

/* The fields that local and central headers share. */
static struct zip_entry parse_entry(const uint8_t *flags)
{
    return (struct zip_entry){
        .flags = get_le16(flags),
        .method = get_le16(flags + 2),
        .crc = get_le32(flags + 8),
        .packed = get_le32(flags + 12),
        .size = get_le32(flags + 16),
        .name_length = get_le16(flags + 20),
        .extra_length = get_le16(flags + 22),
    };
}

/* Takes the numbers that need 64 bits from the extra fields. */
static void widen_entry(struct file_probe *probe, uint64_t extra_offset, struct zip_entry *entry)
{
    uint64_t *numbers[] = {&entry->size, &entry->packed, &entry->offset};
    struct span extra = probe_view(probe, extra_offset, entry->extra_length);
    size_t at = 0;

    while (at + 4 <= extra.length && get_le16(extra.bytes + at) != 1)
        at += 4 + (size_t)get_le16(extra.bytes + at + 2);
    at += 4;
    for (size_t i = 0; i < 3 && at + 8 <= extra.length; i++) {
        if (*numbers[i] != UINT32_MAX)
            continue;
        *numbers[i] = get_le64(extra.bytes + at);
        at += 8;
    }
}

static bool read_end_record(struct file_probe *probe, uint64_t at, struct directory *directory)
{
    uint8_t record[END64_BYTES];
    uint64_t length;

    if (!probe_read(probe, at, record, END_BYTES))
        return false;
    length = get_le32(record + 12);
    directory->start = get_le32(record + 16);
    if (at >= LOCATOR_BYTES && probe_has(probe, at - LOCATOR_BYTES, "PK\6\7")) {
        probe_read(probe, at - LOCATOR_BYTES, record, LOCATOR_BYTES);
        at = get_le64(record + 8);
        if (!probe_read(probe, at, record, END64_BYTES))
            return false;
        length = get_le64(record + 40);
        directory->start = get_le64(record + 48);
    }
    directory->end = at;
    /* Otherwise it is the end of another archive, stored in this one. */
    return directory->start <= at && length == at - directory->start;
}

static bool find_directory(struct file_probe *probe, uint64_t reach, struct directory *directory)
{
    uint64_t start = excess(probe->size, reach);
    struct span tail = probe_view(probe, start, reach);
    const uint8_t *record = span_find_last(tail, "PK\5\6");

    return record && read_end_record(probe, start + (uint64_t)(record - tail.bytes), directory);
}

static enum format_finding check_data(struct file_probe *probe, const struct zip_entry *entry,
                                      uint64_t at)
{
    struct inflated inflated;

    if (entry->flags & FLAG_ENCRYPTED || entry->packed == 0)
        return FINDING_SOUND;
    if (entry->method == METHOD_STORED && probe_affords(probe, at, entry->packed))
        return probe_crc32(probe, at, entry->packed) == entry->crc ? FINDING_SOUND : FINDING_BROKEN;
    if (entry->method != METHOD_DEFLATED)
        return FINDING_SOUND;
    if (probe_inflate(probe, at, at + entry->packed, WRAPPING_NONE, probe_share(probe, at),
                      &inflated) != FINDING_SOUND)
        return FINDING_BROKEN;
    return inflated.whole && inflated.crc != entry->crc ? FINDING_BROKEN : FINDING_SOUND;
}

static enum format_finding check_entry(struct file_probe *probe, const struct zip_entry *entry)
{
    uint8_t header[LOCAL_BYTES];

    if (!probe_affords(probe, entry->offset, sizeof header))
        return FINDING_SOUND;
    if (!probe_read(probe, entry->offset, header, sizeof header) ||
        memcmp(header, "PK\3\4", 4) != 0)
        return FINDING_BROKEN;

    struct zip_entry local = parse_entry(header + 6);
    uint64_t data = entry->offset + LOCAL_BYTES + local.name_length + local.extra_length;

    if (local.method != entry->method || !probe_holds(probe, data, entry->packed))
        return FINDING_BROKEN;
    return check_data(probe, entry, data);
}

static bool take_entry(struct file_probe *probe, uint64_t *at, struct zip_entry *entry)
{
    uint8_t header[CENTRAL_BYTES];

    if (!probe_read(probe, *at, header, sizeof header) || memcmp(header, "PK\1\2", 4) != 0)
        return false;
    *entry = parse_entry(header + 8);
    entry->offset = get_le32(header + 42);
    *at += CENTRAL_BYTES + entry->name_length;
    widen_entry(probe, *at, entry);
    *at += (uint64_t)entry->extra_length + get_le16(header + 32);
    return true;
}

static enum format_finding check_directory(struct file_probe *probe, struct directory directory)
{
    enum format_finding sound = FINDING_SOUND;

    for (uint64_t at = directory.start; at < directory.end && !probe_exhausted(probe);) {
        struct zip_entry entries[BATCH];
        size_t count = 0;

        while (count < BATCH && at < directory.end && !probe_exhausted(probe))
            if (!take_entry(probe, &at, &entries[count++]))
                return FINDING_BROKEN;
        for (size_t i = 0; i < count; i++) {
            if (entries[i].flags & FLAG_ENCRYPTED)
                sound = FINDING_LOCKED;
            if (check_entry(probe, &entries[i]) != FINDING_SOUND)
                return FINDING_BROKEN;
        }
    }
    return sound;
}

/* Moves past an entry whose sizes come after it, in one of several layouts. */
static enum format_finding skip_streamed(struct file_probe *probe, uint64_t *at)
{
    struct inflated inflated;
    enum format_finding finding =
        probe_inflate(probe, *at, probe->size, WRAPPING_NONE, probe->allowance, &inflated);

    if (!inflated.whole)
        return finding == FINDING_SOUND ? FINDING_SHORT : finding;
    for (*at = inflated.end + 12; *at < inflated.end + 24; *at += 4)
        if (probe_has(probe, *at, "PK"))
            break;
    return FINDING_SOUND;
}

static enum format_finding skip_local(struct file_probe *probe, uint64_t *at)
{
    uint8_t header[LOCAL_BYTES];

    if (!probe_read(probe, *at, header, sizeof header))
        return FINDING_SHORT;

    struct zip_entry entry = parse_entry(header + 6);
    bool inflatable = entry.method == METHOD_DEFLATED && !(entry.flags & FLAG_ENCRYPTED);

    if (entry.method > METHOD_MAX || entry.name_length > 4096)
        return FINDING_BROKEN;
    *at += LOCAL_BYTES + entry.name_length;
    widen_entry(probe, *at, &entry);
    *at += entry.extra_length;
    if (entry.flags & FLAG_SIZES_FOLLOW)
        return inflatable ? skip_streamed(probe, at) : FINDING_SHORT;
    if (!probe_holds(probe, *at, entry.packed))
        return FINDING_SHORT;
    *at += entry.packed;
    return check_data(probe, &entry, *at - entry.packed);
}

/* With no directory the archive is flawed. Its entries tell whether it was only cut short. */
static enum format_finding check_from_front(struct file_probe *probe)
{
    enum format_finding finding = FINDING_SOUND;
    struct zip_entry entry;

    for (uint64_t at = 0; finding == FINDING_SOUND;) {
        if (probe_exhausted(probe) || !probe_holds(probe, at, CENTRAL_BYTES))
            return FINDING_SHORT;
        if (probe_has(probe, at, "PK\3\4"))
            finding = skip_local(probe, &at);
        else if (!take_entry(probe, &at, &entry))
            return FINDING_BROKEN;
    }
    return finding;
}

enum format_finding check_zip(struct file_probe *probe)
{
    struct directory directory;

    if (find_directory(probe, 2048, &directory))
        return check_directory(probe, directory);

    /* A long comment or padding. The search is the same at any allowance, so it goes beyond it. */
    bool found = find_directory(probe, PROBE_VIEW_MAX, &directory);

    probe->allowance += probe->spent;
    return found ? check_directory(probe, directory) : check_from_front(probe);
}
