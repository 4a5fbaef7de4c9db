/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A rule is a letter, an id, a colon, permissions in octal, and a comma. The letters u, g and o
 * allow a user, a group and the others, as in a POSIX ACL. U and G deny, whatever else is allowed.
 *
 * Samba writes each Windows ACL as a POSIX one too, so no Windows account needs looking up here.
 * That form loses two things, which are taken from the Windows ACL: an owner can be shut out, and
 * a group that is denied stays so for a member whom another group allows.
 */
#include "admin/fileserver/share/admission_rules.h"

#include "admin/fileserver/share/nt_acl.h"

#include <stdlib.h>

#define ADMISSION (ACL_READ | ACL_EXECUTE)

static void add_rule(GString *rules, char letter, uint32_t id, unsigned perms)
{
    g_string_append_printf(rules, "%c%u:%o,", letter, id, perms & ADMISSION);
}

static void add_group(GString *rules, const struct grant *grant, unsigned denied)
{
    add_rule(rules, 'g', grant->id, grant->perms);
    if (denied)
        add_rule(rules, 'G', grant->id, denied);
}

char *admission_read(int folder, const struct stat *status)
{
    g_autoptr(GArray) grants = grants_read(folder, status);
    if (!grants)
        return NULL;
    g_autoptr(GBytes) acl = attribute_read(folder, NT_ACL_ATTRIBUTE);
    struct nt_denials denials;
    if (!acl || nt_acl_is_ours(acl) || !nt_acl_denials(acl, status, &denials))
        denials = (struct nt_denials){.names_owner = true};

    GString *rules = g_string_new(NULL);
    if (denials.of_owner)
        add_rule(rules, 'U', status->st_uid, denials.of_owner);
    for (size_t i = 0; i < grants->len; i++) {
        const struct grant *grant = &g_array_index(grants, struct grant, i);
        if (grant->tag == ACL_OTHER)
            add_rule(rules, 'o', 0, grant->perms);
        else if (grant->tag == ACL_GROUP_OBJ || grant->tag == ACL_GROUP)
            add_group(rules, grant,
                      grant->id == status->st_gid ? denials.of_owning_group
                                                  : denials.of_others & ~grant->perms);
        else if (grant->id != status->st_uid || (grant->tag == ACL_USER_OBJ && denials.names_owner))
            add_rule(rules, 'u', grant->id, grant->perms);
    }
    return g_string_free(rules, false);
}

static bool applies(char letter, uint32_t id, const struct visitor_ids *visitor)
{
    if (g_ascii_tolower(letter) != 'g')
        return letter == 'o' || id == visitor->uid;
    for (size_t i = 0; i < visitor->group_count; i++)
        if (visitor->groups[i] == id)
            return true;
    return false;
}

unsigned admission_allows(const char *rules, const struct visitor_ids *visitor)
{
    unsigned allowed = 0, denied = 0;
    char matched = '\0'; /* of u, g and o, only the first kind that applies counts */
    for (char *end; *rules; rules = end + 1) {
        const char letter = *rules;
        const uint32_t id = (uint32_t)strtoul(rules + 1, &end, 10);
        const unsigned perms = *end == ':' ? (unsigned)strtoul(end + 1, &end, 8) : 0;
        if (*end != ',')
            return 0;
        if (!applies(letter, id, visitor))
            continue;
        if (g_ascii_isupper(letter)) {
            denied |= perms;
        } else if (!matched || matched == letter) {
            matched = letter;
            allowed |= perms;
        }
    }
    return allowed & ~denied & ADMISSION;
}
