/* SPDX-License-Identifier: BSD-3-Clause */
/* redoubt iscsi: a relay's FUSE file and a tgtd on that, watched until told to stop. */
#include "admin/fileserver/attach/bridge.h"
#include "admin/fileserver/attach/losses.h"
#include "admin/fileserver/iscsi/tgt.h"
#include "common/heap_text.h"
#include "common/systemd_notify.h"
#include "common/units.h"
#include "crypto/secret.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ISCSI_PORT 3260
#define ISCSI_NAME_MAX 223
#define WATCH_MS 200
#define RESTARTS_IN_A_ROW 5
#define STEADY_MS 60000 /* a tgtd that lasts this long ends the row */

static const struct command_option options[] = {
    {"listen", OPTION_TEXT, "HOST:PORT", "the portal; beyond loopback this needs CHAP"},
    {"iqn", OPTION_TEXT, "IQN", "the target's name"},
    {"chap-file", OPTION_TEXT, "FILE", "user and secret; target-user and target-secret for mutual"},
    {"allow", OPTION_TEXTS, "ADDRESS|IQN", "admit only initiators that match one of these"},
    {"insecure", OPTION_FLAG, NULL, "listen beyond loopback without CHAP"},
    {0},
};

static bool is_iscsi_name(const char *name)
{
    static const char allowed[] = "abcdefghijklmnopqrstuvwxyz0123456789.:-";
    size_t length = strlen(name);
    if (length <= 4 || length > ISCSI_NAME_MAX)
        return false;
    if (!strncmp(name, "eui.", 4) || !strncmp(name, "naa.", 4))
        return strspn(name + 4, "0123456789abcdefABCDEF") == length - 4;
    return !strncmp(name, "iqn.", 4) && strspn(name, allowed) == length;
}

static int read_allowed(struct invocation *invocation, struct target *target)
{
    const char *rule;
    for (size_t i = 0; (rule = option_text_at(invocation, "allow", i)); i++) {
        struct address_range range;
        if (is_iscsi_name(rule))
            words_add(&target->names, "%s", rule);
        else if (!address_range_parse(rule, &range))
            words_add(&target->addresses, "%s", address_range_format(&range).text);
        else
            return fail_usage(invocation,
                              "--allow %s: give an address, a network such as 192.0.2.0/24, or an "
                              "initiator's name in lower case",
                              rule);
    }
    return EXIT_DONE;
}

static int read_target(struct invocation *invocation, struct target *target)
{
    const char *where = option_text(invocation, "listen");
    target->iqn = option_text(invocation, "iqn");
    if (!where || !target->iqn)
        return fail_usage(invocation, "--listen and --iqn are both needed");
    if (!is_iscsi_name(target->iqn))
        return fail_usage(invocation,
                          "--iqn %s: write a name like iqn.2026-01.org.example:office, in lower "
                          "case letters, digits, dots, colons and hyphens",
                          target->iqn);
    const char *wrong = endpoint_parse(where, ISCSI_PORT, &target->portal);
    if (wrong)
        return fail_usage(invocation, "--listen %s: %s", where, wrong);
    if (!address_is_loopback(&target->portal.address) && !option_given(invocation, "chap-file") &&
        !option_given(invocation, "insecure"))
        return fail_usage(invocation,
                          "without CHAP, anybody who reaches %s can read and overwrite the disk. "
                          "Add --chap-file FILE, or --insecure on a trusted network",
                          where);
    return read_allowed(invocation, target);
}

/* The same wherever and whenever the volume is served; a snapshot or clone is another disk. */
static struct name_hash serial_number(const struct export_identity *identity, const char *iqn)
{
    return identity->volume[0] ? hash_names(identity->volume, identity->id)
                               : hash_names("iqn", iqn);
}

/* A new tgtd loses nothing, because the relay has every write. A new relay could hide a loss. */
static int supervise(const struct run_state *state, const struct target *target,
                     struct problem *problem)
{
    uint64_t started = monotonic_ms();
    enum loss_cause reported = LOSS_NONE;
    for (unsigned restarts = 0; !interrupted(); sleep_ms(WATCH_MS)) {
        (void)losses_report(state, &reported);
        if (!bridge_relay_runs(state))
            return problem_set(problem, -ENOLINK,
                               "the relay ended. Take the disk offline on the initiator before "
                               "starting this again");
        if (tgt_runs(state))
            continue;
        restarts = monotonic_ms() - started < STEADY_MS ? restarts + 1 : 1;
        if (restarts > RESTARTS_IN_A_ROW)
            return problem_set(problem, -ECHILD, "tgtd keeps ending; its messages are above");
        notice("tgtd ended; starting it again");
        started = monotonic_ms();
        int error = tgt_start(state, target, problem);
        if (error)
            return error;
    }
    return 0;
}

static int export(const struct run_state *state, const struct bridge_plan *plan,
                  struct target *target, struct problem *problem)
{
    struct bridge bridge;
    int error = bridge_start(state, plan, &bridge, problem);
    if (error)
        return error;
    target->file = bridge_file(state);
    target->read_only = bridge.read_only;
    target->serial_number = serial_number(&bridge.identity, target->iqn);
    error = tgt_start(state, target, problem);
    if (error)
        return error;
    printf("Serving iscsi://%s/%s/1 (%s%s)\n", endpoint_format(&target->portal).text, target->iqn,
           format_size(bridge.size).text, bridge.read_only ? ", read-only" : "");
    (void)fflush(stdout);
    notify_ready();
    return supervise(state, target, problem);
}

static void take_down(const struct run_state *state)
{
    bridge_set_impatient(state, true);
    tgt_stop(state);
    (void)losses_check(state);
    if (bridge_stop(state, false, NULL))
        (void)bridge_stop(state, true, NULL);
}

static int serve(const struct bridge_plan *plan, struct target *target)
{
    struct address_text portal = endpoint_format(&target->portal);
    struct run_state state;
    struct problem problem;
    int error = state_open("iscsi", portal.text, STATE_NO_WAIT, &state, &problem);
    if (error)
        state_close(&state);
    if (error == -EWOULDBLOCK)
        return fail("another `redoubt iscsi` uses %s: give each target its own port", portal.text);
    if (error)
        return fail("%s", problem.text);

    catch_interrupts();
    take_down(&state); /* what a predecessor left, if it was killed */
    state_clear(&state);
    error = export(&state, plan, target, &problem);
    take_down(&state);
    const bool gave_up = bridge_status(&state).gave_up;
    const enum loss_cause loss = losses_conclude(&state, true);
    state_remove(&state);
    state_close(&state);
    if (error)
        notice("%s", problem.text);
    if (loss)
        notice("writes may have been lost: %s", loss_cause_text(loss));
    if (loss || gave_up || error == -ENOLINK)
        return EXIT_DAMAGE;
    return error ? EXIT_FAILED : EXIT_DONE;
}

static int run(struct invocation *invocation)
{
    const char *chap_file = option_text(invocation, "chap-file");
    struct target target = {0};
    struct bridge_plan plan;
    struct chap *chap = NULL;
    AUTO_FREE char *uri = NULL;
    struct problem problem;
    int status = read_target(invocation, &target);
    if (!status && chap_file && chap_read(chap_file, &chap, &problem))
        status = fail("%s", problem.text);
    if (!status)
        status = bridge_plan_from(invocation, &uri, &plan);
    if (!status) {
        plan.supervised = true;
        target.chap = chap;
        status = serve(&plan, &target);
    }
    secret_free(chap);
    words_free(&target.addresses);
    words_free(&target.names);
    free(target.file);
    return status;
}

static const struct command iscsi = {
    .name = "iscsi",
    .operands = "URI",
    .group = GROUP_FILE_SERVER,
    .summary = "Export a volume or a snapshot as an iSCSI disk",
    .details = "Runs a private tgtd in the foreground, with the disk as LUN 1. If the NBD server "
               "restarts or the volume is full, commands wait and no write is lost. After a "
               "rollback, another client's write, or an "
               "outage longer than --reconnect, every command fails until this is started again. "
               "iSCSI is not encrypted. Needs root.",
    .example = "redoubt iscsi nbd://localhost/office --listen 192.0.2.5:3260 "
               "--iqn iqn.2026-01.org.example:office --chap-file office.chap",
    .options = {options, bridge_options},
    .run = run,
};
COMMAND(iscsi)
