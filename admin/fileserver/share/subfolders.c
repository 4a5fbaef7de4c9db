/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/share/subfolders.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

int subfolder_open(int parent, const char *name)
{
    const struct open_how how = {.flags = O_RDONLY | O_DIRECTORY | O_NOATIME | O_CLOEXEC,
                                 .resolve = RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV};
    const int folder = (int)syscall(SYS_openat2, parent, name, &how, sizeof how);
    return folder < 0 ? -errno : folder;
}

void subfolders_visit(int parent, subfolder_visitor *visit, void *context)
{
    const int listed = subfolder_open(parent, ".");
    DIR *entries = listed < 0 ? NULL : fdopendir(listed);
    if (!entries) {
        if (listed >= 0)
            close(listed);
        return;
    }
    for (const struct dirent *entry; (entry = readdir(entries));) {
        if ((entry->d_type != DT_DIR && entry->d_type != DT_UNKNOWN) ||
            !strcmp(entry->d_name, ".") || !strcmp(entry->d_name, ".."))
            continue;
        const int folder = subfolder_open(parent, entry->d_name);
        if (folder >= 0) {
            visit(context, folder, entry->d_name);
            close(folder);
        }
    }
    closedir(entries);
}
