/* SPDX-License-Identifier: BSD-3-Clause */
/* Which deletions an alarm by hand is taken to be about. The ledger gets a made-up clock. */
#include "snapshotter/files/trees/suspicion.h"
#include "tests/fuzz/made_up_tree.h"
#include "tests/lib/tap.h"

#define DELETED 12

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

int main(void)
{
    tap_is(files_blamed_after(MINUTE_MS, DELETIONS_SUSPECT), 0,
           "without an alarm, a burst of deletions is ordinary work");
    tap_is(files_blamed_after(23 * HOUR_MS, DELETIONS_LIKELY), DELETED,
           "an alarm within a day is about it");
    tap_is(files_blamed_after(25 * HOUR_MS, DELETIONS_LIKELY), 0, "a later one is not");
    return tap_done();
}
