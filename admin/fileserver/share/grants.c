/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/share/grants.h"

#include "common/bytes.h"

#include <errno.h>
#include <linux/posix_acl_xattr.h>
#include <sys/xattr.h>

#define ACCESS_ACL "system.posix_acl_access"
#define DEFAULT_ACL "system.posix_acl_default"
#define HEADER_BYTES sizeof(struct posix_acl_xattr_header)
#define ENTRY_BYTES sizeof(struct posix_acl_xattr_entry)

GBytes *attribute_read(int file, const char *name)
{
    for (;;) {
        const ssize_t room = fgetxattr(file, name, NULL, 0);
        if (room < 0)
            return NULL;
        void *value = g_malloc((size_t)room + 1);
        const ssize_t length = fgetxattr(file, name, value, (size_t)room + 1);
        if (length >= 0)
            return g_bytes_new_take(value, (size_t)length);
        g_free(value);
        if (errno != ERANGE)
            return NULL;
    }
}

static void add(GArray *grants, unsigned tag, unsigned perms, uint32_t id)
{
    const struct grant grant = {(uint16_t)tag, perms & ACL_EVERYTHING, id};
    g_array_append_val(grants, grant);
}

GArray *grants_read(int folder, const struct stat *status)
{
    g_autoptr(GBytes) acl = attribute_read(folder, ACCESS_ACL);
    if (!acl && errno != ENODATA && errno != ENOTSUP)
        return NULL;
    size_t length = 0;
    const uint8_t *bytes = acl ? g_bytes_get_data(acl, &length) : NULL;
    const unsigned mask = status->st_mode >> 3;
    GArray *grants = g_array_new(false, false, sizeof(struct grant));

    add(grants, ACL_USER_OBJ, status->st_mode >> 6, status->st_uid);
    if (!acl)
        add(grants, ACL_GROUP_OBJ, mask, status->st_gid);
    for (size_t at = HEADER_BYTES; at + ENTRY_BYTES <= length; at += ENTRY_BYTES) {
        const unsigned tag = get_le16(bytes + at), perms = get_le16(bytes + at + 2) & mask;
        if (tag == ACL_GROUP_OBJ)
            add(grants, tag, perms, status->st_gid);
        else if (tag == ACL_USER || tag == ACL_GROUP)
            add(grants, tag, perms, get_le32(bytes + at + 4));
    }
    add(grants, ACL_OTHER, status->st_mode, 0);
    return grants;
}

bool grants_has_default(int folder)
{
    return fgetxattr(folder, DEFAULT_ACL, NULL, 0) > 0;
}

static void append_entry(GByteArray *acl, const struct grant *grant)
{
    uint8_t entry[ENTRY_BYTES];
    put_le16(entry, grant->tag);
    put_le16(entry + 2, grant->perms);
    put_le32(entry + 4, grant->id);
    g_byte_array_append(acl, entry, sizeof entry);
}

int grants_set_default(int folder, const GArray *grants)
{
    g_autoptr(GByteArray) acl = g_byte_array_set_size(g_byte_array_new(), HEADER_BYTES);
    put_le32(acl->data, POSIX_ACL_XATTR_VERSION);
    for (size_t i = 0; i < grants->len; i++) {
        const struct grant *grant = &g_array_index(grants, struct grant, i);
        if (grant->tag == ACL_OTHER)
            append_entry(acl, &(struct grant){ACL_MASK, ACL_EVERYTHING, 0});
        append_entry(acl, grant);
    }
    return fsetxattr(folder, DEFAULT_ACL, acl->data, acl->len, 0) ? -errno : 0;
}
