/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/files/trees/ledger_versions.h"

#include "snapshotter/files/trees/ledger_contents.h"

#define EFFORT_USUAL ((uint64_t)4 << 20)
#define EFFORT_THOROUGH ((uint64_t)64 << 20)
#define SEAM_BYTES 256

bool ledger_is_hurried(const struct ledger *ledger)
{
    return ledger->now.effort && ledger->spent >= ledger->now.effort;
}

uint64_t ledger_full_effort(const struct ledger *ledger)
{
    if (!ledger->now.effort)
        return EFFORT_THOROUGH;
    return ledger_is_hurried(ledger) ? EFFORT_SHALLOW : EFFORT_USUAL;
}

static int examine_version(struct ledger *ledger, struct version *version, uint64_t effort)
{
    uint64_t spent = 0;
    const int error =
        ledger->examiner.examine(ledger->examiner.context, version->step->tree, version->file,
                                 version->size, effort, &version->condition, &spent);
    ledger->spent += MAX(spent, EFFORT_SHALLOW);
    return error;
}

int ledger_examine_anew(struct ledger *ledger, struct tracked *file, uint64_t effort)
{
    struct version version = version_now(ledger, file);
    const int error = file->is_regular ? examine_version(ledger, &version, effort) : 0;
    file->condition = version.condition;
    if (file->hidden_harm &&
        (file->condition.kind == CONDITION_VALID || file->condition.kind == CONDITION_PLAIN)) {
        file->condition.kind =
            file->hidden_harm == HARM_TRUNCATED ? CONDITION_UNFINISHED : CONDITION_BROKEN;
        file->condition.depth = 0;
    }
    file->examined = true;
    return error;
}

int ledger_examine(struct ledger *ledger, struct tracked *file)
{
    return file->examined ? 0 : ledger_examine_anew(ledger, file, ledger_full_effort(ledger));
}

/* In the two steps before this one. The earlier may have been pruned since, which is no failure. */
static bool stat_in_both(const struct ledger *ledger, struct file_ref file,
                         struct file_status *then, struct file_status *earlier_status)
{
    struct file_tree *before = ledger->before.tree, *earlier = ledger->earlier.tree;
    return earlier && before->calls->stat(before, file, then) == 0 &&
           earlier->calls->stat(earlier, file, earlier_status) == 0 &&
           then->id == earlier_status->id && then->generation == earlier_status->generation;
}

bool version_before_unseen_write(const struct ledger *ledger, const struct version *old,
                                 struct version *older)
{
    struct file_status then, earlier_status;
    *older = (struct version){&ledger->earlier, old->file, old->size, old->condition};
    return old->step == &ledger->before &&
           stat_in_both(ledger, old->file, &then, &earlier_status) &&
           !status_differs(&then, &earlier_status);
}

/* Amid a write that extends it, a file on NTFS can be unreadable. */
static void prefer_earlier_version(struct ledger *ledger, struct version *version)
{
    const bool unreadable = version->condition.kind == CONDITION_UNREADABLE;
    struct file_status then, earlier_status;
    if (!stat_in_both(ledger, version->file, &then, &earlier_status) ||
        (!unreadable && status_differs(&then, &earlier_status)))
        return;

    struct version older = {&ledger->earlier, version->file, earlier_status.size, {0}};
    if (examine_version(ledger, &older, ledger_full_effort(ledger)) == 0 &&
        (unreadable || harm_between(older.condition, version->condition) != HARM_NONE))
        *version = older;
}

int version_examine_old(struct ledger *ledger, struct version *old, uint64_t effort)
{
    const int error = examine_version(ledger, old, effort);
    if (!error && old->condition.kind != CONDITION_VALID)
        prefer_earlier_version(ledger, old);
    return error;
}

/* Looks at one character on either side, and so past the zeros of UTF-16. */
static bool is_at_line_end(const char *seam)
{
    const char last = seam[-1] ?: seam[-2], next = seam[0] ?: seam[1];
    return last == '\n' || next == '\n' || next == '\r';
}

/*
 * Text has no end to check, so it is compared with the old around its new end. People who shorten
 * a file stop at the end of a line.
 */
bool version_is_cut_amid_line(const struct ledger *ledger, const struct tracked *file,
                              const struct version *old)
{
    struct file_tree *then = old->step->tree, *now = ledger->now.tree;
    const struct file_ref ref = {.id = file->id, .path = file->path};
    const size_t length = MIN(file->size, SEAM_BYTES);
    const uint64_t start = file->size - length;
    char before[SEAM_BYTES + 2], after[SEAM_BYTES];
    return old->condition.is_text && file->condition.is_text && length >= 2 &&
           file->size < old->size &&
           then->calls->read(then, old->file, before, length + 2, start) == (ssize_t)length + 2 &&
           now->calls->read(now, ref, after, length, start) == (ssize_t)length &&
           memcmp(before, after, length) == 0 && !is_at_line_end(before + length);
}

/* Whether `old` is `older` at its end, with zeros behind: its new size came before its new data. */
static bool is_only_padded(const struct version *older, const struct version *old)
{
    const size_t kept = MIN(older->size, SEAM_BYTES);
    const size_t length = kept + MIN(old->size - MIN(old->size, older->size), SEAM_BYTES);
    struct file_tree *first = older->step->tree, *second = old->step->tree;
    char before[2 * SEAM_BYTES] = {0}, after[2 * SEAM_BYTES];
    return length > kept &&
           first->calls->read(first, older->file, before, kept, older->size - kept) ==
               (ssize_t)kept &&
           second->calls->read(second, old->file, after, length, older->size - kept) ==
               (ssize_t)length &&
           memcmp(before, after, length) == 0;
}

/* Text that starts with hex or base64 is still text. */
static bool starts_as_the_noise(struct ledger *ledger, const struct tracked *file,
                                const struct version *old)
{
    const struct version now = version_now(ledger, file);
    return file->condition.kind == CONDITION_NOISE &&
           contents_match(ledger, old, &now, SEAM_BYTES, EFFORT_SHALLOW);
}

/* The step before may have caught the very write that did the harm, too early for it to show. */
void version_skip_torn(struct ledger *ledger, const struct tracked *file, struct version *old)
{
    struct file_status then, status;
    if (old->step != &ledger->before || !stat_in_both(ledger, old->file, &then, &status) ||
        !status_differs(&then, &status))
        return;

    struct version older = {&ledger->earlier, old->file, status.size, {0}};
    if ((old->condition.kind == CONDITION_PLAIN || is_only_padded(&older, old) ||
         (starts_as_the_noise(ledger, file, old) && !starts_as_the_noise(ledger, file, &older))) &&
        examine_version(ledger, &older, ledger_full_effort(ledger)) == 0 &&
        older.condition.kind == CONDITION_VALID)
        *old = older;
}
