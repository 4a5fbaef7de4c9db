/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/share/inheritance.h"

#include "admin/cli/command.h"
#include "admin/fileserver/share/nt_acl.h"
#include "admin/fileserver/share/subfolders.h"
#include "common/units.h"

#include <sys/xattr.h>

#define DEPTH_MAX 200 /* each level holds two descriptors */
#define SMBD_FINISHES_MS 200

/* A drop box, which some may write to but not list, hands nothing down to them. */
static void add_heir(GArray *heritage, unsigned tag, const struct grant *from)
{
    const struct grant heir = {(uint16_t)tag, from->perms & ACL_READ ? from->perms : 0, from->id};
    g_array_append_val(heritage, heir);
}

static int by_tag_and_id(const void *left, const void *right)
{
    const struct grant *a = left, *b = right;
    return a->tag != b->tag ? a->tag - b->tag : (a->id > b->id) - (a->id < b->id);
}

/* The folder's group is named, and the saver's own group is no better off than anyone. */
static GArray *heritage_of(const GArray *grants, const struct stat *status)
{
    GArray *heritage = g_array_new(false, false, sizeof(struct grant));
    struct grant group = {ACL_GROUP, 0, status->st_gid};
    add_heir(heritage, ACL_USER_OBJ, &(struct grant){.perms = ACL_EVERYTHING});
    for (size_t i = 1; i < grants->len; i++) {
        const struct grant *grant = &g_array_index(grants, struct grant, i);
        if (grant->tag == ACL_OTHER)
            add_heir(heritage, ACL_GROUP_OBJ, grant);
        if ((grant->tag == ACL_GROUP_OBJ || grant->tag == ACL_GROUP) && grant->id == group.id)
            group.perms |= grant->perms;
        else
            add_heir(heritage, grant->tag, grant);
    }
    if (group.perms != (status->st_mode & ACL_EVERYTHING))
        add_heir(heritage, ACL_GROUP, &group);
    g_array_sort(heritage, by_tag_and_id);
    return heritage;
}

/* In a sticky folder, people are meant to keep their files to themselves. */
static bool needs_heritage(int folder, struct stat *status)
{
    return !grants_has_default(folder) && fstat(folder, status) == 0 &&
           !(status->st_mode & S_ISVTX);
}

/*
 * smbd sets a folder's POSIX rights, which is what brings us here, and just then its Windows ACL.
 * Linux cannot replace an attribute only if it is unchanged, so let smbd finish, and look last.
 */
static bool stays_ours(int folder)
{
    struct stat status;
    const int64_t age_ms = fstat(folder, &status) ? 0
                                                  : wall_clock_ms() - status.st_ctim.tv_sec * 1000 -
                                                        status.st_ctim.tv_nsec / 1000000;
    if (age_ms >= 0 && age_ms < SMBD_FINISHES_MS)
        sleep_ms(SMBD_FINISHES_MS - (uint64_t)age_ms);
    g_autoptr(GBytes) acl = attribute_read(folder, NT_ACL_ATTRIBUTE);
    return acl && nt_acl_is_ours(acl);
}

void inheritance_mirror(int folder)
{
    struct stat status;
    g_autoptr(GBytes) present = attribute_read(folder, NT_ACL_ATTRIBUTE);
    if (present && !nt_acl_is_ours(present))
        return;
    g_autoptr(GArray) grants =
        needs_heritage(folder, &status) ? grants_read(folder, &status) : NULL;
    g_autoptr(GArray) heritage = grants ? heritage_of(grants, &status) : NULL;
    g_autoptr(GBytes) wanted = grants ? nt_acl_make(&status, grants, heritage) : NULL;
    if (present && ((wanted && g_bytes_equal(present, wanted)) || !stays_ours(folder)))
        return;
    if (wanted && fsetxattr(folder, NT_ACL_ATTRIBUTE, g_bytes_get_data(wanted, NULL),
                            g_bytes_get_size(wanted), present ? XATTR_REPLACE : XATTR_CREATE) == 0)
        return;
    if (present)
        (void)fremovexattr(folder, NT_ACL_ATTRIBUTE);
}

static int set_heritage(int folder, const struct stat *status)
{
    g_autoptr(GArray) grants = grants_read(folder, status);
    g_autoptr(GArray) heritage = grants ? heritage_of(grants, status) : NULL;
    /* smbd may have been here since. Linux ignores XATTR_CREATE for POSIX ACLs, so look last. */
    if (!heritage || fgetxattr(folder, NT_ACL_ATTRIBUTE, NULL, 0) > 0 || grants_has_default(folder))
        return -1;
    return grants_set_default(folder, heritage);
}

/* Those below come first, so that a walk that was cut short is taken up again. */
static void settle(void *context, int folder, const char *name)
{
    (void)name;
    if (interrupted())
        return;
    struct stat status;
    unsigned depth = *(const unsigned *)context + 1;
    g_autoptr(GBytes) acl = attribute_read(folder, NT_ACL_ATTRIBUTE);
    if (acl && !nt_acl_is_ours(acl))
        return;
    if (acl)
        (void)fremovexattr(folder, NT_ACL_ATTRIBUTE);
    if (depth > DEPTH_MAX || grants_has_default(folder))
        return;
    subfolders_visit(folder, settle, &depth);
    if (!interrupted() && needs_heritage(folder, &status) && set_heritage(folder, &status) == 0)
        subfolders_visit(folder, settle, &depth); /* for those that were made meanwhile */
}

void inheritance_settle(int folder)
{
    settle(&(unsigned){0}, folder, "");
}
