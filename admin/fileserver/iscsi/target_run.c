/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/iscsi/target_run.h"

#include "admin/fileserver/attach/losses.h"
#include "admin/fileserver/iscsi/door.h"
#include "common/systemd_notify.h"
#include "common/units.h"

#include <errno.h>
#include <glob.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#define STATE_KIND "iscsi"
#define WATCH_MS 200
#define RESTARTS_IN_A_ROW 5
#define STEADY_MS 60000 /* a driver that lasts this long ends the row */

struct serving_target {
    struct target *target;
    struct run_state state;
    struct private_net net;
    struct door *door;
};

/* The same wherever and whenever the volume is served; a snapshot or clone is another disk. */
static struct name_hash serial_number(const struct export_identity *identity, const char *iqn)
{
    return identity->volume[0] ? hash_names(identity->volume, identity->id)
                               : hash_names("iqn", iqn);
}

/* Starts the driver, or has it follow the file's growth. */
static int drive(struct serving_target *run, uint64_t size, struct problem *problem)
{
    struct target *target = run->target;
    const struct target_driver *driver = target->driver;
    private_net_enter(&run->net);
    int error = (target->ready ? driver->grow : driver->start)(&run->state, target, problem);
    if (!error && endpoint_try(&target->portal) != -EADDRINUSE)
        error = problem_set(problem, -EADDRNOTAVAIL,
                            "%s does not listen where it was told to. If `targetcli ls` shows "
                            "another target on %s, remove that or choose another port",
                            driver->name, endpoint_format(&target->portal).text);
    private_net_leave(&run->net);
    target->size = size;
    target->ready = !error;
    return error;
}

static int follow_growth(struct serving_target *run, struct problem *problem)
{
    const uint64_t size = bridge_status(&run->state).size;
    if (size <= run->target->size)
        return 0;
    const int error = drive(run, size, problem);
    if (!error)
        notice("the disk has grown to %s", format_size(run->target->size).text);
    return error;
}

/* A new tgtd loses nothing, because the relay has every write. A new relay could hide a loss. */
static int supervise(struct serving_target *run, struct problem *problem)
{
    struct target *target = run->target;
    uint64_t started = monotonic_ms();
    enum loss_cause reported = LOSS_NONE;
    int error = 0;
    for (unsigned restarts = 0; !error && !interrupted(); sleep_ms(WATCH_MS)) {
        (void)losses_report(&run->state, &reported);
        if (!bridge_relay_runs(&run->state))
            return problem_set(problem, -ENOLINK,
                               "the relay ended. Take the disk offline on the initiator before "
                               "starting this again");
        if (target->driver->runs(&run->state)) {
            error = follow_growth(run, problem);
            continue;
        }
        if (target->driver == &lio_driver)
            return problem_set(problem, -ENODEV,
                               "another program, such as targetctl, has removed the target from "
                               "the kernel. Start this again");
        restarts = monotonic_ms() - started < STEADY_MS ? restarts + 1 : 1;
        if (restarts > RESTARTS_IN_A_ROW)
            return problem_set(problem, -ECHILD, "tgtd keeps ending; its messages are above");
        notice("tgtd ended; starting it again");
        started = monotonic_ms();
        target->ready = false;
        error = drive(run, target->size, problem);
    }
    return error;
}

static int choose_driver(struct target *target, struct problem *problem)
{
    if (target->driver == &tgt_driver)
        return 0;
    if (lio_is_available()) {
        target->driver = &lio_driver;
        return 0;
    }
    if (target->driver)
        return problem_set(problem, -ENODEV,
                           "--driver lio needs configfs, loop devices and the kernel's module "
                           "iscsi_target_mod");
    target->driver = &tgt_driver;
    notice("the kernel's LIO target is not to be had here, so tgt serves the disk, without UNMAP");
    return 0;
}

static int export(struct serving_target *run, const struct bridge_plan *plan,
                  struct problem *problem)
{
    struct target *target = run->target;
    struct bridge bridge;
    int error = choose_driver(target, problem);
    if (!error)
        error = bridge_start(&run->state, plan, &bridge, problem);
    if (error)
        return error;
    target->file = bridge_file(&run->state);
    target->read_only = bridge.read_only;
    target->serial_number = serial_number(&bridge.identity, target->iqn);
    /* That is how a server of ours shows a volume that it serves with --shared. */
    target->shared |= bridge.identity.volume[0] && !bridge.identity.has_lease;

    run->door = door_new(target, problem);
    error = run->door ? private_net_open(&target->portal, &run->net, problem) : -EADDRINUSE;
    if (!error)
        error = drive(run, bridge.size, problem);
    if (!error)
        error = door_open(run->door, &run->net, problem);
    if (error)
        return error;
    printf("Serving iscsi://%s/%s/1 (%s%s, by %s)\n", endpoint_format(&target->portal).text,
           target->iqn, format_size(bridge.size).text, bridge.read_only ? ", read-only" : "",
           target->driver->name);
    (void)fflush(stdout);
    notify_ready();
    return supervise(run, problem);
}

static void take_down(const struct run_state *state)
{
    bridge_set_impatient(state, true);
    lio_driver.stop(state);
    tgt_driver.stop(state);
    (void)losses_check(state);
    if (bridge_stop(state, false, NULL))
        (void)bridge_stop(state, true, NULL);
}

/* What a killed command left in the kernel would stay there until its own portal is used again. */
static void clear_up_after_others(void)
{
    AUTO_FREE char *prefix = state_root_path(STATE_KIND, "");
    strrchr(prefix, '-')[1] = '\0';
    AUTO_FREE char *pattern = text_format("%s*/" LIO_PORTAL_FACT, prefix);
    glob_t found = {0};
    (void)glob(pattern, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        AUTO_FREE char *portal = read_fact("%s", found.gl_pathv[i]);
        struct run_state state;
        if (!state_open(STATE_KIND, portal, STATE_EXISTING | STATE_NO_WAIT, &state, NULL)) {
            take_down(&state);
            state_remove(&state);
        }
        state_close(&state);
    }
    globfree(&found);
}

static void end_serving(struct serving_target *run)
{
    bridge_set_impatient(&run->state, true);
    door_free(run->door);
    if (run->target->device >= 0)
        close(run->target->device);
    take_down(&run->state);
    private_net_close(&run->net);
    text_free(&run->target->file);
    text_free(&run->target->inner_name);
}

int target_run(const struct bridge_plan *plan, struct target *target)
{
    const struct address_text portal = endpoint_format(&target->portal);
    struct serving_target run = {.target = target, .net = {-1, -1}};
    struct problem problem;
    int error = state_open(STATE_KIND, portal.text, STATE_NO_WAIT, &run.state, &problem);
    if (error)
        state_close(&run.state);
    if (error == -EWOULDBLOCK)
        return fail("another `redoubt iscsi` uses %s: give each target its own port", portal.text);
    if (error)
        return fail("%s", problem.text);

    /* By this name fail2ban picks our lines from the journal, and not those that quote files. */
    (void)prctl(PR_SET_NAME, "redoubt-iscsi");
    catch_interrupts();
    take_down(&run.state); /* what a predecessor left, if it was killed */
    state_clear(&run.state);
    clear_up_after_others();
    error = export(&run, plan, &problem);
    end_serving(&run);
    const bool gave_up = bridge_status(&run.state).gave_up;
    const enum loss_cause loss = losses_conclude(&run.state, true);
    state_remove(&run.state);
    state_close(&run.state);
    if (error)
        notice("%s", problem.text);
    if (loss)
        notice("writes may have been lost: %s", loss_cause_text(loss));
    if (loss || gave_up || error == -ENOLINK)
        return EXIT_DAMAGE;
    return error ? EXIT_FAILED : EXIT_DONE;
}
