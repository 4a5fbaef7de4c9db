/* SPDX-License-Identifier: BSD-3-Clause */
/* Which records of the MFT are files, and access to the one in hand. */
#include <errno.h>

#include "common/bytes.h"
#include "snapshotter/files/readers/nt.h"

bool nt_is_own(const struct nt_tree *nt, uint64_t id)
{
    return id < FILE_first_user ? id != FILE_root
                                : g_hash_table_contains(nt->own, GSIZE_TO_POINTER(id));
}

static bool has_record(const struct nt_tree *nt, uint64_t id)
{
    return id < (uint64_t)nt->volume->mft_na->initialized_size / nt->volume->mft_record_size;
}

int nt_read_record(struct nt_tree *nt, uint64_t id, MFT_RECORD *record)
{
    s64 size = nt->volume->mft_record_size;

    if (!has_record(nt, id))
        memset(record, 0, size);
    else if (ntfs_attr_pread(nt->volume->mft_na, (s64)id * size, size, record) != size)
        return nt_failure(nt);
    return 0;
}

// NOLINTBEGIN(clang-analyzer-unix.Malloc): it does not follow g_autofree
/* The library's errors do not tell a record that is no file from one that is corrupt. */
static int explain_refusal(struct nt_tree *nt, uint64_t id)
{
    g_autofree MFT_RECORD *record = g_malloc(nt->volume->mft_record_size);
    int error = nt_failure(nt);

    if (error != -EUCLEAN || (error = nt_read_record(nt, id, record)))
        return error;
    if (all_zero(record, nt->volume->mft_record_size))
        return -ENOENT;
    if (!ntfs_is_file_record(record->magic))
        return -EUCLEAN;
    return record->flags & MFT_RECORD_IN_USE && !record->base_mft_record ? -EUCLEAN : -ENOENT;
}
// NOLINTEND(clang-analyzer-unix.Malloc)

void nt_deselect(struct nt_tree *nt)
{
    struct nt_file *file = &nt->file;

    if (file->data)
        ntfs_attr_close(file->data);
    if (file->inode)
        ntfs_inode_close(file->inode);
    free(file->link);
    g_free(file->stream);
    *file = (struct nt_file){0};
}

int nt_select(struct nt_tree *nt, uint64_t id)
{
    ntfs_inode *inode = nt->file.inode;
    int error;

    nt->disk_error = 0;
    if (inode && inode->mft_no == id)
        return 0;
    nt_deselect(nt);
    if (!has_record(nt, id) || nt_is_own(nt, id))
        return -ENOENT;
    nt->file.inode = inode = ntfs_inode_open(nt->volume, id);
    if (!inode)
        return explain_refusal(nt, id);
    if (inode->mrec->base_mft_record)
        error = -ENOENT;
    else if (inode->data_size < 0 || inode->allocated_size < 0)
        error = -EUCLEAN;
    else
        error = nt_find_link(nt);
    if (error)
        nt_deselect(nt);
    return error;
}

bool nt_is_folder(const struct nt_file *file)
{
    return file->inode->mrec->flags & MFT_RECORD_IS_DIRECTORY && !file->link;
}

int nt_each_attribute(struct nt_tree *nt, ATTR_TYPES type,
                      int (*take)(void *context, const ATTR_RECORD *attribute), void *context)
{
    ntfs_attr_search_ctx *search = ntfs_attr_get_search_ctx(nt->file.inode, NULL);
    int error = 0;

    if (!search)
        return -ENOMEM;
    while (!error && ntfs_attr_lookup(type, NULL, 0, CASE_SENSITIVE, 0, NULL, 0, search) == 0)
        error = take(context, search->attr);
    if (!error && (errno != ENOENT || nt->disk_error))
        error = nt_failure(nt);
    ntfs_attr_put_search_ctx(search);
    return error;
}

/* The library writes UTF-8 unless it is told to follow the locale, and keeps lone surrogates. */
char *nt_decode(const void *text, size_t characters)
{
    g_autofree ntfschar *aligned = g_memdup2(text, characters * sizeof(ntfschar));
    char *decoded = NULL;

    if (!characters || ntfs_ucstombs(aligned, (int)characters, &decoded, 0) < 0)
        return NULL;
    if (decoded[0])
        return decoded;
    free(decoded);
    return NULL;
}
