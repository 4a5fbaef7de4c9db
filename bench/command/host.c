/* SPDX-License-Identifier: BSD-3-Clause */
#include "bench/command/host.h"

#include "common/bytes.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

double host_busy_seconds(void)
{
    /* User, nice, system, idle, waiting for I/O, interrupts and soft interrupts. */
    static const bool busy[] = {true, true, true, false, false, true, true};
    char line[256];
    FILE *file = fopen("/proc/stat", "re");
    if (!file)
        return NAN;
    char *rest = fgets(line, sizeof line, file) ? strchr(line, ' ') : NULL;
    (void)fclose(file);
    if (!rest)
        return NAN;
    double ticks = 0;
    for (size_t i = 0; i < sizeof busy / sizeof *busy; i++)
        ticks += busy[i] * strtod(rest, &rest);
    return ticks / (double)sysconf(_SC_CLK_TCK);
}

void host_warm_memory(uint64_t bytes)
{
    const uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE);
    bytes = min_u64(bytes, (uint64_t)sysconf(_SC_AVPHYS_PAGES) / 2 * page);
    volatile uint8_t *memory =
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return;
    (void)madvise((void *)memory, bytes, MADV_HUGEPAGE);
    for (uint64_t at = 0; at < bytes; at += page)
        memory[at] = 1;
    (void)munmap((void *)memory, bytes);
}
