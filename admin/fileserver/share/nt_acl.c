/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The attribute is a header that depends on its version, and a security descriptor as in MS-DTYP,
 * whose offsets count from the start of the attribute. Samba writes version 4, with hashes of the
 * POSIX rights. We write version 2, whose hash Samba ignores, and sign it there.
 */
#include "admin/fileserver/share/nt_acl.h"

#include "common/bytes.h"

#include <string.h>

#define SIGNATURE "made by Redoubt"

enum {
    SIGNATURE_AT = 12,
    DESCRIPTOR_AT_V1 = 8,
    DESCRIPTOR_AT_V2 = 28,
    DESCRIPTOR_AT_V3 = 80,
    DESCRIPTION_AT_V4 = 78,
    AFTER_DESCRIPTION_BYTES = 72,
    NDR_POINTER = 0x20000,

    OWNER_FIELD = 4,
    GROUP_FIELD = 8,
    DACL_FIELD = 16,
    DESCRIPTOR_BYTES = 20,
    SELF_RELATIVE_WITH_DACL = 0x8004,
    LIST_HEADER_BYTES = 8,
    ACE_HEADER_BYTES = 8,
    SID_HEADER_BYTES = 8,

    ACE_ALLOWS = 0,
    ACE_DENIES = 1,
    FOR_FILES_AND_FOLDERS = 0x03,
    INHERIT_ONLY = 0x08,

    LIST_FOLDER = 0x01,
    TRAVERSE = 0x20,
    DELETE_CHILD = 0x40,
    DELETE_ITSELF = 0x10000,
    RIGHTS_READ = 0x120089,
    RIGHTS_WRITE = 0x120116,
    RIGHTS_EXECUTE = 0x1200a0,
    RIGHTS_OVER_ACL = 0xc0000,
};

struct nt_sid {
    size_t length; /* 0 for none */
    uint8_t bytes[SID_HEADER_BYTES + 15 * 4];
};

static const struct nt_sid everyone = {12, {1, 1, 0, 0, 0, 0, 0, 1}};
static const struct nt_sid creator_owner = {12, {1, 1, 0, 0, 0, 0, 0, 3}};

/* S-1-22-1-UID or S-1-22-2-GID. */
static struct nt_sid unix_sid(bool is_group, uint32_t id)
{
    struct nt_sid sid = {16, {1, 2, 0, 0, 0, 0, 0, 22, is_group ? 2 : 1}};
    put_le32(sid.bytes + 12, id);
    return sid;
}

static struct nt_sid sid_at(const uint8_t *bytes, size_t length, size_t at)
{
    struct nt_sid sid = {0};
    const size_t needed = at && at + 1 < length ? SID_HEADER_BYTES + 4U * bytes[at + 1] : 0;
    if (needed && needed <= sizeof sid.bytes && at + needed <= length) {
        sid.length = needed;
        memcpy(sid.bytes, bytes + at, needed);
    }
    return sid;
}

static bool same_sid(struct nt_sid a, struct nt_sid b)
{
    return a.length && a.length == b.length && memcmp(a.bytes, b.bytes, a.length) == 0;
}

static size_t find_descriptor(const uint8_t *bytes, size_t length)
{
    static const size_t fixed[] = {0, DESCRIPTOR_AT_V1, DESCRIPTOR_AT_V2, DESCRIPTOR_AT_V3};
    const unsigned version = length >= 2 ? get_le16(bytes) : 0;
    size_t at = version < G_N_ELEMENTS(fixed) ? fixed[version] : 0;
    if (version == 4 && length > DESCRIPTION_AT_V4) {
        at = DESCRIPTION_AT_V4 + 1 +
             strnlen((const char *)bytes + DESCRIPTION_AT_V4, length - DESCRIPTION_AT_V4);
        at = divide_up(at, 4) * 4 + AFTER_DESCRIPTION_BYTES;
    }
    return at + DESCRIPTOR_BYTES <= length ? at : 0;
}

bool nt_acl_denials(GBytes *acl, const struct stat *status, struct nt_denials *denials)
{
    size_t length;
    const uint8_t *bytes = g_bytes_get_data(acl, &length);
    const size_t descriptor = find_descriptor(bytes, length);
    size_t at = descriptor ? get_le32(bytes + descriptor + DACL_FIELD) : 0;
    if (!at || at + LIST_HEADER_BYTES > length)
        return false;
    const struct nt_sid owner = sid_at(bytes, length, get_le32(bytes + descriptor + OWNER_FIELD));
    const struct nt_sid group = sid_at(bytes, length, get_le32(bytes + descriptor + GROUP_FIELD));
    unsigned count = get_le16(bytes + at + 4);

    *denials = (struct nt_denials){0};
    for (at += LIST_HEADER_BYTES; count && at + ACE_HEADER_BYTES <= length;
         count--, at += get_le16(bytes + at + 2)) {
        if (bytes[at + 1] & INHERIT_ONLY)
            continue;
        const struct nt_sid sid = sid_at(bytes, length, at + ACE_HEADER_BYTES);
        const uint32_t rights = get_le32(bytes + at + 4);
        const bool is_owner =
            same_sid(sid, owner) || same_sid(sid, unix_sid(false, status->st_uid));
        const bool is_group = same_sid(sid, group) || same_sid(sid, unix_sid(true, status->st_gid));
        denials->names_owner |= is_owner && bytes[at] == ACE_ALLOWS && (rights & LIST_FOLDER);
        if (bytes[at] != ACE_DENIES)
            continue;
        const unsigned perms =
            (rights & LIST_FOLDER ? ACL_READ : 0) | (rights & TRAVERSE ? ACL_EXECUTE : 0);
        denials->of_owner |= is_owner || same_sid(sid, everyone) ? perms : 0;
        denials->of_owning_group |= is_group ? perms : 0;
        denials->of_others |= is_owner || is_group ? 0 : perms;
    }
    return count == 0;
}

/* Whoever may write gets Modify, and only an owner Full control: as with a mode. */
static uint32_t rights_of(const struct grant *grant, bool inherited)
{
    uint32_t rights = (grant->perms & ACL_READ ? RIGHTS_READ : 0) |
                      (grant->perms & ACL_EXECUTE ? RIGHTS_EXECUTE : 0);
    const bool owns = grant->tag == ACL_USER_OBJ;
    if (grant->perms & ACL_WRITE)
        rights |= RIGHTS_WRITE | DELETE_ITSELF | (owns || !inherited ? DELETE_CHILD : 0);
    return rights | (owns ? RIGHTS_OVER_ACL : 0);
}

static struct nt_sid sid_of(const struct grant *grant, bool inherited)
{
    if (grant->tag == ACL_OTHER)
        return everyone;
    if (grant->tag == ACL_USER_OBJ && inherited)
        return creator_owner;
    return unix_sid(grant->tag == ACL_GROUP || grant->tag == ACL_GROUP_OBJ, grant->id);
}

/* Returns how many entries it added. */
static unsigned append_entries(GByteArray *acl, const GArray *grants, bool inherited)
{
    unsigned count = 0;
    for (size_t i = 0; i < grants->len; i++) {
        const struct grant *grant = &g_array_index(grants, struct grant, i);
        const uint32_t rights = rights_of(grant, inherited);
        if (!rights || (inherited && grant->tag == ACL_GROUP_OBJ))
            continue;
        const struct nt_sid sid = sid_of(grant, inherited);
        uint8_t header[ACE_HEADER_BYTES] = {ACE_ALLOWS,
                                            inherited ? FOR_FILES_AND_FOLDERS | INHERIT_ONLY : 0};
        put_le16(header + 2, (uint16_t)(sizeof header + sid.length));
        put_le32(header + 4, rights);
        g_byte_array_append(acl, header, sizeof header);
        g_byte_array_append(acl, sid.bytes, (guint)sid.length);
        count++;
    }
    return count;
}

static void append_part(GByteArray *acl, size_t field, const uint8_t *bytes, size_t length)
{
    put_le32(acl->data + DESCRIPTOR_AT_V2 + field, acl->len);
    g_byte_array_append(acl, bytes, (guint)length);
}

GBytes *nt_acl_make(const struct stat *status, const GArray *grants, const GArray *heritage)
{
    uint8_t start[DESCRIPTOR_AT_V2 + DESCRIPTOR_BYTES] = {2, 0, 2, 0, [DESCRIPTOR_AT_V2] = 1};
    put_le32(start + 4, NDR_POINTER);
    put_le32(start + 8, NDR_POINTER + 4);
    memcpy(start + SIGNATURE_AT, SIGNATURE, sizeof SIGNATURE);
    put_le16(start + DESCRIPTOR_AT_V2 + 2, SELF_RELATIVE_WITH_DACL);

    GByteArray *acl = g_byte_array_append(g_byte_array_new(), start, sizeof start);
    const struct nt_sid owner = unix_sid(false, status->st_uid);
    const struct nt_sid group = unix_sid(true, status->st_gid);
    append_part(acl, OWNER_FIELD, owner.bytes, owner.length);
    append_part(acl, GROUP_FIELD, group.bytes, group.length);

    const size_t list = acl->len;
    append_part(acl, DACL_FIELD, (const uint8_t[LIST_HEADER_BYTES]){2}, LIST_HEADER_BYTES);
    unsigned count = append_entries(acl, grants, false);
    count += append_entries(acl, heritage, true);
    put_le16(acl->data + list + 2, (uint16_t)(acl->len - list));
    put_le16(acl->data + list + 4, (uint16_t)count);
    return g_byte_array_free_to_bytes(acl);
}

bool nt_acl_is_ours(GBytes *acl)
{
    size_t length;
    const uint8_t *bytes = g_bytes_get_data(acl, &length);
    return length > DESCRIPTOR_AT_V2 && get_le16(bytes) == 2 &&
           memcmp(bytes + SIGNATURE_AT, SIGNATURE, sizeof SIGNATURE) == 0;
}
