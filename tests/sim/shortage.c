/* SPDX-License-Identifier: BSD-3-Clause */
#include "tests/sim/shortage.h"

#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static uint64_t to_spare, to_refuse, refusals;

void shortage_begin(uint64_t spared, uint64_t refused)
{
    to_spare = spared;
    to_refuse = refused;
    refusals = 0;
}

void shortage_end(void)
{
    shortage_begin(0, 0);
}

uint64_t shortage_refusals(void)
{
    return refusals;
}

static bool refuses(void)
{
    if (refusals == to_refuse)
        return false;
    if (to_spare > 0) {
        to_spare--;
        return false;
    }
    refusals++;
    errno = ENOMEM;
    return true;
}

/* NOLINTBEGIN(*-reserved-identifier,cert-dcl*): the linker chooses these names */
#define WRAP(name, failure, parameters, arguments)                                                 \
    void *__real_##name parameters;                                                                \
    void *__wrap_##name parameters;                                                                \
    void *__wrap_##name parameters                                                                 \
    {                                                                                              \
        return refuses() ? (failure) : __real_##name arguments;                                    \
    }

WRAP(malloc, NULL, (size_t bytes), (bytes))
WRAP(calloc, NULL, (size_t count, size_t bytes), (count, bytes))
WRAP(aligned_alloc, NULL, (size_t alignment, size_t bytes), (alignment, bytes))
WRAP(reallocarray, NULL, (void *old, size_t count, size_t bytes), (old, count, bytes))
WRAP(mmap, MAP_FAILED, (void *at, size_t bytes, int access, int flags, int fd, off_t offset),
     (at, bytes, access, flags, fd, offset))

int __wrap_usleep(useconds_t microseconds);
int __wrap_usleep(useconds_t microseconds)
{
    (void)microseconds;
    return 0;
}
/* NOLINTEND(*-reserved-identifier,cert-dcl*) */
