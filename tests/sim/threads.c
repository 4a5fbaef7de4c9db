/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Real threads against one volume with its background thread running, for ThreadSanitizer and for
 * the ledger to judge. Each actor repeats one round of work until all have done their share.
 */
#include "common/bytes.h"
#include "crypto/cipher.h"
#include "tests/lib/tap.h"
#include "tests/sim/ledger.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define ACTORS_MAX 12
#define LANES 4             /* writers of cells; neighbouring cells are in different lanes */
#define CONTESTED_BLOCKS 96 /* at the start of the volume, where anyone writes whole blocks */
#define KEPT_SNAPSHOTS 4
#define POWER_CUTS 24

struct kept_snapshot {
    struct version_id id;
    struct stamps low, high;
};

struct stage {
    struct rig rig;
    struct dice dice;
    struct ledger ledger;
    struct version_id head;
    _Atomic uint32_t flushed[LEDGER_CELLS];
    struct kept_snapshot kept[KEPT_SNAPSHOTS];
    atomic_uint names, unfinished, failures;
};

struct actor;

struct role {
    const char *name;
    int (*round)(struct actor *actor);
    unsigned rounds;
};

struct actor {
    struct stage *stage;
    const struct role *role;
    struct dice dice;
    unsigned lane;
    pthread_t thread;
};

static int read_cell(struct stage *stage, const struct cell *cell)
{
    uint8_t bytes[CELL_BYTES_MAX];
    uint32_t low = cell->finished;
    int result = volume_read(stage->rig.volume, stage->head, bytes, cell->length, cell->offset);
    return result < 0 || cell_shows(cell, bytes, low, cell->started) ? result : -EILSEQ;
}

static int write_own_cell(struct actor *actor)
{
    struct stage *stage = actor->stage;
    /* Mostly the first few cells, so that writers meet in the same blocks. */
    uint64_t rows = dice_one_in(&actor->dice, 2) ? 2 : LEDGER_CELLS / LANES;
    struct cell *cell = &stage->ledger.cells[dice_below(&actor->dice, rows) * LANES + actor->lane];
    int result = ledger_write(cell, stage->rig.volume, stage->head);
    return result < 0 ? result : read_cell(stage, cell);
}

static int read_any_cell(struct actor *actor)
{
    uint64_t limit = dice_one_in(&actor->dice, 2) ? 2 * LANES : LEDGER_CELLS;
    return read_cell(actor->stage, &actor->stage->ledger.cells[dice_below(&actor->dice, limit)]);
}

/* Overlapping requests land in any order, but no block may mix two of them. */
static int contest_blocks(struct actor *actor)
{
    struct rig *rig = &actor->stage->rig;
    uint8_t bytes[CELL_BYTES_MAX];
    uint64_t blocks = dice_between(&actor->dice, 1, CELL_BYTES_MAX / BLOCK_BYTES);
    const struct cell range = {
        .offset = dice_below(&actor->dice, CONTESTED_BLOCKS - blocks) * BLOCK_BYTES,
        .length = blocks * BLOCK_BYTES,
    };
    struct version_id head = rig_find(rig, VERSION_HEAD, NULL);
    stamp_fill(bytes, range.length, range.offset, (uint32_t)dice_roll(&actor->dice));
    int result = volume_write(rig->volume, head, bytes, range.length, range.offset);
    if (result == 0)
        result = volume_read(rig->volume, head, bytes, range.length, range.offset);
    if (result == 0 && !cell_shows(&range, bytes, 0, UINT32_MAX))
        return -EILSEQ;
    return result == -ESTALE ? 0 : result;
}

static int flush(struct actor *actor)
{
    struct stage *stage = actor->stage;
    struct stamps covered;
    ledger_finished(&stage->ledger, &covered);
    int result = volume_flush(stage->rig.volume);
    for (unsigned i = 0; result == 0 && i < LEDGER_CELLS; i++) {
        uint32_t known = stage->flushed[i];
        while (known < covered.of[i] &&
               !atomic_compare_exchange_weak(&stage->flushed[i], &known, covered.of[i]))
            continue;
    }
    return result;
}

static const char *new_name(struct stage *stage, char name[16])
{
    (void)snprintf(name, 16, "s%u", ++stage->names);
    return name;
}

static int keep_snapshot(struct stage *stage, struct kept_snapshot *kept)
{
    char name[16];
    ledger_finished(&stage->ledger, &kept->low);
    int result = rig_snapshot(&stage->rig, new_name(stage, name), 0, &kept->id);
    ledger_started(&stage->ledger, &kept->high);
    if (result < 0)
        kept->id = (struct version_id){0};
    return result;
}

static int check_kept(struct stage *stage, const struct kept_snapshot *kept)
{
    if (kept->id.serial == 0)
        return 0;
    return ledger_check(&stage->ledger, stage->rig.volume, kept->id, &kept->low, &kept->high);
}

/* Checks a snapshot that has outlived some of its neighbours, then replaces it. */
static int rotate_snapshots(struct actor *actor)
{
    struct stage *stage = actor->stage;
    struct kept_snapshot *kept = &stage->kept[dice_below(&actor->dice, KEPT_SNAPSHOTS)];
    struct version_id old = kept->id;
    int result = check_kept(stage, kept);
    if (result == 0)
        result = keep_snapshot(stage, kept);
    if (result == 0 && old.serial != 0)
        result = version_delete(stage->rig.volume, old, NULL);
    return result;
}

/* Spoils a cell, and rolls back while others write elsewhere: the cell must be as it was. */
static int roll_back(struct actor *actor)
{
    struct stage *stage = actor->stage;
    struct rig *rig = &stage->rig;
    const struct cell *cell = &stage->ledger.cells[dice_below(&actor->dice, LEDGER_CELLS)];
    struct kept_snapshot target;
    char name[16];
    const struct snapshot_request undo = {.name = new_name(stage, name)};

    int result = keep_snapshot(stage, &target);
    if (result == 0)
        result = volume_write(rig->volume, stage->head, "spoilt", 6, cell->offset);
    if (result == 0)
        result = volume_rollback(rig->volume, target.id, &undo, NULL);
    stage->head = rig_find(rig, VERSION_HEAD, NULL);
    if (result == 0)
        result = read_cell(stage, cell);
    if (result == 0)
        result = version_delete(rig->volume, target.id, NULL);
    if (result == 0)
        result = version_delete(rig->volume, rig_find(rig, VERSION_SNAPSHOT, name), NULL);
    return result;
}

static int change_cipher(struct actor *actor)
{
    static const char *const ciphers[] = {"aes-256-ocb", "aes-256-gcm", "chacha20-poly1305"};
    struct rig *rig = &actor->stage->rig;
    uint8_t cipher = cipher_by_name(DICE_PICK(&actor->dice, ciphers))->id;
    enum compression compression =
        dice_one_in(&actor->dice, 2) ? COMPRESSION_LZ4 : COMPRESSION_NONE;
    int result = volume_set_encoding(rig->volume, cipher, compression, true, NULL);
    /* Races the background thread, which is doing the same. */
    uint64_t offset;
    while (result >= 0 && rig_status(rig).resealing && !disk_stopped(rig->disk))
        result = volume_reseal_step(rig->volume, &offset);
    return result < 0 ? result : 0;
}

static int run_check(struct actor *actor)
{
    struct rig *rig = &actor->stage->rig;
    struct bitmap_findings audit;
    int result = rig_scrub(rig, true);
    if (result == 0)
        result = rig_audit(rig, true, &audit);
    if (result > 0 || (result == 0 && !audit_is_clean(&audit)))
        return -EILSEQ;
    return result == -ECANCELED ? 0 : result;
}

static int checkpoint(struct actor *actor)
{
    actor->stage->rig.elapsed_ms += MINUTE_MS;
    return volume_checkpoint(actor->stage->rig.volume, NULL);
}

static const struct role writer = {"writer", write_own_cell, 300};
static const struct role reader = {"reader", read_any_cell, 300};
static const struct role rival = {"rival writer", contest_blocks, 200};
static const struct role flusher = {"flusher", flush, 60};
static const struct role historian = {"snapshot rotation", rotate_snapshots, 12};
static const struct role rescuer = {"rollback", roll_back, 16};
static const struct role resealer = {"resealing", change_cipher, 3};
static const struct role scrubber = {"census", run_check, 3};
static const struct role checkpointer = {"checkpoint", checkpoint, 12};

static void *act(void *argument)
{
    struct actor *actor = argument;
    struct stage *stage = actor->stage;
    for (unsigned done = 1; stage->unfinished > 0 && stage->failures == 0; done++) {
        int result = actor->role->round(actor);
        if (disk_stopped(stage->rig.disk) && result != -EILSEQ)
            break;
        if (result < 0) {
            tap_note("%s: %s", actor->role->name, error_text(result));
            stage->failures++;
        }
        if (done == actor->role->rounds)
            stage->unfinished--;
        /* Leaves the processor to those who still have their share to do. */
        if (done >= actor->role->rounds)
            usleep(500);
    }
    return NULL;
}

/* Memory is too fast a disk for requests to overlap much unless they give way. */
static void give_way(void *context)
{
    static _Thread_local struct dice dice;
    (void)context;
    if (dice_one_in(&dice, 8))
        sched_yield();
}

static void start_volume(struct stage *stage)
{
    stage->rig.options.combine_writes = !stage->rig.options.combine_writes;
    tap_require(rig_open(&stage->rig) == 0 && volume_start(stage->rig.volume) == 0);
    stage->head = rig_find(&stage->rig, VERSION_HEAD, NULL);
}

static struct stage *stage_new(uint64_t cache_bytes, enum compression compression)
{
    static uint64_t seed;
    struct stage *stage = calloc(1, sizeof *stage);
    tap_require(stage);
    stage->dice.state = ++seed;
    struct volume_spec spec =
        rig_spec(ledger_init(&stage->ledger, &stage->dice, CONTESTED_BLOCKS * BLOCK_BYTES));
    spec.capacity = 256 * MIB;
    spec.compression = compression;
    rig_create(&stage->rig, &spec);
    tap_require(rig_close(&stage->rig) == 0);
    stage->rig.options.cache_bytes = cache_bytes;
    disk_observe(stage->rig.disk, (struct disk_observer){.pause = give_way});
    start_volume(stage);
    for (unsigned i = 0; i < LEDGER_CELLS; i++)
        tap_require(ledger_write(&stage->ledger.cells[i], stage->rig.volume, stage->head) == 0);
    return stage;
}

static void stage_free(struct stage *stage)
{
    rig_free(&stage->rig);
    free(stage);
}

static bool perform(struct stage *stage, const struct role *const *cast)
{
    struct actor actors[ACTORS_MAX];
    unsigned count = 0, lanes = 0;
    for (; cast[count]; count++) {
        actors[count] = (struct actor){stage, cast[count], {dice_roll(&stage->dice)}, lanes, 0};
        lanes += cast[count] == &writer;
    }
    stage->unfinished = count;
    for (unsigned i = 0; i < count; i++)
        tap_require(pthread_create(&actors[i].thread, NULL, act, &actors[i]) == 0);
    for (unsigned i = 0; i < count; i++)
        pthread_join(actors[i].thread, NULL);
    return stage->failures == 0;
}

static bool all_is_there(struct stage *stage, const struct stamps *low)
{
    struct stamps high;
    ledger_started(&stage->ledger, &high);
    return ledger_check(&stage->ledger, stage->rig.volume, stage->head, low, &high) == 0 &&
           rig_audits_clean(&stage->rig);
}

static void test_cast(const char *title, uint64_t cache_bytes, enum compression compression,
                      const struct role *const *cast)
{
    struct stage *stage = stage_new(cache_bytes, compression);
    tap_ok(perform(stage, cast), "%s", title);

    struct stamps finished;
    ledger_finished(&stage->ledger, &finished);
    bool sound = rig_close(&stage->rig) == 0;
    start_volume(stage);
    for (unsigned i = 0; i < KEPT_SNAPSHOTS; i++)
        sound &= check_kept(stage, &stage->kept[i]) == 0;
    tap_ok(sound && all_is_there(stage, &finished), "... and all is in place after a restart");
    stage_free(stage);
}

/* Leaves the ledger exact again, and the catalog empty, for the next cut. */
static void start_afresh(struct stage *stage)
{
    struct version_info info;
    for (uint32_t cursor = 0; version_next(stage->rig.volume, &cursor, &info) == 0;)
        if (info.kind == VERSION_SNAPSHOT)
            tap_require(version_delete(stage->rig.volume, info.id, NULL) == 0);
    memset(stage->kept, 0, sizeof stage->kept);
    for (unsigned i = 0; i < LEDGER_CELLS; i++) {
        struct cell *cell = &stage->ledger.cells[i];
        if (cell->started != stage->flushed[i])
            tap_require(ledger_write(cell, stage->rig.volume, stage->head) == 0);
    }
    tap_require(flush(&(struct actor){.stage = stage}) == 0);
}

static void test_power_cuts(const struct role *const *cast)
{
    struct stage *stage = stage_new(512 * KIB, COMPRESSION_LZ4);
    bool sound = true;
    for (unsigned cut = 0; sound && cut < POWER_CUTS; cut++) {
        start_afresh(stage);
        disk_arm(stage->rig.disk, DISK_CUT, dice_between(&stage->dice, 20, 400));
        sound = perform(stage, cast);
        rig_cut(&stage->rig, &stage->dice);
        start_volume(stage);

        struct stamps flushed;
        for (unsigned i = 0; i < LEDGER_CELLS; i++)
            flushed.of[i] = stage->flushed[i];
        sound &= all_is_there(stage, &flushed);
    }
    tap_ok(sound, "what racing flushes acknowledged survives %d power cuts", POWER_CUTS);
    stage_free(stage);
}

#define CAST(...) ((const struct role *const[]){__VA_ARGS__, NULL})
#define WRITERS &writer, &writer, &writer, &writer
#define TINY_CACHE 1

int main(void)
{
    test_cast("writers share blocks, beside readers and flushes", 0, COMPRESSION_NONE,
              CAST(WRITERS, &reader, &reader, &flusher, &flusher));
    test_cast("overlapping writes leave whole blocks, through checkpoints", 0, COMPRESSION_LZ4,
              CAST(&rival, &rival, &rival, &rival, &flusher, &checkpointer));
    test_cast("snapshots are taken and deleted under verified writes", 0, COMPRESSION_NONE,
              CAST(WRITERS, &reader, &flusher, &historian));
    test_cast("rollback cuts off writers in mid-request", 0, COMPRESSION_NONE,
              CAST(&rival, &rival, &rival, &flusher, &rescuer));
    test_cast("resealing never undoes a write", 0, COMPRESSION_NONE,
              CAST(WRITERS, &reader, &flusher, &resealer));
    test_cast("a census beside writes and deletions finds nothing wrong", 0, COMPRESSION_LZ4,
              CAST(WRITERS, &historian, &scrubber));
    test_cast("all at once in the smallest cache", TINY_CACHE, COMPRESSION_LZ4,
              CAST(WRITERS, &reader, &rival, &flusher, &historian, &resealer, &scrubber));
    test_power_cuts(CAST(WRITERS, &flusher, &flusher, &flusher, &historian, &checkpointer));
    return tap_done();
}
