/* SPDX-License-Identifier: BSD-3-Clause */
/* What goes on around the clients: background work, time, censuses and a host that fills up. */
#include "tests/sim/sim.h"

#include <errno.h>
#include <inttypes.h>

#define YEAR_MS ((int64_t)DAY_MS * 365)

/* Often leaves a checkpoint or a deletion half done, for the next operations to run into. */
static void work(struct site *site)
{
    uint64_t steps = dice_between(site_dice(site), 1, dice_one_in(site_dice(site), 4) ? 20 : 3);
    site_trace(site, "%" PRIu64 " steps of background work", steps);
    while (steps-- > 0 && volume_work(site->rig.volume))
        continue;
}

void sim_pass_time(struct site *site)
{
    uint64_t longest_ms = dice_one_in(site_dice(site), 2) ? 2 * MINUTE_MS : 30 * MINUTE_MS;
    uint64_t span_ms = dice_between(site_dice(site), MINUTE_MS, longest_ms);
    site_trace(site, "%" PRIu64 " ms pass", span_ms);
    site->rig.elapsed_ms += span_ms;
    work(site);
}

static void set_wall_clock(struct site *site)
{
    static const int64_t skews[] = {-20 * YEAR_MS, 0, 20 * YEAR_MS};
    site->rig.wall_skew_ms = DICE_PICK(site_dice(site), skews);
    site_trace(site, "the wall clock is set");
}

static void checkpoint(struct site *site)
{
    site_trace(site, "checkpoint");
    if (site_accept(site, volume_checkpoint(site->rig.volume, &site->rig.problem), "checkpoint"))
        model_flush(&site->model);
}

static void finish_deletions(struct site *site)
{
    site_trace(site, "finish deletions");
    site_accept(site, volume_finish_deletions(site->rig.volume, &site->rig.problem),
                "finishing deletions");
}

static void reseal(struct site *site)
{
    uint64_t offset;
    if (!rig_status(&site->rig).resealing)
        return;
    site_trace(site, "reseal step");
    site_accept_or_full(site, volume_reseal_step(site->rig.volume, &offset), "resealing");
}

static void note_finding(void *context, const struct finding *finding)
{
    struct site *site = context;
    const bool mended_by_opening =
        site->start_unread && finding->kind == FINDING_SUPERBLOCK && finding->repaired;
    if (!site_was_struck(site) && !mended_by_opening)
        site_fail(site, "a census finds damage of kind %d at %" PRIu64, finding->kind,
                  finding->backing_offset);
}

static bool carry_on(void *context, uint64_t bytes)
{
    (void)context;
    (void)bytes;
    return true;
}

static void write_a_little(struct site *site)
{
    for (uint64_t n = dice_below(site_dice(site), 4); n > 0 && !site_is_down(site); n--) {
        sim_write(site);
        sim_pass_time(site);
    }
}

static int audit_beside_writes(struct site *site, struct store_check *check)
{
    const struct check_visitor visitor = {site, note_finding, carry_on};
    struct bitmap_findings audit;
    write_a_little(site);
    int result = store_check_verify(check, dice_one_in(site_dice(site), 2), &visitor);
    if (result < 0)
        return result;
    write_a_little(site);
    /* A repair that finds nothing to do must do no harm, even after a read has failed. */
    result = store_check_bitmap(check, dice_one_in(site_dice(site), 2), NULL, &audit);
    if (result == 0 && !audit_is_clean(&audit) && !site_was_struck(site))
        site_fail(site, "an audit beside writes finds the bitmap wrong");
    return result;
}

static void run_check(struct site *site)
{
    struct store_check *check;
    site_trace(site, "census");
    int result = store_check_begin(site->rig.volume, &check, &site->rig.problem);
    if (!site_accept_or_full(site, result, "starting a census"))
        return;
    result = audit_beside_writes(site, check);
    store_check_end(check);
    if (site_accept_or_full(site, result == -ECANCELED ? -ENOSPC : result, "census"))
        site_count(site, EVENT_CHECK);
}

static void change_host_room(struct site *site)
{
    if (!site->cramped || disk_io(site->rig.disk)->fixed_size)
        return;
    bool full = dice_one_in(site_dice(site), 2);
    site_trace(site, full ? "the host fills up" : "the host has room");
    disk_set_room(site->rig.disk,
                  full ? disk_counts(site->rig.disk).pages_held + dice_below(site_dice(site), 20)
                       : DISK_ROOM_UNLIMITED);
}

const struct operation upkeep_operations[] = {
    {work, 30},  {sim_pass_time, 12}, {set_wall_clock, 1},   {checkpoint, 2}, {finish_deletions, 1},
    {reseal, 2}, {run_check, 1},      {change_host_room, 1}, {NULL, 0},
};
