/* SPDX-License-Identifier: BSD-3-Clause */
/* What a file's record says about it: status, folders, and who may use it. */
#include <errno.h>

#include "common/bytes.h"
#include "snapshotter/files/readers/nt.h"

#include <ntfs-3g/security.h>

enum {
    TICKS_PER_SECOND = 10000000,
    /* Two lists of at most 64 KiB, an owner and a group. */
    MAX_DESCRIPTOR_BYTES = 132 << 10,
};

/* The library's own conversion drops the fraction of times before 1970. */
static struct timespec decode_time(ntfs_time time)
{
    uint64_t ticks = (uint64_t)sle64_to_cpu(time);

    return (struct timespec){
        .tv_sec = (int64_t)(ticks / TICKS_PER_SECOND) - NTFS_TIME_OFFSET / TICKS_PER_SECOND,
        .tv_nsec = (long)(ticks % TICKS_PER_SECOND) * 100,
    };
}

/* Adds the folder of a name that is not just a short one for DOS. */
static int add_parent(void *parents, const ATTR_RECORD *attribute)
{
    size_t start = le16_to_cpu(attribute->value_offset);
    const uint8_t *name = (const uint8_t *)attribute + start;
    uint64_t parent;

    if (attribute->non_resident || start + sizeof(FILE_NAME_ATTR) > le32_to_cpu(attribute->length))
        return -EUCLEAN;
    parent = MREF(get_le64(name));
    if (name[offsetof(FILE_NAME_ATTR, file_name_type)] != FILE_NAME_DOS)
        g_array_append_val((GArray *)parents, parent);
    return 0;
}

/* NTFS has no modes. These are harmless in an archive, and the real rights are in an attribute. */
static uint32_t mode_of(const struct nt_file *file)
{
    if (file->link)
        return S_IFLNK | 0777;
    if (nt_is_folder(file))
        return S_IFDIR | 0755;
    return S_IFREG | (file->inode->flags & FILE_ATTR_READONLY ? 0444 : 0644);
}

static int stat_stream(struct nt_tree *nt, const char *name, struct file_status *status)
{
    int error = nt_select_stream(nt, name);
    const ntfs_attr *data = nt->file.data;

    if (error)
        return error;
    status->mode = S_IFREG | (status->mode & 0644);
    status->size = (uint64_t)data->data_size;
    status->allocated = (uint64_t)(data->data_flags & (ATTR_IS_SPARSE | ATTR_COMPRESSION_MASK)
                                       ? data->compressed_size
                                       : data->allocated_size);
    return 0;
}

int nt_stat(struct file_tree *tree, struct file_ref ref, struct file_status *status)
{
    struct nt_tree *nt = nt_of(tree);
    g_autoptr(GArray) parents = g_array_new(false, false, sizeof(uint64_t));
    int error = nt_select(nt, ref.id);
    const ntfs_inode *inode = nt->file.inode;

    if (error || (error = nt_each_attribute(nt, AT_FILE_NAME, add_parent, parents)))
        return error;
    *status = (struct file_status){
        .id = ref.id,
        .generation = le16_to_cpu(inode->mrec->sequence_number),
        .mode = mode_of(&nt->file),
        .links = parents->len,
        .size = nt->file.link ? strlen(nt->file.link) : (uint64_t)inode->data_size,
        .allocated = (uint64_t)inode->allocated_size,
        .modified = decode_time(inode->last_data_change_time),
        .accessed = decode_time(inode->last_access_time),
        .changed = decode_time(inode->last_mft_change_time),
    };
    return ref.stream ? stat_stream(nt, ref.stream, status) : 0;
}

int nt_parents(struct file_tree *tree, uint64_t id, id_visitor *visit, void *context)
{
    g_autoptr(GArray) parents = g_array_new(false, false, sizeof(uint64_t));
    g_autoptr(GHashTable) seen = g_hash_table_new(g_int64_hash, g_int64_equal);
    int result = nt_select(nt_of(tree), id);

    if (result || id == tree->root)
        return result;
    result = nt_each_attribute(nt_of(tree), AT_FILE_NAME, add_parent, parents);
    for (guint i = 0; !result && i < parents->len; i++)
        if (g_hash_table_add(seen, &g_array_index(parents, uint64_t, i)))
            result = visit(context, g_array_index(parents, uint64_t, i));
    return result;
}

// NOLINTBEGIN(clang-analyzer-unix.Malloc): it does not follow g_autofree
int nt_attributes(struct file_tree *tree, struct file_ref ref, attribute_visitor *visit,
                  void *context)
{
    struct nt_tree *nt = nt_of(tree);
    struct SECURITY_CONTEXT security = {.vol = nt->volume};
    g_autofree char *descriptor = g_malloc(MAX_DESCRIPTOR_BYTES);
    char flags[4];
    int result = nt_select(nt, ref.id), length;

    if (result)
        return result;
    length = ntfs_get_ntfs_acl(&security, nt->file.inode, descriptor, MAX_DESCRIPTOR_BYTES);
    /* Where it cannot read a descriptor, the library makes one up. */
    if (length <= 0 || length > MAX_DESCRIPTOR_BYTES || nt->disk_error ||
        ntfs_get_ntfs_attrib(nt->file.inode, flags, sizeof flags) != sizeof flags)
        return nt_failure(nt);
    result = visit(context, "system.ntfs_acl", descriptor, length);
    return result ? result : visit(context, "system.ntfs_attrib", flags, sizeof flags);
}
// NOLINTEND(clang-analyzer-unix.Malloc)
