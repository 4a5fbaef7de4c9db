/* SPDX-License-Identifier: BSD-3-Clause */
#include "tests/fuzz/edited.h"

#include "common/bytes.h"
#include "store/api/transfer.h"
#include "tests/sim/sample.h"

#include <stdlib.h>

#define EDIT_BYTES 8
#define EDITS_MAX 32
#define CELL_BYTES ((size_t)64)
#define STEPS_MAX 200 /* a forged tree can share its nodes so as to be all but endless */

enum edit_kind {
    EDIT_BYTE,
    EDIT_WORD,
    EDIT_NUDGE,    /* an address, a generation or a length becomes its neighbour */
    EDIT_EXTREME,  /* a power of two, or just beside one */
    EDIT_CLEAR,    /* a pointer, a reference or a record */
    EDIT_TRANSFER, /* the same, copied from another page */
    EDIT_KINDS,
};

struct target {
    struct disk *disk;
    uint64_t pages[ANATOMY_PARTS_MAX];
    unsigned page_count;
};

static void choose_pages(struct target *target, struct disk *disk, unsigned kinds)
{
    static struct anatomy anatomy;
    anatomy_survey(&anatomy, disk);
    target->disk = disk;
    for (unsigned i = 0; i < anatomy.count; i++) {
        const struct part *part = &anatomy.parts[i];
        if ((kinds >> part->kind & 1) && (i == 0 || part[-1].twin != part->page))
            target->pages[target->page_count++] = part->page;
    }
}

/* Pages are mostly empty, so most positions count only the cells that hold something. */
static size_t locate(const uint8_t *page, uint16_t position)
{
    size_t used[PAGE_BYTES / CELL_BYTES], count = 0;
    for (size_t at = 0; at < PAGE_BYTES; at += CELL_BYTES)
        if (!all_zero(page + at, CELL_BYTES))
            used[count++] = at;
    if (count == 0 || position >= UINT16_MAX - 2 * PAGE_BYTES)
        return position % PAGE_BYTES;
    return used[position / CELL_BYTES % count] + position % CELL_BYTES;
}

/* An edit is a page, a position of two bytes, a kind and four bytes for that kind to use. */
static void apply_edit(const struct target *target, struct disk *disk, const uint8_t *edit)
{
    uint8_t page[PAGE_BYTES];
    uint64_t number = target->pages[edit[0] % target->page_count];
    memcpy(page, disk_peek(disk, number), PAGE_BYTES);
    size_t at = locate(page, get_le16(edit + 1));
    uint8_t *field = page + at / 8 * 8;
    size_t span = (size_t)8 << edit[4] % 7;
    const uint8_t *donor = disk_peek(disk, target->pages[edit[5] % target->page_count]);

    switch (edit[3] % EDIT_KINDS) {
    case EDIT_BYTE:
        page[at] = edit[4];
        break;
    case EDIT_WORD:
        memcpy(page + at / 4 * 4, edit + 4, 4);
        break;
    case EDIT_NUDGE:
        put_le64(field, get_le64(field) + edit[4] % 16 - 8);
        break;
    case EDIT_EXTREME:
        put_le64(field, (edit[4] % 65 < 64 ? (uint64_t)1 << edit[4] % 65 : 0) + edit[5] % 3 - 1);
        break;
    case EDIT_CLEAR:
        memset(page + at / span * span, 0, span);
        break;
    default:
        memcpy(page + at / span * span, donor + locate(donor, get_le16(edit + 6)) / span * span,
               span);
    }
    disk_poke(disk, number, page);
}

static void ignore_finding(void *context, const struct finding *finding)
{
    (void)context;
    (void)finding;
}

static bool within_budget(void *context, uint64_t bytes)
{
    (void)bytes;
    return ++*(unsigned *)context < STEPS_MAX;
}

static void run_check(struct rig *rig)
{
    unsigned steps = 0;
    const struct check_visitor visitor = {&steps, ignore_finding, within_budget};
    struct store_check *check;
    struct bitmap_findings audit;
    if (store_check_begin(rig->volume, &check, NULL) < 0)
        return;
    (void)store_check_verify(check, true, &visitor);
    steps = 0;
    (void)store_check_bitmap(check, true, &visitor, &audit);
    store_check_end(check);
}

static void walk_versions(struct rig *rig)
{
    static struct leaf_pair pair;
    struct version_info info;
    struct keyslots keyslots;
    struct seal seal;
    uint8_t sealed[BLOCK_BYTES];
    for (uint32_t cursor = 0; version_next(rig->volume, &cursor, &info) == 0;) {
        uint64_t block = 0;
        (void)snapshot_keyslots(rig->volume, info.id, &keyslots);
        for (unsigned step = 0; step < 4; step++) {
            if (volume_next_difference(rig->volume, info.parent, info.id, &block, &pair) == 0)
                break;
            (void)volume_read_sealed(rig->volume, info.id, pair.first_block, 1, &seal, sealed);
        }
    }
}

static void change_things(struct rig *rig, const char *doomed)
{
    (void)sample_scribble(rig, 2);
    (void)volume_zero(rig->volume, rig_find(rig, VERSION_HEAD, NULL), MIB, 0);
    (void)version_delete(rig->volume, rig_find(rig, VERSION_SNAPSHOT, doomed), NULL);
    for (unsigned step = 0; step < STEPS_MAX && volume_work(rig->volume); step++)
        continue;
}

static void exercise(struct rig *rig, uint8_t choices, bool forged_with_key)
{
    static const char *const snapshots[] = {"1", "2", "3", "2"};
    struct volume_label label;
    struct reading reading = {0};
    (void)volume_probe(disk_io(rig->disk), &label, NULL);
    if (rig_open(rig) < 0)
        return;
    (void)rig_status(rig);
    sample_read_snapshots(rig, &reading);
    walk_versions(rig);
    if (choices & 0x10)
        run_check(rig);
    if (choices & 0x20)
        change_things(rig, snapshots[choices >> 6]);
    sample_read_snapshots(rig, &reading);
    if (reading.wrong > 0 && !forged_with_key)
        abort();
    sample_read(rig, rig_find(rig, VERSION_HEAD, NULL), 1, 1, &reading);
    (void)rig_close(rig);
}

/*
 * The first byte picks the victim and what is done to it. A replica is forged without the key, so
 * there wrong bytes are a failure too. A primary gets its MACs redone, and only has to stay up.
 */
void fuzz_edited_volume(unsigned kinds, const uint8_t *data, size_t size)
{
    static struct sample sample;
    static struct target primary, replica;
    if (!primary.disk) {
        sample_build(&sample);
        choose_pages(&primary, sample.killed, kinds);
        choose_pages(&replica, sample.replica, kinds);
    }
    if (size < 2)
        return;
    bool with_key = (data[0] & 1) || replica.page_count == 0;
    const struct target *target = with_key ? &primary : &replica;

    struct rig rig;
    rig_init(&rig, disk_copy(target->disk));
    for (size_t at = 1; at < min_u64(size, EDITS_MAX * EDIT_BYTES); at += EDIT_BYTES) {
        uint8_t edit[EDIT_BYTES] = {0};
        memcpy(edit, data + at, min_u64(size - at, sizeof edit));
        apply_edit(target, rig.disk, edit);
    }
    anatomy_forge(rig.disk, with_key ? rig_keyring() : NULL);

    /* A forged capacity must not make the simulated disk take all memory. */
    disk_set_room(rig.disk, disk_counts(rig.disk).pages_held + 32 * MIB / PAGE_BYTES);
    rig.options.cache_bytes = MIB;
    rig.options.read_only = (data[0] & 6) == 6;
    rig.options.discard_journal = (data[0] & 6) == 2;
    if (!with_key && (data[0] & 8))
        rig.options.keyring = NULL;
    exercise(&rig, data[0], with_key);
    rig_free(&rig);
}
