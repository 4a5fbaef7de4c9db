/* SPDX-License-Identifier: BSD-3-Clause */
/* Holds a volume against its model. */
#include "common/bytes.h"
#include "store/api/transfer.h"
#include "tests/sim/sim.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

static unsigned holders_of(const struct version_info *info)
{
    unsigned holders = 0;
    for (unsigned i = 0; i < VERSION_HOLDS_MAX; i++)
        if (info->holds[i] != 0)
            holders |= 1U << (info->holds[i] - 1) % 32;
    return holders;
}

static const char *version_difference(const struct model_version *version,
                                      const struct version_info *info)
{
    if (!version)
        return "should not exist";
    if (version->id.serial != 0 &&
        (version->id.serial != info->id.serial || version->id.slot != info->id.slot))
        return "has another id";
    if (version->size != info->record.size)
        return "has the wrong size";
    if (version->kind != VERSION_SNAPSHOT)
        return NULL;
    if (version->locked_until_ms != 0 && version->locked_until_ms != info->locked_until_ms)
        return "has the wrong lock";
    if (version->holders != holders_of(info))
        return "has the wrong holds";
    if (version->verdict != info->notes.verdict)
        return "has the wrong notes";
    if (version->cipher != info->record.cipher || version->compression != info->record.compression)
        return "records the wrong cipher or compression";
    return NULL;
}

static const char *settings_difference(struct site *site, const struct model *model)
{
    struct volume_status status = rig_status(&site->rig);
    struct keyslots keyslots;
    volume_get_keyslots(site->rig.volume, &keyslots);
    if (status.replica != model->replica)
        return "the role is wrong";
    if (status.capacity != model->capacity)
        return "the capacity is wrong";
    if (!model->replica &&
        (status.cipher != model->cipher || status.compression != model->compression))
        return "the cipher or compression is wrong";
    return keyslots.slot[0][0] != model->keyslots_stamp ? "the key slots are wrong" : NULL;
}

const char *check_catalog(struct site *site, struct model *model)
{
    static char text[256];
    struct version_id ids[MODEL_VERSIONS_MAX];
    struct version_info info;
    uint64_t matched = 0;
    uint32_t cursor = 0;
    int result;
    while ((result = version_next(site->rig.volume, &cursor, &info)) == 0) {
        if (info.kind == VERSION_HIDDEN || info.kind == VERSION_INCOMING)
            continue;
        const struct model_version *version = model_find(model, info.kind, info.record.name);
        const char *difference = version_difference(version, &info);
        if (!difference && (matched >> (version - model->versions) & 1))
            difference = "is listed twice";
        if (difference) {
            (void)snprintf(text, sizeof text, "version '%s' %s", info.record.name, difference);
            return text;
        }
        matched |= (uint64_t)1 << (version - model->versions);
        ids[version - model->versions] = info.id;
    }
    if (result != -ENOENT)
        return "the catalog is unreadable";
    if (matched != ((uint64_t)1 << model->count) - 1)
        return "a version is missing";
    const char *difference = settings_difference(site, model);
    for (unsigned i = 0; !difference && i < model->count; i++)
        model->versions[i].id = ids[i];
    return difference;
}

/* Compares every block, and returns how many hold data. `settled` gets what each one showed. */
static uint64_t compare_blocks(struct site *site, struct volume *volume,
                               const struct model_version *version, struct value *settled)
{
    static uint8_t buffer[SIM_REQUEST_BYTES];
    const struct terrain *terrain = site->model.terrain;
    uint64_t mapped = 0;
    for (unsigned s = 0; s < terrain->stretch_count; s++) {
        const struct stretch *stretch = &terrain->stretches[s];
        uint64_t length = stretch_bytes(stretch, version);
        int result = length == 0 ? 0
                                 : volume_read(volume, version->id, buffer, length,
                                               stretch->first_block * BLOCK_BYTES);
        if (result < 0)
            site_fail(site, "'%s' is unreadable from block %" PRIu64 ": %s", version->name,
                      stretch->first_block, error_text(result));
        for (uint64_t i = 0; i * BLOCK_BYTES < length; i++) {
            const struct value *newest = &version->blocks[stretch->index + i];
            const struct value *value = newest;
            size_t bytes = min_u64(BLOCK_BYTES, length - i * BLOCK_BYTES);
            while (value && memcmp(value->bytes, buffer + i * BLOCK_BYTES, bytes) != 0)
                value = settled ? value->fallback : NULL;
            if (!value)
                site_fail(site, "block %" PRIu64 " of '%s' is wrong", stretch->first_block + i,
                          version->name);
            if (value != newest)
                site_count(site, EVENT_WRITE_LOST);
            mapped += value->bytes != model_hole;
            if (settled)
                settled[stretch->index + i] = (struct value){value->bytes, NULL};
        }
    }
    return mapped;
}

void check_contents(struct site *site, const struct model_version *version)
{
    compare_blocks(site, site->rig.volume, version, NULL);
}

static void check_version(struct site *site, struct volume *volume, struct model_version *version)
{
    if (version->ballast)
        return;
    uint64_t mapped = compare_blocks(site, volume, version, version->blocks);

    /* The count shows that nothing has appeared outside the stretches. */
    struct version_info info;
    site_accept(site, version_describe(volume, version->id, &info), "describe");
    if (info.mapped_bytes != mapped * BLOCK_BYTES)
        site_fail(site, "'%s' maps %" PRIu64 " bytes, not %" PRIu64, version->name,
                  info.mapped_bytes, mapped * BLOCK_BYTES);
    if (version->kind != VERSION_SNAPSHOT)
        return;

    struct keyslots keyslots;
    site_accept(site, snapshot_authenticate(volume, version->id, NULL), "authenticate");
    site_accept(site, snapshot_keyslots(volume, version->id, &keyslots), "reading key slots");
    if (keyslots.slot[0][0] != model_keyslots_stamp(&site->model, version))
        site_fail(site, "'%s' has the wrong key slots", version->name);
}

static void check_space(struct site *site, struct rig *auditor)
{
    struct bitmap_findings audit;
    site_accept(site, rig_audit(auditor, false, &audit), "audit");
    if (!audit_is_clean(&audit))
        site_fail(site,
                  "%s audit: %" PRIu64 " bytes leaked, %" PRIu64 " unmarked, %" PRIu64
                  " doubly used",
                  audit.complete ? "complete" : "incomplete", audit.leaked_bytes,
                  audit.unmarked_bytes, audit.doubled_bytes);
    if (dice_one_in(site_dice(site), 16) && rig_scrub(auditor, false) != 0)
        site_fail(site, "a scrub finds damage");
}

/*
 * The audit goes through a second, read-only opening. A check of the first would checkpoint, and
 * spare the next burst from starting on a volume just as recovery left it.
 */
void check_recovered(struct site *site)
{
    bool keyless = !site->rig.options.keyring;
    struct rig auditor;
    rig_init(&auditor, site->rig.disk);
    auditor.options.keyring = site_keyring(site);
    auditor.options.read_only = true;
    auditor.options.cache_bytes = 8 * MIB;
    auditor.verbose = site->sim->verbose;
    if (rig_open(&auditor) < 0)
        site_fail(site, "cannot open read-only: %s", auditor.problem.text);

    for (unsigned i = 0; i < site->model.count; i++)
        check_version(site, keyless ? auditor.volume : site->rig.volume, &site->model.versions[i]);
    check_space(site, &auditor);
    site_accept(site, rig_close(&auditor), "closing the auditor");
}
