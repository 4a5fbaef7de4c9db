/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Preloaded, this moves the date by the years in the file $CLOCK_SHIFT_FILE, or by days as in 3d,
 * as setting the clock would. It makes only system calls, since libfaketime's start-up deadlocks
 * beside a sanitizer's.
 */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default"), no_sanitize("address", "undefined")))
#define DAY_SECONDS 86400L
#define YEAR_SECONDS 31556952L

static const char *shift_file;

__attribute__((constructor)) static void find_shift_file(void)
{
    shift_file = getenv("CLOCK_SHIFT_FILE");
}

static long shift_seconds(void)
{
    char years[16] = "";
    long fd = syscall(SYS_openat, AT_FDCWD, shift_file, O_RDONLY | O_CLOEXEC);
    syscall(SYS_read, fd, years, sizeof years - 1);
    syscall(SYS_close, fd);
    char *unit;
    const long count = strtol(years, &unit, 10);
    return count * (*unit == 'd' ? DAY_SECONDS : YEAR_SECONDS);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved names */
EXPORTED int clock_gettime(clockid_t clock, struct timespec *now)
{
    long result = syscall(SYS_clock_gettime, clock, now);
    if (result == 0 && shift_file && (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE))
        now->tv_sec += shift_seconds();
    return (int)result;
}

EXPORTED int gettimeofday(struct timeval *now, void *zone)
{
    struct timespec exact;
    (void)zone;
    int result = clock_gettime(CLOCK_REALTIME, &exact);
    TIMESPEC_TO_TIMEVAL(now, &exact);
    return result;
}

EXPORTED time_t time(time_t *seconds)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    if (seconds)
        *seconds = now.tv_sec;
    return now.tv_sec;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
