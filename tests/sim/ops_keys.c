/* SPDX-License-Identifier: BSD-3-Clause */
/* Master keys. A primary is given only the one that its table names, and must find the rest. */
#include "crypto/key_table.h"
#include "store/api/rotation.h"
#include "tests/lib/tap.h"
#include "tests/sim/sim.h"

#define ROTATIONS_MAX 6
#define PROMOTED_EPOCH (ROTATIONS_MAX + 1)

static struct keyring *keyrings[PROMOTED_EPOCH + 1];
static struct keyring *all_keys;
static struct key_links all_links, no_links;

void sim_make_keys(void)
{
    if (all_keys)
        return;
    for (uint32_t epoch = 1; epoch <= PROMOTED_EPOCH; epoch++) {
        const struct key_token token = {.master = {(uint8_t)epoch}, .epoch = epoch};
        struct keyring *earlier = all_keys;
        tap_require(keyring_import(keyring_volume_id(rig_keyring()), &token, &keyrings[epoch]) ==
                    0);
        tap_require(keyring_join(keyrings[epoch], earlier ?: rig_keyring(), NOT_RETIRED - 1,
                                 &all_keys) == 0);
        keyring_free(earlier);
    }
    tap_require(key_links_complete(&all_links, all_keys) == 0);
}

const struct keyring *site_keyring(struct site *site)
{
    struct volume_label label;
    struct key_table_info table;
    if (!site->sim->rotates)
        return rig_keyring();
    if (volume_probe(disk_io(site->rig.disk), &label, &site->rig.problem) != 0)
        site_fail(site, "no key can be found: %s", site->rig.problem.text);
    key_table_describe(&label.keyslots[0].table, &table);
    return label.replica ? all_keys : table.epoch ? keyrings[table.epoch] : rig_keyring();
}

void site_primary_keys(struct site *site, uint8_t stamp, struct primary_keys *keys)
{
    *keys = (struct primary_keys){.links = site->sim->rotates ? &all_links : &no_links};
    memset(keys->keyslots.slot[0], stamp, KEYSLOT_BYTES);
    tap_require(key_table_empty(&keys->keyslots.table, site->rig.options.keyring) == 0);
    site->sim->epoch = PROMOTED_EPOCH;
}

static void rotate(struct site *site)
{
    struct sim *sim = site->sim;
    if (site->model.replica || sim->epoch >= ROTATIONS_MAX)
        return;
    struct keyslots keyslots;
    struct model *draft = site_draft(site);
    volume_get_keyslots(site->rig.volume, &keyslots);
    draft->keyslots_stamp = draft->keyslots_stamp % 255 + 1;
    memset(keyslots.slot[0], draft->keyslots_stamp, KEYSLOT_BYTES);
    sim->may_overlap = false;
    site_trace(site, "rotate to epoch %u", ++sim->epoch);
    const int result =
        volume_rotate(site->rig.volume, keyrings[sim->epoch], &keyslots, &site->rig.problem);
    site->undecided = !site_accept(site, result, "rotate");
    if (!site->undecided) {
        site->model = *draft;
        model_flush(&site->model);
        site_count(site, EVENT_ROTATION);
    }
    site_close_and_start(site);
}

const struct operation rotation_operations[] = {{rotate, 4}, {NULL, 0}};
