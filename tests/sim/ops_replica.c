/* SPDX-License-Identifier: BSD-3-Clause */
/* Two sites: streams between them over a link that breaks, failover and failback. */
#include "common/bytes.h"
#include "stream/receive.h"
#include "stream/send.h"
#include "tests/sim/link.h"
#include "tests/sim/sim.h"

#include <errno.h>
#include <inttypes.h>

static struct site *other_site(struct site *site)
{
    return &site->sim->sites[site == &site->sim->sites[0]];
}

/* A snapshot of `from` that `to` has too, or that it lacks. */
static const struct model_version *pick_snapshot(struct site *from, struct site *to, bool common)
{
    const struct model_version *picked = NULL;
    unsigned seen = 0;
    for (unsigned i = 0; i < from->model.count; i++) {
        const struct model_version *version = &from->model.versions[i];
        if (version->kind == VERSION_SNAPSHOT && !version->ballast &&
            common == !!model_find(&to->model, VERSION_SNAPSHOT, version->name) &&
            dice_one_in(site_dice(from), ++seen))
            picked = version;
    }
    return picked;
}

/* If a snapshot has partly arrived, and can go on, says how. */
static const struct model_version *plan_resumption(struct site *from, struct site *to,
                                                   struct send_request *request)
{
    struct version_info incoming, base;
    int found = version_find(to->rig.volume, VERSION_INCOMING, NULL, &incoming, NULL);
    if (found == -ENOENT)
        to->base_in_doubt = false;
    if (found < 0 || to->base_in_doubt ||
        incoming_cursor(to->rig.volume, incoming.id, &request->start_block) < 0)
        return NULL;
    if (incoming.parent.serial != 0) {
        if (version_describe(to->rig.volume, incoming.parent, &base) < 0 ||
            base.kind != VERSION_SNAPSHOT)
            return NULL;
        const struct model_version *common = model_find(&from->model, base.kind, base.record.name);
        if (!common)
            return NULL;
        request->base = common->id;
    }
    return model_find(&from->model, VERSION_SNAPSHOT, incoming.record.name);
}

static const struct model_version *plan_transfer(struct site *from, struct site *to,
                                                 struct send_request *request)
{
    *request = (struct send_request){0};
    const struct model_version *snapshot = plan_resumption(from, to, request);
    if (!snapshot || dice_one_in(site_dice(to), 8)) {
        const struct model_version *base = pick_snapshot(from, to, true);
        *request = (struct send_request){0};
        snapshot = pick_snapshot(from, to, false);
        if (base && !dice_one_in(site_dice(to), 8))
            request->base = base->id;
    }
    if (snapshot)
        request->snapshot = snapshot->id;
    return snapshot;
}

static void work_between_frames(void *context)
{
    struct site *site = context;
    if (dice_one_in(site_dice(site), 4))
        sim_pass_time(site);
}

static void draft_arrival(struct site *from, struct site *to, const struct model_version *snapshot)
{
    struct model *draft = site_draft(to);
    struct model_version *copy = model_add(draft, VERSION_SNAPSHOT, snapshot->name, snapshot);
    copy->cipher = snapshot->cipher;
    copy->compression = snapshot->compression;
    copy->keyslots_stamp = model_keyslots_stamp(&from->model, snapshot);
    draft->keyslots_stamp = copy->keyslots_stamp;
}

static void receive(struct site *to, struct link *link, bool whole, bool resumed)
{
    link->pause_context = to;
    const struct stream_source source = link_source(link);
    int result = stream_receive(to->rig.volume, &source, &(struct receive_request){0}, NULL, NULL,
                                &to->rig.problem);
    if (!whole && result == 0)
        site_fail(to, "a truncated stream was accepted");
    if (!whole && (result == -EPIPE || result == -ENODATA))
        return;
    if (site_conclude(to, result, "receive"))
        site_count(to, resumed ? EVENT_RECEIVE_RESUMED : EVENT_RECEIVE);
}

static void replicate(struct site *site)
{
    struct site *to = site->model.replica ? site : other_site(site);
    struct site *from = other_site(to);
    struct send_request request;
    const struct model_version *snapshot = plan_transfer(from, to, &request);
    if (!snapshot || to->model.count >= site->sim->versions_max)
        return;
    site_trace(from, "send '%s' from block %" PRIu64 ", base serial %" PRIu64, snapshot->name,
               request.start_block, request.base.serial);

    struct link link = {.pause = work_between_frames, .pause_context = from};
    const struct stream_sink sink = link_sink(&link);
    int result = stream_send(from->rig.volume, &request, &sink, NULL, &from->rig.problem);
    bool whole = site_accept(from, result, "send");
    if (whole && dice_one_in(site_dice(site), 3)) {
        link.length = dice_below(site_dice(site), link.length);
        whole = false;
    }
    draft_arrival(from, to, snapshot);
    receive(to, &link, whole, request.start_block > 0);
    link_free(&link);
}

static void demote(struct site *site)
{
    const struct model_version *head = model_find(&site->model, VERSION_HEAD, NULL);
    if (site_pick(site, CLONES) || site->model.count == MODEL_VERSIONS_MAX)
        return;
    char name[MODEL_NAME_BYTES];
    sim_new_name(site, name);
    struct model *draft = site_draft(site);
    model_remove(draft, model_find(draft, VERSION_HEAD, NULL));
    model_add(draft, VERSION_SNAPSHOT, name, head);
    draft->replica = true;
    for (unsigned i = 0; i < draft->count; i++)
        draft->versions[i].keyslots_stamp = draft->keyslots_stamp;
    site_trace(site, "demote, keeping '%s'", name);
    const struct snapshot_request last = {.name = name};
    const int result = volume_demote(site->rig.volume, &last, &site->rig.problem);
    /* The key is loaded again, to reach those that the other site will use. */
    if (site_conclude(site, result, "demote") && site->sim->rotates) {
        site->sim->may_overlap = false;
        site_close_and_start(site);
    }
}

static void promote(struct site *site)
{
    const struct model_version *snapshot = site_pick(site, SNAPSHOTS);
    if (!snapshot || !site->rig.options.keyring || site->model.count == MODEL_VERSIONS_MAX)
        return;
    struct model *draft = site_draft(site);
    draft->replica = false;
    draft->cipher = snapshot->cipher;
    draft->compression = snapshot->compression;
    draft->keyslots_stamp = model_keyslots_stamp(draft, snapshot);
    for (unsigned i = 0; i < draft->count; i++)
        draft->versions[i].keyslots_stamp = 0;
    model_add(draft, VERSION_HEAD, "head", snapshot);
    site_trace(site, "promote '%s'", snapshot->name);
    struct primary_keys keys;
    site_primary_keys(site, draft->keyslots_stamp, &keys);
    int result = volume_promote(site->rig.volume, snapshot->id, &keys, &site->rig.problem);
    if (site_conclude(site, result, "promote"))
        site_count(site, EVENT_FAILOVER);
}

/* There is never more than one primary. */
static void change_role(struct site *site)
{
    if (site->model.replica && other_site(site)->model.replica)
        promote(site);
    else if (!site->model.replica && dice_one_in(site_dice(site), 8))
        demote(site);
}

const struct operation replica_operations[] = {{replicate, 30}, {change_role, 16}, {NULL, 0}};
