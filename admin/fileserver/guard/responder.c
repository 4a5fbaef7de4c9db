/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/guard/responder.h"

#include "admin/cli/command.h"
#include "admin/fileserver/guard/bans.h"
#include "common/escape.h"
#include "common/members.h"
#include "common/units.h"
#include "volume/describe.h"

#include <errno.h>
#include <glib.h>
#include <inttypes.h>
#include <stdlib.h>

#define STATE_KIND "guard"
#define ARRIVALS "arrivals"
#define FACT_FINDINGS "findings"
#define FACT_FOLLOWS "follows-alarms"
#define FINDINGS_KEPT 20
#define ALARM_PATIENCE_MS 1000 /* the ban waits no longer for a slow storage host */
#define SAME_CLIENT_MS 10000
#define CUT_AGAIN_MS 5000
#define REVIEW_MS 60000
#define ROUNDS_BEFORE_ADMITTING 2
#define ROUNDS_LOGGED 5

static int open_state(const char *directory, unsigned mode, struct run_state *state,
                      struct problem *problem)
{
    AUTO_FREE char *real = realpath(directory, NULL);

    return state_open(STATE_KIND, real ?: directory, mode | STATE_NO_WAIT, state, problem);
}

/* Whatever fails here, the decoys are still worth watching. */
static void start_recording(struct responder *responder)
{
    struct problem problem;

    if (record_open(&responder->share, responder->directory, true, &responder->record, &problem) ||
        change_watch_start(responder->directory, responder->roster, responder->record,
                           &responder->changes, &problem)) {
        notice("%s. Only a decoy can tell who attacks", problem.text);
        return;
    }
    responder->inquiry = (struct guard_inquiry){.directory = responder->directory,
                                                .configuration = responder->share.configuration};
    responder->inquires = inquiry_open(&responder->inquiry, &problem) == 0;
    if (responder->inquires) {
        (void)state_put(&responder->state, FACT_FOLLOWS, "yes", NULL);
        return;
    }
    inquiry_close(&responder->inquiry);
    notice("%s, so only a decoy gets a client banned", problem.text);
}

/* Sets the hook unless the admin has one, and then asks Samba what has come of that. */
static int set_hook(const struct responder *responder, struct guarded_share *share,
                    struct problem *problem)
{
    AUTO_FREE char *arrivals = state_path(&responder->state, ARRIVALS);

    return bans_prepare(share, arrivals, problem)
               ?: guarded_share_find(share, responder->directory, problem);
}

static void log_fault(const struct responder *responder)
{
    if (responder->may_ban && guarded_share_fault(&responder->share))
        notice("%s", guarded_share_fault(&responder->share));
}

/* The admin may have changed smb.conf. */
static void review_samba(struct responder *responder)
{
    struct guarded_share *share = &responder->share, now = {.configuration = share->configuration};
    const char *fault = guarded_share_fault(share);
    struct problem ignored;

    responder->next_review_ms = monotonic_ms() + REVIEW_MS;
    if (guarded_share_find(&now, responder->directory, &ignored) ||
        (now.has_other_hook != share->has_other_hook && set_hook(responder, &now, &ignored)))
        return;
    share->has_other_hook = now.has_other_hook;
    share->runs_our_hook = now.runs_our_hook;
    share->overrides_hosts = now.overrides_hosts;
    if (guarded_share_fault(share) != fault)
        log_fault(responder);
}

/* A guard that could ban nobody should say so now, and not during an attack. */
static int join_samba(struct responder *responder, struct problem *problem)
{
    struct problem cause;
    int error = guarded_share_find(&responder->share, responder->directory, &cause)
                    ?: set_hook(responder, &responder->share, &cause);

    if (!error && responder->may_ban && guarded_share_holds_no_ban(&responder->share))
        error = problem_set(&cause, -EINVAL, "%s", guarded_share_fault(&responder->share));
    if (error && responder->may_ban)
        return problem_set(problem, error, "%s. With --no-ban, the guard only raises the alarm",
                           cause.text);
    if (error) {
        notice("%s. Until then, no record of changes is kept", cause.text);
        return 0;
    }
    log_fault(responder);
    responder->next_review_ms = monotonic_ms() + REVIEW_MS;
    roster_ask_samba(responder->roster);
    start_recording(responder);
    return 0;
}

int responder_open(struct responder *responder, struct problem *problem)
{
    const int error = open_state(responder->directory, 0, &responder->state, problem);

    if (error == -EWOULDBLOCK)
        return problem_set(problem, error, "another guard is watching %s", responder->directory);
    if (error)
        return error;
    state_clear(&responder->state);
    responder->uncut = json_object();
    responder->calm_ns = g_get_real_time() * 1000;

    AUTO_FREE char *arrivals = state_path(&responder->state, ARRIVALS);

    return roster_open(&responder->share, arrivals, &responder->roster, problem)
               ?: join_samba(responder, problem);
}

void responder_close(struct responder *responder)
{
    if (responder->inquires)
        inquiry_close(&responder->inquiry);
    change_watch_stop(responder->changes);
    record_close(responder->record);
    roster_close(responder->roster);
    json_decref(responder->uncut);
    if (responder->state.fd >= 0)
        state_remove(&responder->state);
    state_close(&responder->state);
}

static json_t *load_findings(const struct run_state *state)
{
    AUTO_FREE char *text = state_get(state, FACT_FINDINGS);

    return json_loads(text, 0, NULL) ?: json_array();
}

/* To the system's log, `guard status` and the alarm, whence it reaches events and the log. */
static void tell(struct responder *responder, enum alarm_news news, const char *finding)
{
    json_t *findings = load_findings(&responder->state);

    if (json_array_size(findings) >= FINDINGS_KEPT)
        json_array_remove(findings, 0);
    json_array_append_new(findings,
                          json_pack("{s:s, s:o}", "time", format_time(wall_clock_ms()).text,
                                    "message", describe_text(finding)));

    AUTO_FREE char *text = json_dumps(findings, JSON_COMPACT);

    if (text)
        (void)state_put(&responder->state, FACT_FINDINGS, text, NULL);
    json_decref(findings);
    notice("%s", finding);
    alarm_sender_send(responder->sender, news, finding, ALARM_PATIENCE_MS);
    responder->has_spoken = true;
}

static bool cut_off(struct responder *responder, const char *address)
{
    struct problem problem;

    if (bans_cut_off(&responder->share, address, &problem) == 0)
        return true;
    if (!json_object_get(responder->uncut, address))
        notice("cannot cut off %s, and will keep trying: %s", address, problem.text);
    json_object_set_new(responder->uncut, address, json_true());
    responder->next_cut_ms = monotonic_ms() + CUT_AGAIN_MS;
    return false;
}

static void repeat_failed_cuts(struct responder *responder)
{
    const char *address;
    json_t *value;
    void *next;

    if (monotonic_ms() < responder->next_cut_ms)
        return;
    json_object_foreach_safe(responder->uncut, next, address, value)
    {
        if (!bans_have_address(&responder->share, address) || cut_off(responder, address))
            json_object_del(responder->uncut, address);
    }
}

/*
 * A client can make its account look shared, with a second address. Nothing tells that from a
 * colleague until it does damage too. Then the account is kept for the machines that are known.
 */
static enum ban_reach choose_reach(struct responder *responder, const struct actor *client)
{
    if (!client->account[0] || !responder->share.runs_our_hook ||
        guarded_share_lends_account(&responder->share, client->account))
        return BAN_ADDRESS;
    if (!roster_account_is_shared(responder->roster, client))
        return BAN_ACCOUNT;
    return bans_know_account(&responder->share, client->account) ? BAN_LIMITS_ACCOUNT
                                                                 : BAN_SPARES_ACCOUNT;
}

static char *known_addresses(struct responder *responder, const char *account)
{
    g_autoptr(GHashTable) addresses = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    roster_add_addresses(responder->roster, account, addresses);
    if (responder->record)
        record_add_addresses(responder->record, account, addresses);

    g_autofree char **list = (char **)g_hash_table_get_keys_as_array(addresses, NULL);

    return g_strjoinv("\n", list);
}

static const char *describe_reach(const struct guarded_share *share, enum ban_reach reach)
{
    if (guarded_share_holds_no_ban(share))
        return "it is cut off, but smb.conf overrides the ban, so take it off the network";
    if (!share->runs_our_hook)
        return "the address is banned, but smb.conf overrides a ban of the account";
    return reach == BAN_ACCOUNT ? "address and account are banned"
           : reach == BAN_LIMITS_ACCOUNT
               ? "the address is banned, and the account is closed to new machines"
               : "the address is banned, but not the account, which others may use";
}

/* Returns what became of it, in words. */
static const char *ban(struct responder *responder, const struct actor *actor, const char *deed)
{
    struct problem problem;

    if (!responder->may_ban || !actor->address[0])
        return "nobody is banned";
    review_samba(responder);

    const enum ban_reach reach = choose_reach(responder, actor);
    g_autofree char *open_to =
        reach == BAN_LIMITS_ACCOUNT ? known_addresses(responder, actor->account) : NULL;

    if (bans_add(&responder->share, &(struct ban_order){actor, deed, reach, open_to}, &problem)) {
        notice("cannot ban %s: %s", actor->address, problem.text);
        (void)cut_off(responder, actor->address);
        return "the ban FAILED, so take it off the network";
    }
    if (reach == BAN_ACCOUNT)
        roster_cut_off(responder->roster, actor->account);
    if (!cut_off(responder, actor->address))
        return "it is banned, but the cut FAILED, so take it off the network";
    notice("%s is banned and cut off; `redoubt guard unban` lets it back", actor->address);
    return describe_reach(&responder->share, reach);
}

/* So that a client whose ban is lifted is not banned again for the same files. */
static void close_case(struct responder *responder, const struct actor *actor)
{
    if (!responder->changes)
        return;
    change_watch_catch_up(responder->changes);
    record_note_answered(responder->record, actor);
}

bool responder_answer_decoy(struct responder *responder, const struct decoy_watch *watch,
                            const struct decoy_touch *touch)
{
    if (touch->pid == responder->last_toucher &&
        monotonic_ms() < responder->last_touch_ms + SAME_CLIENT_MS)
        return false;
    roster_update(responder->roster);

    const struct actor actor = roster_identify(responder->roster, touch->pid);

    if (!decoy_touch_is_real(watch, touch))
        return false;

    const char *folder = *touch->decoy->folder == '.' ? "" : touch->decoy->folder;
    AUTO_FREE char *deed = actor_describe(&actor);

    text_set(&deed, "%s %s the decoy %s%s%s", deed, touch->deed, folder, *folder ? "/" : "",
             touch->decoy->name);
    text_make_printable(deed);
    tell(responder, NEWS_RAISES, deed);
    (void)ban(responder, &actor, deed);
    close_case(responder, &actor);
    responder->last_toucher = touch->pid;
    responder->last_touch_ms = monotonic_ms();
    return true;
}

static void answer_suspect(struct responder *responder, const json_t *suspect)
{
    const struct actor actor = actor_from_json(suspect);
    const bool is_banned = actor.address[0] && bans_have_address(&responder->share, actor.address);
    /* Of one that goes on unhindered, once in an alarm is enough. */
    const bool is_old_news = (!responder->may_ban || !actor.address[0]) &&
                             record_answered_ns(responder->record, &actor) > responder->calm_ns;

    if (is_banned && responder->may_ban)
        (void)cut_off(responder, actor.address); /* its damage is new, so it may have held on */
    if (is_banned || is_old_news) {
        close_case(responder, &actor);
        return;
    }

    AUTO_FREE char *deed = actor_describe(&actor);

    text_set(&deed, "%s damaged %" PRIu64 " files", deed,
             member_number(suspect, "damaged") + member_number(suspect, "removed"));
    text_set(&deed, "%s; %s", deed, ban(responder, &actor, deed));
    close_case(responder, &actor);
    tell(responder, NEWS_ADDS, deed);
    inquiry_hurry(&responder->inquiry);
}

static void answer_report(struct responder *responder, const json_t *report)
{
    const json_t *suspects = json_object_get(report, "suspects");

    for (size_t i = 0; i < json_array_size(suspects); i++)
        if (member_flag(json_array_get(suspects, i), "to_blame"))
            answer_suspect(responder, json_array_get(suspects, i));
}

/* The first round may come too early, when no one client has done enough yet. */
static void admit_ignorance(struct responder *responder, const json_t *report, const char *failure)
{
    if (responder->has_spoken || responder->inquiry.rounds < ROUNDS_BEFORE_ADMITTING)
        return;

    AUTO_FREE char *finding =
        report ? text_format("the guard bans nobody: the evidence on %" PRIu64 " damaged files "
                             "points at no client",
                             member_number(report, "damaged_files"))
               : text_copy("the guard bans nobody: it cannot find the damaged files; `redoubt "
                           "guard suspects` says why");

    if (!report)
        notice("%s", failure);
    tell(responder, NEWS_ADDS, finding);
}

static void log_round(const struct guard_inquiry *inquiry, const json_t *report)
{
    if (report && inquiry->rounds <= ROUNDS_LOGGED)
        notice("look %u took %" PRIu64 " ms: %" PRIu64 " damaged files, %" PRIu64 " unexplained",
               inquiry->rounds, monotonic_ms() - inquiry->began_ms,
               member_number(report, "damaged_files"), member_number(report, "unexplained"));
}

void responder_tick(struct responder *responder)
{
    struct problem problem = {0};
    json_t *report;

    roster_update(responder->roster);
    repeat_failed_cuts(responder);
    if (responder->may_ban && monotonic_ms() >= responder->next_review_ms)
        review_samba(responder);
    if (!responder->inquires)
        return;
    for (struct actor sharer; roster_take_sharer(responder->roster, &sharer);)
        record_note_shared(responder->record, &sharer);
    if (!responder->inquiry.child && change_watch_take_news(responder->changes))
        inquiry_note_changes(&responder->inquiry);

    const bool stood = responder->inquiry.alarm_stands;

    if (inquiry_step(&responder->inquiry, &report, &problem)) {
        log_round(&responder->inquiry, report);
        answer_report(responder, report);
        admit_ignorance(responder, report, problem.text);
        json_decref(report);
    } else if (!stood && responder->inquiry.alarm_stands) {
        notice("the volume has an alarm; looking for who did the damage");
    } else if (stood && !responder->inquiry.alarm_stands) {
        responder->has_spoken = false;
        responder->calm_ns = g_get_real_time() * 1000;
    }
}

json_t *responder_status(const char *directory)
{
    struct run_state state;
    const bool running = open_state(directory, STATE_EXISTING, &state, NULL) == -EWOULDBLOCK;

    state_unlock(&state);

    json_t *status =
        json_pack("{s:b, s:b, s:o}", "running", running, "follows_alarms",
                  running && state_has(&state, FACT_FOLLOWS), "findings", load_findings(&state));

    state_close(&state);
    return status;
}
