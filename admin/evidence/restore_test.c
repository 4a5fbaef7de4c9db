/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The confined helper picks the files and reads them, and each block that it asks for comes from
 * the replica. The verdict rests on what happens to those blocks, and not on the helper's word.
 */
#include "admin/evidence/restore_test.h"

#include "admin/binding/binding.h"
#include "admin/evidence/read_back.h"
#include "admin/remote/key_transfer.h"
#include "common/bytes.h"
#include "common/hex.h"
#include "common/members.h"
#include "common/units.h"
#include "snapshotter/files/inspector.h"

#include <errno.h>
#include <glib.h>

#define LEAF_BYTES (LEAF_BLOCKS * BLOCK_BYTES)
#define MISSES_MAX 64
#define ATTEMPTS 3

struct restore_run {
    const struct restore_test *test;
    struct problem *problem;
    struct inventory own, listed;
    struct read_back reader;
    int read_error; /* the first */

    bool opened; /* the filesystem */
    uint64_t files, partly_read, valid, unreadable, local_bytes;
    const char *no_files; /* why blocks stand in for them */
};

/* A server has no passphrase to try. But a slot that is the same in each byte opens alike. */
static int compare_keyslots(const struct restore_run *run)
{
    struct keyslots own = {0}, theirs = {0};
    unsigned missing = 0;
    (void)keyslots_from_members(run->own.summary, &own);
    (void)keyslots_from_members(run->listed.summary, &theirs);
    for (unsigned i = 0; i < KEYSLOT_COUNT; i++)
        missing += !all_zero(own.slot[i], KEYSLOT_BYTES) &&
                   binding_kind(&own, i) == UNLOCKER_NONE && /* that is lost with this machine */
                   keyslots_find(&theirs, own.slot[i]) == KEYSLOT_COUNT;
    if (!missing && !keys_are_current(&run->own, &run->listed))
        return problem_set(run->problem, -EBADMSG,
                           "it lacks the volume's present master key, or a retired one. `redoubt "
                           "replicate` sends them again");
    if (!missing)
        return 0;
    return problem_set(run->problem, -EBADMSG,
                       "its key slots are damaged or out of date: they lack %u of the volume's "
                       "passphrases and recovery keys. `redoubt replicate` sends them again",
                       missing);
}

static bool is_ruin(int error)
{
    return error == -EMEDIUMTYPE || error == -ENODATA || error == -EUCLEAN;
}

static int survey(struct restore_run *run)
{
    const struct restore_test *test = run->test;
    int error = inventory_load_newest(test->volume, 1, &run->own, run->problem);
    if (error) /* the volume's own damage is not the replica's */
        return error == -EBADMSG && test->replica != test->volume ? -EIO : error;
    error = inventory_load_newest(test->replica, 1, &run->listed, run->problem);
    if (error)
        return is_ruin(error) ? -EBADMSG : error;
    if (strcmp(inventory_text(&run->own, "id"), inventory_text(&run->listed, "id")) != 0)
        return problem_set(run->problem, -EXDEV,
                           "it is a replica of another volume: check the destination");
    if (!member_flag(run->listed.summary, "replica"))
        return problem_set(
            run->problem, -EROFS,
            "it is a primary: name a replica, as in `redoubt test-restore VOL DEST`");
    if (!run->listed.count)
        return problem_set(run->problem, -EBADMSG, "it has no snapshot to restore");
    if (member_number(run->listed.summary, "damage"))
        return problem_set(run->problem, -EBADMSG,
                           "damage was found there earlier, and no scrub has found it whole since");
    return compare_keyslots(run);
}

static bool volume_has_snapshot(const struct restore_run *run)
{
    struct inventory own = {0};
    const bool has = inventory_load_to_match(run->test->volume, &run->listed, &own, NULL) == 0 &&
                     inventory_by_fingerprint(&own, run->reader.snapshot->fingerprint);
    inventory_free(&own);
    return has;
}

/*
 * The journal of a busy filesystem can be larger than a whole test, and must be scanned before any
 * file is found. What the test cannot afford of that scan is read from the same snapshot here.
 */
static int read_locally(struct restore_run *run, uint64_t offset, uint64_t length, int output,
                        struct problem *problem)
{
    const struct control_request request = {
        .operation = "watch.read",
        .arguments = json_pack("{s:s, s:I, s:I}", "name", run->reader.snapshot->name, "offset",
                               (json_int_t)offset, "length", (json_int_t)length),
        .stream = output};
    const int error = peer_send(run->test->volume, &request, NULL, problem);
    run->local_bytes += error ? 0 : length;
    return error && error != -EINTR ? -EMEDIUMTYPE : error;
}

static int read_for_helper(void *context, uint64_t offset, uint64_t length, int output,
                           struct problem *problem)
{
    struct restore_run *run = context;
    if (offset > run->reader.size || length > run->reader.size - offset)
        return -EPROTO;
    if (!run->opened && run->reader.bytes > run->reader.bytes_max / 4)
        return run->local_bytes || volume_has_snapshot(run)
                   ? read_locally(run, offset, length, output, problem)
                   : -EMEDIUMTYPE;
    run->read_error = read_back(&run->reader, offset, length, output, run->problem);
    return run->read_error ? -ECANCELED : 0;
}

static void count_item(void *context, json_t *item)
{
    struct restore_run *run = context;
    run->opened |= member_flag(item, "opened");
    run->files += member_flag(item, "file");
    run->partly_read += member_flag(item, "file") && !member_flag(item, "whole");
    run->valid += member_flag(item, "valid");
    run->unreadable += member_flag(item, "unreadable");
}

static int sample_files(struct restore_run *run)
{
    struct inspector *inspector = inspector_new(&(struct inspector_options){
        .read = read_for_helper, .cancelled = run->test->cancelled, .context = run});
    const struct inquiry inquiry = {.operation = "spot_check",
                                    .arguments = json_pack("{s:{s:s, s:I}, s:I}", "snapshot",
                                                           "name", run->reader.snapshot->name,
                                                           "size", (json_int_t)run->reader.size,
                                                           "seed", (json_int_t)g_random_int()),
                                    .item = count_item,
                                    .context = run};
    struct problem unshown; /* the helper's words could name a file */
    const int error = inspector_ask(inspector, &inquiry, NULL, &unshown);
    inspector_free(inspector);
    if (error == -EINTR)
        return problem_set(run->problem, error, "interrupted");
    if (run->read_error && (run->read_error != -EDQUOT || !run->files))
        return run->read_error;
    if (!run->files)
        run->no_files = error == -EMEDIUMTYPE && run->reader.bytes <= run->reader.bytes_max / 4
                            ? "unknown-filesystem"
                        : error || run->unreadable ? "unreadable-filesystem"
                                                   : "empty-filesystem";
    return 0;
}

static int read_leaf(struct restore_run *run, uint64_t leaf)
{
    return read_back(&run->reader, leaf * LEAF_BYTES,
                     min_u64(LEAF_BYTES, excess(run->reader.size, leaf * LEAF_BYTES)), -1,
                     run->problem);
}

/* Most of a volume may be holes, so a pick that falls into one follows the map to data. */
static int read_leaves_by_chance(struct restore_run *run, uint64_t leaves)
{
    g_autoptr(GHashTable) tried = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    uint64_t leaf = 0;
    int error = 0;
    for (unsigned misses = 0; !error && misses < MISSES_MAX; misses++) {
        const bool is_new = leaf < leaves && g_hash_table_add(tried, g_memdup2(&leaf, sizeof leaf));
        const uint64_t blocks = run->reader.blocks;
        error = is_new ? read_leaf(run, leaf) : 0;
        if (run->reader.blocks > blocks)
            misses = 0;
        leaf = is_new && run->reader.data_near / LEAF_BLOCKS != leaf
                   ? run->reader.data_near / LEAF_BLOCKS
                   : (uint64_t)g_random_int_range(0, (int)leaves);
    }
    return error;
}

static int sample_blocks(struct restore_run *run)
{
    const uint64_t leaves = divide_up(run->reader.size, LEAF_BYTES), before = run->reader.blocks;
    int error = 0;
    if (run->reader.size > run->reader.bytes_max / 2)
        error = read_leaves_by_chance(run, leaves);
    else
        for (uint64_t leaf = 0; !error && leaf < leaves; leaf++)
            error = read_leaf(run, leaf);
    return error == -EDQUOT && run->reader.blocks > before ? 0 : error;
}

static int attempt(struct restore_run *run)
{
    const struct restore_test *test = run->test;
    const int error = survey(run);
    if (error)
        return error;
    run->reader = (struct read_back){.volume = test->volume,
                                     .replica = test->replica,
                                     .snapshot = &run->listed.snapshots[run->listed.count - 1],
                                     .bytes_max = test->sample_bytes,
                                     .began_ms = monotonic_ms(),
                                     .limit_ms = test->limit_ms,
                                     .rate = test->rate};
    /* The first excerpt tells the snapshot's true size. */
    return read_back(&run->reader, 0, 1, -1, run->problem)
               ?: sample_files(run)
               ?: (run->no_files ? sample_blocks(run) : 0);
}

static json_t *describe_run(const struct restore_run *run)
{
    const struct read_back *reader = &run->reader;
    return json_pack("{s:s?, s:o?, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:s?}", "snapshot",
                     reader->snapshot ? reader->snapshot->name : NULL, "snapshot_time_ms",
                     reader->size ? json_integer(reader->time_ms) : NULL, "files",
                     (json_int_t)run->files, "partly_read", (json_int_t)run->partly_read, "valid",
                     (json_int_t)run->valid, "unreadable", (json_int_t)run->unreadable, "blocks",
                     (json_int_t)reader->blocks, "bytes", (json_int_t)reader->bytes, "local_bytes",
                     (json_int_t)run->local_bytes, "no_files", run->no_files);
}

int restore_test_run(const struct restore_test *test, json_t *outcome, struct problem *problem)
{
    int error = -ESTALE; /* a newer snapshot has arrived meanwhile */
    for (unsigned i = 0; error == -ESTALE && i < ATTEMPTS; i++) {
        struct restore_run run = {.test = test, .problem = problem};
        error = attempt(&run);
        json_object_update_new(outcome, describe_run(&run));
        inventory_free(&run.own);
        inventory_free(&run.listed);
    }
    return error;
}

const char *restore_test_excuse(const json_t *outcome)
{
    const char *reason = member_text(outcome, "no_files");
    return strcmp(reason, "unknown-filesystem") == 0
               ? "the filesystem is not one that Redoubt reads"
           : strcmp(reason, "empty-filesystem") == 0 ? "there were none yet"
                                                     : "the filesystem could not be read";
}
