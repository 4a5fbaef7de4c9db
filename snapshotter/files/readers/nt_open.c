/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Opens NTFS. $LogFile is not replayed, so a volume that Windows had mounted is seen as far as
 * Windows had written it in place.
 */
#include <errno.h>

#include "common/bytes.h"
#include "snapshotter/files/readers/nt.h"

static void nt_close(struct file_tree *tree)
{
    struct nt_tree *nt = nt_of(tree);

    nt_deselect(nt);
    if (nt->volume)
        ntfs_umount(nt->volume, true);
    g_hash_table_unref(nt->own);
    g_free(nt);
}

static const struct tree_calls calls = {
    .list = nt_list,
    .stat = nt_stat,
    .read = nt_read,
    .next_data = nt_next_data,
    .attributes = nt_attributes,
    .close = nt_close,
    .streams = nt_streams,
    .touched = nt_touched,
    .parents = nt_parents,
};

/* The MFT must lie wholly in the volume, which bounds all work that goes by its size. */
static int check_mft(const struct nt_tree *nt)
{
    const ntfs_volume *volume = nt->volume;
    const ntfs_attr *mft = volume->mft_na;
    s64 clusters = (s64)min_u64(volume->nr_clusters, nt->disk->size / volume->cluster_size);
    VCN next = 0;

    for (const runlist_element *run = mft->rl; run->length; run++) {
        if (run->vcn != next || run->lcn < 0 || run->length < 0 ||
            run->length > clusters - run->lcn || run->length > clusters - next)
            return -EUCLEAN;
        next += run->length;
    }
    return (uint64_t)mft->initialized_size > (uint64_t)next * volume->cluster_size ? -EUCLEAN : 0;
}

/* From the MFT's bitmap, which has 128 KiB for a million files. */
static int count_files(struct nt_tree *nt)
{
    const ntfs_volume *volume = nt->volume;
    uint64_t records = (uint64_t)volume->mft_na->initialized_size / volume->mft_record_size;
    uint64_t size = min_u64(divide_up(records, 8), volume->mftbmp_na->data_size), used = 0;

    for (uint64_t at = 0; at < size;) {
        uint64_t words[2048] = {0};
        s64 length = (s64)min_u64(sizeof words, size - at);

        if (ntfs_attr_pread(volume->mftbmp_na, (s64)at, length, words) != length)
            return nt_failure(nt);
        for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
            used += __builtin_popcountll(words[i]);
        at += length;
    }
    /* The root is among the first records, and $Extend is counted twice. */
    nt->tree.population = excess(used + 2, FILE_first_user + g_hash_table_size(nt->own));
    return 0;
}

static int refuse(struct problem *problem, int error)
{
    if (error == -EUCLEAN)
        return problem_set(problem, error,
                           "the NTFS filesystem is corrupt; try an earlier snapshot, or run chkdsk "
                           "on a clone");
    if (error == -ENOTSUP)
        return problem_set(problem, error,
                           "the NTFS filesystem has a feature that Redoubt cannot read; attach a "
                           "clone to Windows instead");
    return problem_set(problem, error, "cannot read the NTFS filesystem: %s", error_text(error));
}

int ntfs_tree_open(struct disk *disk, struct file_tree **tree, struct problem *problem)
{
    struct nt_tree *nt = g_new(struct nt_tree, 1);
    int error;

    *nt = (struct nt_tree){
        .tree = {.calls = &calls,
                 .kind = "NTFS",
                 .ignores_case = true,
                 .may_be_torn = true,
                 .root = FILE_root},
        .disk = disk,
        .own = g_hash_table_new(NULL, NULL),
    };
    if ((error = nt_mount(nt)) || (error = check_mft(nt)) || (error = nt_find_own(nt)) ||
        (error = count_files(nt))) {
        nt_close(&nt->tree);
        return refuse(problem, error);
    }
    *tree = &nt->tree;
    return 0;
}
