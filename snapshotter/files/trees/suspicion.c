/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/files/trees/suspicion.h"

#include "snapshotter/files/trees/ledger_state.h"

/* Programs empty their logs and lists, so those count half, and not for long. */
#define SUSPECT_POINTS 10
#define SCRAMBLED_POINTS 2
#define EMPTIED_TEXT_COUNTS_MS (10 * MINUTE_MS)
#define LEAD_MS HOUR_MS

bool loss_may_be_a_save(const struct loss *loss)
{
    return loss_is_harm(loss) && loss->remains && condition_is_incomplete(loss->remains->condition);
}

static unsigned points_of(const struct ledger *ledger, const struct loss *loss)
{
    if (!loss_is_harm(loss))
        return loss->in_attack && !loss->one_of_many ? 1 : SUSPECT_POINTS;
    if (!loss_may_be_a_save(loss))
        return SCRAMBLED_POINTS;
    return !loss->good.is_text || ledger->now.time_ms < loss->since_ms + EMPTIED_TEXT_COUNTS_MS;
}

/*
 * One file that broke days ago must not make days of good snapshots suspect. So the attack is the
 * latest losses that suffice for an alarm, and those before them that keep to their pace.
 */
static size_t first_of_attack(const struct ledger *ledger, const GPtrArray *damage)
{
    const uint64_t last_ms = loss_at(damage, damage->len - 1)->since_ms;
    size_t first = damage->len;
    unsigned points = 0;
    while (first > 0 && points < SUSPECT_POINTS)
        points += points_of(ledger, loss_at(damage, --first));

    const uint64_t pace_ms = MAX(last_ms - loss_at(damage, first)->since_ms, LEAD_MS);
    for (size_t i = first; i-- > 0;) {
        const struct loss *loss = loss_at(damage, i);
        const uint64_t gap_ms = loss_at(damage, first)->since_ms - loss->since_ms;
        if (gap_ms <= (loss_may_be_a_save(loss) ? MINUTE_MS : pace_ms))
            first = i;
    }
    return first;
}

static void add_needed(struct suspicion *suspicion, uint64_t label)
{
    for (unsigned i = 0; i < suspicion->needed_count; i++)
        if (suspicion->needed[i] == label)
            return;
    if (suspicion->needed_count == NEEDED_MAX)
        memmove(suspicion->needed, suspicion->needed + 1,
                --suspicion->needed_count * sizeof *suspicion->needed);
    suspicion->needed[suspicion->needed_count++] = label;
}

/*
 * Snapshots that the ledger passed over may have the damage too. And where the copy came before
 * the deletion, only a ledger that starts before the copy can pair them. Likewise, one that starts
 * between a file's inode and its contents sees no change at all.
 */
static uint64_t onset_of(const struct loss *loss)
{
    const struct tracked *copy = loss->by_successor ? loss->remains : NULL;
    const uint64_t onset = MIN(loss->touched_in ?: UINT64_MAX, loss->last_good + 1);
    return copy && copy->changed_ms + LEAD_MS >= loss->since_ms ? MIN(copy->changed_in, onset)
                                                                : onset;
}

static void describe_attack(const GPtrArray *damage, size_t first, struct suspicion *suspicion)
{
    g_autoptr(GHashTable) folders = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    suspicion->onset = UINT64_MAX;
    for (size_t i = first; i < damage->len; i++) {
        const struct loss *loss = loss_at(damage, i);
        suspicion->onset = MIN(suspicion->onset, onset_of(loss));
        suspicion->by_kind[loss->kind]++;
        suspicion->latest_ms = loss->since_ms;
        suspicion->files++;
        g_hash_table_add(folders, path_folder(loss->path));
        if (loss->saved && loss->last_good >= suspicion->onset)
            add_needed(suspicion, loss->last_good);
    }
    suspicion->folders = g_hash_table_size(folders);
}

static bool is_being_saved(const struct ledger *ledger, const struct loss *loss)
{
    return loss_may_be_a_save(loss) && (loss->since_ms == ledger->now.time_ms ||
                                        loss->remains->changed_in == ledger->now.label);
}

bool ledger_harm_is_attack(const struct ledger *ledger)
{
    uint64_t points = 0;
    for (size_t i = 0; i < ledger->losses->len; i++)
        if (loss_is_harm(loss_at(ledger->losses, i)))
            points += points_of(ledger, loss_at(ledger->losses, i));
    return points >= SUSPECT_POINTS;
}

void ledger_mark_harm(struct ledger *ledger)
{
    const bool attack = ledger_harm_is_attack(ledger);
    for (size_t i = 0; i < ledger->losses->len; i++) {
        struct loss *loss = loss_at(ledger->losses, i);
        loss->in_attack |= attack && loss_may_be_a_save(loss);
    }
}

void ledger_weigh(const struct ledger *ledger, enum deletions deletions, bool at_rest,
                  struct suspicion *suspicion)
{
    g_autoptr(GPtrArray) damage = ledger_damage(ledger, deletions);
    uint64_t sure = 0, unsure = 0;
    *suspicion = (struct suspicion){0};
    for (size_t i = 0; i < damage->len; i++) {
        const struct loss *loss = loss_at(damage, i);
        *(!at_rest && is_being_saved(ledger, loss) ? &unsure : &sure) += points_of(ledger, loss);
        suspicion->traces |= loss->since_ms == ledger->now.time_ms;
    }
    suspicion->suspect = sure >= SUSPECT_POINTS;
    suspicion->unconfirmed = !suspicion->suspect && sure + unsure >= SUSPECT_POINTS;
    if (damage->len)
        describe_attack(damage, first_of_attack(ledger, damage), suspicion);
}

uint64_t ledger_explained_bytes(const struct ledger *ledger)
{
    return ledger->changed_bytes + ledger->changed_bytes_before;
}

uint64_t ledger_unreadable(const struct ledger *ledger)
{
    return ledger->unreadable;
}
