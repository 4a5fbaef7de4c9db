/* SPDX-License-Identifier: BSD-3-Clause */
#include "volume/promotion_keys.h"

#include "common/units.h"
#include "crypto/key_table.h"
#include "store/api/rotation.h"
#include "volume/describe.h"
#include "volume/replica_keys.h"
#include "volume/unlock.h"

#include <errno.h>
#include <string.h>

struct succession {
    struct volume *volume;
    const struct version_info *snapshot;
    struct key_finding finding;
    struct keyslots arrived, own; /* with the snapshot, and now */
    int64_t retired_ms;
    bool outdated; /* the links tell of a later key than the passphrase gets */
    struct promotion_keys *keys;
    struct problem *problem;
};

static int choose_branch(struct succession *succession, bool accepted)
{
    struct key_finding *finding = &succession->finding;
    if (finding->branch && !accepted)
        return problem_set(succession->problem, -EKEYREVOKED,
                           "the replica holds two lines of master keys. Either two copies of the "
                           "volume rotated separately, or someone whose key was removed has sent "
                           "one. If you trust '%s', give --accept-keys",
                           succession->snapshot->record.name);
    const struct snapshot_record *record = &succession->snapshot->record;
    const bool on_branch = finding->branch && !snapshot_record_signed(record, finding->keyring) &&
                           snapshot_record_signed(record, finding->branch);
    const int error = on_branch ? keyring_join(finding->branch, finding->keyring,
                                               finding->latest_ms, &succession->keys->keyring)
                                : keyring_copy(finding->keyring, 0, &succession->keys->keyring);
    return explain_rotating(error, succession->problem);
}

/* A removed holder who sends his old slots again takes the newer table away, but no link. */
static int check_for_later_key(struct succession *succession, bool accepted)
{
    const struct promotion_keys *keys = succession->keys;
    succession->outdated =
        key_links_retire(keys->primary.links, keyring_current(keys->keyring)->epoch);
    if (!succession->outdated || accepted)
        return 0;
    return problem_set(
        succession->problem, -EKEYREVOKED,
        "the replica knows of a later master key than this key gets. Give a newer key. "
        "If there is none, a sender has made or hidden a rotation: if you trust '%s', "
        "give --accept-keys",
        succession->snapshot->record.name);
}

/* A former primary went on with its key until it was demoted. */
static void vouch_for_own(struct succession *succession, const struct snapshot_record *record)
{
    struct keyring *keyring = succession->keys->keyring;
    if (snapshot_record_authentic(record, succession->finding.keyring) ||
        !snapshot_record_signed(record, keyring) || record->wall_ms > wall_clock_ms())
        return;
    keyring_prolong(keyring, record->epoch, record->wall_ms);
    succession->keys->outlasted++;
}

static int survey_snapshots(struct succession *succession)
{
    struct promotion_keys *keys = succession->keys;
    struct version_info info;
    int error;
    for (uint32_t cursor = 0; !(error = version_next(succession->volume, &cursor, &info));) {
        const bool own = info.notes.origin != ORIGIN_RECEIVED;
        const bool reached = keyring_find(keys->keyring, info.record.epoch) != NULL;
        if (info.kind != VERSION_SNAPSHOT)
            continue;
        if (own && !reached)
            return problem_set(succession->problem, -EKEYREJECTED,
                               "this key does not lead to the master key of '%s', which the volume "
                               "took as a primary, and promoting would lose it. Give a key from "
                               "before both, such as the recovery key, or promote a new replica",
                               info.record.name);
        keys->unreached += !reached;
        if (own)
            vouch_for_own(succession, &info.record);
        if (info.record.wall_ms > succession->retired_ms &&
            snapshot_record_authentic(&info.record, keys->keyring))
            succession->retired_ms = info.record.wall_ms;
    }
    for (unsigned i = 1; keyring_at(keys->keyring, i); i++)
        if (keyring_at(keys->keyring, i)->retired_ms > succession->retired_ms)
            succession->retired_ms = keyring_at(keys->keyring, i)->retired_ms;
    return explain_rotating(error == -ENOENT ? 0 : error, succession->problem);
}

static bool half_in(const struct keyslots *keyslots, const uint8_t slot[KEYSLOT_BYTES],
                    const struct keyring *keyring, struct slot_half *half)
{
    const unsigned index = keyslots_find(keyslots, slot);
    return index < KEYSLOT_COUNT && key_table_authentic(&keyslots->table, keyring) &&
           key_table_half(keyslots, index, half);
}

/* An intruder can have made the present table, and a removed holder that of an old snapshot. */
static bool has_trusted_half(const struct succession *succession, const uint8_t slot[KEYSLOT_BYTES],
                             struct slot_half *half)
{
    const struct keyring *keyring = succession->keys->keyring;
    if (!half_in(&succession->arrived, slot, keyring, half))
        return false;
    struct key_table_info table;
    struct slot_half present;
    key_table_describe(&succession->own.table, &table);
    return !keyring_current(keyring)->epoch ||
           (table.epoch == keyring_current(keyring)->epoch &&
            half_in(&succession->own, slot, keyring, &present) &&
            memcmp(half, &present, sizeof present) == 0);
}

/* The slot that was opened, and those that came with the snapshot and are still there. */
static int keep_slots(struct succession *succession)
{
    const struct keyring *keyring = succession->keys->keyring;
    struct keyslots *kept = &succession->keys->primary.keyslots;
    *kept = succession->finding.opened;
    int error = key_table_empty(&kept->table, keyring)
                    ?: key_table_update(kept, keyring, &succession->finding.half);
    for (unsigned i = 0; !error && i < KEYSLOT_COUNT; i++) {
        struct slot_half half;
        if (i == succession->finding.slot)
            continue;
        const bool trusted = has_trusted_half(succession, kept->slot[i], &half);
        if (succession->outdated ||
            keyslots_find(&succession->arrived, kept->slot[i]) == KEYSLOT_COUNT ||
            keyslots_find(&succession->own, kept->slot[i]) == KEYSLOT_COUNT ||
            (!trusted && keyring_current(keyring)->epoch))
            keyslots_clear(kept, i);
        else if (trusted)
            error = key_table_update(kept, keyring, &half);
    }
    succession->keys->slots_dropped =
        memcmp(kept->slot, succession->arrived.slot, sizeof kept->slot) != 0 ||
        memcmp(kept->slot, succession->own.slot, sizeof kept->slot) != 0;
    return error;
}

static int rotate(struct succession *succession, struct key_links *links)
{
    struct promotion_keys *keys = succession->keys;
    struct keyring *drawn = NULL, *next = NULL;
    const int error = keyring_generate_next(keys->keyring, &drawn)
                          ?: keyring_join(drawn, keys->keyring, succession->retired_ms, &next);
    keyring_free(drawn);
    if (error)
        return error;
    keyring_free(keys->keyring);
    keys->keyring = next;
    keys->rotated = true;
    return key_links_complete(links, next)
               ?: key_table_rotate(&keys->primary.keyslots, next, succession->retired_ms);
}

static int renew_master_key(struct succession *succession)
{
    struct promotion_keys *keys = succession->keys;
    struct key_links *links = keys->primary.links;
    const int error = key_links_sift(links, keys->keyring, keys->unreached ? KEY_LINKS_MAX / 2 : 0);
    keys->primary.keep_sets = keys->unreached > 0;
    struct key_table_info table;
    key_table_describe(&succession->own.table, &table);
    if (error || !(keyring_current(keys->keyring)->epoch || keys->slots_dropped ||
                   succession->outdated || table.rotation_owed))
        return error;
    return keyslots_in_state(&keys->primary.keyslots, KEYSLOT_LACKS_HALF)
               ? key_table_owe_rotation(&keys->primary.keyslots.table, keys->keyring)
               : rotate(succession, links);
}

int promotion_keys_make(struct volume *volume, const struct version_info *snapshot,
                        const struct passphrase *passphrase, bool accepted,
                        struct promotion_keys *keys, struct problem *problem)
{
    struct succession succession = {volume, snapshot, .retired_ms = wall_clock_ms(), .keys = keys,
                                    .problem = problem};
    volume_get_keyslots(volume, &succession.own);
    int error = replica_find_keys(volume, snapshot->id, passphrase, &succession.finding);
    if (error)
        explain_unlocking(error, passphrase, succession.finding.memory_needed, problem);
    if (!error && (error = snapshot_keyslots(volume, snapshot->id, &succession.arrived)))
        problem_set(problem, error, "cannot read the snapshot's key slots: %s", error_text(error));
    if (!error)
        error = explain_rotating(volume_get_key_links(volume, &keys->primary.links), problem) ?: choose_branch(&succession, accepted) ?: survey_snapshots(&succession) ?: check_for_later_key(&succession, accepted);
    if (!error)
        error = explain_rotating(keep_slots(&succession) ?: renew_master_key(&succession), problem);
    keyring_free(succession.finding.keyring);
    keyring_free(succession.finding.branch);
    return error;
}
