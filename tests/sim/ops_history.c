/* SPDX-License-Identifier: BSD-3-Clause */
/* What an admin does to the catalog: snapshots, locks, holds, rollback, clones and settings. */
#include "common/bytes.h"
#include "crypto/cipher.h"
#include "tests/sim/sim.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

void sim_new_name(struct site *site, char name[MODEL_NAME_BYTES])
{
    (void)snprintf(name, MODEL_NAME_BYTES, "v%u", ++site->sim->names_used);
}

static bool catalog_has_room(const struct site *site)
{
    return site->model.count < site->sim->versions_max;
}

static struct model_version *in_draft(struct model *draft, const struct model_version *version)
{
    return model_find(draft, version->kind, version->name);
}

static void draft_lock(struct site *site, struct model_version *snapshot, uint64_t lock_ms)
{
    snapshot->locked_until_ms = rig_status(&site->rig).clock_ms + lock_ms;
    snapshot->owed_until_ms = site->rig.elapsed_ms + lock_ms;
}

static uint64_t pick_lock(struct site *site)
{
    return dice_between(site_dice(site), 1, 10 * MINUTE_MS);
}

static void take_snapshot(struct site *site)
{
    struct model_version *head = site_pick(site, HEADS);
    if (!head || !catalog_has_room(site))
        return;
    char name[MODEL_NAME_BYTES];
    sim_new_name(site, name);
    struct snapshot_request request = {.name = name};
    struct model_version *snapshot = model_add(site_draft(site), VERSION_SNAPSHOT, name, head);
    if (dice_one_in(site_dice(site), 8)) {
        request.lock_ms = pick_lock(site);
        draft_lock(site, snapshot, request.lock_ms);
    }
    site_trace(site, "snapshot '%s' of '%s'", name, head->name);
    int result = snapshot_create(site->rig.volume, head->id, &request, NULL, &site->rig.problem);
    if (site_conclude(site, result, "snapshot")) {
        site_count(site, EVENT_SNAPSHOT);
        model_flush_version(&site->model, head);
    }
}

static void expect_refusal(struct site *site, int result, const char *call)
{
    if (result == 0)
        site_fail(site, "%s was not refused", call);
    if (result != -EPERM && result != -EBUSY)
        site_accept(site, result, call);
}

static void lock_snapshot(struct site *site)
{
    struct model_version *snapshot = site_pick(site, SNAPSHOTS);
    if (!snapshot)
        return;
    uint64_t lock_ms = pick_lock(site);
    struct model_version *locked = in_draft(site_draft(site), snapshot);
    draft_lock(site, locked, lock_ms);
    site_trace(site, "lock '%s' for %" PRIu64 " ms", snapshot->name, lock_ms);
    int result = snapshot_lock(site->rig.volume, snapshot->id, lock_ms, &site->rig.problem);
    if (locked->locked_until_ms < snapshot->locked_until_ms)
        expect_refusal(site, result, "shortening a lock");
    else
        site_conclude(site, result, "lock");
}

static void toggle_hold(struct site *site)
{
    struct model_version *snapshot = site_pick(site, SNAPSHOTS);
    if (!snapshot)
        return;
    unsigned holder = 1 + dice_one_in(site_dice(site), 8);
    unsigned bit = 1U << (holder - 1);
    bool held = !(snapshot->holders & bit);
    if (held && !dice_one_in(site_dice(site), 3))
        return;
    in_draft(site_draft(site), snapshot)->holders ^= bit;
    site_trace(site, "%s '%s'", held ? "hold" : "release", snapshot->name);
    site_conclude(site,
                  snapshot_hold(site->rig.volume, snapshot->id, holder, held, &site->rig.problem),
                  "hold");
}

static void set_notes(struct site *site)
{
    struct model_version *snapshot = site_pick(site, SNAPSHOTS);
    if (!snapshot)
        return;
    struct version_notes notes = {.verdict = ++in_draft(site_draft(site), snapshot)->verdict};
    site_trace(site, "notes for '%s'", snapshot->name);
    site_conclude(site,
                  snapshot_set_notes(site->rig.volume, snapshot->id, notes, &site->rig.problem),
                  "notes");
}

/* Whatever is full, deleting must work. */
static bool conclude_without_space(struct site *site, int result, const char *call)
{
    if (result == -ENOSPC)
        site_accept(site, result, call);
    return site_conclude(site, result, call);
}

bool sim_delete(struct site *site, const struct model_version *version)
{
    bool locked = rig_status(&site->rig).clock_ms < version->locked_until_ms;
    if (!locked && site->rig.elapsed_ms < version->owed_until_ms)
        site_fail(site, "the lock of '%s' has ended early", version->name);

    site->base_in_doubt = true;
    site_trace(site, "delete '%s'", version->name);
    struct model *draft = site_draft(site);
    model_remove(draft, in_draft(draft, version));
    int result = version_delete(site->rig.volume, version->id, &site->rig.problem);
    if (locked || version->holders != 0) {
        expect_refusal(site, result, "deleting a locked or held snapshot");
        site_count(site, EVENT_DELETE_REFUSED);
        return false;
    }
    site_count(site, EVENT_DELETE);
    return conclude_without_space(site, result, "delete");
}

static void delete_version(struct site *site)
{
    const struct model_version *version = site_pick(site, SNAPSHOTS | CLONES | BALLAST);
    if (version && dice_below(site_dice(site), site->sim->versions_max) <= site->model.count)
        sim_delete(site, version);
}

static void roll_back(struct site *site)
{
    const struct model_version *target = site_pick(site, SNAPSHOTS);
    const struct model_version *head = site_pick(site, 1U << VERSION_HEAD);
    if (!target || !head || !catalog_has_room(site))
        return;
    char name[MODEL_NAME_BYTES];
    sim_new_name(site, name);
    struct model *draft = site_draft(site);
    model_remove(draft, in_draft(draft, head));
    model_add(draft, VERSION_SNAPSHOT, name, head);
    model_add(draft, VERSION_HEAD, "head", target);
    model_grow(draft, max_u64(head->size, target->size));

    site_trace(site, "roll back to '%s', keeping '%s'", target->name, name);
    struct version_id old_head = head->id;
    const struct snapshot_request undo = {.name = name};
    int result = volume_rollback(site->rig.volume, target->id, &undo, &site->rig.problem);
    if (!site_conclude(site, result, "rollback"))
        return;
    site_count(site, EVENT_ROLLBACK);
    if (volume_write(site->rig.volume, old_head, "stale", 5, 0) == 0)
        site_fail(site, "the old head takes writes after a rollback");
}

static void make_clone(struct site *site)
{
    const struct model_version *origin = site_pick(site, SNAPSHOTS);
    if (!origin || site->model.replica || !catalog_has_room(site))
        return;
    char name[MODEL_NAME_BYTES];
    sim_new_name(site, name);
    struct model *draft = site_draft(site);
    model_add(draft, VERSION_CLONE, name, origin);
    model_grow(draft, max_u64(model_find(draft, VERSION_HEAD, NULL)->size, origin->size));
    site_trace(site, "clone '%s' from '%s'", name, origin->name);
    int result = clone_create(site->rig.volume, origin->id, name, NULL, &site->rig.problem);
    if (site_conclude(site, result, "clone"))
        site_count(site, EVENT_CLONE);
}

static void resize(struct site *site)
{
    struct dice *dice = site_dice(site);
    struct model *draft = site_draft(site);
    struct model_version *head = model_find(draft, VERSION_HEAD, NULL);
    uint64_t size = 0, capacity = 0;
    if (head && head->size < VOLUME_SIZE_MAX && dice_one_in(dice, 2)) {
        size = min_u64(VOLUME_SIZE_MAX, head->size + dice_between(dice, 1, 12) * SECTOR_BYTES);
        model_grow(draft, size);
    } else if (!disk_io(site->rig.disk)->fixed_size) {
        capacity = draft->capacity += dice_between(dice, 1, 40) * PAGE_BYTES;
    } else {
        return;
    }
    site_trace(site, "resize to %" PRIu64 ", capacity %" PRIu64, size, capacity);
    int result = volume_resize(site->rig.volume, size, capacity, &site->rig.problem);
    if (site_conclude(site, result, "resize"))
        site_count(site, EVENT_RESIZE);
}

static void change_encoding(struct site *site)
{
    static const char *const ciphers[] = {"aes-256-ocb", "aes-256-gcm", "chacha20-poly1305"};
    if (site->model.replica)
        return;
    struct dice *dice = site_dice(site);
    struct model *draft = site_draft(site);
    draft->cipher = cipher_by_name(DICE_PICK(dice, ciphers))->id;
    draft->compression = dice_one_in(dice, 2) ? COMPRESSION_LZ4 : COMPRESSION_NONE;
    bool reseal = !dice_one_in(dice, 3);
    site_trace(site, "cipher %u, compression %u, reseal %d", draft->cipher, draft->compression,
               reseal);
    int result = volume_set_encoding(site->rig.volume, draft->cipher, draft->compression, reseal,
                                     &site->rig.problem);
    if (site_conclude(site, result, "changing the encoding") && reseal)
        site_count(site, EVENT_RESEAL);
}

static void change_keyslots(struct site *site)
{
    if (site->model.replica)
        return;
    struct keyslots keyslots;
    volume_get_keyslots(site->rig.volume, &keyslots);
    struct model *draft = site_draft(site);
    draft->keyslots_stamp = draft->keyslots_stamp % 255 + 1;
    memset(keyslots.slot[0], draft->keyslots_stamp, KEYSLOT_BYTES);
    site_trace(site, "change the key slots");
    site_conclude(site, volume_set_keyslots(site->rig.volume, &keyslots, &site->rig.problem),
                  "changing the key slots");
}

const struct operation history_operations[] = {
    {take_snapshot, 14},  {delete_version, 14}, {roll_back, 5}, {make_clone, 3},
    {lock_snapshot, 1},   {toggle_hold, 2},     {set_notes, 1}, {resize, 1},
    {change_encoding, 2}, {change_keyslots, 1}, {NULL, 0},
};
