/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/attach/disk_layout.h"

#include "common/bytes.h"
#include "common/escape.h"
#include "common/heap_text.h"
#include "common/units.h"

#include <blkid/blkid.h>
#include <errno.h>
#include <stdio.h>
#include <strings.h>

#define BLKID_SECTOR_BYTES 512
#define WINDOWS_RESERVED "e3c9e316-0b5c-4db8-817d-f92df00215ae"
#define SEVERAL_SIGNATURES (-2)

static const char *value_of(blkid_probe probe, const char *name)
{
    const char *value;
    return blkid_probe_lookup_value(probe, name, &value, NULL) == 0 ? value : "";
}

static int identify(int disk, struct disk_part *part)
{
    blkid_probe probe = blkid_new_probe();
    int result = -1;
    if (probe && !blkid_probe_set_device(probe, disk, (blkid_loff_t)part->offset,
                                         (blkid_loff_t)part->length))
        result = blkid_do_safeprobe(probe);
    if (result == 0) {
        (void)snprintf(part->content, sizeof part->content, "%s", value_of(probe, "TYPE"));
        (void)snprintf(part->label, sizeof part->label, "%s", value_of(probe, "LABEL"));
    } else if (result == SEVERAL_SIGNATURES) {
        (void)snprintf(part->content, sizeof part->content, "signs of several filesystems");
    }
    blkid_free_probe(probe);
    return result == -1 ? -EIO : 0;
}

static uint64_t bytes_of(blkid_loff_t sectors)
{
    return min_u64(sectors, INT64_MAX / BLKID_SECTOR_BYTES) * BLKID_SECTOR_BYTES;
}

static bool lies_inside(const struct disk_layout *layout, const struct disk_part *part)
{
    return part->offset && part->length && part->offset + part->length <= layout->size;
}

static int add_part(int disk, blkid_partition found, struct disk_layout *layout)
{
    struct disk_part part = {.number = blkid_partition_get_partno(found),
                             .offset = bytes_of(blkid_partition_get_start(found)),
                             .length = bytes_of(blkid_partition_get_size(found))};
    layout->end = max_u64(layout->end, part.offset + part.length);
    layout->has_extended |= blkid_partition_is_extended(found);
    if (blkid_partition_is_extended(found) || layout->count == DISK_PARTS_MAX ||
        !strcasecmp(blkid_partition_get_type_string(found) ?: "", WINDOWS_RESERVED))
        return 0;
    const int error = lies_inside(layout, &part) ? identify(disk, &part) : 0;
    layout->parts[layout->count++] = part;
    return error;
}

static int read_table(int disk, struct disk_layout *layout)
{
    blkid_probe probe = blkid_new_probe();
    int error = probe && !blkid_probe_set_device(probe, disk, 0, 0) ? 0 : -EIO;
    blkid_partlist list = error ? NULL : blkid_probe_get_partitions(probe);
    blkid_parttable table = list ? blkid_partlist_get_table(list) : NULL;
    if (table) {
        layout->size = blkid_probe_get_size(probe);
        (void)snprintf(layout->whole.content, sizeof layout->whole.content, "a %s partition table",
                       blkid_parttable_get_type(table));
    }
    for (int i = 0; table && !error && i < blkid_partlist_numof_partitions(list); i++)
        error = add_part(disk, blkid_partlist_get_partition(list, i), layout);
    blkid_free_probe(probe);
    return error;
}

int disk_layout_read(int disk, struct disk_layout *layout, struct problem *problem)
{
    *layout = (struct disk_layout){0};
    int error = identify(disk, &layout->whole);
    if (!error && !layout->whole.content[0])
        error = read_table(disk, layout);
    return error ? problem_set(problem, error, "cannot read the disk to see what it holds") : 0;
}

static char *list_parts(const struct disk_layout *layout)
{
    char *list = text_copy("");
    for (unsigned i = 0; i < layout->count; i++) {
        const struct disk_part *part = &layout->parts[i];
        AUTO_FREE char *label = escape_name(part->label);
        text_set(&list, "%s\n%3u  %9s  %s%s%s", list, part->number, format_size(part->length).text,
                 part->content[0] ? part->content : "unknown", label[0] ? "  " : "", label);
    }
    return list;
}

int disk_layout_choose(const struct disk_layout *layout, uint64_t wanted, struct disk_part *part,
                       struct problem *problem)
{
    *part = layout->whole;
    if (!layout->count)
        return wanted ? problem_set(problem, -EMEDIUMTYPE,
                                    "the disk has no partitions: attach it without --partition")
                      : 0;
    for (unsigned i = 0; i < layout->count; i++) {
        *part = layout->parts[i];
        if (wanted ? part->number != wanted : layout->count > 1)
            continue;
        return lies_inside(layout, part)
                   ? 0
                   : problem_set(problem, -EMEDIUMTYPE,
                                 "partition %u does not lie within the volume. If the disk was "
                                 "copied in, copy it again into a volume that is large enough",
                                 part->number);
    }
    AUTO_FREE char *list = list_parts(layout);
    return problem_set(problem, -EMEDIUMTYPE, "the disk has %s. Choose one with --partition N:%s",
                       wanted ? "no such partition" : "several partitions", list);
}
