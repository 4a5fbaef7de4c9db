/* SPDX-License-Identifier: BSD-3-Clause */
/* The corners in which users of other copy-on-write stores have lost data or been stuck. */
#include "common/bytes.h"
#include "crypto/cipher.h"
#include "tests/lib/tap.h"
#include "tests/sim/ledger.h"

#include <errno.h>

#define SMALL_CAPACITY (24 * MIB)
#define VOLUME_BYTES (MIB << 24)
#define CHUNK_BYTES (64 * KIB)
#define FAR_APART (MIB << 12) /* such blocks share hardly a map node */
#define YEARS_MS(years) ((years) * (int64_t)DAY_MS * 365)

/* Equal pieces at a fixed distance, all with one stamp. */
struct pattern {
    uint64_t length, stride, count;
    uint32_t stamp;
};

static struct version_id head_of(struct rig *rig)
{
    return rig_find(rig, VERSION_HEAD, NULL);
}

static void create(struct rig *rig, uint64_t capacity)
{
    struct volume_spec spec = rig_spec(VOLUME_BYTES);
    spec.capacity = capacity;
    rig_create(rig, &spec);
}

/* Stops at the first error, and leaves in `count` how many pieces were written. */
static int lay(struct rig *rig, struct pattern *pattern)
{
    static uint8_t bytes[CHUNK_BYTES];
    struct version_id head = head_of(rig);
    for (uint64_t i = 0; i < pattern->count; i++) {
        stamp_fill(bytes, pattern->length, i * pattern->stride, pattern->stamp);
        int result = volume_write(rig->volume, head, bytes, pattern->length, i * pattern->stride);
        if (result < 0) {
            pattern->count = i;
            return result;
        }
    }
    return 0;
}

static bool shows(struct rig *rig, struct version_id version, const struct pattern *pattern)
{
    static uint8_t bytes[CHUNK_BYTES];
    for (uint64_t i = 0; i < pattern->count; i++) {
        const struct cell piece = {.offset = i * pattern->stride, .length = pattern->length};
        if (volume_read(rig->volume, version, bytes, piece.length, piece.offset) < 0 ||
            !cell_shows(&piece, bytes, pattern->stamp, pattern->stamp))
            return false;
    }
    return pattern->count > 0;
}

static struct pattern solid(uint64_t bytes, uint32_t stamp)
{
    return (struct pattern){CHUNK_BYTES, CHUNK_BYTES, bytes / CHUNK_BYTES, stamp};
}

static void kill_and_open(struct rig *rig)
{
    rig_kill(rig);
    if (rig_open(rig) < 0)
        tap_bail("%s", rig->problem.text);
}

/* Lays the files, keeps them as a snapshot, and overwrites them until no space is left. */
static int fill_up(struct rig *rig, bool host_is_limit, struct pattern *files, uint64_t lock_ms,
                   struct pattern *garbage)
{
    create(rig, host_is_limit ? 1024 * MIB : SMALL_CAPACITY);
    *files = solid(4 * MIB, 1);
    *garbage = solid(1024 * MIB, 3);
    tap_require(lay(rig, files) == 0 && rig_snapshot(rig, "files", lock_ms, NULL) == 0);
    if (host_is_limit)
        disk_set_room(rig->disk, disk_counts(rig->disk).pages_held + 8 * MIB / PAGE_BYTES);
    return lay(rig, garbage);
}

static void test_deleting_when_full(bool host_is_limit, const char *what)
{
    struct rig rig;
    struct pattern files, garbage;
    tap_is(fill_up(&rig, host_is_limit, &files, 0, &garbage), -ENOSPC, "a full %s refuses", what);
    tap_ok(rig_status(&rig).full && volume_flush(rig.volume) == 0, "... says so, and flushes");
    kill_and_open(&rig);
    struct version_id snapshot = rig_find(&rig, VERSION_SNAPSHOT, "files");
    tap_ok(shows(&rig, snapshot, &files) && shows(&rig, head_of(&rig), &garbage),
           "... has lost nothing after a kill");
    tap_ok(version_delete(rig.volume, snapshot, NULL) == 0 &&
               volume_finish_deletions(rig.volume, NULL) == 0,
           "... deletes a snapshot");
    struct pattern more = solid(2 * MIB, 5);
    tap_ok(lay(&rig, &more) == 0 && shows(&rig, head_of(&rig), &more) && rig_audits_clean(&rig),
           "... and then takes writes again");
    rig_free(&rig);
}

static void test_rollback_when_full(bool host_is_limit, const char *what)
{
    struct rig rig;
    struct pattern files, garbage;
    tap_require(fill_up(&rig, host_is_limit, &files, DAY_MS, &garbage) == -ENOSPC);
    const struct snapshot_request undo = {.name = "garbage", .lock_ms = DAY_MS};
    struct version_id target = rig_find(&rig, VERSION_SNAPSHOT, "files");
    tap_ok(volume_rollback(rig.volume, target, &undo, NULL) == 0 &&
               shows(&rig, head_of(&rig), &files),
           "a %s full of locked garbage rolls back", what);
    kill_and_open(&rig);
    struct pattern replayed_journal = solid(CHUNK_BYTES, 5);
    tap_is(lay(&rig, &replayed_journal), 0, "... and has room for a filesystem to mount");
    rig_free(&rig);
}

static void test_metadata_exhaustion(void)
{
    struct rig rig;
    struct pattern specks = {BLOCK_BYTES, FAR_APART, VOLUME_BYTES / FAR_APART, 1};
    create(&rig, SMALL_CAPACITY);
    tap_is(lay(&rig, &specks), -ENOSPC, "scattered blocks fill the volume with map nodes");
    tap_require(volume_flush(rig.volume) == 0);
    kill_and_open(&rig);
    tap_ok(shows(&rig, head_of(&rig), &specks) && rig_audits_clean(&rig),
           "... and all are there after a kill");

    uint64_t used_bytes = rig_status(&rig).used_bytes;
    tap_is(volume_zero(rig.volume, head_of(&rig), VOLUME_BYTES, 0), 0, "... a trim goes through");
    tap_require(volume_finish_deletions(rig.volume, NULL) == 0); /* of what the audit held still */
    tap_ok(rig_status(&rig).used_bytes + 4 * specks.count * PAGE_BYTES < used_bytes,
           "... and frees the nodes too");
    rig_free(&rig);
}

/* Lays the pattern in a new volume, and trims all but its first MiB. */
static void swell_and_shrink(struct rig *rig, struct pattern *bulk)
{
    create(rig, 256 * MIB);
    tap_require(lay(rig, bulk) == 0 && volume_checkpoint(rig->volume, NULL) == 0);
    tap_require(volume_zero(rig->volume, head_of(rig), VOLUME_BYTES - MIB, MIB) == 0);
}

static void test_punching(void)
{
    struct rig rig;
    struct pattern bulk = solid(48 * MIB, 1), kept = solid(MIB, 1);
    swell_and_shrink(&rig, &bulk);
    uint64_t held = disk_counts(rig.disk).pages_held;
    for (int minutes = 0; minutes < 120; minutes++) {
        rig.elapsed_ms += MINUTE_MS;
        rig_settle(&rig);
    }
    tap_ok(disk_counts(rig.disk).pages_held + 24 * MIB / PAGE_BYTES < held,
           "space that stays free goes back to the host");
    rig_cut(&rig, &(struct dice){1});
    tap_ok(rig_open(&rig) == 0 && shows(&rig, head_of(&rig), &kept), "... and nothing else does");
    tap_ok(lay(&rig, &bulk) == 0 && shows(&rig, head_of(&rig), &bulk) && rig_audits_clean(&rig),
           "... and it can be used again");
    rig_free(&rig);
}

static void pass_seconds(struct rig *rig, unsigned seconds)
{
    while (seconds-- > 0) {
        rig->elapsed_ms += 1000;
        rig_settle(rig);
    }
}

static void test_relieving_host(bool closing)
{
    struct rig rig;
    struct pattern bulk = solid(48 * MIB, 1), kept = solid(MIB, 1);
    struct version_id snapshot;
    create(&rig, 256 * MIB);
    tap_require(lay(&rig, &bulk) == 0 && rig_snapshot(&rig, "bulk", 0, &snapshot) == 0);
    tap_require(volume_zero(rig.volume, head_of(&rig), VOLUME_BYTES - MIB, MIB) == 0);
    const uint64_t held = disk_counts(rig.disk).pages_held;
    disk_set_room(rig.disk, held);
    tap_require(version_delete(rig.volume, snapshot, NULL) == 0);
    if (closing)
        tap_require(rig_close(&rig) == 0);
    else
        pass_seconds(&rig, 15);
    tap_ok(disk_counts(rig.disk).pages_held + 40 * MIB / PAGE_BYTES < held,
           "a full host gets a deleted snapshot's space %s",
           closing ? "when the volume closes" : "within seconds");
    kill_and_open(&rig);
    pass_seconds(&rig, 15);
    const uint64_t checkpoints = rig_status(&rig).checkpoints;
    pass_seconds(&rig, 30);
    tap_ok(rig_status(&rig).checkpoints == checkpoints && shows(&rig, head_of(&rig), &kept) &&
               rig_audits_clean(&rig),
           "... and then the volume comes to rest");
    rig_free(&rig);
}

static void test_host_room(void)
{
    struct rig rig;
    struct pattern files, garbage;
    tap_require(fill_up(&rig, true, &files, 0, &garbage) == -ENOSPC);
    tap_ok(rig_status(&rig).room_bytes < MIB && rig_status(&rig).free_bytes > 512 * MIB,
           "a full host leaves no room, however much capacity is free");
    disk_set_room(rig.disk, disk_counts(rig.disk).pages_held + 16 * MIB / PAGE_BYTES);
    pass_seconds(&rig, 1);
    const struct volume_status status = rig_status(&rig);
    struct pattern more = solid(1024 * MIB, 5);
    more.stride *= 2;
    tap_require(rig_snapshot(&rig, "garbage", 0, NULL) == 0 && lay(&rig, &more) == -ENOSPC);
    tap_ok(!status.full && more.count * CHUNK_BYTES <= status.room_bytes &&
               more.count * CHUNK_BYTES > status.room_bytes / 10 * 9,
           "... and new room shows unasked, and is what writes can take");
    rig_free(&rig);
}

/* At each write of a flush and a snapshot in turn, as a full host does after a reflink. */
static void test_refused_overwrites(void)
{
    unsigned refused = 0, recovered = 0;
    for (unsigned nth = 1; nth <= 5; nth++) {
        struct rig rig;
        struct pattern files = solid(CHUNK_BYTES, 1);
        create(&rig, SMALL_CAPACITY);
        tap_require(lay(&rig, &files) == 0);
        disk_arm(rig.disk, DISK_REFUSE_WRITE, nth);
        tap_require(volume_flush(rig.volume) == 0);
        refused += rig_snapshot(&rig, "files", 0, NULL) == -ENOSPC;
        rig_settle(&rig);
        const bool writable = rig_status(&rig).writable && !rig_status(&rig).full;
        rig_cut(&rig, &(struct dice){nth});
        recovered += writable && rig_open(&rig) == 0 &&
                     shows(&rig, rig_find(&rig, VERSION_SNAPSHOT, "files"), &files);
        rig_free(&rig);
    }
    tap_ok(refused == 4 && recovered == 5,
           "a checkpoint that the host has no room for is finished later (%u, %u)", refused,
           recovered);
}

/* Checkpoints choose the space, and background work punches it later. Here writes come between. */
static void test_punching_overtaken(void)
{
    struct rig rig;
    struct pattern bulk = solid(8 * MIB, 1);
    swell_and_shrink(&rig, &bulk);
    uint64_t backing_bytes = rig_status(&rig).backing_bytes;
    for (int hours = 0; hours < 3; hours++) {
        rig.elapsed_ms += 60 * MINUTE_MS;
        tap_require(volume_checkpoint(rig.volume, NULL) == 0);
    }
    bool chosen = rig_status(&rig).backing_bytes < backing_bytes;
    tap_require(lay(&rig, &bulk) == 0);
    rig_settle(&rig);
    tap_ok(chosen && shows(&rig, head_of(&rig), &bulk), "space that is taken again is not punched");
    rig_free(&rig);
}

static uint64_t head_ciphers(struct rig *rig)
{
    struct version_info info;
    tap_require(volume_checkpoint(rig->volume, NULL) == 0);
    tap_require(version_describe(rig->volume, head_of(rig), &info) == 0);
    return info.ciphers;
}

static void test_resealing_resumes(void)
{
    struct rig rig;
    struct pattern files = solid(16 * MIB, 1);
    create(&rig, 256 * MIB);
    tap_require(lay(&rig, &files) == 0);
    uint64_t old_bit = head_ciphers(&rig);
    uint8_t cipher = cipher_by_name("aes-256-gcm")->id;
    uint64_t new_bit = (uint64_t)1 << cipher;

    tap_require(volume_set_encoding(rig.volume, cipher, COMPRESSION_NONE, true, NULL) == 0);
    for (uint64_t offset = 0; offset < 4 * MIB;)
        tap_require(volume_reseal_step(rig.volume, &offset) == 1);
    tap_is(head_ciphers(&rig), old_bit | new_bit, "resealing leaves a mix of ciphers midway");
    kill_and_open(&rig);
    tap_ok(rig_status(&rig).resealing, "... is still due after a kill");
    rig_settle(&rig);
    tap_ok(!rig_status(&rig).resealing && head_ciphers(&rig) == new_bit, "... and ends unasked");
    tap_ok(shows(&rig, head_of(&rig), &files) && rig_audits_clean(&rig), "... with the same data");
    rig_free(&rig);
}

static void test_wall_clock(void)
{
    static const int years[] = {20, -20, 0};
    struct rig rig;
    struct version_id snapshot;
    create(&rig, SMALL_CAPACITY);
    tap_require(rig_snapshot(&rig, "locked", 30 * DAY_MS, &snapshot) == 0);
    for (size_t i = 0; i < COUNT_OF(years); i++) {
        rig.wall_skew_ms = YEARS_MS(years[i]);
        bool locked = version_delete(rig.volume, snapshot, NULL) == -EPERM;
        tap_require(volume_checkpoint(rig.volume, NULL) == 0);
        rig_cut(&rig, &(struct dice){i});
        tap_ok(locked && rig_open(&rig) == 0 &&
                   version_delete(rig.volume, snapshot, NULL) == -EPERM,
               "a lock holds with the wall clock %d years off, and after a reboot", years[i]);
    }
    rig.elapsed_ms += 29 * DAY_MS;
    tap_is(version_delete(rig.volume, snapshot, NULL), -EPERM, "... and after 29 real days");
    rig.elapsed_ms += DAY_MS;
    tap_is(version_delete(rig.volume, snapshot, NULL), 0, "... and ends after 30");
    rig_free(&rig);
}

int main(void)
{
    test_deleting_when_full(false, "volume");
    test_deleting_when_full(true, "host");
    test_rollback_when_full(false, "volume");
    test_rollback_when_full(true, "host");
    test_metadata_exhaustion();
    test_punching();
    test_relieving_host(false);
    test_relieving_host(true);
    test_host_room();
    test_refused_overwrites();
    test_punching_overtaken();
    test_resealing_resumes();
    test_wall_clock();
    return tap_done();
}
