/* SPDX-License-Identifier: BSD-3-Clause */
#include "volume/replica_keys.h"

#include "store/api/rotation.h"
#include "store/api/transfer.h"
#include "volume/lineage.h"

#include <stdlib.h>
#include <string.h>

struct arrivals {
    struct volume *volume;
    struct lineage lineage; /* with the snapshots first, by age */
    size_t snapshots;
};

static int get_arrival(void *context, size_t index, struct key_arrival *arrival)
{
    const struct arrivals *arrivals = context;
    arrival->has_record = index < arrivals->snapshots;
    if (!arrival->has_record) {
        volume_get_keyslots(arrivals->volume, &arrival->keyslots);
        return 0;
    }
    struct version_info info;
    const int error =
        version_describe(arrivals->volume, arrivals->lineage.versions[index].id, &info);
    if (error)
        return error;
    arrival->record = info.record;
    /* Without its slots it can still vouch for a key from others. */
    if (snapshot_keyslots(arrivals->volume, info.id, &arrival->keyslots) != 0)
        arrival->keyslots = (struct keyslots){0};
    return 0;
}

static int by_snapshot_age(const void *left, const void *right)
{
    const struct relative *a = left, *b = right;
    uint64_t age_a = a->kind == VERSION_SNAPSHOT ? a->generation : UINT64_MAX;
    uint64_t age_b = b->kind == VERSION_SNAPSHOT ? b->generation : UINT64_MAX;
    return (age_a > age_b) - (age_a < age_b);
}

/* Returns the place of `snapshot`, or 0. */
static size_t sort_arrivals(struct arrivals *arrivals, struct version_id snapshot)
{
    struct lineage *lineage = &arrivals->lineage;
    size_t place = 0;
    if (lineage->count)
        qsort(lineage->versions, lineage->count, sizeof *lineage->versions, by_snapshot_age);
    for (size_t i = 0; i < lineage->count && lineage->versions[i].kind == VERSION_SNAPSHOT; i++) {
        arrivals->snapshots++;
        if (lineage->versions[i].id.serial == snapshot.serial)
            place = i;
    }
    return place;
}

int replica_find_keys(struct volume *volume, struct version_id snapshot,
                      const struct passphrase *passphrase, struct key_finding *finding)
{
    struct arrivals arrivals = {.volume = volume};
    struct key_links *links = NULL;
    *finding = (struct key_finding){0};
    int error = lineage_load(volume, &arrivals.lineage) ?: volume_get_key_links(volume, &links);
    if (!error) {
        struct volume_status status;
        volume_status(volume, &status);
        const size_t witness = sort_arrivals(&arrivals, snapshot);
        const struct key_trail trail = {status.id, links, arrivals.snapshots + 1, get_arrival,
                                        &arrivals};
        error = key_trail_follow(&trail, witness, passphrase, finding);
    }
    lineage_free(&arrivals.lineage);
    free(links);
    return error;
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
        unsigned place = keyslots_find(keyslots, unused);
        if (place < KEYSLOT_COUNT && keyslots_find(keyslots, own.slot[i]) == KEYSLOT_COUNT)
            memcpy(keyslots->slot[place], own.slot[i], KEYSLOT_BYTES);
    }
    return 0;
}
