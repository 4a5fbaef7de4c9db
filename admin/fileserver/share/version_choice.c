/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/share/version_choice.h"

#include <string.h>

#define HOUR ((int64_t)3600)
#define DAY (24 * HOUR)

/* The first of a period stays the first, so a new snapshot changes little of the choice. */
static const int64_t periods[] = {1, DAY, HOUR, 7 * DAY, 30 * DAY};
#define PERIODS (sizeof periods / sizeof *periods)

/* Marks the newest unchosen opener of a period below `*cursor`; false if there is none. */
static bool choose_next(const int64_t *times, int64_t period, size_t *cursor, bool *chosen)
{
    while (*cursor) {
        size_t i = --*cursor;
        if (!chosen[i] && (i == 0 || times[i - 1] / period != times[i] / period)) {
            chosen[i] = true;
            return true;
        }
    }
    return false;
}

void version_choose(const int64_t *times, size_t count, size_t limit, bool *chosen)
{
    size_t cursors[PERIODS];
    for (size_t p = 0; p < PERIODS; p++)
        cursors[p] = count;
    memset(chosen, 0, count * sizeof *chosen);

    /* The shortest period offers every candidate, so it runs out last. */
    for (size_t p = 0; limit && cursors[0]; p = (p + 1) % PERIODS)
        if (choose_next(times, periods[p], &cursors[p], chosen))
            limit--;
}
