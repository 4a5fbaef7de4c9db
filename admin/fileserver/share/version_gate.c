/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/share/version_gate.h"

#include "admin/fileserver/share/subfolders.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

/*
 * The folder that has its path now counts even if it is another, since a folder that was restored
 * or copied back is a new one. `present` is negative if there is none.
 */
static bool admits(const struct version_gate *gate, int old, int present, ptrdiff_t level,
                   const struct visitor_ids *visitor)
{
    struct stat then, now;
    g_autofree char *old_rules = fstat(old, &then) ? NULL : admission_read(old, &then);
    if (!old_rules)
        return false;
    const unsigned had = admission_allows(old_rules, visitor);
    /* The kernel knows nothing of a Deny entry, and who had nothing would never lose anything. */
    if (!(had & ACL_EXECUTE))
        return false;
    const struct folder_id id = folder_id_of(old, &then);
    if (present >= 0) {
        g_autofree char *rules = fstat(present, &now) ? NULL : admission_read(present, &now);
        if (!rules || (had & ~admission_allows(rules, visitor)))
            return false;
        if (!strcmp(id.text, folder_id_of(present, &now).text))
            return true;
    } else if (present != -ENOENT && present != -ENOTDIR && present != -ELOOP &&
               present != -EXDEV) {
        return false;
    }
    return register_admits(gate->known, id, had, visitor) &&
           (level > REGISTERED_LEVELS || !register_may_have_forgotten(gate->known, id, &then));
}

static int open_top(const char *path)
{
    const int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return folder < 0 ? -errno : folder;
}

static int descend(int parent, const char *name)
{
    if (parent < 0)
        return parent;
    const int folder = subfolder_open(parent, name);
    close(parent);
    return folder;
}

int gate_open_folder(const struct version_gate *gate, const char *version, const char *path,
                     const struct visitor_ids *visitor)
{
    g_auto(GStrv) names = g_strsplit(path, "/", 0);
    const bool is_checked = visitor->uid != 0;
    int old = open_top(version), present = is_checked ? open_top(gate->mountpoint) : -ENOENT;
    for (char **name = names; old >= 0; name++) {
        if (is_checked && !admits(gate, old, present, name - names, visitor)) {
            close(old);
            old = -EACCES;
        }
        if (!*name)
            break;
        old = descend(old, *name);
        present = descend(present, *name);
    }
    if (present >= 0)
        close(present);
    return old;
}
