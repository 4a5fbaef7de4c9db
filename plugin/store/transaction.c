/* SPDX-License-Identifier: BSD-3-Clause */
#include "store/transaction.h"

#include "store/checkpoint.h"
#include "store/key_sets.h"

#include <errno.h>

/* No change touches more than three records, a head's aside, and one set of key slots. */
#define CHANGE_PAGES (3 * RECORD_CHANGE_PAGES + KEY_SET_CHANGE_PAGES)

int transaction_wait(struct volume *volume, enum urgency urgency, uint64_t pages)
{
    int error = volume_changeable(volume);
    while (!error) {
        if (checkpoint_finish(volume) != 0 && !volume->failure)
            return -ENOSPC;
        error = pages ? reserve_wait(volume, urgency, pages) : volume_changeable(volume);
        if (volume->checkpoint.phase == CHECKPOINT_IDLE)
            break;
    }
    if (error || urgency == URGENCY_ESSENTIAL)
        return error;
    /* A check adds a record for each head, and no other change more than one. */
    return catalog_reserve(&volume->catalog, volume->head_count + 1);
}

static int make(struct volume *volume, const struct transaction *transaction, void *argument,
                struct problem *problem)
{
    const uint64_t pages = transaction->superblock_only ? 0 : CHANGE_PAGES;
    const int waited = transaction_wait(volume, transaction->urgency, pages);
    /* A refusal says more than a lack of space does. */
    int error = transaction->check && (!waited || waited == -ENOSPC)
                    ? transaction->check(volume, argument, problem)
                    : 0;
    if (error || waited)
        return error ? error : explain(problem, waited);

    const uint64_t generation = open_generation(volume);
    error = transaction->apply(volume, argument);
    if (error)
        return explain(problem, volume_fail(volume, error, "changing the catalog"));
    error = checkpoint_through(volume, generation);
    if (error && !volume->failure)
        return problem_set(problem, error,
                           "the filesystem under the volume is full, so this change is not saved "
                           "yet; free space on the host. A running server then saves it; else "
                           "check whether it was made, and repeat it");
    return explain(problem, error);
}

int transaction_run(struct volume *volume, const struct transaction *transaction, void *argument,
                    struct problem *problem)
{
    volume_lock(volume);
    const int error = make(volume, transaction, argument, problem);
    volume_unlock(volume);
    return error;
}

int record_fetch(struct volume *volume, struct version_id id, enum version_kind kind,
                 struct record *record, struct problem *problem)
{
    assert(volume_is_locked(volume));
    const struct catalog_entry *entry = catalog_entry(&volume->catalog, id);
    if (!entry || entry->kind == VERSION_HIDDEN)
        return explain(problem, -ESTALE);
    if (entry->kind != kind)
        return problem_set(problem, -EINVAL, "that is not %s; see `redoubt snapshot list`",
                           kind == VERSION_SNAPSHOT ? "a snapshot" : "the right kind of version");
    return explain(problem, catalog_get(&volume->catalog, id.slot, NULL, record));
}

/* Gives the record a serial, the open generation and a slot. A head is also made writable. */
static int record_add(struct volume *volume, struct record *record, struct version_id *id)
{
    assert(volume_is_locked(volume));
    uint32_t slot;
    record->serial = volume->super.next_serial++;
    record->generation = open_generation(volume);
    int error = catalog_free_slot(&volume->catalog, &slot);
    if (!error)
        error = catalog_put(&volume->catalog, slot, record);
    if (error)
        return error;
    if (kind_is_head(record->kind))
        head_add(volume, slot, record);
    *id = (struct version_id){slot, record->serial};
    return 0;
}

int transaction_check_slots(const struct volume *volume, uint32_t needed, struct problem *problem)
{
    return explain(problem,
                   (uint64_t)catalog_count(&volume->catalog) + needed > VERSIONS_MAX ? -EMLINK : 0);
}

/* A replica takes a name that differs in spelling alone, since its source may hold both. */
static int find_rival(struct volume *volume, enum version_kind kind, const char *name)
{
    uint32_t slot;
    int error = catalog_find(&volume->catalog, kind, name, NULL, &slot);
    if (error == -ENOTUNIQ)
        return volume->super.replica ? -ENOENT : 0;
    if (error || !volume->super.replica)
        return error;
    struct record record;
    error = catalog_get(&volume->catalog, slot, NULL, &record);
    return error || strcmp(name, record.portable.name) == 0 ? error : -ENOENT;
}

int transaction_check_name(struct volume *volume, enum version_kind kind, const char *name,
                           struct problem *problem)
{
    const char *noun = kind == VERSION_CLONE ? "clone" : "snapshot";
    const char *fault = version_name_fault(name);
    if (fault)
        return problem_set(problem, -EINVAL, "%s; choose another name for the %s", fault, noun);
    const int error = find_rival(volume, kind, name);
    if (!error)
        return problem_set(problem, -EEXIST, "a %s named '%s' exists already; choose another name",
                           noun, name);
    return error == -ENOENT ? transaction_check_slots(volume, 2, problem) : explain(problem, error);
}

int snapshot_check_lock(uint64_t lock_ms, struct problem *problem)
{
    if (lock_ms <= LOCK_MS_MAX)
        return 0;
    return problem_set(problem, -EINVAL, "a lock lasts at most 100 years; give a shorter time");
}

int snapshot_check_request(struct volume *volume, const struct snapshot_request *request,
                           struct problem *problem)
{
    const int error = snapshot_check_lock(request->lock_ms, problem);
    return error ? error : transaction_check_name(volume, VERSION_SNAPSHOT, request->name, problem);
}

int snapshot_fetch_authentic(struct volume *volume, struct version_id id, struct record *record,
                             struct problem *problem)
{
    const int error = volume->options.keyring
                          ? record_fetch(volume, id, VERSION_SNAPSHOT, record, problem)
                          : explain(problem, -ENOKEY);
    if (error || snapshot_record_authentic(&record->portable, volume->options.keyring))
        return error;
    if (!keyring_find(volume->options.keyring, record->portable.epoch))
        return problem_set(problem, -EBADMSG,
                           "the snapshot '%s' was made under a master key that this key does not "
                           "lead to; give a newer key, or load the key again if the snapshot has "
                           "just arrived. If none does, do not trust it",
                           record->portable.name);
    if (snapshot_record_signed(&record->portable, volume->options.keyring))
        return problem_set(problem, -EBADMSG,
                           "the snapshot '%s' was made under a master key after that had been "
                           "retired, perhaps by someone whose key was removed; do not trust it, "
                           "and use another",
                           record->portable.name);
    return problem_set(problem, -EBADMSG,
                       "the snapshot '%s' was not made with this volume's key, or was edited "
                       "since; do not trust it, and use an earlier one",
                       record->portable.name);
}

void snapshot_arrive(struct volume *volume, const struct snapshot_request *request,
                     struct record *record)
{
    record->kind = VERSION_SNAPSHOT;
    record->notes = request->notes;
    record->arrived_ms = volume_clock(volume, NULL);
    record->locked_until_ms = request->lock_ms ? record->arrived_ms + request->lock_ms : 0;
    record->changed_since = record->cursor = 0;
}

static int describe_snapshot(struct volume *volume, const struct snapshot_request *request,
                             struct record *record)
{
    struct snapshot_record *portable = &record->portable;
    struct moment now;
    volume_clock(volume, &now);
    snapshot_arrive(volume, request, record);
    *portable = (struct snapshot_record){
        .wall_ms = now.wall_ms,
        .size = volume->size,
        .cipher = volume->super.cipher,
        .compression = volume->super.compression,
        .epoch = keyring_current(volume->options.keyring)->epoch,
    };
    memcpy(portable->name, request->name, strlen(request->name));
    memcpy(portable->digest, record->root.digest, HASH_BYTES);
    const int error = random_bytes(portable->id, SNAPSHOT_ID_BYTES);
    return error ? error : snapshot_record_mac(portable, volume->options.keyring, portable->mac);
}

int head_snapshot(struct volume *volume, struct head *head, const struct snapshot_request *request,
                  struct version_id *made)
{
    struct record own;
    int error = head_finalize(volume, head, &own);
    if (error)
        return error;
    struct record snapshot = own;
    snapshot.kind = VERSION_HIDDEN;
    if (request)
        error = describe_snapshot(volume, request, &snapshot);
    if (!error)
        error = record_add(volume, &snapshot, made);
    if (error)
        return error;
    if (request) {
        own.changed_blocks = head->changed_blocks = 0;
        own.changed_since = head->changed_since = open_generation(volume);
    } else {
        volume->may_reap = true;
    }
    own.parent = made->slot;
    return catalog_put(&volume->catalog, head->id.slot, &own);
}

int head_start(struct volume *volume, uint32_t parent, struct record *record, struct version_id *id)
{
    struct record base = {0};
    const int error = parent == SLOT_NONE ? 0 : catalog_get(&volume->catalog, parent, NULL, &base);
    if (error)
        return error;
    struct moment now;
    record->parent = parent;
    record->root = base.root;
    record->changed_since = base.generation;
    record->arrived_ms = volume_clock(volume, &now);
    if (record->kind != VERSION_INCOMING)
        record->portable.wall_ms = now.wall_ms;
    return record_add(volume, record, id);
}

int head_end(struct volume *volume, struct head *head, struct record *record)
{
    const int error = head_finalize(volume, head, record);
    if (error)
        return error;
    record->generation = open_generation(volume);
    head_remove(volume, head);
    return 0;
}

int head_retire(struct volume *volume, const struct snapshot_request *request)
{
    struct catalog *catalog = &volume->catalog;
    struct record record;
    uint32_t slot;
    int error = catalog_find(catalog, VERSION_HEAD, NULL, NULL, &slot);
    if (!error)
        error = head_end(volume, head_find(volume, catalog->entries[slot].serial), &record);
    if (!error)
        error = describe_snapshot(volume, request, &record);
    if (error)
        return error;
    record.serial = volume->super.next_serial++; /* so that the head's id names nothing any more */
    volume->reseal_cursor = 0;
    return catalog_put(catalog, slot, &record);
}
