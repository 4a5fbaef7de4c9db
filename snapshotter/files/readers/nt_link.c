/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Links: Windows's symbolic links and junctions, those of WSL, and those that ntfs-3g makes. A
 * target is given as it is stored but with slashes, as in C:/Users. Nothing is looked up.
 */
#include <errno.h>

#include "common/bytes.h"
#include "snapshotter/files/readers/nt.h"

enum {
    MAX_STORED_BYTES = 16384,
    /* Where the text begins in a reparse point. */
    WSL_TEXT_AT = 12,
    JUNCTION_TEXT_AT = 16,
    SYMLINK_TEXT_AT = 20,
};

static const char INTERIX_MARK[8] = "IntxLNK\1";
static const char DEVICE_PREFIX[] = "/?\?/";

/* Returns the length. */
static int read_attribute(struct nt_tree *nt, ATTR_TYPES type, uint8_t bytes[MAX_STORED_BYTES])
{
    ntfs_attr *attribute = ntfs_attr_open(nt->file.inode, type, AT_UNNAMED, 0);
    s64 length = attribute ? ntfs_attr_pread(attribute, 0, MAX_STORED_BYTES, bytes) : -1;
    int result = length < 0 || nt->disk_error ? nt_failure(nt) : (int)length;

    if (attribute)
        ntfs_attr_close(attribute);
    return result;
}

static char *windows_target(const uint8_t *point, size_t size, size_t text_at)
{
    size_t start, length, prefix = strlen(DEVICE_PREFIX);
    char *target;

    if (size < text_at)
        return NULL;
    start = text_at + get_le16(point + 8);
    length = get_le16(point + 10);
    if (start + length > size || !(target = nt_decode(point + start, length / 2)))
        return NULL;
    g_strdelimit(target, "\\", '/');
    if (g_str_has_prefix(target, DEVICE_PREFIX) && target[prefix])
        memmove(target, target + prefix, strlen(target + prefix) + 1);
    return target;
}

static int read_reparse_point(struct nt_tree *nt)
{
    struct nt_file *file = &nt->file;
    uint8_t point[MAX_STORED_BYTES] = {0};
    int size = read_attribute(nt, AT_REPARSE_POINT, point);

    if (size < (int)sizeof(REPARSE_POINT))
        return size < 0 ? size : -EUCLEAN;
    switch (cpu_to_le32(get_le32(point))) {
    case IO_REPARSE_TAG_MOUNT_POINT:
        file->link = windows_target(point, size, JUNCTION_TEXT_AT);
        break;
    case IO_REPARSE_TAG_SYMLINK:
        file->link = windows_target(point, size, SYMLINK_TEXT_AT);
        break;
    case IO_REPARSE_TAG_LX_SYMLINK:
        if (size > WSL_TEXT_AT && point[WSL_TEXT_AT])
            file->link = strndup((const char *)point + WSL_TEXT_AT, size - WSL_TEXT_AT);
        break;
    case IO_REPARSE_TAG_DEDUP:
    case IO_REPARSE_TAG_WOF: /* from `compact /exe` */
        file->is_stub = true;
        return 0;
    default:
        /* Cloud storage may have the contents here, or leave a hole in their place. */
        file->is_stub = file->inode->flags & (FILE_ATTR_SPARSE_FILE | FILE_ATTR_OFFLINE);
        return 0;
    }
    return file->link ? 0 : -EUCLEAN;
}

static int read_interix_link(struct nt_tree *nt)
{
    uint8_t bytes[MAX_STORED_BYTES];
    int size = read_attribute(nt, AT_DATA, bytes), mark = sizeof INTERIX_MARK;

    if (size > mark && memcmp(bytes, INTERIX_MARK, mark) == 0)
        nt->file.link = nt_decode(bytes + mark, (size - mark) / 2);
    /* What cannot be decoded is an ordinary file, and reading it will tell. */
    return size >= 0 || size == -EUCLEAN || size == -ENOTSUP ? 0 : size;
}

int nt_find_link(struct nt_tree *nt)
{
    const ntfs_inode *inode = nt->file.inode;

    if (inode->flags & FILE_ATTR_REPARSE_POINT)
        return read_reparse_point(nt);
    if (inode->flags & FILE_ATTR_SYSTEM && !nt_is_folder(&nt->file) &&
        inode->data_size <= MAX_STORED_BYTES)
        return read_interix_link(nt);
    return 0;
}
