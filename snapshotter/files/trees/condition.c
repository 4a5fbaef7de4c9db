/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/files/trees/condition.h"

#define QUIET_PERCENT 10
#define MOST_PERCENT 50
#define DROWNED_PERCENT 40
#define PERCENT_PER_SIZE_RANK 13
#define SHRUNK_RANKS 10 /* more than any change of encoding */

static bool is_flawed(struct condition condition)
{
    return condition.kind == CONDITION_BROKEN || condition.kind == CONDITION_UNFINISHED;
}

/* Such contents pass for noise after one save and not after the next. */
static bool is_opaque(struct condition condition)
{
    return condition.kind == CONDITION_NOISE ||
           (condition.format == 0 && condition.start == START_DENSE &&
            condition.dense_percent >= MOST_PERCENT);
}

/* Noise took the place of ordered data. Compressing, appending and filling gaps do not count. */
static bool was_drowned(struct condition before, struct condition after)
{
    int growth = after.size_rank - before.size_rank;
    /* Base64 and hex are noise, but not dense. */
    int was_noise =
        before.noise_percent > before.dense_percent ? before.noise_percent : before.dense_percent;
    int explained = was_noise + before.blank_percent + growth * PERCENT_PER_SIZE_RANK;

    return before.dense_percent <= QUIET_PERCENT && growth >= 0 &&
           after.noise_percent >= explained + DROWNED_PERCENT;
}

static enum harm scrambled_if(bool scrambled)
{
    return scrambled ? HARM_SCRAMBLED : HARM_NONE;
}

static enum harm harm_of_flaw(struct condition before, struct condition after)
{
    if (is_flawed(before) || after.depth > before.depth)
        return HARM_NONE;
    /* What mixes text with other data is taken for text whenever the samples miss the rest. */
    if (after.is_text && before.kind == CONDITION_PLAIN)
        return HARM_NONE;
    return after.kind == CONDITION_BROKEN ? HARM_SCRAMBLED : HARM_TRUNCATED;
}

/* Parts of a real format that is unknown here may be dense too, as those of a photograph are. */
static bool shows_noise(struct condition before, struct condition after)
{
    if (after.start == START_DENSE || after.dense_percent >= MOST_PERCENT)
        return true;
    return after.dense_percent > 0 && (before.is_text || after.noise_percent > 0);
}

static enum harm harm_of_plain(struct condition before, struct condition after)
{
    bool lost_format = before.format != 0 && after.format == 0;

    if (lost_format && after.start == START_BLANK)
        return HARM_ZEROED;
    if (lost_format && is_flawed(before) && before.is_text)
        return HARM_NONE;
    return scrambled_if((lost_format && shows_noise(before, after)) || was_drowned(before, after));
}

/* For prose: whether it has taken the place of something that was not text. */
static bool could_be_note(struct condition before, struct condition after)
{
    if (before.kind != CONDITION_PLAIN)
        return !before.is_text;
    return before.text_percent < MOST_PERCENT && before.size_rank >= after.size_rank + SHRUNK_RANKS;
}

static enum harm harm_of_valid(struct condition before, struct condition after)
{
    if (after.is_text != TEXT_PROSE)
        return HARM_NONE;

    return scrambled_if(could_be_note(before, after) || was_drowned(before, after));
}

enum harm harm_between(struct condition before, struct condition after)
{
    if (before.kind == CONDITION_EMPTY || before.kind == CONDITION_ZEROED ||
        before.kind == CONDITION_UNREADABLE)
        return HARM_NONE;
    if (after.kind == CONDITION_EMPTY)
        return HARM_EMPTIED;
    if (after.kind == CONDITION_ZEROED)
        return HARM_ZEROED;
    if (is_opaque(before))
        return HARM_NONE;

    switch (after.kind) {
    case CONDITION_NOISE:
        return HARM_SCRAMBLED;
    case CONDITION_LOCKED:
        return scrambled_if(before.format != after.format);
    case CONDITION_BROKEN:
    case CONDITION_UNFINISHED:
        return harm_of_flaw(before, after);
    case CONDITION_PLAIN:
        return harm_of_plain(before, after);
    case CONDITION_VALID:
        return harm_of_valid(before, after);
    default:
        return HARM_NONE;
    }
}
