/* SPDX-License-Identifier: BSD-3-Clause */
/* A volume as a replica: receiving snapshots, and changing between replica and primary. */
#include "crypto/key_table.h"
#include "store/checkpoint.h"
#include "store/discard.h"
#include "store/key_sets.h"
#include "store/lost.h"
#include "store/transaction.h"
#include "store/write.h"

#include <errno.h>

struct incoming_job {
    struct version_id id;
    const struct snapshot_record *portable;
    const struct keyslots *keyslots;
    const struct snapshot_request *request;
    struct record record;
    const struct primary_keys *keys;
    struct version_id made;
};

static int require_replica(const struct volume *volume, struct problem *problem)
{
    if (volume->super.replica)
        return 0;
    return problem_set(
        problem, -EROFS,
        "the volume is a primary, not a replica; to make it one, use `redoubt demote`");
}

static int keyslots_of(struct volume *volume, struct version_id snapshot, struct keyslots *keyslots)
{
    const uint32_t places[] = {snapshot.slot, DEMOTED_KEYSLOTS};
    if (!catalog_entry(&volume->catalog, snapshot))
        return -ESTALE;
    for (size_t i = 0; volume->super.replica && i < 2; i++) {
        const int error = key_sets_get(&volume->catalog, places[i], keyslots);
        if (error || !all_zero(keyslots, sizeof *keyslots))
            return error;
    }
    *keyslots = volume->super.keyslots;
    return 0;
}

int snapshot_keyslots(struct volume *volume, struct version_id snapshot, struct keyslots *keyslots)
{
    volume_lock(volume);
    const int error = keyslots_of(volume, snapshot, keyslots);
    volume_unlock(volume);
    return error;
}

static int check_new_snapshot(struct volume *volume, const struct snapshot_record *portable,
                              struct problem *problem)
{
    uint8_t stored[SNAPSHOT_RECORD_BYTES];
    struct snapshot_record decoded;
    uint32_t slot;
    snapshot_record_encode(portable, stored);
    if (!snapshot_record_decode(stored, &decoded))
        return problem_set(problem, -EBADMSG, "the snapshot's record is malformed; send it again");
    if (volume->catalog.counts[VERSION_SNAPSHOT] >= SNAPSHOTS_MAX)
        return explain(problem, -EMLINK);
    const int error = catalog_find(&volume->catalog, VERSION_SNAPSHOT, NULL, portable->id, &slot);
    if (!error)
        return problem_set(problem, -EEXIST, "the replica has the snapshot '%s' already",
                           portable->name);
    if (error != -ENOENT)
        return explain(problem, error);
    return transaction_check_name(volume, VERSION_SNAPSHOT, portable->name, problem);
}

static int check_begin(struct volume *volume, void *argument, struct problem *problem)
{
    struct incoming_job *job = argument;
    int error = require_replica(volume, problem);
    if (!error && volume->catalog.counts[VERSION_INCOMING] > 0)
        error = problem_set(problem, -EBUSY,
                            "another snapshot is being received; wait for it, or resume it");
    if (!error && job->id.serial)
        error = record_fetch(volume, job->id, VERSION_SNAPSHOT, &job->record, problem);
    return error ? error : check_new_snapshot(volume, job->portable, problem);
}

static int apply_begin(struct volume *volume, void *argument)
{
    struct incoming_job *job = argument;
    struct record record = {.kind = VERSION_INCOMING, .portable = *job->portable};
    return head_start(volume, job->id.serial ? job->id.slot : SLOT_NONE, &record, &job->made);
}

int incoming_begin(struct volume *volume, struct version_id base,
                   const struct snapshot_record *record, struct version_id *incoming,
                   struct problem *problem)
{
    static const struct transaction transaction = {URGENCY_TRIM, false, check_begin, apply_begin};
    struct incoming_job job = {.id = base, .portable = record};
    const int error = transaction_run(volume, &transaction, &job, problem);
    if (!error)
        *incoming = job.made;
    return error;
}

/* Gives its size in blocks and its cursor, after moving that up to `advance_to`. */
static int touch_incoming(struct volume *volume, struct version_id incoming, uint64_t advance_to,
                          uint64_t *blocks, uint64_t *cursor)
{
    struct view view;
    volume_lock(volume);
    struct head *head = volume->super.replica ? head_find(volume, incoming.serial) : NULL;
    const int error = head ? version_view(volume, incoming, NULL, &view) : -ESTALE;
    if (!error) {
        head->unsaved |= advance_to > head->cursor;
        *cursor = head->cursor = max_u64(head->cursor, advance_to);
        *blocks = divide_up(view.size, BLOCK_BYTES);
    }
    volume_unlock(volume);
    return error;
}

int incoming_cursor(struct volume *volume, struct version_id incoming, uint64_t *block)
{
    uint64_t blocks;
    return touch_incoming(volume, incoming, 0, &blocks, block);
}

static int take_sealed(const struct chunk *chunk, uint64_t blocks, const struct seal *seals,
                       const uint8_t *data)
{
    for (unsigned i = 0; i < chunk->count; i++) {
        const struct seal *seal = &seals[i];
        if (!seal_is_valid(seal) ||
            (!seal_is_hole(seal) &&
             (chunk->block + i >= blocks ||
              (data && hash_checksum(data, seal->length) != seal->checksum))))
            return -EBADMSG;
        chunk->workspace->pointers[i] = (struct pointer){.seal = *seal};
        chunk->workspace->source[i] = data ? data : lost_block_filler(seal);
        data = data ? data + seal->length : NULL;
    }
    return 0;
}

/* Before the damage is stored, so that no checkpoint has it without the count. */
static void count_damage(struct volume *volume, unsigned places)
{
    volume_lock(volume);
    volume->super.scrub_damage_count += places;
    volume_unlock(volume);
}

static int store_sealed(struct volume *volume, struct chunk chunk, uint64_t blocks,
                        const struct seal *seals, const void *data)
{
    int error = workspace_take(&volume->workspaces, &chunk.workspace);
    if (error)
        return error;
    error = take_sealed(&chunk, blocks, seals, data);
    if (!error && !data)
        count_damage(volume, chunk.count);
    if (!error)
        error = chunk_store(volume, &chunk, STORE_SEALED);
    workspace_return(&volume->workspaces, chunk.workspace);
    return error;
}

static bool has_block(struct volume *volume, struct version_id incoming, uint64_t block,
                      const struct seal *seal)
{
    struct leaf_pair leaf;
    uint64_t next = block;
    return volume_next_difference(volume, (struct version_id){0}, incoming, &next, &leaf) == 1 &&
           leaf.first_block <= block && seal_equal(&leaf.new[block - leaf.first_block].seal, seal);
}

/* A sender that has lost its base's leaf names blocks too that came with the base, and are sound.
 */
static int store_lost(struct volume *volume, struct chunk chunk, uint64_t blocks,
                      const struct seal *seals)
{
    int error = 0;
    for (unsigned i = 0; !error && i < chunk.count; i++)
        if (!has_block(volume, chunk.version, chunk.block + i, &seals[i]))
            error = store_sealed(volume, (struct chunk){chunk.version, chunk.block + i, 1, NULL},
                                 blocks, &seals[i], NULL);
    return error;
}

int incoming_put(struct volume *volume, struct version_id incoming, uint64_t block, unsigned count,
                 const struct seal *seals, const void *data)
{
    if (count == 0 || count > SEALED_BLOCKS_MAX || block > VOLUME_BLOCKS_MAX - count)
        return -EINVAL;
    const struct chunk chunk = {incoming, block, count, NULL};
    uint64_t blocks;
    uint64_t cursor;
    int error = touch_incoming(volume, incoming, 0, &blocks, &cursor);
    if (!error)
        error = data ? store_sealed(volume, chunk, blocks, seals, data)
                     : store_lost(volume, chunk, blocks, seals);
    return error ? error : touch_incoming(volume, incoming, block + count, &blocks, &cursor);
}

int incoming_put_holes(struct volume *volume, struct version_id incoming, uint64_t block,
                       uint64_t count)
{
    if (count > VOLUME_BLOCKS_MAX || block > VOLUME_BLOCKS_MAX - count)
        return -EINVAL;
    uint64_t blocks;
    uint64_t cursor;
    int error = touch_incoming(volume, incoming, 0, &blocks, &cursor);
    if (!error)
        error = blocks_discard(volume, incoming, block, count);
    return error ? error : touch_incoming(volume, incoming, block + count, &blocks, &cursor);
}

static int install_lost_part(struct volume *volume, struct version_id incoming,
                             const struct map_part *part)
{
    struct head *head;
    struct ref ref;
    int error = write_admit(volume, incoming, URGENCY_WRITE, map_change_pages(0, 1), 0)
                    ?: head_for_writing(volume, incoming, &head)
                    ?: lost_ref(part, open_generation(volume), &ref);
    if (error)
        return error;
    error = lost_place_node(volume, part->level, &ref)
                ?: head_replace(volume, head, place_of_part(part), &ref);
    if (error)
        allocator_free_node(&volume->allocator, &ref);
    checkpoint_request_if_due(volume);
    return error;
}

static bool has_part(struct volume *volume, struct version_id incoming, const struct map_part *part)
{
    struct map_part held;
    return volume_map_part(volume, incoming, part->level, part->first_block, &held) == 0 &&
           held.level == part->level && hash_equal(held.digest, part->digest);
}

int incoming_put_lost_part(struct volume *volume, struct version_id incoming,
                           const struct map_part *part)
{
    uint64_t blocks;
    uint64_t cursor;
    int error = touch_incoming(volume, incoming, 0, &blocks, &cursor);
    if (error)
        return error;
    if (!map_part_is_placed(part) || part->first_block >= blocks ||
        all_zero(part->digest, HASH_BYTES))
        return -EINVAL;
    if (!has_part(volume, incoming, part)) {
        count_damage(volume, 1);
        volume_lock(volume);
        error = install_lost_part(volume, incoming, part);
        volume_unlock(volume);
    }
    const uint64_t end = part->first_block + map_part_blocks(part->level);
    return error ? error : touch_incoming(volume, incoming, end, &blocks, &cursor);
}

/* 1 if the map holds anything from `block` on. A lost node that starts before it may be fine. */
static int holds_data_from(struct volume *volume, const struct tree *map, uint64_t block)
{
    struct tree_search search = {
        .wanted = link_holds_anything, .leaf = block / LEAF_BLOCKS, .end = UINT64_MAX};
    int result;
    while ((result = tree_seek(&volume->cache, map, &search, NULL)) != 0) {
        if (result == -EBADMSG && search.failed.first_leaf * LEAF_BLOCKS < block) {
            search.leaf = place_end(search.failed);
            continue;
        }
        if (result < 0)
            return result;
        for (uint64_t at = max_u64(block, search.leaf * LEAF_BLOCKS);
             at < (search.leaf + 1) * LEAF_BLOCKS; at++)
            if (leaf_cipher(search.page, at))
                return 1;
        search.leaf++;
    }
    return 0;
}

static int check_finish(struct volume *volume, void *argument, struct problem *problem)
{
    struct incoming_job *job = argument;
    const struct snapshot_record *portable = &job->record.portable;
    int error = snapshot_check_lock(job->request->lock_ms, problem);
    if (!error)
        error = record_fetch(volume, job->id, VERSION_INCOMING, &job->record, problem);
    if (error)
        return error;
    const struct tree *map = &head_find(volume, job->id.serial)->map;
    if (!map->root.dirty && memcmp(map->root.ref.digest, portable->digest, HASH_BYTES) == 0 &&
        holds_data_from(volume, map, divide_up(portable->size, BLOCK_BYTES)) == 0)
        return 0;
    return problem_set(problem, -EBADMSG,
                       "what arrived is not the snapshot '%s': the stream was edited, or the base "
                       "differs; send it again",
                       portable->name);
}

static int apply_finish(struct volume *volume, void *argument)
{
    struct incoming_job *job = argument;
    struct superblock *super = &volume->super;
    int error = head_end(volume, head_find(volume, job->id.serial), &job->record);
    if (error)
        return error;
    snapshot_arrive(volume, job->request, &job->record);
    super->keyslots = *job->keyslots;
    super->size = job->record.portable.size;
    super->cipher = job->record.portable.cipher;
    super->compression = job->record.portable.compression;
    error = catalog_put(&volume->catalog, job->id.slot, &job->record);
    return error ? error : key_sets_put(&volume->catalog, job->id.slot, job->keyslots);
}

int incoming_finish(struct volume *volume, struct version_id incoming,
                    const struct keyslots *keyslots, const struct snapshot_request *request,
                    struct problem *problem)
{
    static const struct transaction transaction = {URGENCY_TRIM, false, check_finish, apply_finish};
    struct incoming_job job = {.id = incoming, .keyslots = keyslots, .request = request};
    /* The digest is only known once the map is finalized. */
    const int error = volume_checkpoint(volume, problem);
    return error ? error : transaction_run(volume, &transaction, &job, problem);
}

static bool hands_out_own_key(const struct volume *volume, const struct key_table *table)
{
    struct key_table_info info;
    key_table_describe(table, &info);
    return info.epoch == keyring_current(volume->options.keyring)->epoch &&
           key_table_authentic(table, volume->options.keyring);
}

static int check_promote(struct volume *volume, void *argument, struct problem *problem)
{
    struct incoming_job *job = argument;
    if (!volume->super.replica)
        return problem_set(problem, -EINVAL,
                           "the volume is a primary already; to return to a snapshot, use "
                           "`redoubt rollback`");
    int error = snapshot_fetch_authentic(volume, job->id, &job->record, problem);
    if (!error && !hands_out_own_key(volume, &job->keys->keyslots.table))
        error = problem_set(problem, -EAGAIN, "another key was loaded meanwhile; try again");
    if (!error && job->keys->links->count)
        error = explain(problem, reserve_check(volume, URGENCY_ROLLBACK,
                                               key_sets_link_pages(job->keys->links, 0)));
    return error ? error : transaction_check_slots(volume, 1, problem);
}

static int apply_promote(struct volume *volume, void *argument)
{
    struct incoming_job *job = argument;
    struct superblock *super = &volume->super;
    if (volume->head_count > 0) {
        const uint32_t slot = volume->heads[0].id.slot;
        struct record incoming;
        int error = head_end(volume, &volume->heads[0], &incoming);
        incoming.kind = VERSION_HIDDEN;
        if (!error)
            error = catalog_put(&volume->catalog, slot, &incoming);
        if (error)
            return error;
        volume->may_reap = true;
    }
    const int error = (job->keys->keep_sets ? 0 : catalog_drop_key_sets(&volume->catalog))
                          ?: key_sets_put_links(&volume->catalog, job->keys->links);
    if (error)
        return error;
    super->keyslots = job->keys->keyslots;
    super->key_link_count = job->keys->links->count;
    super->replica = super->resealing = false;
    volume->cache.mark_key = volume->options.keyring;
    super->size = volume->size = job->record.portable.size;
    super->cipher = job->record.portable.cipher;
    super->compression = job->record.portable.compression;
    super->recovery_held /= 4;                  /* as for a rollback */
    memset(super->memo, 0, sizeof super->memo); /* nothing vouches for what a replica kept there */
    return head_start(volume, job->id.slot, &(struct record){.kind = VERSION_HEAD}, &job->made);
}

int volume_promote(struct volume *volume, struct version_id snapshot,
                   const struct primary_keys *keys, struct problem *problem)
{
    static const struct transaction transaction = {URGENCY_ROLLBACK, false, check_promote,
                                                   apply_promote};
    return transaction_run(volume, &transaction,
                           &(struct incoming_job){.id = snapshot, .keys = keys}, problem);
}

static int check_demote(struct volume *volume, void *argument, struct problem *problem)
{
    const struct incoming_job *job = argument;
    if (volume->super.replica)
        return problem_set(problem, -EINVAL, "the volume is a replica already");
    if (volume->catalog.counts[VERSION_CLONE] > 0)
        return problem_set(problem, -EBUSY,
                           "a replica cannot have clones; snapshot those that you want to keep, "
                           "and delete them with `redoubt clone delete`");
    return snapshot_check_request(volume, job->request, problem);
}

static int apply_demote(struct volume *volume, void *argument)
{
    const struct incoming_job *job = argument;
    const int error = head_retire(volume, job->request);
    volume->super.replica = true;
    volume->cache.mark_key = NULL;
    volume->super.resealing = false;
    return error ? error
                 : key_sets_put(&volume->catalog, DEMOTED_KEYSLOTS, &volume->super.keyslots);
}

int volume_demote(struct volume *volume, const struct snapshot_request *last,
                  struct problem *problem)
{
    static const struct transaction transaction = {URGENCY_ROLLBACK, false, check_demote,
                                                   apply_demote};
    return transaction_run(volume, &transaction, &(struct incoming_job){.request = last}, problem);
}
