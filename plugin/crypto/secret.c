/* SPDX-License-Identifier: BSD-3-Clause */
#include "crypto/secret.h"

#include <pthread.h>
#include <stdalign.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/queue.h>

#define DEEP_TRACE_BYTES ((size_t)48 << 10)
#define SHALLOW_TRACE_BYTES ((size_t)3 << 10)

/* A mapping of its own for each secret, so that unlocking one never unlocks a neighbour. */
struct mapping {
    LIST_ENTRY(mapping) link;
    size_t size;
    alignas(max_align_t) uint8_t secret[];
};

static pthread_mutex_t mappings_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, mapping) mappings = LIST_HEAD_INITIALIZER(mappings);

void secret_forbid_dumps(void)
{
    (void)prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
}

void *secret_alloc(size_t length)
{
    secret_forbid_dumps();
    if (length > SIZE_MAX - sizeof(struct mapping))
        return NULL;
    size_t size = sizeof(struct mapping) + length;
    struct mapping *mapping =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED)
        return NULL;

    /* A low ulimit must not keep anyone from their data; secret_relock tells of it. */
    (void)mlock(mapping, size);
    (void)madvise(mapping, size, MADV_DONTDUMP);
    mapping->size = size;

    pthread_mutex_lock(&mappings_lock);
    LIST_INSERT_HEAD(&mappings, mapping, link);
    pthread_mutex_unlock(&mappings_lock);
    return mapping->secret;
}

void secret_free(void *secret)
{
    if (!secret)
        return;
    struct mapping *mapping = (void *)((uint8_t *)secret - offsetof(struct mapping, secret));
    size_t size = mapping->size;

    pthread_mutex_lock(&mappings_lock);
    LIST_REMOVE(mapping, link);
    pthread_mutex_unlock(&mappings_lock);
    explicit_bzero(mapping, size);
    munmap(mapping, size);
}

bool secret_relock(void)
{
    bool all_locked = true;
    pthread_mutex_lock(&mappings_lock);
    for (struct mapping *each = LIST_FIRST(&mappings); each; each = LIST_NEXT(each, link))
        all_locked &= mlock(each, each->size) == 0;
    pthread_mutex_unlock(&mappings_lock);
    return all_locked;
}

/*
 * memcpy leaves what it copied in vector registers, and the next signal or lazily bound call
 * spills those to the stack. All of these are the caller's to save, so none holds a live value.
 */
static void wipe_vector_registers(void)
{
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx512vl"))
        __asm__ volatile(".irp n,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
                         "vpxord %xmm\\n, %xmm\\n, %xmm\\n\n"
                         ".endr");
    if (__builtin_cpu_supports("avx"))
        __asm__ volatile("vzeroall");
    else
        __asm__ volatile(".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n"
                         "pxor %xmm\\n, %xmm\\n\n"
                         ".endr");
#endif
}

/* Inlined, or moved to a sanitizer's shadow stack, the array would not lie where the traces do. */
#define ON_THE_REAL_STACK __attribute__((noinline, no_sanitize_address))

ON_THE_REAL_STACK void secret_wipe_traces(void)
{
    uint8_t below[DEEP_TRACE_BYTES];
    wipe_vector_registers();
    explicit_bzero(below, sizeof below);
}

ON_THE_REAL_STACK void secret_wipe_shallow_traces(void)
{
    uint8_t below[SHALLOW_TRACE_BYTES];
    wipe_vector_registers();
    explicit_bzero(below, sizeof below);
}

bool secret_equal(const void *a, const void *b, size_t length)
{
    const volatile uint8_t *left = a;
    const volatile uint8_t *right = b;
    uint8_t difference = 0;
    for (size_t i = 0; i < length; i++)
        difference |= left[i] ^ right[i];
    return difference == 0;
}
