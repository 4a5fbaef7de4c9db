/* SPDX-License-Identifier: BSD-3-Clause */
/* Which failures are fair, and what happens between a stop and the next burst of work. */
#include "store/volume_state.h"
#include "tests/lib/tap.h"
#include "tests/sim/shortage.h"
#include "tests/sim/sim.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

void site_trace(const struct site *site, const char *format, ...)
{
    if (!site->sim->verbose)
        return;
    char text[256];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    tap_note("%s: %s", site->name, text);
}

void site_fail(const struct site *site, const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    tap_bail("site %s: %s; replay with --seed %" PRIu64, site->name, text, site->sim->seed);
}

bool site_has_failed(struct site *site)
{
    return disk_stopped(site->rig.disk) || rig_status(&site->rig).failure != 0;
}

bool site_is_down(struct site *site)
{
    return site_has_failed(site) || site->rig.volume->checkpoint.stalled;
}

bool site_was_struck(struct site *site)
{
    return disk_counts(site->rig.disk).faults > site->faults_seen;
}

bool site_accept(struct site *site, int result, const char *call)
{
    if (result >= 0)
        return true;
    site_trace(site, "  %s: %s", call, error_text(result));
    if (!site_was_struck(site) && !(result == -ENOMEM && shortage_refusals() > 0))
        site_fail(site, "%s failed for no reason: %s (last problem: %s)", call, error_text(result),
                  site->rig.problem.text);
    return false;
}

bool site_accept_or_full(struct site *site, int result, const char *call)
{
    if (result != -ENOSPC || !site->cramped)
        return site_accept(site, result, call);
    site_trace(site, "  %s: no space", call);
    site_count(site, EVENT_NO_SPACE);
    return false;
}

struct model *site_draft(struct site *site)
{
    site->alternative = site->model;
    return &site->alternative;
}

bool site_conclude(struct site *site, int result, const char *call)
{
    bool done = site_accept_or_full(site, result, call);
    if (done)
        site->model = site->alternative;
    if (site_is_down(site)) {
        site->undecided = !done;
        return done;
    }
    const char *difference = check_catalog(site, &site->model);
    if (difference && !site_was_struck(site))
        site_fail(site, "after %s: %s", call, difference);
    return done;
}

struct model_version *site_pick(struct site *site, unsigned kinds)
{
    struct model_version *picked = NULL;
    unsigned seen = 0;
    for (unsigned i = 0; i < site->model.count; i++) {
        struct model_version *version = &site->model.versions[i];
        unsigned kind = version->ballast ? BALLAST : 1U << version->kind;
        if ((kinds & kind) && dice_one_in(site_dice(site), ++seen))
            picked = version;
    }
    return picked;
}

static void kill_or_cut(struct site *site)
{
    /* What a failed sync leaves in the host's cache is not to be relied on: count it as lost. */
    bool kill = !disk_sync_failed(site->rig.disk) && dice_one_in(site_dice(site), 5);
    site_trace(site, kill ? "KILL" : "POWER CUT");
    site_count(site, kill ? EVENT_KILL : EVENT_CUT);
    if (!kill) {
        rig_cut(&site->rig, site_dice(site));
        if (dice_one_in(site_dice(site), 24))
            site_overwrite_start(site);
        return;
    }
    rig_kill(&site->rig);
    /* The first sync after a kill has two processes' writes to lose. */
    if (dice_one_in(site_dice(site), 2))
        disk_arm(site->rig.disk, DISK_CUT_AT_SYNC, 1);
}

/* A volume that has turned read-only goes on serving what it has. */
static void check_read_only(struct site *site)
{
    if (!site_was_struck(site))
        site_fail(site, "turned read-only on a sound disk: %s",
                  error_text(rig_status(&site->rig).failure));
    if (io_lacks_room(rig_status(&site->rig).failure))
        site_fail(site, "turned read-only because the host is full");
    site_count(site, site->rig.volume->checkpoint.stalled ? EVENT_STALL : EVENT_READ_ONLY);
    disk_disarm(site->rig.disk);
    const struct model_version *snapshot = site_pick(site, SNAPSHOTS);
    if (snapshot && snapshot->id.serial != 0 && !site->undecided && site->rig.options.keyring)
        check_contents(site, snapshot);
}

static void stop(struct site *site)
{
    if (!site_is_down(site) && dice_one_in(site_dice(site), 8)) {
        site_trace(site, "CLEAN STOP");
        if (site_accept(site, rig_close(&site->rig), "close")) {
            site_count(site, EVENT_CLEAN_STOP);
            model_flush(&site->model);
        }
    } else if (site_is_down(site) && !disk_stopped(site->rig.disk)) {
        check_read_only(site);
    }
    kill_or_cut(site);
}

static void recover(struct site *site, bool keyless)
{
    static const enum disk_fault faults[] = {
        DISK_CUT,         DISK_CUT,       DISK_CUT,        DISK_CUT_AT_SYNC, DISK_CUT_AT_SYNC,
        DISK_CUT_AT_SYNC, DISK_FAIL_SYNC, DISK_FAIL_WRITE, DISK_FAIL_READ,
    };
    struct dice *dice = site_dice(site);
    for (;;) {
        site->rig.options.keyring = keyless ? NULL : site_keyring(site);
        bool troubled = dice_one_in(dice, 2);
        site->faults_seen = disk_counts(site->rig.disk).faults;
        if (troubled) {
            enum disk_fault fault = DICE_PICK(dice, faults);
            uint64_t nth = dice_between(dice, 1, fault == DISK_FAIL_READ ? 40 : 6);
            disk_arm(site->rig.disk, fault, fault == DISK_CUT ? nth + dice_below(dice, 8) : nth);
            site_trace(site, "fault %d armed for recovery", fault);
        }
        if (dice_one_in(dice, 16))
            shortage_begin(dice_below(dice, 30), dice_between(dice, 1, 100));
        site_trace(site, "OPEN");
        bool open = site_accept(site, rig_open(&site->rig), "open");
        shortage_end();
        disk_disarm(site->rig.disk);
        if (open && !site_is_down(site))
            return;
        site_count(site, EVENT_CUT_IN_RECOVERY);
        kill_or_cut(site);
    }
}

static void decide_catalog(struct site *site)
{
    if (site->undecided && !check_catalog(site, &site->alternative)) {
        site_trace(site, "  the interrupted change happened");
        site_count(site, EVENT_CHANGE_SURVIVED);
        site->model = site->alternative;
    } else {
        const char *difference = check_catalog(site, &site->model);
        if (difference)
            site_fail(site, "after recovery: %s", difference);
        if (site->undecided)
            site_count(site, EVENT_CHANGE_LOST);
    }
    site->undecided = false;
}

void site_start(struct site *site)
{
    bool surely_replica = site->model.replica && !site->undecided;
    bool keyless = surely_replica && dice_one_in(site_dice(site), 2);
    recover(site, keyless);
    site->start_unread = site->rig.volume->start_lost;
    if (site->start_unread && !site_was_struck(site))
        site_fail(site, "the start counts as lost, though every read succeeded");
    site->faults_seen = disk_counts(site->rig.disk).faults;
    decide_catalog(site);
    check_recovered(site);
    check_far_copies(site);
}

void site_restart(struct site *site)
{
    stop(site);
    site_start(site);
}

void site_close_and_start(struct site *site)
{
    if (dice_one_in(site_dice(site), 2))
        (void)site_accept(site, rig_close(&site->rig), "close");
    shortage_end();
    kill_or_cut(site);
    site_start(site);
}
