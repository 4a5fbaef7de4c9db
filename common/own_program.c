/* SPDX-License-Identifier: BSD-3-Clause */
#include "common/own_program.h"

#include "common/heap_text.h"

#include <libgen.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>

static char resolved[PATH_MAX];
static const char *program;

static void resolve(void)
{
    program = realpath("/proc/self/exe", resolved) ? resolved : "redoubt";
}

/* Resolved once, so that the path stays good when an upgrade replaces the file. */
const char *own_program(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, resolve);
    return program;
}

char *installed_file(const char *folder, const char *file, struct problem *problem)
{
    AUTO_FREE char *command = text_copy(own_program());
    const char *directory = dirname(command);
    /* A build directory first, so that tests never pick up what is installed. */
    const char *const places[] = {".libs", ".", folder};

    if (command[0] != '/') {
        problem_set(problem, 0, "cannot tell where this program is; is /proc mounted?");
        return NULL;
    }
    for (size_t i = 0; i < sizeof places / sizeof *places; i++) {
        AUTO_FREE char *path = text_format("%s/%s/%s", directory, places[i], file);
        char *found = realpath(path, NULL);

        if (found)
            return found;
    }
    problem_set(problem, 0, "%s is missing from %s/%s; install Redoubt again", file, directory,
                folder);
    return NULL;
}
