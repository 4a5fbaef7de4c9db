/* SPDX-License-Identifier: BSD-3-Clause */
/* Questions about a volume and its versions. */
#include "store/host.h"
#include "store/transaction.h"

#include <errno.h>

/* A version shows once it is durable. The volume's own head is there at all times. */
static bool is_listed(const struct volume *volume, const struct catalog_entry *entry)
{
    return entry->kind == VERSION_HEAD ||
           (entry->kind && entry->generation <= volume->super.generation);
}

static int describe(struct volume *volume, uint32_t slot, struct version_info *info)
{
    struct record record;
    const int error = catalog_get(&volume->catalog, slot, NULL, &record);
    if (error)
        return error;
    const struct head *head = head_find(volume, record.serial);
    const uint64_t *summary = record.root.summary;
    if (record.kind == VERSION_HEAD || record.kind == VERSION_CLONE)
        record.portable.size = volume->size;
    *info = (struct version_info){
        .id = {slot, record.serial},
        .parent = catalog_id(&volume->catalog, record.parent),
        .kind = record.kind,
        .children = volume->catalog.entries[slot].children,
        .record = record.portable,
        .notes = record.notes,
        .generation = record.generation,
        .arrived_ms = record.arrived_ms,
        .locked_until_ms = record.locked_until_ms,
        .changed_bytes = (head ? head->changed_blocks : record.changed_blocks) * BLOCK_BYTES,
        .mapped_bytes = summary[MAP_BLOCKS] * BLOCK_BYTES,
        .stored_bytes = summary[MAP_SECTORS] * SECTOR_BYTES,
        .map_bytes = summary[MAP_PAGES] * PAGE_BYTES,
        .ciphers = summary[MAP_CIPHERS],
    };
    memcpy(info->holds, record.holds, sizeof info->holds);
    return 0;
}

static int refuse_missing(enum version_kind kind, const char *name, struct problem *problem)
{
    if (kind == VERSION_HEAD)
        return problem_set(problem, -ENOENT,
                           "the volume is a replica, which has only snapshots; name one of them, "
                           "or use `redoubt promote`");
    if (kind == VERSION_INCOMING)
        return problem_set(problem, -ENOENT, "no snapshot is being received");
    const char *noun = kind == VERSION_CLONE ? "clone" : "snapshot";
    const char *fault = version_name_fault(name);
    if (fault)
        return problem_set(problem, -ENOENT, "there is no such %s: %s; see `redoubt %s list`", noun,
                           fault, noun);
    return problem_set(problem, -ENOENT, "there is no %s named '%s'; see `redoubt %s list`", noun,
                       name, noun);
}

int version_find(struct volume *volume, enum version_kind kind, const char *name,
                 struct version_info *info, struct problem *problem)
{
    const bool named = kind != VERSION_HEAD && kind != VERSION_INCOMING;
    uint32_t slot;
    volume_lock(volume);
    int error = catalog_find(&volume->catalog, kind, named ? name : NULL, NULL, &slot);
    if (!error)
        error = is_listed(volume, &volume->catalog.entries[slot]) ? describe(volume, slot, info)
                                                                  : -ENOENT;
    volume_unlock(volume);
    if (error == -ENOTUNIQ)
        return problem_set(problem, -ENOENT,
                           "several are named '%s', with accents that are encoded in different "
                           "ways; copy the name from the list",
                           name);
    return error == -ENOENT ? refuse_missing(kind, name, problem) : explain(problem, error);
}

int version_describe(struct volume *volume, struct version_id id, struct version_info *info)
{
    volume_lock(volume);
    const int error =
        catalog_entry(&volume->catalog, id) ? describe(volume, id.slot, info) : -ESTALE;
    volume_unlock(volume);
    return error;
}

static int describe_next(struct volume *volume, bool only_held, uint32_t *cursor,
                         struct version_info *info)
{
    const struct catalog *catalog = &volume->catalog;
    uint32_t slot = *cursor;
    volume_lock(volume);
    while (slot < catalog->slots && ((only_held && !catalog->entries[slot].held) ||
                                     !is_listed(volume, &catalog->entries[slot])))
        slot++;
    const int error = slot < catalog->slots ? describe(volume, slot++, info) : -ENOENT;
    volume_unlock(volume);
    *cursor = slot;
    return error;
}

int version_next(struct volume *volume, uint32_t *cursor, struct version_info *info)
{
    return describe_next(volume, false, cursor, info);
}

int version_next_held(struct volume *volume, uint32_t *cursor, struct version_info *info)
{
    return describe_next(volume, true, cursor, info);
}

static bool is_nearer_end(const struct catalog_entry *a, const struct catalog_entry *b, bool newest)
{
    const bool newer =
        a->generation == b->generation ? a->serial > b->serial : a->generation > b->generation;
    return newer == newest;
}

/* Nearest first. Slots are mostly in order of age, so starting at that end leaves little to sort.
 */
static size_t snapshots_at_end(struct volume *volume, bool newest, struct version_id *ids,
                               size_t most)
{
    const struct catalog *catalog = &volume->catalog;
    size_t count = 0;
    volume_lock(volume);
    for (uint32_t i = 0; i < catalog->slots; i++) {
        const uint32_t slot = newest ? catalog->slots - 1 - i : i;
        const struct catalog_entry *entry = &catalog->entries[slot];
        if (entry->kind != VERSION_SNAPSHOT || !is_listed(volume, entry))
            continue;
        size_t at = count;
        while (at > 0 && is_nearer_end(entry, &catalog->entries[ids[at - 1].slot], newest))
            at--;
        if (at == most)
            continue;
        count += count < most;
        memmove(ids + at + 1, ids + at, (count - 1 - at) * sizeof *ids);
        ids[at] = catalog_id(catalog, slot);
    }
    volume_unlock(volume);
    return count;
}

size_t snapshots_oldest(struct volume *volume, struct version_id *ids, size_t most)
{
    return snapshots_at_end(volume, false, ids, most);
}

size_t snapshots_newest(struct volume *volume, struct version_id *ids, size_t most)
{
    const size_t count = snapshots_at_end(volume, true, ids, most);
    for (size_t i = 0; i < count / 2; i++) {
        const struct version_id newer = ids[i];
        ids[i] = ids[count - 1 - i];
        ids[count - 1 - i] = newer;
    }
    return count;
}

int snapshot_authenticate(struct volume *volume, struct version_id snapshot,
                          struct problem *problem)
{
    struct record record;
    volume_lock(volume);
    const int error = snapshot_fetch_authentic(volume, snapshot, &record, problem);
    volume_unlock(volume);
    return error;
}

static void describe_space(const struct volume *volume, uint64_t host_bytes,
                           struct volume_status *status)
{
    const struct allocator *allocator = &volume->allocator;
    const struct geometry *geometry = &allocator->bitmap.geometry;
    const uint64_t unused = allocator->bitmap.free_pages + allocator_untaken(allocator);
    const uint64_t reserved = reserve_floor(volume, URGENCY_WRITE) + reserve_committed(volume);
    status->capacity = geometry->capacity;
    status->used_bytes = allocator->bitmap.used_pages * PAGE_BYTES;
    status->free_bytes = excess(unused, reserved) * PAGE_BYTES;
    status->room_bytes = host_room_for_writes(volume, host_bytes);
    status->reserved_bytes = min_u64(unused, reserved) * PAGE_BYTES;
    status->backing_bytes = group_start(geometry, allocator->bitmap.groups) * PAGE_BYTES;
    status->full = volume->full || status->room_bytes < CHUNK_BLOCKS * PAGE_BYTES;
    status->host_copies_on_write = host_copies_on_write(volume);
}

void volume_status(struct volume *volume, struct volume_status *status)
{
    const struct superblock *super = &volume->super;
    const uint32_t *counts = volume->catalog.counts;
    const uint64_t host_bytes = io_room(volume->io);
    volume_lock(volume);
    *status = (struct volume_status){
        .size = volume->size,
        .cipher = super->cipher,
        .compression = super->compression,
        .replica = super->replica,
        .has_key = volume->options.keyring != NULL,
        .writable = volume_changeable(volume) == 0,
        .unclean = !volume->journal.pending && !super->clean && !super->replica,
        .resealing = super->resealing,
        .created_wall_ms = super->created_wall_ms,
        .clock_ms = volume_clock(volume, NULL),
        .generation = super->generation,
        .snapshots = counts[VERSION_SNAPSHOT],
        .clones = counts[VERSION_CLONE],
        .deleting = counts[VERSION_HIDDEN],
        .failure = volume->failure,
        .damage_count = volume->reporter.damage_count,
        .bytes_read = volume->bytes_read,
        .bytes_written = volume->bytes_written,
        .flushes = volume->flushes,
        .checkpoints = volume->checkpoints,
        .scrubbed_wall_ms = super->scrubbed_wall_ms,
        .scrub_damage_count = super->scrub_damage_count,
    };
    memcpy(status->id, super->id, VOLUME_ID_BYTES);
    describe_space(volume, host_bytes, status);
    volume_unlock(volume);
}
