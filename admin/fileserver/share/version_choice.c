/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/share/version_choice.h"

#include <string.h>

#define HOUR ((int64_t)3600)
#define DAY (24 * HOUR)

/* The first of a period stays the first, so a new snapshot changes little of the choice. */
static const int64_t periods[] = {1, DAY, HOUR, 7 * DAY, 30 * DAY};
#define PERIODS (sizeof periods / sizeof *periods)

struct choice {
    const struct version_candidate *candidates;
    size_t count, room;
    bool *chosen;
};

static bool choose(struct choice *choice, size_t wanted)
{
    const int64_t time = choice->candidates[wanted].time;
    size_t i = wanted;
    while (i && choice->candidates[i - 1].time == time)
        i--;
    for (; i < choice->count && choice->candidates[i].time == time; i++)
        if (choice->chosen[i])
            return false;
    choice->chosen[wanted] = true;
    choice->room--;
    return true;
}

/* Moves `*cursor` down to the next that is on the line; false if there is none. */
static bool step_back(const struct choice *choice, size_t *cursor)
{
    while (*cursor)
        if (choice->candidates[--*cursor].is_on_line)
            return true;
    return false;
}

/* Chooses the newest unchosen opener of a period below `*cursor`, if there is one. */
static void choose_next(struct choice *choice, int64_t period, size_t *cursor)
{
    const struct version_candidate *all = choice->candidates;
    while (step_back(choice, cursor)) {
        size_t before = *cursor;
        const bool opens =
            !step_back(choice, &before) || all[before].time / period != all[*cursor].time / period;
        if (opens && choose(choice, *cursor))
            return;
    }
}

static void choose_landmarks(struct choice *choice)
{
    size_t cursor = 0;
    for (size_t i = 0; i < choice->count; i++) {
        if (!choice->candidates[i].is_on_line)
            cursor = i;
        else if (choice->candidates[i].is_last_clean && choice->room)
            (void)choose(choice, i);
    }
    if (choice->room && step_back(choice, &cursor))
        (void)choose(choice, cursor);
}

void version_choose(const struct version_candidate *candidates, size_t count, size_t limit,
                    bool *chosen)
{
    struct choice choice = {candidates, count, limit, chosen};
    size_t cursors[PERIODS];
    for (size_t p = 0; p < PERIODS; p++)
        cursors[p] = count;
    memset(chosen, 0, count * sizeof *chosen);
    choose_landmarks(&choice);

    /* The shortest period offers every candidate, so it runs out last. */
    for (size_t p = 0; choice.room && cursors[0]; p = (p + 1) % PERIODS)
        choose_next(&choice, periods[p], &cursors[p]);
}
