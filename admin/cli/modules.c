/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/cli/modules.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char *look_in(const char *directory, const char *relative, const char *file)
{
    char *path;
    if (asprintf(&path, "%s/%s/%s", directory, relative, file) < 0)
        return NULL;
    char *found = realpath(path, NULL);
    free(path);
    return found;
}

char *installed_module(const char *file, struct problem *problem)
{
    char *directory = realpath("/proc/self/exe", NULL);
    char *slash = directory ? strrchr(directory, '/') : NULL;
    if (!slash) {
        free(directory);
        problem_set(problem, 0, "cannot tell where this program is; is /proc mounted?");
        return NULL;
    }
    *slash = '\0';
    /* A build directory first, so that tests never pick up an installed plugin. */
    char *found = look_in(directory, ".libs", file);
    if (!found)
        found = look_in(directory, REDOUBT_PLUGIN_FROM_BINDIR, file);
    if (!found)
        problem_set(problem, 0, "%s is missing from %s/%s; install Redoubt again", file, directory,
                    REDOUBT_PLUGIN_FROM_BINDIR);
    free(directory);
    return found;
}
