/* SPDX-License-Identifier: BSD-3-Clause */
/* The keys that travel between the two ends of a replication outside any stream. */
#include "ops/replication.h"

#include "common/hex.h"
#include "common/members.h"
#include "ops/recording.h"
#include "store/api/rotation.h"
#include "stream/receive.h"

#include <errno.h>
#include <stdlib.h>

bool keyslots_from_members(const json_t *object, struct keyslots *keyslots)
{
    const char *table = member_text(object, "key_table");
    *keyslots = (struct keyslots){0};
    return hex_decode(member_text(object, "keyslots"), keyslots->slot, sizeof keyslots->slot) &&
           (!*table || hex_decode(table, &keyslots->table, sizeof keyslots->table));
}

bool key_links_from_text(const char *text, struct key_links *links)
{
    links->count = (uint32_t)(strnlen(text, 2 * sizeof links->link) / (2 * KEY_LINK_BYTES));
    return hex_decode(text, links->link, links->count * KEY_LINK_BYTES);
}

int reply_replica_keys(struct call *call)
{
    struct keyslots keyslots;
    struct key_links *links;
    volume_get_keyslots(call->volume, &keyslots);
    if (volume_get_key_links(call->volume, &links) != 0)
        return problem_set(call->problem, -ENOMEM, "out of memory");
    const int error = call_reply(call, "{s:o, s:o, s:o}", "keyslots",
                                 hex_string(keyslots.slot, sizeof keyslots.slot), "key_table",
                                 hex_string(&keyslots.table, sizeof keyslots.table), "key_links",
                                 hex_string(links->link, links->count * KEY_LINK_BYTES));
    free(links);
    return error;
}

/* Carries a change of passphrase that no new snapshot has. Snapshots keep the slots they have. */
static int run_keyslots(struct call *call)
{
    const char *text, *table;
    struct keyslots keyslots, before;
    int error = call_unpack(call, "{s:s, s?s}", "keyslots", &text, "key_table", &table);
    if (error)
        return error;
    if (!keyslots_from_members(call->arguments, &keyslots) || !keyslots_usable(&keyslots))
        return problem_set(call->problem, -EINVAL, "none of the sender's key slots is usable");

    open_volume_lock_changes(call->opened);
    volume_get_keyslots(call->volume, &before);
    error = replica_check(call->volume, NULL, call->problem);
    if (!error)
        error = volume_set_keyslots(call->volume, &keyslots, call->problem);
    open_volume_unlock_changes(call->opened);
    if (!error)
        call_record_slots(call, &before, &keyslots);
    return error;
}

static int run_key_links(struct call *call)
{
    const char *text;
    int error = call_unpack(call, "{s:s}", "links", &text)
                    ?: replica_check(call->volume, NULL, call->problem);
    if (error)
        return error;
    struct key_links *links = calloc(1, sizeof *links);
    if (!links)
        return problem_set(call->problem, -ENOMEM, "out of memory");
    error = key_links_from_text(text, links)
                ? volume_add_key_links(call->volume, links, call->problem)
                : problem_set(call->problem, -EINVAL, "the sender's key links are malformed");
    free(links);
    return error;
}

/* Its needs do the work: it succeeds if the key is loaded, or can be. */
static int run_unlocked(struct call *call)
{
    return call_unpack(call, "{}");
}

const struct operation replica_key_operations[] = {
    {"replica.keyslots", ROLE_RECEIVER, NEEDS_WRITE, run_keyslots},
    {"replica.key_links", ROLE_RECEIVER, NEEDS_WRITE, run_key_links},
    {"replica.unlocked", 0, NEEDS_KEY, run_unlocked},
    {0},
};
