/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/files/trees/ledger_doubts.h"

#include "snapshotter/files/trees/ledger_contents.h"

#include <inttypes.h>

#define HEAD_BYTES 32 /* has a format's signature, and mostly its length */
#define NOISY_PERCENT 50
#define ATTACK_SPAN_MS (10 * MINUTE_MS)
#define WITNESSES 3
#define RATIO_STEPS 1000

static bool is_beginning_of(struct ledger *ledger, const struct version *now,
                            const struct version *old)
{
    return now->size < old->size &&
           contents_match(ledger, old, now, now->size, ledger_full_effort(ledger));
}

/* A picture that is encoded anew gets another length, and so another header. */
static bool is_noise_behind_head(struct ledger *ledger, const struct version *now,
                                 const struct version *old)
{
    return now->size >= old->size && old->size > HEAD_BYTES &&
           contents_match(ledger, old, now, HEAD_BYTES, EFFORT_SHALLOW) &&
           contents_differ_widely(ledger, old, now, old->size, EFFORT_SHALLOW);
}

enum harm version_doubt(struct ledger *ledger, const struct tracked *file, struct version *old)
{
    const struct version now = version_now(ledger, file);
    const struct condition before = old->condition, after = file->condition;
    if (ledger_is_hurried(ledger) || after.kind != before.kind ||
        (after.kind != CONDITION_VALID && after.kind != CONDITION_PLAIN))
        return HARM_NONE;
    if (is_beginning_of(ledger, &now, old))
        return HARM_TRUNCATED;

    /* This cannot tell the damage from its repair, but restore never writes in place. */
    if (!file->unsettled || after.kind != CONDITION_VALID || after.is_text ||
        after.noise_percent <= NOISY_PERCENT)
        return HARM_NONE;
    if (is_noise_behind_head(ledger, &now, old))
        return HARM_SCRAMBLED;

    struct version older;
    if (!version_before_unseen_write(ledger, old, &older) ||
        !is_noise_behind_head(ledger, &now, &older))
        return HARM_NONE;
    *old = older;
    return HARM_SCRAMBLED;
}

/* What an attack may keep the same from file to file. */
enum measure {
    MEASURE_GROWTH, /* a footer, nothing, or what is cut off */
    MEASURE_SIZE,
    MEASURE_RATIO,
    MEASURES,
};

/* NULL where that measure says nothing. */
static char *measure_of(enum measure measure, uint64_t good_size, uint64_t size)
{
    if (measure == MEASURE_GROWTH)
        return g_strdup_printf("by %" PRIu64, size - good_size);
    if (size >= good_size || size == 0)
        return NULL;
    if (measure == MEASURE_SIZE)
        return g_strdup_printf("to %" PRIu64, size);
    return g_strdup_printf("ratio %.0f", (double)size / (double)good_size * RATIO_STEPS);
}

static bool is_of_late(const struct ledger *ledger, const struct loss *loss)
{
    return ledger->now.time_ms <= loss->since_ms + ATTACK_SPAN_MS;
}

static GHashTable *measure_attack(const struct ledger *ledger)
{
    GHashTable *measures = tally_new();
    for (size_t i = 0; i < ledger->losses->len; i++) {
        const struct loss *loss = loss_at(ledger->losses, i);
        if (!loss_is_harm(loss) || !loss->remains || loss->remains->hidden_harm ||
            !is_of_late(ledger, loss))
            continue;
        for (enum measure measure = 0; measure < MEASURES; measure++) {
            char *key = measure_of(measure, loss->good_size, loss->remains->size);
            if (key)
                tally(measures, key);
        }
    }
    return measures;
}

static bool is_borne_out(const struct tracked *file, GHashTable *measures)
{
    for (enum measure measure = 0; measure < MEASURES; measure++) {
        g_autofree char *key = measure_of(measure, file->doubt->good_size, file->size);
        if (key && GPOINTER_TO_SIZE(g_hash_table_lookup(measures, key)) >= WITNESSES)
            return true;
    }
    return false;
}

GPtrArray *ledger_confirmed_doubts(const struct ledger *ledger)
{
    GPtrArray *confirmed = g_ptr_array_new();
    g_autoptr(GHashTable) measures = NULL;
    GHashTableIter files;
    void *value;
    if (!ledger_harm_is_attack(ledger))
        return confirmed;
    g_hash_table_iter_init(&files, ledger->tracked);
    while (g_hash_table_iter_next(&files, NULL, &value)) {
        struct tracked *file = value;
        if (!file->doubt || !is_of_late(ledger, file->doubt))
            continue;
        measures = measures ?: measure_attack(ledger);
        if (is_borne_out(file, measures))
            g_ptr_array_add(confirmed, file);
    }
    return confirmed;
}
