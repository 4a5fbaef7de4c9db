/* SPDX-License-Identifier: BSD-3-Clause */
#include "io/ceph/rbd_library.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdbool.h>

struct ceph_library ceph;
static bool complete;

static void *find(void *library, const char *name)
{
    void *function = dlsym(library, name);
    complete = complete && function;
    return function;
}

/* librados comes with it, as a dependency. Neither is ever unloaded. */
static void load(void)
{
    void *library = dlopen("librbd.so.1", RTLD_LAZY | RTLD_LOCAL);
    if (!library)
        return;
    complete = true;
#define CEPH_FIND(name) ceph.name = find(library, #name);
    CEPH_FUNCTIONS(CEPH_FIND)
#undef CEPH_FIND
}

int ceph_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return complete ? 0 : -ELIBACC;
}
