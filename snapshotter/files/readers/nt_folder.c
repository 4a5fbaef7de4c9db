/* SPDX-License-Identifier: BSD-3-Clause */
/* The entries of folders. */
#include <errno.h>

#include "common/bytes.h"
#include "snapshotter/files/readers/listing.h"
#include "snapshotter/files/readers/nt.h"

enum {
    AFTER_DOTS = 2, /* the library's position after "." and ".." */
    /* Windows has about a dozen. */
    MAX_OWN_FILES = 256,
    MAX_SKIPPED_BLOCKS = 64, /* of one index */
};

/* Some 15 million entries. */
#define MAX_INDEX_BYTES ((uint64_t)4 << 30)

struct index_walk {
    struct folder_listing listing;
    int result;
    bool incomplete;
};

struct nt_folder_visit {
    struct nt_tree *nt;
    entry_visitor *visit;
    void *context;
};

static int keep_entry(void *context, const ntfschar *name, const int length, const int name_type,
                      const s64 position, const MFT_REF reference, const unsigned type)
{
    struct index_walk *walk = context;
    char *decoded;

    (void)position, (void)type;
    if (name_type == FILE_NAME_DOS || MREF(reference) < FILE_first_user)
        return 0;
    decoded = nt_decode(name, length);
    if (decoded && MREF(reference) <= UINT32_MAX)
        walk->result = listing_add(&walk->listing, decoded, strlen(decoded), MREF(reference),
                                   MSEQNO(reference));
    else
        walk->incomplete = true;
    free(decoded);
    return walk->result ? -1 : 0;
}

/* The library would go through an index of any size that is claimed. */
static int check_index(struct nt_tree *nt, ntfs_inode *folder)
{
    ntfs_attr *index = ntfs_attr_open(folder, AT_INDEX_ALLOCATION, NTFS_INDEX_I30, 4);
    uint64_t size;

    if (!index)
        return errno == ENOENT && !nt->disk_error ? 0 : nt_failure(nt);
    size = (uint64_t)index->data_size;
    ntfs_attr_close(index);
    if (size > nt->disk->size)
        return -EUCLEAN;
    return size > MAX_INDEX_BYTES ? -ENOTSUP : 0;
}

/*
 * A snapshot can hold an index that counts a block which Windows has yet to write. That must not
 * hide the other blocks. The library's position is in the last block that gave an entry, and counts
 * the index's root as one record.
 */
static int read_index(struct nt_tree *nt, ntfs_inode *folder, struct index_walk *walk)
{
    const s64 root = nt->volume->mft_record_size, block = nt->volume->indx_record_size;
    s64 position = AFTER_DOTS;

    for (int skipped = 0; ntfs_readdir(folder, &position, walk, keep_entry) && !walk->result;
         skipped++) {
        int error = nt_failure(nt);

        if (error != -EUCLEAN)
            return error;
        walk->incomplete = true;
        if (skipped == MAX_SKIPPED_BLOCKS || !block)
            break;
        position = position < root ? root : root + ((position - root) / block + 1) * block;
    }
    return walk->result;
}

/* It opens the folder for itself, since visitors replace the tree's file. */
static int walk_index(struct nt_tree *nt, uint64_t id, listing_visitor *visit, void *context)
{
    ntfs_inode *folder = ntfs_inode_open(nt->volume, id);
    struct index_walk walk = {.result = folder ? check_index(nt, folder) : nt_failure(nt)};
    int result;

    walk.listing = listing_start(visit, context);
    if (!walk.result)
        walk.result = read_index(nt, folder, &walk);
    if (folder)
        ntfs_inode_close(folder);
    result = listing_finish(&walk.listing, walk.result);
    return !result && walk.incomplete ? -EUCLEAN : result;
}

/*
 * Windows writes a folder and its files' records at different times. An entry whose record is free
 * or has been reused is left out, or its name would be given to another file's contents.
 */
static int give_entry(void *context, const char *name, uint32_t id, uint16_t sequence)
{
    struct nt_folder_visit *visit = context;
    const struct nt_file *file = &visit->nt->file;
    int error = nt_select(visit->nt, id);

    /* One bad record must not hide the others. Its own status will tell. */
    if (error == -EUCLEAN || error == -ENOTSUP)
        return visit->visit(visit->context, name, id, false);
    if (error)
        return error == -ENOENT ? 0 : error;
    if (sequence && sequence != le16_to_cpu(file->inode->mrec->sequence_number))
        return 0;
    return visit->visit(visit->context, name, id, nt_is_folder(file));
}

int nt_list(struct file_tree *tree, struct file_ref ref, entry_visitor *visit, void *context)
{
    struct nt_folder_visit state = {nt_of(tree), visit, context};
    int error = nt_select(state.nt, ref.id);

    if (error)
        return error;
    if (ref.stream || !nt_is_folder(&state.nt->file))
        return -ENOTDIR;
    return walk_index(state.nt, ref.id, give_entry, &state);
}

struct own_search {
    struct nt_tree *nt;
    GArray *folders; /* uint32_t */
};

static int add_own(void *context, const char *name, uint64_t id, bool is_folder)
{
    struct own_search *search = context;
    uint32_t folder = (uint32_t)id;

    (void)name;
    if (g_hash_table_size(search->nt->own) < MAX_OWN_FILES &&
        g_hash_table_add(search->nt->own, GSIZE_TO_POINTER(id)) && is_folder)
        g_array_append_val(search->folders, folder);
    return 0;
}

int nt_find_own(struct nt_tree *nt)
{
    g_autoptr(GArray) folders = g_array_new(false, false, sizeof(uint32_t));
    struct own_search search = {nt, folders};
    struct nt_folder_visit visit = {nt, add_own, &search};

    add_own(&search, "$Extend", FILE_Extend, true);
    for (guint i = 0; i < folders->len; i++) {
        int error = walk_index(nt, g_array_index(folders, uint32_t, i), give_entry, &visit);

        /* Corruption here does not matter to users' files. */
        if (error && error != -EUCLEAN && error != -ENOTSUP)
            return error;
    }
    nt_deselect(nt);
    return 0;
}
