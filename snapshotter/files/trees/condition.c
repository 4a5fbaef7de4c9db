/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/files/trees/condition.h"

#define QUIET_PERCENT 10
#define NOISY_PERCENT 75
#define DROWNED_PERCENT 90

static bool is_flawed(struct condition condition)
{
    return condition.kind == CONDITION_BROKEN || condition.kind == CONDITION_UNFINISHED;
}

/* Such contents pass for noise after one save and not after the next. */
static bool is_opaque(struct condition condition)
{
    return condition.kind == CONDITION_NOISE ||
           (condition.format == 0 && condition.noise_percent >= NOISY_PERCENT);
}

static bool was_drowned(struct condition before, struct condition after)
{
    return before.noise_percent <= QUIET_PERCENT && after.noise_percent >= DROWNED_PERCENT;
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

static enum harm harm_of_plain(struct condition before, struct condition after)
{
    bool lost_format = before.format != 0 && after.format == 0;

    if (lost_format && after.starts_blank)
        return HARM_ZEROED;
    if (lost_format && is_flawed(before) && before.is_text)
        return HARM_NONE;
    return scrambled_if((lost_format && after.noise_percent > 0) || was_drowned(before, after));
}

static enum harm harm_of_valid(struct condition before, struct condition after)
{
    if (after.is_text != TEXT_PROSE)
        return HARM_NONE;

    bool replaced_by_note = before.format != 0 && !before.is_text;

    return scrambled_if(replaced_by_note || was_drowned(before, after));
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
