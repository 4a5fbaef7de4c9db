/* SPDX-License-Identifier: BSD-3-Clause */
/* Volumes of the usual geometry whose start is overwritten, or that are copied as they change. */
#include "store/copies.h"
#include "tests/lib/tap.h"
#include "tests/sim/ledger.h"

#include <errno.h>
#include <stdio.h>

#define EARLY_SNAPSHOTS 40U /* several leaves of the catalog, which nothing changes later */
#define DATA_MIB 160U
#define KEYSLOTS_AT 3072

static uint8_t piece[MIB];

static void create(struct rig *rig, uint64_t device_bytes, bool replica)
{
    struct volume_spec spec = rig_spec(256 * MIB);
    spec.capacity = spec.journal_pages = spec.group_pages = spec.recovery_pages = 0;
    spec.replica = replica;
    rig_init(rig, disk_new(device_bytes));
    tap_require(volume_create(disk_io(rig->disk), &spec, rig_keyring(), NULL) == 0);
    tap_require(rig_open(rig) == 0);
}

static int write_mibs(struct rig *rig, uint64_t first, uint64_t end, uint32_t stamp)
{
    int error = 0;
    for (uint64_t offset = first * MIB; !error && offset < end * MIB; offset += MIB) {
        stamp_fill(piece, MIB, offset, stamp);
        error = volume_write(rig->volume, rig_find(rig, VERSION_HEAD, NULL), piece, MIB, offset);
    }
    return error ? error : volume_flush(rig->volume);
}

/* How many MiB read back. None may read wrong. */
static unsigned count_mibs(struct rig *rig, struct version_id version, uint64_t end, uint32_t stamp)
{
    unsigned right = 0;
    for (uint64_t offset = 0; offset < end * MIB; offset += MIB) {
        if (volume_read(rig->volume, version, piece, MIB, offset) != 0)
            continue;
        tap_require(
            cell_shows(&(struct cell){.offset = offset, .length = MIB}, piece, stamp, stamp));
        right++;
    }
    return right;
}

static void copy_without_start(struct rig *copy, struct rig *rig, uint64_t mibs)
{
    rig_init(copy, disk_copy(rig->disk));
    disk_wipe(copy->disk, 0, mibs * MIB / PAGE_BYTES);
}

static void count_bitmap_finding(void *context, const struct finding *finding)
{
    *(unsigned *)context += finding->kind == FINDING_BITMAP;
}

/* The leaves of full groups are all alike, and a sound one must not hide a lost one. */
static bool bitmap_is_rebuilt(struct rig *rig)
{
    unsigned findings = 0;
    struct bitmap_findings audit;
    struct store_check *check;
    tap_require(rig_audit(rig, true, &audit) == 0 &&
                store_check_begin(rig->volume, &check, NULL) == 0);
    const int error = store_check_verify(
        check, false, &(struct check_visitor){&findings, count_bitmap_finding, NULL});
    store_check_end(check);
    return !error && findings == 0;
}

static void test_overwritten(struct rig *rig, const char *what, unsigned mibs)
{
    struct rig copy;
    copy_without_start(&copy, rig, mibs);
    if (!tap_ok(rig_open(&copy) == 0 && rig_status(&copy).damage_count > 0 &&
                    rig_status(&copy).snapshots == EARLY_SNAPSHOTS + 1,
                "a %s without its first %u MiB opens, knows its snapshots and reports damage", what,
                mibs))
        tap_bail("%s", copy.problem.text);
    const unsigned right = count_mibs(&copy, rig_find(&copy, VERSION_SNAPSHOT, "all"), DATA_MIB, 1);
    tap_ok(right + mibs >= DATA_MIB, "... has lost no more than that (%u MiB read)", right);
    tap_ok(rig_scrub(&copy, true) >= 2, "... a scrub names the losses");
    tap_ok(bitmap_is_rebuilt(&copy), "... and rebuilds the bitmap");
    tap_ok(rig_status(&copy).used_bytes < rig_status(rig).used_bytes + 17 * MIB &&
               write_mibs(&copy, 200, 204, 3) == 0,
           "... and it has kept its free space, and takes writes");
    rig_free(&copy);
}

static void test_growing(uint64_t device_bytes, const char *what)
{
    struct rig rig;
    create(&rig, device_bytes, false);
    for (unsigned i = 0; i < EARLY_SNAPSHOTS; i++) {
        char name[16];
        (void)snprintf(name, sizeof name, "early%u", i);
        tap_require(rig_snapshot(&rig, name, 0, NULL) == 0);
    }
    tap_require(write_mibs(&rig, 0, DATA_MIB, 1) == 0 && rig_snapshot(&rig, "all", 0, NULL) == 0);
    tap_require(rig_close(&rig) == 0);
    rig.options.read_only = true;
    tap_require(rig_open(&rig) == 0);
    test_overwritten(&rig, what, 5);
    test_overwritten(&rig, what, 80);
    rig_free(&rig);
}

/* Here the lowest free pages are at the start, where new nodes would otherwise have both copies. */
static void test_reused_start(void)
{
    struct rig rig, copy;
    create(&rig, 0, false);
    tap_require(write_mibs(&rig, 64, 96, 1) == 0 && write_mibs(&rig, 0, 64, 1) == 0);
    tap_require(volume_zero(rig.volume, rig_find(&rig, VERSION_HEAD, NULL), 32 * MIB, 64 * MIB) ==
                0);
    tap_require(volume_checkpoint(rig.volume, NULL) == 0 && rig_close(&rig) == 0);
    tap_require(rig_open(&rig) == 0 && write_mibs(&rig, 64, 65, 1) == 0);
    tap_require(rig_snapshot(&rig, "a", 0, NULL) == 0 && rig_close(&rig) == 0);
    copy_without_start(&copy, &rig, 40);
    tap_ok(rig_open(&copy) == 0 &&
               count_mibs(&copy, rig_find(&copy, VERSION_SNAPSHOT, "a"), 64, 1) == 64,
           "a snapshot whose nodes were written at the start outlasts it");
    rig_free(&copy);
    rig_free(&rig);
}

static void test_lost_journal(void)
{
    struct rig rig, copy;
    create(&rig, 0, false);
    tap_require(write_mibs(&rig, 0, 1, 1) == 0 && volume_checkpoint(rig.volume, NULL) == 0);
    tap_require(write_mibs(&rig, 0, 1, 3) == 0);
    copy_without_start(&copy, &rig, 8);
    tap_is(rig_open(&copy), -EUCLEAN, "flushed writes that went with the start are not hushed up");

    copy.options.keyring = NULL;
    tap_require(rig_open(&copy) == 0 && rig_scrub(&copy, true) == 2 && rig_close(&copy) == 0);
    copy.options.keyring = rig_keyring();
    tap_is(rig_open(&copy), -EUCLEAN, "... also after a scrub without the key");
    copy.options.discard_journal = true;
    tap_ok(rig_open(&copy) == 0 &&
               count_mibs(&copy, rig_find(&copy, VERSION_HEAD, NULL), 1, 1) == 1,
           "... and giving them up leaves the last checkpoint");
    rig_free(&copy);
    rig_free(&rig);
}

static unsigned count_pages_with(struct disk *disk, const struct keyslots *keyslots)
{
    unsigned count = 0;
    for (uint64_t page = 0; page < disk_pages(disk); page++) {
        const uint8_t *bytes = disk_peek(disk, page);
        count += bytes && memcmp(bytes + KEYSLOTS_AT, keyslots->slot, sizeof keyslots->slot) == 0;
    }
    return count;
}

/* Puts back the superblocks of the start as a writer that knows no far area would have left them.
 */
static void forget_far_area(struct disk *disk)
{
    uint8_t page[PAGE_BYTES];
    memcpy(page, disk_peek(disk, 0), PAGE_BYTES);
    memset(page + 24, 0, 8);
    memset(page + 232, 0, 16);
    tap_require(keyring_mac(rig_keyring(), "redoubt superblock", page, 3008, page + 3008) == 0);
    hash_labelled("redoubt superblock checksum", page, 3040, page + 3040);
    disk_poke(disk, 0, page);
    disk_poke(disk, SUPERBLOCK_SPACING / PAGE_BYTES, page);
}

static void test_removed_key(bool older_writer, const char *when)
{
    const struct keyslots old = rig_spec(0).keyslots;
    struct keyslots new = {0};
    struct volume_label label;
    struct rig rig;
    create(&rig, 0, false);
    tap_require(write_mibs(&rig, 0, 4, 1) == 0 && rig_close(&rig) == 0);
    if (older_writer)
        forget_far_area(rig.disk);
    tap_require(rig_open(&rig) == 0 && write_mibs(&rig, 0, 48, 1) == 0);
    memset(new.slot[1], 2, KEYSLOT_BYTES);
    tap_require(volume_set_keyslots(rig.volume, &new, NULL) == 0);
    tap_is(count_pages_with(rig.disk, &old), 0, "removed key slots are on no page, %s", when);
    disk_wipe(rig.disk, 0, 8 * MIB / PAGE_BYTES);
    tap_ok(volume_probe(disk_io(rig.disk), &label, NULL) == 0 && label.keyslots_count == 1 &&
               memcmp(&label.keyslots[0], &new, sizeof new) == 0,
           "... and the far superblock offers the new ones");
    rig_free(&rig);
}

/* A cut left only the key slots of the area's next superblock, and then the start was lost. */
static void test_torn_move(void)
{
    const struct keyslots slots = rig_spec(0).keyslots;
    uint8_t torn[PAGE_BYTES] = {0};
    struct superblock_copies copies;
    struct rig rig;
    create(&rig, 128 * MIB, false);
    tap_require(write_mibs(&rig, 0, 4, 1) == 0 && rig_close(&rig) == 0);
    tap_require(copies_read(disk_io(rig.disk), NULL, &copies, NULL) == 0);
    memcpy(torn + KEYSLOTS_AT, slots.slot, sizeof slots.slot);
    const uint64_t place = far_page_after(2 * copies.best.far.page);
    disk_poke(rig.disk, place, torn);
    disk_wipe(rig.disk, 0, 2 * SUPERBLOCK_SPACING / PAGE_BYTES);
    tap_require(rig_open(&rig) == 0);
    tap_is(count_pages_with(rig.disk, &slots), SUPERBLOCK_COPIES,
           "key slots that a torn move left behind are erased");
    tap_is(count_mibs(&rig, rig_find(&rig, VERSION_HEAD, NULL), 4, 1), 4, "... and no data is");
    rig_free(&rig);
}

/* The copier has read the first 12 MiB when the volume moves on. */
static void test_torn_copy(unsigned mibs_written, const char *when)
{
    struct rig rig, copy;
    create(&rig, 0, false);
    tap_require(write_mibs(&rig, 0, 1, 1) == 0 && rig_snapshot(&rig, "a", 0, NULL) == 0);
    struct disk *earlier = disk_copy(rig.disk);
    tap_require(write_mibs(&rig, 0, mibs_written, 3) == 0);
    tap_require(volume_checkpoint(rig.volume, NULL) == 0);
    copy_without_start(&copy, &rig, 12);
    for (uint64_t page = 0; page < 12 * MIB / PAGE_BYTES; page++)
        if (disk_peek(earlier, page))
            disk_poke(copy.disk, page, disk_peek(earlier, page));

    tap_ok(rig_open(&copy) == -EUCLEAN && strstr(copy.problem.text, "copied while"),
           "a copy that was made %s is refused with that cause", when);
    copy.options.discard_journal = true;
    tap_ok(rig_open(&copy) == 0 &&
               count_mibs(&copy, rig_find(&copy, VERSION_SNAPSHOT, "a"), 1, 1) == 1,
           "... and gives up its old snapshots when asked to");
    disk_free(earlier);
    rig_free(&copy);
    rig_free(&rig);
}

static void test_replica_on_device(void)
{
    struct rig rig;
    const struct volume_spec spec = rig_spec(MIB);
    create(&rig, 128 * MIB, true);
    rig_kill(&rig);
    disk_wipe(rig.disk, 0, 16 * MIB / PAGE_BYTES);
    tap_ok(volume_create(disk_io(rig.disk), &spec, rig_keyring(), &rig.problem) == -EEXIST &&
               strstr(rig.problem.text, "recover"),
           "no new volume is made over one that has only lost its start");
    rig.options.keyring = NULL;
    tap_ok(rig_open(&rig) == 0 && rig_status(&rig).replica, "a replica recovers without a key");
    rig_free(&rig);
}

int main(void)
{
    test_growing(0, "file");
    test_growing(512 * MIB, "device");
    test_reused_start();
    test_lost_journal();
    test_removed_key(false, "though the far area has moved");
    test_removed_key(true, "though an older writer had left a far area behind");
    test_torn_move();
    test_torn_copy(1, "across a checkpoint");
    test_torn_copy(48, "as the far area moved");
    test_replica_on_device();
    return tap_done();
}
