/* SPDX-License-Identifier: BSD-3-Clause */
#include "store/master_keys.h"

#include "crypto/key_table.h"
#include "store/api/rotation.h"
#include "store/api/transfer.h"
#include "store/key_sets.h"
#include "store/transaction.h"
#include "store/worker.h"

#include <errno.h>
#include <stdlib.h>

static int read_links(struct volume *volume, struct key_links **links)
{
    *links = calloc(1, sizeof **links);
    return *links ? key_sets_get_links(&volume->catalog, volume->super.key_link_count, *links)
                  : -ENOMEM;
}

static int explain_links(int error, struct problem *problem)
{
    if (error != -EBADMSG)
        return explain(problem, error);
    return problem_set(problem, error,
                       "both copies of the retired master keys are damaged; check the disk, and "
                       "restore the volume from a replica");
}

static void use_keyring(struct volume *volume, struct keyring *keyring)
{
    keyring_free(volume->whole_keyring);
    volume->options.keyring = volume->workspaces.keyring = volume->whole_keyring = keyring;
    volume->cache.mark_key = volume->super.replica ? NULL : keyring;
}

/* Damage here must not cost the data that needs no retired key. */
static int salvage_links(struct volume *volume, struct key_links **links)
{
    const int error = read_links(volume, links);
    if (error == -EBADMSG)
        report_damage(&volume->reporter,
                      "both copies of the retired master keys are damaged, so data from before the "
                      "last rotation cannot be read; restore the volume from a replica");
    return error == -EBADMSG ? 0 : error;
}

int master_keys_load(struct volume *volume)
{
    if (!volume->options.keyring || !volume->super.key_link_count)
        return 0;
    struct key_links *links;
    struct keyring *whole;
    const int error =
        salvage_links(volume, &links) ?: key_links_follow(links, volume->options.keyring, &whole);
    free(links);
    if (!error)
        use_keyring(volume, whole);
    return error;
}

void master_keys_enter_presented(struct volume *volume)
{
    const struct keyring *keyring = volume->options.keyring;
    if (!volume->super.replica && keyring_presented(keyring))
        (void)key_table_update(&volume->super.keyslots, keyring, keyring_presented(keyring));
}

const struct keyring *volume_keyring(const struct volume *volume)
{
    return volume->options.keyring;
}

int volume_get_key_links(struct volume *volume, struct key_links **links)
{
    volume_lock(volume);
    const int error = salvage_links(volume, links);
    volume_unlock(volume);
    if (error) {
        free(*links);
        *links = NULL;
    }
    return error;
}

struct key_change {
    struct key_links *links; /* all that the volume is to have */
    const struct key_links *arriving;
    const struct keyring *next;
    struct keyring *whole;
    struct keyslots keyslots;
};

static int apply_links(struct volume *volume, void *argument)
{
    const struct key_change *change = argument;
    volume->super.key_link_count = change->links->count;
    return key_sets_put_links(&volume->catalog, change->links);
}

static int check_arriving(struct volume *volume, void *argument, struct problem *problem)
{
    struct key_change *change = argument;
    if (!volume->super.replica)
        return explain(problem, -EROFS);
    const uint32_t count = volume->super.key_link_count;
    const int error = key_sets_get_links(&volume->catalog, count, change->links);
    if (error)
        return explain_links(error, problem);
    if (key_links_merge(change->links, change->arriving->link, change->arriving->count) != 0 ||
        change->links->count > KEY_LINKS_USUAL_MAX)
        return problem_set(
            problem, -EXFULL,
            "the replica has no room for more retired keys than %u; if the volume "
            "has not rotated that often, another sender filled it. Make a new replica",
            KEY_LINKS_USUAL_MAX);
    return explain(problem,
                   reserve_check(volume, URGENCY_TRIM, key_sets_link_pages(change->links, count)));
}

int volume_add_key_links(struct volume *volume, const struct key_links *links,
                         struct problem *problem)
{
    static const struct transaction transaction = {URGENCY_TRIM, false, check_arriving,
                                                   apply_links};
    struct key_change change = {.arriving = links};
    int error = links->count ? explain(problem, volume_get_key_links(volume, &change.links)) : 0;
    if (!change.links)
        return error;
    /* Every stream brings them all, and a checkpoint is due only for a new one. */
    const uint32_t count = change.links->count;
    if (key_links_merge(change.links, links->link, links->count) != 0 ||
        change.links->count > count)
        error = transaction_run(volume, &transaction, &change, problem);
    free(change.links);
    return error;
}

static int64_t later_of(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

/* A promoted volume may hold forgeries with any date, which must not keep a key alive. */
static int raise_to_latest_snapshot(struct volume *volume, int64_t *time_ms)
{
    struct catalog *catalog = &volume->catalog;
    int error = 0;
    for (uint32_t slot = 0; !error && slot < catalog->slots; slot++) {
        struct record record;
        if (catalog->entries[slot].kind != VERSION_SNAPSHOT)
            continue;
        error = catalog_get(catalog, slot, NULL, &record);
        if (!error && record.portable.wall_ms > *time_ms &&
            snapshot_record_authentic(&record.portable, volume->options.keyring))
            *time_ms = record.portable.wall_ms;
        cache_trim(&volume->cache);
    }
    return error;
}

static int find_retirement(struct volume *volume, int64_t *retired_ms)
{
    const struct keyring *keyring = volume->options.keyring;
    struct moment now;
    volume_clock(volume, &now);
    *retired_ms = now.wall_ms;
    for (unsigned i = 1; keyring_at(keyring, i); i++)
        *retired_ms = later_of(*retired_ms, keyring_at(keyring, i)->retired_ms);
    return volume->catalog.latest_wall_ms > *retired_ms
               ? raise_to_latest_snapshot(volume, retired_ms)
               : 0;
}

int explain_rotating(int error, struct problem *problem)
{
    switch (error) {
    case -EXFULL:
        return problem_set(problem, error,
                           "the volume has rotated %u times, which is all that it can; use "
                           "--no-rotate, or copy its data into a new volume",
                           KEY_LINKS_USUAL_MAX);
    case -ENOLINK:
    case -EILSEQ:
        return problem_set(problem, -EAGAIN,
                           "the key slots are not ready for a rotation, so nothing was changed; "
                           "see `redoubt key list`");
    case -EBADMSG:
        return problem_set(problem, error,
                           "the new master key failed its proof, so nothing was changed; test this "
                           "machine's memory");
    default:
        return explain(problem, error);
    }
}

static int check_rotation(struct volume *volume, void *argument, struct problem *problem)
{
    struct key_change *change = argument;
    const struct keyring *keyring = volume->options.keyring;
    if (volume->super.replica)
        return explain(problem, -EROFS);
    if (keyring_find(keyring, keyring_current(change->next)->epoch))
        return problem_set(problem, -EAGAIN, "the new key drew an old key's name; try again");
    int64_t retired_ms;
    int error = explain_links(read_links(volume, &change->links), problem)
                    ?: explain(problem, find_retirement(volume, &retired_ms));
    if (error)
        return error;
    if (change->links->count >= KEY_LINKS_USUAL_MAX)
        return explain_rotating(-EXFULL, problem);
    error = keyring_join(change->next, keyring, retired_ms, &change->whole)
                ?: key_links_complete(change->links, change->whole)
                       ?: key_table_rotate(&change->keyslots, change->whole, retired_ms);
    return explain_rotating(error, problem);
}

/* Clean, so that no journal follows this superblock until all its copies are written. */
static int apply_rotation(struct volume *volume, void *argument)
{
    struct key_change *change = argument;
    volume->super.keyslots = change->keyslots;
    volume->super.clean = true;
    use_keyring(volume, change->whole);
    change->whole = NULL;
    return apply_links(volume, change);
}

int volume_rotate(struct volume *volume, const struct keyring *next,
                  const struct keyslots *keyslots, struct problem *problem)
{
    static const struct transaction transaction = {URGENCY_ESSENTIAL, false, check_rotation,
                                                   apply_rotation};
    struct key_change change = {.next = next, .keyslots = *keyslots};
    worker_stop(volume);
    /* First, so that whichever superblock survives a failure has every write. */
    const int error = volume_checkpoint(volume, problem)
                          ?: transaction_run(volume, &transaction, &change, problem);
    keyring_free(change.whole);
    free(change.links);
    return error;
}
