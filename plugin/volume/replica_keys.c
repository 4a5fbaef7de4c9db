/* SPDX-License-Identifier: BSD-3-Clause */
#include "volume/replica_keys.h"

#include "common/bytes.h"
#include "store/api/transfer.h"
#include "volume/lineage.h"

#include <errno.h>
#include <stdlib.h>

/* Each set costs key derivations. Honest ones arrive before a flood does, so they are tried. */
#define SETS_MAX 32U

struct search {
    const struct passphrase *passphrase;
    uint8_t volume_id[VOLUME_ID_BYTES];
    const struct snapshot_record *witness; /* NULL where any key will do */
    uint8_t tried[SETS_MAX][HASH_BYTES];
    unsigned tried_count;

    bool proven;
    int result;
    struct keyring *keyring;
    struct keyslots opened;
    uint64_t memory_needed;
};

static bool is_new_set(struct search *search, const struct keyslots *keyslots)
{
    uint8_t *hash = search->tried[search->tried_count];
    hash_labelled("redoubt key slots", keyslots, sizeof *keyslots, hash);
    for (unsigned i = 0; i < search->tried_count; i++)
        if (hash_equal(search->tried[i], hash))
            return false;
    search->tried_count++;
    return true;
}

static bool is_over(const struct search *search)
{
    return search->proven || search->tried_count == SETS_MAX;
}

static void try_set(struct search *search, const struct keyslots *keyslots)
{
    if (is_over(search) || !is_new_set(search, keyslots))
        return;
    struct keyring *keyring = NULL;
    int slot = keyslots_unlock(keyslots, search->volume_id, search->passphrase, &keyring,
                               &search->memory_needed);
    if (slot < 0) {
        if (search->result == -ENOKEY || (search->result < 0 && slot == -ENOMEM))
            search->result = slot;
        return;
    }

    /* An unproven key is better than none: the witness itself may be the forgery. */
    search->proven = !search->witness || snapshot_record_authentic(search->witness, keyring);
    if (search->keyring && !search->proven) {
        keyring_free(keyring);
        return;
    }
    keyring_free(search->keyring);
    search->keyring = keyring;
    search->opened = *keyslots;
    search->result = slot;
}

static void try_snapshot(struct search *search, struct volume *volume, struct version_id snapshot)
{
    struct keyslots keyslots;
    if (!is_over(search) && snapshot_keyslots(volume, snapshot, &keyslots) == 0)
        try_set(search, &keyslots);
}

static int by_snapshot_age(const void *left, const void *right)
{
    const struct relative *a = left, *b = right;
    uint64_t age_a = a->kind == VERSION_SNAPSHOT ? a->generation : UINT64_MAX;
    uint64_t age_b = b->kind == VERSION_SNAPSHOT ? b->generation : UINT64_MAX;
    return (age_a > age_b) - (age_a < age_b);
}

int replica_unlock_for(struct volume *volume, struct version_id snapshot,
                       const struct passphrase *passphrase, struct keyring **keyring,
                       struct keyslots *opened, uint64_t *memory_needed)
{
    struct lineage lineage = {0};
    int error = lineage_load(volume, &lineage);
    if (error)
        return error;
    if (lineage.count)
        qsort(lineage.versions, lineage.count, sizeof *lineage.versions, by_snapshot_age);
    if (!snapshot.serial && lineage.count && lineage.versions[0].kind == VERSION_SNAPSHOT)
        snapshot = lineage.versions[0].id;

    struct search search = {.passphrase = passphrase, .result = -ENOKEY};
    struct volume_status status;
    volume_status(volume, &status);
    memcpy(search.volume_id, status.id, VOLUME_ID_BYTES);
    struct version_info witness;
    if (snapshot.serial && version_describe(volume, snapshot, &witness) == 0)
        search.witness = &witness.record;

    struct keyslots own;
    volume_get_keyslots(volume, &own);
    /* The witness's slots first: a later sender may have made the others slow to try. */
    if (search.witness)
        try_snapshot(&search, volume, snapshot);
    try_set(&search, &own);
    for (uint32_t i = 0; i < lineage.count && lineage.versions[i].kind == VERSION_SNAPSHOT; i++)
        try_snapshot(&search, volume, lineage.versions[i].id);
    lineage_free(&lineage);

    *keyring = search.keyring;
    if (opened)
        *opened = search.opened;
    if (memory_needed)
        *memory_needed = search.memory_needed;
    return search.result;
}

int replica_unlock(struct volume *volume, const struct passphrase *passphrase,
                   struct keyring **keyring, struct keyslots *opened, uint64_t *memory_needed)
{
    return replica_unlock_for(volume, (struct version_id){0}, passphrase, keyring, opened,
                              memory_needed);
}

/* The index of the first slot with these contents, or KEYSLOT_COUNT. */
static unsigned find_slot(const struct keyslots *keyslots, const uint8_t slot[KEYSLOT_BYTES])
{
    unsigned index = 0;
    while (index < KEYSLOT_COUNT && memcmp(keyslots->slot[index], slot, KEYSLOT_BYTES) != 0)
        index++;
    return index;
}

int replica_slots_to_send(struct volume *volume, struct version_id snapshot,
                          struct keyslots *keyslots)
{
    static const uint8_t unused[KEYSLOT_BYTES];
    int error = snapshot_keyslots(volume, snapshot, keyslots);
    if (error)
        return error;
    struct keyslots own;
    volume_get_keyslots(volume, &own);
    for (unsigned i = 0; i < KEYSLOT_COUNT; i++) {
        unsigned place = find_slot(keyslots, unused);
        if (place < KEYSLOT_COUNT && find_slot(keyslots, own.slot[i]) == KEYSLOT_COUNT)
            memcpy(keyslots->slot[place], own.slot[i], KEYSLOT_BYTES);
    }
    return 0;
}

int replica_slots_to_keep(struct volume *volume, struct version_id snapshot, unsigned opened_slot,
                          struct keyslots *keyslots, bool *dropped)
{
    struct keyslots arrived, own;
    int error = snapshot_keyslots(volume, snapshot, &arrived);
    if (error)
        return error;
    volume_get_keyslots(volume, &own);
    for (unsigned i = 0; i < KEYSLOT_COUNT; i++)
        if (i != opened_slot && (find_slot(&arrived, keyslots->slot[i]) == KEYSLOT_COUNT ||
                                 find_slot(&own, keyslots->slot[i]) == KEYSLOT_COUNT))
            keyslots_clear(keyslots, i);
    *dropped =
        memcmp(keyslots, &arrived, sizeof arrived) != 0 || memcmp(keyslots, &own, sizeof own) != 0;
    return 0;
}
