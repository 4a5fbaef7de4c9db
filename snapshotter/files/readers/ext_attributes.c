/* SPDX-License-Identifier: BSD-3-Clause */
/* Extended attributes, among which ext4 also keeps ACLs and the end of a small file. */
#include <errno.h>

#include "common/bytes.h"
#include "snapshotter/files/readers/ext.h"

enum {
    ACL_STORED_VERSION = 1,
    ACL_GIVEN_VERSION = 2,
    ACL_NAMED_USER = 2,
    ACL_NAMED_GROUP = 8,
};

struct visit {
    attribute_visitor *visit;
    void *context;
    int result;
};

static int load_attributes(struct ext_tree *ext, ext2_ino_t number,
                           struct ext2_xattr_handle **handle)
{
    errcode_t code = ext2fs_xattrs_open(ext->fs, number, handle);

    if (!code && (code = ext2fs_xattrs_read(*handle)))
        ext2fs_xattrs_close(handle);
    return ext_error(ext, code);
}

// NOLINTBEGIN(clang-analyzer-unix.Malloc): it does not follow g_autofree
/* On the disk, only the entries for a named user or group have an id. */
static int visit_acl(const struct visit *visit, const char *name, const uint8_t *stored,
                     size_t length)
{
    g_autofree uint8_t *given = NULL;
    size_t used = 4;

    if (length < 4 || length % 4 || get_le32(stored) != ACL_STORED_VERSION)
        return -EUCLEAN;
    given = g_malloc(2 * length);
    put_le32(given, ACL_GIVEN_VERSION);
    for (size_t at = 4; at < length; used += 8) {
        uint16_t tag = get_le16(stored + at);
        size_t size = tag == ACL_NAMED_USER || tag == ACL_NAMED_GROUP ? 8 : 4;

        if (size > length - at)
            return -EUCLEAN;
        put_le32(given + used + 4, UINT32_MAX);
        memcpy(given + used, stored + at, size);
        at += size;
    }
    return visit->visit(visit->context, name, given, used);
}
// NOLINTEND(clang-analyzer-unix.Malloc)

static int visit_attribute(char *name, char *value, size_t length, void *context)
{
    struct visit *visit = context;

    if (g_str_equal(name, "system.posix_acl_access") ||
        g_str_equal(name, "system.posix_acl_default"))
        visit->result = visit_acl(visit, name, (const uint8_t *)value, length);
    else if (g_str_has_prefix(name, "user.") || g_str_has_prefix(name, "trusted.") ||
             g_str_has_prefix(name, "security."))
        visit->result = visit->visit(visit->context, name, value ? value : "", length);
    return visit->result ? XATTR_ABORT : 0;
}

int ext_attributes(struct file_tree *tree, struct file_ref ref, attribute_visitor *visit,
                   void *context)
{
    struct ext_tree *ext = ext_of(tree);
    struct visit state = {visit, context, 0};
    struct ext2_xattr_handle *handle;
    struct ext_file file;
    int error = ext_find_file(ext, ref, &file);

    if (error)
        return error;
    if (!ext2fs_has_feature_xattr(ext->fs->super) &&
        !ext2fs_has_feature_inline_data(ext->fs->super))
        return 0;
    if ((error = load_attributes(ext, file.number, &handle)))
        return error;
    ext2fs_xattrs_iterate(handle, visit_attribute, &state);
    ext2fs_xattrs_close(&handle);
    return state.result;
}

static int append_inline(char *name, char *value, size_t length, void *data)
{
    if (!g_str_equal(name, "system.data"))
        return 0;
    g_byte_array_append(data, (const uint8_t *)value, (guint)length);
    return XATTR_ABORT;
}

int ext_inline_data(struct ext_tree *ext, const struct ext_file *file, GByteArray *data)
{
    struct ext2_xattr_handle *handle;
    int error;

    g_byte_array_append(data, (const uint8_t *)file->inode.i_block, EXT_INODE_DATA_BYTES);
    if (!(file->inode.i_flags & EXT4_INLINE_DATA_FL))
        return 0;
    if ((error = load_attributes(ext, file->number, &handle)))
        return error;
    ext2fs_xattrs_iterate(handle, append_inline, data);
    ext2fs_xattrs_close(&handle);
    return 0;
}
