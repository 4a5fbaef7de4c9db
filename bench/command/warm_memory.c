/* SPDX-License-Identifier: BSD-3-Clause */
#include "bench/command/warm_memory.h"

#include "common/bytes.h"
#include "common/units.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>

#define TOUCH_BYTES 4096
#define STEP_BYTES ((uint64_t)2 << 20) /* a huge page */
#define LEAD_BYTES ((uint64_t)64 << 20)
#define POLL_MS 10

static uint64_t free_bytes(void)
{
    struct sysinfo info;
    return sysinfo(&info) ? 0 : (uint64_t)info.freeram * info.mem_unit;
}

void warm_memory_open(struct warm_memory *warm, uint64_t bytes)
{
    bytes = min_u64(bytes, free_bytes() / 2) / STEP_BYTES * STEP_BYTES;
    void *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    *warm = (struct warm_memory){0};
    if (start == MAP_FAILED)
        return;
    warm->start = start;
    warm->bytes = bytes;
    (void)madvise(start, bytes, MADV_HUGEPAGE);
    (void)madvise(start, bytes, MADV_DONTFORK); /* a child would keep it from being freed */
}

void warm_memory_close(struct warm_memory *warm)
{
    if (warm->start)
        (void)munmap(warm->start, warm->bytes);
    *warm = (struct warm_memory){0};
}

void warm_memory_gather(const struct warm_memory *warm)
{
    for (uint64_t at = 0; at < warm->bytes; at += TOUCH_BYTES)
        ((volatile uint8_t *)warm->start)[at] = 1;
}

static void *feed(void *context)
{
    struct warm_memory *warm = context;
    const uint64_t level = free_bytes() + LEAD_BYTES;
    for (uint64_t fed = 0; fed < warm->bytes && atomic_load(&warm->feeding); sleep_ms(POLL_MS)) {
        const uint64_t lack = excess(level, free_bytes()) / STEP_BYTES * STEP_BYTES;
        const uint64_t bytes = min_u64(lack, warm->bytes - fed);
        (void)madvise(warm->start + fed, bytes, MADV_DONTNEED);
        fed += bytes;
    }
    return NULL;
}

/* Ctrl-C must reach the thread that waits for the workload. */
void warm_memory_start_feeding(struct warm_memory *warm)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    atomic_store(&warm->feeding, true);
    if (pthread_create(&warm->feeder, NULL, feed, warm))
        atomic_store(&warm->feeding, false);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void warm_memory_stop_feeding(struct warm_memory *warm)
{
    if (atomic_exchange(&warm->feeding, false))
        pthread_join(warm->feeder, NULL);
}
