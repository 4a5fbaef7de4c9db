/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/cli/remove_tree.h"

#include "admin/cli/command.h"
#include "common/problem.h"

#include <errno.h>
#include <ftw.h>
#include <stdio.h>

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

void remove_tree(const char *directory)
{
    if (nftw(directory, remove_entry, 8, FTW_DEPTH | FTW_PHYS | FTW_MOUNT) != 0)
        notice("cannot remove %s: %s; remove it yourself", directory, error_text(-errno));
}
