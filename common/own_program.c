/* SPDX-License-Identifier: BSD-3-Clause */
#include "common/own_program.h"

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
