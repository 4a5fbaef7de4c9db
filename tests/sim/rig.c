/* SPDX-License-Identifier: BSD-3-Clause */
#include "tests/sim/rig.h"

#include "common/bytes.h"
#include "crypto/cipher.h"
#include "store/api/transfer.h"
#include "tests/lib/tap.h"

#define WALL_START_MS ((int64_t)1800000000 * 1000)
#define SETTLE_STEPS_MAX 1000000

static const uint8_t volume_id[VOLUME_ID_BYTES] = "simulated disk";

const struct keyring *rig_keyring(void)
{
    static const struct key_token token = {.master = "known to everybody"};
    static struct keyring *keyring;
    if (!keyring) {
        tap_require(crypto_init() == 0);
        tap_require(keyring_import(volume_id, &token, &keyring) == 0);
    }
    return keyring;
}

struct volume_spec rig_spec(uint64_t size)
{
    struct volume_spec spec = {
        .size = size,
        .capacity = 64 * MIB,
        .cipher = cipher_by_name("aes-256-ocb")->id,
        .journal_pages = 16,
        .group_pages = 64,
        .recovery_pages = 64,
    };
    memcpy(spec.id, volume_id, sizeof spec.id);
    memset(spec.keyslots.slot[0], 1, KEYSLOT_BYTES);
    return spec;
}

static void tell_time(void *context, struct moment *moment)
{
    struct rig *rig = context;
    uint64_t elapsed_ms = rig->elapsed_ms;
    *moment = (struct moment){
        .boot_ms = elapsed_ms - rig->booted_ms,
        .wall_ms = WALL_START_MS + (int64_t)elapsed_ms + rig->wall_skew_ms,
    };
    put_le64(moment->boot_id, rig->boots + 1);
}

static void log_line(void *context, const char *message)
{
    struct rig *rig = context;
    rig->log_lines++;
    if (rig->verbose)
        tap_note("    store: %s", message);
}

void rig_init(struct rig *rig, struct disk *disk)
{
    *rig = (struct rig){
        .disk = disk,
        .options = {.keyring = rig_keyring(), .context = rig, .log = log_line, .now = tell_time},
    };
}

void rig_create(struct rig *rig, const struct volume_spec *spec)
{
    rig_init(rig, disk_new(0));
    if (spec->replica)
        rig->options.keyring = NULL;
    if (volume_create(disk_io(rig->disk), spec, rig->options.keyring, &rig->problem) < 0 ||
        rig_open(rig) < 0)
        tap_bail("%s", rig->problem.text);
}

void rig_free(struct rig *rig)
{
    rig_kill(rig);
    disk_free(rig->disk);
    rig->disk = NULL;
}

int rig_open(struct rig *rig)
{
    struct volume *volume = NULL;
    int result = volume_open(disk_io(rig->disk), &rig->options, &volume, &rig->problem);
    rig->volume = result == 0 ? volume : NULL;
    return result;
}

int rig_close(struct rig *rig)
{
    struct volume *volume = rig->volume;
    rig->volume = NULL;
    return volume ? volume_close(volume, &rig->problem) : 0;
}

void rig_kill(struct rig *rig)
{
    disk_stop(rig->disk);
    (void)rig_close(rig);
    disk_resume(rig->disk);
}

void rig_cut(struct rig *rig, struct dice *dice)
{
    rig_kill(rig);
    disk_power_cycle(rig->disk, dice);
    rig->boots++;
    rig->booted_ms = rig->elapsed_ms;
    rig->elapsed_ms += dice_below(dice, MINUTE_MS);
}

struct volume_status rig_status(struct rig *rig)
{
    struct volume_status status;
    volume_status(rig->volume, &status);
    return status;
}

struct version_id rig_find(struct rig *rig, enum version_kind kind, const char *name)
{
    struct version_info info;
    if (version_find(rig->volume, kind, name, &info, NULL) < 0)
        return (struct version_id){0};
    return info.id;
}

int rig_snapshot(struct rig *rig, const char *name, uint64_t lock_ms, struct version_id *made)
{
    const struct snapshot_request request = {.name = name, .lock_ms = lock_ms};
    return snapshot_create(rig->volume, rig_find(rig, VERSION_HEAD, NULL), &request, made, NULL);
}

int rig_promote(struct rig *rig, struct version_id snapshot)
{
    static struct key_links no_links;
    const struct primary_keys keys = {.keyslots = rig_spec(0).keyslots, .links = &no_links};
    return volume_promote(rig->volume, snapshot, &keys, &rig->problem);
}

void rig_settle(struct rig *rig)
{
    for (int steps = 0; volume_work(rig->volume); steps++)
        tap_require(steps < SETTLE_STEPS_MAX);
}

int rig_audit(struct rig *rig, bool repair, struct bitmap_findings *audit)
{
    struct store_check *check;
    int result = store_check_begin(rig->volume, &check, &rig->problem);
    if (result < 0)
        return result;
    result = store_check_bitmap(check, repair, NULL, audit);
    store_check_end(check);
    return result;
}

bool audit_is_clean(const struct bitmap_findings *audit)
{
    return audit->complete && audit->leaked_bytes == 0 && audit->unmarked_bytes == 0 &&
           audit->doubled_bytes == 0;
}

bool rig_audits_clean(struct rig *rig)
{
    struct bitmap_findings audit;
    return rig_audit(rig, false, &audit) == 0 && audit_is_clean(&audit);
}

static void count_finding(void *context, const struct finding *finding)
{
    (void)finding;
    ++*(int *)context;
}

static bool carry_on(void *context, uint64_t bytes)
{
    (void)context;
    (void)bytes;
    return true;
}

int rig_scrub(struct rig *rig, bool repair)
{
    int findings = 0;
    const struct check_visitor visitor = {&findings, count_finding, carry_on};
    struct store_check *check;
    int result = store_check_begin(rig->volume, &check, &rig->problem);
    if (result < 0)
        return result;
    result = store_check_verify(check, repair, &visitor);
    store_check_end(check);
    return result < 0 ? result : findings;
}
