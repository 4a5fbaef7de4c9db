/* SPDX-License-Identifier: BSD-3-Clause */
/* Changes that no real filesystem can be made to show at will: old ones, and half-done ones. */
#include "snapshotter/files/trees/suspicion.h"
#include "tests/fuzz/made_up_tree.h"
#include "tests/lib/tap.h"

#define DELETED 12
#define STAT_FAILS 2 /* as made_up_tree.c numbers its calls and errors */
#define WITH_ENOENT 1

static int ignore(void *context, const struct damaged_file *file)
{
    (void)context, (void)file;
    return 0;
}

static int examine(void *context, struct file_tree *tree, struct file_ref file, uint64_t size,
                   uint64_t effort, struct condition *condition, uint64_t *spent)
{
    (void)context, (void)size, (void)effort;
    *condition = made_up_condition(tree, file.id);
    *spent = 0;
    return 0;
}

static uint64_t files_blamed_after(uint64_t age_ms, enum deletions deletions)
{
    struct ledger *ledger = ledger_new((struct examiner){.examine = examine});
    struct made_up_tree full, emptied;
    struct suspicion suspicion;

    made_up_tree_start(&full);
    made_up_tree_start(&emptied);
    full.nodes[1].crowd = DELETED;

    const struct ledger_step steps[] = {
        {.tree = &full.tree, .label = 1, .time_ms = HOUR_MS},
        {.tree = &emptied.tree, .label = 2, .time_ms = 2 * HOUR_MS},
        {.tree = &emptied.tree, .label = 3, .time_ms = 2 * HOUR_MS + age_ms},
    };

    for (size_t i = 0; i < sizeof steps / sizeof *steps; i++)
        tap_require(ledger_advance(ledger, &steps[i]) == 0);
    ledger_weigh(ledger, deletions, true, &suspicion);
    ledger_free(ledger);
    return suspicion.files;
}

/* In the middle step the folder has the name, but the record is free. */
static struct ledger_summary summary_over_torn_step(bool created)
{
    struct ledger *ledger = ledger_new((struct examiner){.examine = examine});
    struct made_up_tree with, torn, without;
    struct ledger_summary summary;

    made_up_tree_start(&without);
    with = without;
    with.links[0] = (struct made_up_link){.folder = 1, .node = 2};
    torn = with;
    torn.nodes[2] = (struct made_up_node){.failing = STAT_FAILS, .error = WITH_ENOENT};

    struct made_up_tree *trees[] = {created ? &without : &with, &torn, created ? &with : &without};

    for (size_t i = 0; i < 3; i++)
        tap_require(ledger_advance(ledger, &(struct ledger_step){.tree = &trees[i]->tree,
                                                                 .label = i + 1}) == 0);
    tap_require(ledger_report(ledger, DELETIONS_SUSPECT, ignore, NULL, &summary) == 0);
    ledger_free(ledger);
    return summary;
}

/* Another inode takes the file's name. Its contents come a step later, and change none of its
 * times. */
static uint64_t damaged_after_save(enum condition_kind at_first, enum condition_kind at_last)
{
    struct ledger *ledger = ledger_new((struct examiner){.examine = examine});
    struct made_up_tree trees[3];
    struct ledger_summary summary;

    made_up_tree_start(&trees[0]);
    trees[0].links[0] = (struct made_up_link){.folder = 1, .node = 2};
    trees[1] = trees[0];
    trees[1].links[0].node = 3;
    trees[1].nodes[3].condition = at_first;
    trees[2] = trees[1];
    trees[2].nodes[3].condition = at_last;
    for (size_t i = 0; i < 3; i++)
        tap_require(ledger_advance(ledger, &(struct ledger_step){.tree = &trees[i].tree,
                                                                 .label = i + 1}) == 0);
    tap_require(ledger_report(ledger, DELETIONS_SUSPECT, ignore, NULL, &summary) == 0);
    ledger_free(ledger);
    return summary.damaged;
}

int main(void)
{
    tap_is(files_blamed_after(MINUTE_MS, DELETIONS_SUSPECT), 0,
           "without an alarm, a burst of deletions is ordinary work");
    tap_is(files_blamed_after(23 * HOUR_MS, DELETIONS_LIKELY), DELETED,
           "an alarm within a day is about it");
    tap_is(files_blamed_after(25 * HOUR_MS, DELETIONS_LIKELY), 0, "a later one is not");
    tap_is(summary_over_torn_step(false).other_deletions, 1,
           "a file is seen to go if its record goes before its name");
    tap_is(summary_over_torn_step(true).good_changes, 1,
           "and to come if its name comes before its record");
    tap_is(damaged_after_save(CONDITION_ZEROED, CONDITION_VALID), 0,
           "a save by renaming is no damage once its contents have come");
    tap_is(damaged_after_save(CONDITION_NOISE, CONDITION_VALID), 0,
           "whatever was there until then");
    tap_is(damaged_after_save(CONDITION_ZEROED, CONDITION_ZEROED), 1, "but is if they never do");
    return tap_done();
}
