/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/trail.h"

#include "common/heap_text.h"
#include "common/hex.h"
#include "common/members.h"

#include <errno.h>
#include <inttypes.h>

/* A filesystem writes more than its files' bytes: a journal, tables, and files that came and went.
 */
#define OVERHEAD_FACTOR 4
#define OVERHEAD_BYTES ((uint64_t)1 << 20)

json_t *describe_for_helper(const struct listed_snapshot *entry, uint64_t partition)
{
    return json_pack("{s:s, s:I, s:I, s:I, s:I}", "name", entry->name, "size",
                     (json_int_t)entry->size, "generation", (json_int_t)entry->generation,
                     "time_ms", (json_int_t)entry->arrived_ms, "partition", (json_int_t)partition);
}

/* Those that leave the ledger as it was. */
static bool could_not_open(int error)
{
    return error == -EMEDIUMTYPE || error == -EUCLEAN || error == -EIO || error == -EBADMSG ||
           error == -ESTALE;
}

bool files_are_unreadable(int error)
{
    return could_not_open(error) || error == -ECHILD || error == -ECANCELED || error == -ENOEXEC;
}

int trail_step(struct trail *trail, const struct listed_snapshot *entry, bool coarse,
               struct problem *problem)
{
    const struct inquiry inquiry = {
        .operation = "step",
        .arguments =
            json_pack("{s:o, s:b, s:I, s:b, s:b}", "snapshot",
                      describe_for_helper(entry, trail->partition), "first", !trail->at, "effort",
                      (json_int_t)trail->effort, "coarse", coarse, "prepare", trail->prepares)};
    json_t *result = NULL;
    const int error = inspector_ask(trail->inspector, &inquiry, &result, problem);
    if (error) {
        trail->at = could_not_open(error) ? trail->at : 0;
        return error;
    }
    trail->at = entry->generation;
    trail->compared = !member_flag(result, "first");
    trail->population = member_number(result, "population");
    trail->less_readable = member_number(result, "unreadable") > trail->unreadable;
    trail->unreadable = member_number(result, "unreadable");
    trail->unexplained =
        trail->unreadable ||
        member_number(result, "written_bytes") >
            OVERHEAD_FACTOR * member_number(result, "explained_bytes") + OVERHEAD_BYTES;
    json_decref(result);
    return 0;
}

static unsigned count_from(const struct snapshot_list *history, const struct listed_snapshot *entry)
{
    unsigned count = 0;
    for (; entry; entry = snapshot_list_next(history, entry))
        count++;
    return count;
}

int trail_go_on(struct trail *trail, const struct snapshot_list *history,
                const struct listed_snapshot *first, const struct listed_snapshot *end,
                struct problem *problem)
{
    const unsigned total = count_from(history, first);
    unsigned step = 0;
    int error = 0;
    for (const struct listed_snapshot *entry = first; entry && entry != end;
         entry = snapshot_list_next(history, entry)) {
        step++;
        if (entry->generation <= trail->at)
            continue;
        if (trail->progress)
            trail->progress("comparing snapshots", step, total);
        error = trail_step(trail, entry, false, problem);
        if (error && !could_not_open(error))
            return error;
        /* Before the first filesystem there is nothing to miss. */
        trail->skipped += error && error != -ESTALE && (trail->at || error != -EMEDIUMTYPE);
    }
    return trail->at || end ? 0 : error;
}

int trail_follow(struct trail *trail, const struct snapshot_list *history,
                 const struct listed_snapshot *first, struct problem *problem)
{
    trail->at = trail->skipped = 0;
    return trail_go_on(trail, history, first, NULL, problem);
}

int trail_weigh(struct trail *trail, unsigned weighing, struct suspicion *suspicion,
                struct problem *problem)
{
    const struct inquiry inquiry = {
        .operation = "weigh",
        .arguments =
            json_pack("{s:i, s:b, s:b}", "deletions",
                      weighing & WEIGH_ALARMED ? DELETIONS_LIKELY : DELETIONS_SUSPECT, "at_rest",
                      weighing & WEIGH_AT_REST, "forget", weighing & WEIGH_FORGETTING)};
    json_t *result = NULL;
    int error = inspector_ask(trail->inspector, &inquiry, &result, problem);
    if (!error && (!hex_decode(member_text(result, "suspicion"), suspicion, sizeof *suspicion) ||
                   suspicion->needed_count > NEEDED_MAX))
        error = problem_set(problem, -ECHILD, "the helper that reads files answered nonsense");
    json_decref(result);
    if (error)
        trail->at = 0;
    return error;
}

char *suspicion_text(const struct suspicion *suspicion)
{
    char *text = text_format("%" PRIu64 " file%s in %" PRIu64 " folder%s", suspicion->files,
                             suspicion->files == 1 ? "" : "s", suspicion->folders,
                             suspicion->folders == 1 ? "" : "s");
    const char *joint = ":";
    for (enum damage_kind kind = 0; kind < DAMAGE_LEFTOVER; kind++) {
        if (!suspicion->by_kind[kind])
            continue;
        text_set(&text, "%s%s %" PRIu64 " %s", text, joint, suspicion->by_kind[kind],
                 damage_name(kind));
        joint = ",";
    }
    return text;
}
