/* SPDX-License-Identifier: BSD-3-Clause */
/* One seed's story: a geometry, a mix of operations, bursts that end in a fault, and a clear-out.
 */
#include "store/invariants.h"
#include "tests/sim/shortage.h"
#include "tests/sim/sim.h"

#include <inttypes.h>

#define MIX_MAX 40
#define BALLAST_BYTES (10 * MIB)
#define BALLAST_PIECE_BYTES (256 * KIB)

struct mix {
    struct operation operations[MIX_MAX];
    unsigned count;
    uint64_t total_weight;
};

/* Each episode drops some operations and favours others: an even mix never digs deep anywhere. */
static void mix_in(struct mix *mix, struct dice *dice, const struct operation *operations)
{
    static const unsigned factors[] = {0, 1, 1, 1, 1, 4};
    for (; operations->run; operations++) {
        struct operation *operation = &mix->operations[mix->count++];
        unsigned factor = DICE_PICK(dice, factors);
        *operation = *operations;
        operation->weight *= operation->run == sim_write ? max_u64(factor, 1) : factor;
        mix->total_weight += operation->weight;
    }
}

static void run_operation(struct site *site, const struct mix *mix)
{
    uint64_t roll = dice_below(site_dice(site), mix->total_weight);
    const struct operation *operation = mix->operations;
    while (roll >= operation->weight)
        roll -= operation++->weight;
    site->sim->may_overlap = site->sim->overlap_odds > 0;
    operation->run(site);
    site->sim->may_overlap = false;
    /* Without power no bitmap node can be read, and what a lost one held is only estimated. */
    const char *wrong = site->rig.volume && !disk_stopped(site->rig.disk)
                            ? invariants_recount(site->rig.volume)
                            : NULL;
    if (wrong)
        site_fail(site, "the store has miscounted %s", wrong);
}

/* Most episodes are small, which makes them quick. The others each stress one dimension. */
enum shape {
    SHAPE_SMALL,
    SHAPE_BULKY,     /* requests of hundreds of blocks */
    SHAPE_SPRAWLING, /* dozens of leaves */
    SHAPE_CROWDED,   /* dozens of versions */
    SHAPE_BALLASTED, /* free space scattered over dozens of bitmap pages */
};

/* Stretches start just short of the edges between subtrees, at every level. Returns a size. */
static uint64_t lay_out_terrain(struct sim *sim, enum shape shape)
{
    struct dice *dice = &sim->dice;
    struct terrain *terrain = &sim->terrain;
    bool bulky = shape == SHAPE_BULKY, sprawling = shape == SHAPE_SPRAWLING;
    uint64_t highest_level = dice_below(dice, sprawling ? 2 : MAP_HEIGHT);
    uint64_t end = shape == SHAPE_BALLASTED ? BALLAST_BYTES / BLOCK_BYTES : 0;
    terrain->stretch_count = sprawling ? dice_between(dice, STRETCHES_MAX / 2, STRETCHES_MAX)
                                       : dice_between(dice, 1, dice_one_in(dice, 4) ? 8 : 3);
    for (unsigned i = 0; i < terrain->stretch_count; i++) {
        uint64_t span = LEAF_BLOCKS * level_span(dice_below(dice, highest_level + 1));
        unsigned count =
            bulky && i < 2 ? dice_between(dice, 100, STRETCH_BLOCKS_MAX) : dice_between(dice, 2, 5);
        uint64_t edge = (divide_up(end, span) + dice_below(dice, 3)) * span;
        uint64_t first = max_u64(end, excess(edge, dice_below(dice, count)));
        terrain->stretches[i] = (struct stretch){first, count, terrain->block_count};
        terrain->block_count += count;
        end = first + count;
    }
    /* The last stretch may reach past the end, for a resize to uncover. */
    return end * BLOCK_BYTES - dice_below(dice, 2 * PAGE_SECTORS) * SECTOR_BYTES;
}

/* For a cramped site, a little more than the least that the store accepts. */
static void format(struct site *site, struct volume_spec *spec)
{
    struct dice *dice = site_dice(site);
    bool device = dice_one_in(dice, 6);
    if (site->cramped)
        spec->capacity = 8 * MIB;
    for (;; spec->capacity += dice_between(dice, 1, 400) * PAGE_BYTES) {
        rig_init(&site->rig, disk_new(device ? spec->capacity : 0));
        if (spec->replica)
            site->rig.options.keyring = NULL;
        int result = volume_create(disk_io(site->rig.disk), spec, site->rig.options.keyring,
                                   &site->rig.problem);
        if (result == 0)
            return;
        if (spec->capacity >= 64 * MIB)
            site_accept(site, result, "create");
        rig_free(&site->rig);
    }
}

static void found_site(struct sim *sim, uint64_t size, bool cramped)
{
    static const uint32_t journal_sizes[] = {4, 4, 5, 8, 16};
    static const uint64_t cache_sizes[] = {1, 1, 512 * KIB, 8 * MIB};
    struct dice *dice = &sim->dice;
    struct site *site = &sim->sites[sim->site_count];
    struct volume_spec spec = rig_spec(size);
    spec.replica = sim->site_count++ > 0;
    spec.compression = dice_one_in(dice, 2) ? COMPRESSION_LZ4 : COMPRESSION_NONE;
    spec.journal_pages = DICE_PICK(dice, journal_sizes);
    spec.group_pages = dice_one_in(dice, 4) ? 256 : 64;

    *site = (struct site){.sim = sim, .name = spec.replica ? "B" : "A", .cramped = cramped};
    format(site, &spec);
    site->rig.verbose = sim->verbose;
    site->rig.options.combine_writes = dice_one_in(dice, 3);
    site->rig.options.cache_bytes = DICE_PICK(dice, cache_sizes);
    site_trace(site, "size %" PRIu64 ", capacity %" PRIu64 ", journal %u, cache %" PRIu64 "%s",
               size, spec.capacity, spec.journal_pages, site->rig.options.cache_bytes,
               cramped ? ", cramped" : "");
    site->model = (struct model){
        .terrain = &sim->terrain,
        .capacity = spec.capacity,
        .cipher = spec.cipher,
        .compression = spec.compression,
        .keyslots_stamp = spec.keyslots.slot[0][0],
        .replica = spec.replica,
    };
    if (!spec.replica)
        model_add(&site->model, VERSION_HEAD, "head", NULL)->size = size;
    site_enable_overlap(site);
    site_start(site);
}

/* Fills the low groups, but for small gaps, with a snapshot that the episode may delete. */
static void load_ballast(struct site *site)
{
    static uint8_t piece[BALLAST_PIECE_BYTES];
    struct volume *volume = site->rig.volume;
    const struct model_version *head = model_find(&site->model, VERSION_HEAD, NULL);
    struct version_id id = head->id;
    dice_fill(site_dice(site), piece, sizeof piece);
    for (uint64_t at = 0; at < BALLAST_BYTES; at += sizeof piece)
        site_accept(site, volume_write(volume, id, piece, sizeof piece, at), "ballast");
    for (uint64_t at = 0; at < BALLAST_BYTES; at += sizeof piece) {
        uint64_t gap = dice_below(site_dice(site), 7) * BLOCK_BYTES;
        site_accept(site, volume_zero(volume, id, gap, at), "ballast");
    }
    model_add(site_draft(site), VERSION_SNAPSHOT, "ballast", head)->ballast = true;
    site_conclude(site, rig_snapshot(&site->rig, "ballast", 0, NULL), "ballast");
    site_accept(site, volume_zero(volume, id, BALLAST_BYTES, 0), "ballast");
    site_accept(site, volume_flush(volume), "ballast");
}

static void arm_fault(struct site *site)
{
    static const struct {
        enum disk_fault fault;
        uint64_t within;
    } hazards[] = {
        {DISK_CUT, 4},           {DISK_CUT, 16},          {DISK_CUT, 16},
        {DISK_CUT, 64},          {DISK_CUT_AT_SYNC, 1},   {DISK_CUT_AT_SYNC, 4},
        {DISK_CUT_AT_SYNC, 4},   {DISK_CUT_AT_SYNC, 12},  {DISK_CUT_AT_SYNC, 12},
        {DISK_FAIL_READ, 12},    {DISK_FAIL_WRITE, 16},   {DISK_FAIL_SYNC, 6},
        {DISK_FAIL_ALLOCATE, 1}, {DISK_REFUSE_WRITE, 16},
    };
    size_t choice = dice_below(site_dice(site), COUNT_OF(hazards));
    uint64_t nth = dice_between(site_dice(site), 1, hazards[choice].within);
    site_trace(site, "fault %d armed for call %" PRIu64, hazards[choice].fault, nth);
    disk_arm(site->rig.disk, hazards[choice].fault, nth);
}

/* It excuses -ENOMEM, but no other failure, no leak, and no volume that turns read-only. */
static void arm_shortage(struct site *site)
{
    struct dice *dice = site_dice(site);
    uint64_t spared = dice_below(dice, 20);
    uint64_t refused = dice_between(dice, 1, dice_one_in(dice, 2) ? 3 : 2000);
    site_trace(site, "%" PRIu64 " allocations will fail after %" PRIu64, refused, spared);
    shortage_begin(spared, refused);
}

static bool any_site_down(struct sim *sim)
{
    for (unsigned i = 0; i < sim->site_count; i++)
        if (site_is_down(&sim->sites[i]))
            return true;
    return false;
}

static struct site *pick_site(struct sim *sim)
{
    struct site *site = &sim->sites[dice_below(&sim->dice, sim->site_count)];
    return site->model.replica ? &sim->sites[dice_below(&sim->dice, sim->site_count)] : site;
}

static void run_burst(struct sim *sim, const struct mix *mix)
{
    struct site *victim = pick_site(sim);
    uint64_t calm = dice_below(&sim->dice, dice_one_in(&sim->dice, 8) ? 60 : 8);
    uint64_t length = calm + dice_between(&sim->dice, 1, 24);
    if (dice_one_in(&sim->dice, 4))
        arm_shortage(victim);
    for (uint64_t step = 0; step < length && !any_site_down(sim); step++) {
        if (step == calm)
            arm_fault(victim);
        run_operation(pick_site(sim), mix);

        /* A fault excuses the operation that it struck, and none after it. */
        if (site_was_struck(victim) && !site_is_down(victim)) {
            site_count(victim, EVENT_FAILED_IO);
            victim->faults_seen = disk_counts(victim->rig.disk).faults;
        }
    }
    if (shortage_refusals() > 0)
        site_count(victim, EVENT_SHORTAGE);
    shortage_end();
    for (unsigned i = 0; i < sim->site_count; i++)
        if (&sim->sites[i] == victim || site_is_down(&sim->sites[i]))
            site_restart(&sim->sites[i]);
}

/* Once all history is deleted, nothing hidden may be left holding space. */
static void clear_out(struct site *site)
{
    struct rig *rig = &site->rig;
    struct model_version *version;
    rig->elapsed_ms += DAY_MS;
    while ((version = site_pick(site, SNAPSHOTS | CLONES | BALLAST))) {
        for (unsigned holder = 1; version->holders != 0; holder++, version->holders >>= 1)
            if (version->holders & 1)
                site_accept(site, snapshot_hold(rig->volume, version->id, holder, false, NULL),
                            "release");
        if (!sim_delete(site, version))
            site_fail(site, "a version cannot be deleted");
    }
    struct version_id incoming = rig_find(rig, VERSION_INCOMING, NULL);
    if (incoming.serial != 0)
        site_accept(site, version_delete(rig->volume, incoming, NULL), "deleting what came in");
    site_accept(site, volume_finish_deletions(rig->volume, &rig->problem), "finishing deletions");
    if (rig_status(rig).deleting != 0)
        site_fail(site, "%u deleted versions stay", rig_status(rig).deleting);
    site_restart(site);
}

static void abandon_site(struct site *site)
{
    struct disk_counts counts = disk_counts(site->rig.disk);
    site->sim->tally->events[EVENT_PUNCH] += counts.pages_punched > 0;
    site->sim->tally->fingerprint += counts.fingerprint;
    rig_free(&site->rig);
}

void sim_run_episode(uint64_t seed, bool verbose, struct tally *tally)
{
    static const unsigned catalog_sizes[] = {2, 3, 4, 4, 5, 6, 8};
    static const unsigned overlap_odds[] = {0, 0, 8, 32, 128};
    static const enum shape other_shapes[] = {SHAPE_BULKY, SHAPE_SPRAWLING, SHAPE_SPRAWLING,
                                              SHAPE_CROWDED, SHAPE_BALLASTED};
    struct sim sim = {.seed = seed, .verbose = verbose, .dice = {seed}, .tally = tally};
    struct dice *dice = &sim.dice;
    enum shape shape = dice_one_in(dice, 3) ? DICE_PICK(dice, other_shapes) : SHAPE_SMALL;
    uint64_t size = lay_out_terrain(&sim, shape);
    sim.versions_max = shape == SHAPE_CROWDED ? MODEL_VERSIONS_MAX : DICE_PICK(dice, catalog_sizes);
    sim.overlap_odds = DICE_PICK(dice, overlap_odds);

    struct mix mix = {0};
    mix_in(&mix, dice, block_operations);
    mix_in(&mix, dice, history_operations);
    mix_in(&mix, dice, upkeep_operations);
    sim_make_keys();
    sim.rotates = dice_one_in(dice, 3);
    if (sim.rotates)
        mix_in(&mix, dice, rotation_operations);
    found_site(&sim, size, shape != SHAPE_BALLASTED && dice_one_in(dice, 3));
    if (shape == SHAPE_BALLASTED)
        load_ballast(&sim.sites[0]);
    if (dice_one_in(dice, 4)) {
        mix_in(&mix, dice, replica_operations);
        found_site(&sim, size, dice_one_in(dice, 4));
    }

    for (uint64_t bursts = dice_between(dice, 4, shape == SHAPE_BULKY ? 16 : 60); bursts > 0;
         bursts--)
        run_burst(&sim, &mix);
    for (unsigned i = 0; i < sim.site_count; i++) {
        clear_out(&sim.sites[i]);
        abandon_site(&sim.sites[i]);
    }
    model_forget_all();
}
