/* SPDX-License-Identifier: BSD-3-Clause */
/* Which records of the MFT differ between two states. */
#include <errno.h>

#include "common/bytes.h"
#include "snapshotter/files/readers/nt.h"
#include "snapshotter/files/readers/ranges.h"

struct nt_comparison {
    struct nt_tree *sides[2];
    MFT_RECORD *records[2];
    uint64_t next; /* the lowest id that is not yet compared */
    id_visitor *visit;
    void *context;
};

/* The MFT may have grown, but what both have must be in the same place. */
static bool same_layout(const struct nt_tree *one, const struct nt_tree *other)
{
    const runlist_element *a = one->volume->mft_na->rl, *b = other->volume->mft_na->rl;

    if (one->serial != other->serial || one->volume->cluster_size != other->volume->cluster_size ||
        one->volume->mft_record_size != other->volume->mft_record_size)
        return false;
    while (a->length && b->length) {
        VCN a_end = a->vcn + a->length, b_end = b->vcn + b->length;

        if (a->lcn - a->vcn != b->lcn - b->vcn)
            return false;
        a += a_end <= b_end;
        b += b_end <= a_end;
    }
    return true;
}

/* The file that a record is part of. What does not fit in a file's own record goes into others. */
static uint64_t owner_of(const MFT_RECORD *record, uint64_t id)
{
    return ntfs_is_file_record(record->magic) && record->base_mft_record
               ? MREF_LE(record->base_mft_record)
               : id;
}

static int visit_file(const struct nt_comparison *comparison, uint64_t id)
{
    if (nt_is_own(comparison->sides[0], id) && nt_is_own(comparison->sides[1], id))
        return 0;
    return comparison->visit(comparison->context, id);
}

static int compare_record(struct nt_comparison *comparison, uint64_t id)
{
    MFT_RECORD **records = comparison->records;
    uint64_t now, before;
    int result;

    for (int side = 0; side < 2; side++)
        if ((result = nt_read_record(comparison->sides[side], id, records[side])))
            return result;
    if (memcmp(records[0], records[1], comparison->sides[0]->volume->mft_record_size) == 0)
        return 0;
    now = owner_of(records[0], id);
    before = owner_of(records[1], id);
    result = visit_file(comparison, now);
    return result || now == before ? result : visit_file(comparison, before);
}

/* From one byte of the MFT up to another. */
static int compare_records(struct nt_comparison *comparison, uint64_t from, uint64_t to)
{
    uint64_t size = comparison->sides[0]->volume->mft_record_size;
    int result = 0;

    comparison->next = max_u64(comparison->next, from / size);
    while (!result && comparison->next * size < to)
        result = compare_record(comparison, comparison->next++);
    return result;
}

static int compare_run(struct nt_comparison *comparison, const runlist_element *run,
                       struct range_list changed, uint64_t common)
{
    uint64_t cluster = comparison->sides[0]->volume->cluster_size;
    uint64_t start = (uint64_t)run->lcn * cluster, within = (uint64_t)run->vcn * cluster;
    uint64_t end = start + min_u64((uint64_t)run->length * cluster, excess(common, within));
    int result = 0;

    for (size_t i = ranges_from(changed, start);
         !result && start < end && i < changed.count && changed.ranges[i].offset < end; i++) {
        const struct byte_range *range = &changed.ranges[i];

        result = compare_records(comparison, within + excess(range->offset, start),
                                 within + min_u64(end, range->offset + range->length) - start);
    }
    return result;
}

static int compare_tables(struct nt_comparison *comparison, struct range_list changed)
{
    const ntfs_attr *now = comparison->sides[0]->volume->mft_na;
    const ntfs_attr *before = comparison->sides[1]->volume->mft_na;
    uint64_t common = min_u64(now->initialized_size, before->initialized_size);
    int result = 0;

    for (const runlist_element *run = now->rl; !result && run->length; run++)
        result = compare_run(comparison, run, changed, common);
    if (result)
        return result;
    return compare_records(comparison, common,
                           max_u64(now->initialized_size, before->initialized_size));
}

// NOLINTBEGIN(clang-analyzer-unix.Malloc): it does not follow g_autofree
int nt_touched(struct file_tree *tree, struct file_tree *old, const struct byte_range *ranges,
               size_t count, id_visitor *visit, void *context)
{
    struct nt_tree *nt = nt_of(tree);
    g_autofree MFT_RECORD *now = g_malloc(nt->volume->mft_record_size);
    g_autofree MFT_RECORD *before = g_malloc(nt->volume->mft_record_size);
    struct nt_comparison comparison = {{nt, nt_of(old)}, {now, before}, 0, visit, context};

    if (old->calls != tree->calls || !same_layout(nt, nt_of(old)))
        return -ENOTSUP;
    return compare_tables(&comparison, (struct range_list){ranges, count});
}
// NOLINTEND(clang-analyzer-unix.Malloc)
