/* SPDX-License-Identifier: BSD-3-Clause */
#include "volume/key_trail.h"

#include "crypto/key_table.h"
#include "crypto/secret.h"
#include "store/api/transfer.h"

#include <errno.h>
#include <string.h>

/* Each set costs key derivations. Honest ones arrive before a flood does, so they are tried. */
#define SETS_MAX 32U
#define VAIN_SETS_MAX 4U /* in search of a later slot with the same passphrase */

struct key_search {
    const struct key_trail *trail;
    const struct passphrase *passphrase;
    struct key_arrival witness;
    uint8_t tried[SETS_MAX][HASH_BYTES];
    unsigned tried_count, vain_count;

    bool proven;
    int error;
    struct slot_key *slot_key;
    struct key_finding *finding;
};

/* All the keys that a slot gets from a table or, with NULL, by itself. NULL if it gets none. */
static struct keyring *keys_through(const struct key_search *search, const struct slot_key *key,
                                    const struct key_table *table)
{
    struct keyring *first = NULL, *all = NULL;
    if ((table ? key_table_open(table, key, &first)
               : keyring_import(key->volume_id, &key->own, &first)) == 0)
        (void)key_links_follow(search->trail->links, first, &all);
    keyring_free(first);
    return all;
}

static bool made_witness(const struct key_search *search, const struct slot_key *key,
                         const struct key_table *table)
{
    struct keyring *keyring = keys_through(search, key, table);
    const bool made = keyring && snapshot_record_signed(&search->witness.record, keyring);
    keyring_free(keyring);
    return made;
}

static void take_slot(struct key_search *search, struct slot_key *key,
                      const struct keyslots *keyslots, int slot)
{
    secret_free(search->slot_key);
    search->slot_key = key;
    search->finding->opened = *keyslots;
    search->finding->slot = (unsigned)slot;
    search->finding->half = key->own.presented;
}

static bool is_new_set(struct key_search *search, const struct keyslots *keyslots)
{
    uint8_t *hash = search->tried[search->tried_count];
    hash_labelled("redoubt key slots", keyslots->slot, sizeof keyslots->slot, hash);
    for (unsigned i = 0; i < search->tried_count; i++)
        if (hash_equal(search->tried[i], hash))
            return false;
    search->tried_count++;
    return true;
}

static void try_arrival(struct key_search *search, size_t index)
{
    const struct key_trail *trail = search->trail;
    struct key_arrival arrival;
    if (search->proven || search->tried_count == SETS_MAX ||
        trail->get(trail->context, index, &arrival) != 0 || !is_new_set(search, &arrival.keyslots))
        return;
    struct slot_key *key;
    uint64_t memory_needed;
    const int slot = keyslots_open(&arrival.keyslots, trail->volume_id, search->passphrase, &key,
                                   &memory_needed);
    if (slot < 0) {
        if (search->error == -ENOKEY || slot == -ENOMEM) {
            search->error = slot;
            search->finding->memory_needed = memory_needed;
        }
        return;
    }
    /* An unproven key is better than none: the witness itself may be the forgery. */
    search->proven = !search->witness.has_record || made_witness(search, key, NULL) ||
                     made_witness(search, key, &search->witness.keyslots.table);
    if (search->proven || !search->slot_key)
        take_slot(search, key, &arrival.keyslots, slot);
    else
        secret_free(key);
}

static bool leads_back(const struct key_search *search, const struct keyring *later)
{
    return later && keyring_holds(later, keyring_current(search->finding->keyring));
}

/* Changing a passphrase to itself, for other costs, shuts its first slot out. */
static struct keyring *keys_through_later_slot(struct key_search *search,
                                               const struct keyslots *keyslots)
{
    struct keyslots others = *keyslots;
    const unsigned known =
        keyslots_find(&others, search->finding->opened.slot[search->finding->slot]);
    if (known < KEYSLOT_COUNT)
        keyslots_clear(&others, known);
    struct slot_key *key = NULL;
    uint64_t memory_needed;
    const int slot = search->vain_count == VAIN_SETS_MAX
                         ? -EKEYREJECTED
                         : keyslots_open(&others, search->trail->volume_id, search->passphrase,
                                         &key, &memory_needed);
    struct keyring *later = slot >= 0 ? keys_through(search, key, &keyslots->table) : NULL;
    if (leads_back(search, later)) {
        take_slot(search, key, keyslots, slot);
        return later;
    }
    search->vain_count += search->vain_count < VAIN_SETS_MAX;
    secret_free(key);
    keyring_free(later);
    return NULL;
}

/* Of several, the one that is kept is that of the witness. */
static void note_branch(struct key_search *search, struct keyring *branch)
{
    struct key_finding *finding = search->finding;
    const bool settled = finding->branch && search->witness.has_record &&
                         snapshot_record_signed(&search->witness.record, finding->branch);
    if (keyring_holds(finding->keyring, keyring_current(branch)) ||
        (settled && !keyring_holds(branch, keyring_current(finding->branch)))) {
        keyring_free(branch);
        return;
    }
    keyring_free(finding->branch);
    finding->branch = branch;
}

static int meet_table(struct key_search *search, const struct keyslots *keyslots)
{
    struct key_finding *finding = search->finding;
    struct key_table_info table;
    key_table_describe(&keyslots->table, &table);
    /* An epoch is only a name, which a sender can give to any key behind one that he knows. */
    if (keyring_find(finding->keyring, table.epoch) &&
        key_table_authentic(&keyslots->table, finding->keyring))
        return 0;
    struct keyring *later = keys_through(search, search->slot_key, &keyslots->table)
                                ?: keys_through_later_slot(search, keyslots);
    if (!leads_back(search, later)) {
        if (later)
            note_branch(search, later);
        return 0;
    }
    /* Whatever the links say, nothing that had arrived before them loses its trust. */
    struct keyring *joined;
    const int error = keyring_join(later, finding->keyring, finding->latest_ms, &joined);
    keyring_free(later);
    if (!error) {
        keyring_free(finding->keyring);
        finding->keyring = joined;
    }
    return error;
}

static int follow_rotations(struct key_search *search)
{
    const struct key_trail *trail = search->trail;
    struct key_finding *finding = search->finding;
    struct key_table last_met = {0};
    int error = 0;
    for (size_t i = 0; !error && i < trail->count; i++) {
        struct key_arrival arrival;
        if (trail->get(trail->context, i, &arrival) != 0)
            continue;
        if (memcmp(&arrival.keyslots.table, &last_met, sizeof last_met) != 0)
            error = meet_table(search, &arrival.keyslots);
        last_met = arrival.keyslots.table;
        if (arrival.has_record && arrival.record.wall_ms > finding->latest_ms &&
            snapshot_record_authentic(&arrival.record, finding->keyring))
            finding->latest_ms = arrival.record.wall_ms;
    }
    if (finding->branch && keyring_holds(finding->keyring, keyring_current(finding->branch))) {
        keyring_free(finding->branch);
        finding->branch = NULL;
    }
    return error;
}

int key_trail_follow(const struct key_trail *trail, size_t witness,
                     const struct passphrase *passphrase, struct key_finding *finding)
{
    *finding = (struct key_finding){.latest_ms = INT64_MIN};
    struct key_search search = {
        .trail = trail, .passphrase = passphrase, .error = -ENOKEY, .finding = finding};
    if (trail->get(trail->context, witness, &search.witness) != 0)
        search.witness.has_record = false;

    /* The witness's slots first: a later sender may have made the others slow to try. */
    try_arrival(&search, witness);
    try_arrival(&search, trail->count - 1);
    for (size_t i = 0; i < trail->count; i++)
        try_arrival(&search, i);
    if (!search.slot_key)
        return search.error;

    finding->keyring = keys_through(&search, search.slot_key, NULL);
    const int error = !finding->keyring     ? -ENOMEM
                      : trail->links->count ? follow_rotations(&search)
                                            : 0;
    secret_free(search.slot_key);
    return error;
}
