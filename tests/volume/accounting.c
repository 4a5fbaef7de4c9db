/* SPDX-License-Identifier: BSD-3-Clause */
/* Forecasts of space against what deletion then frees, and what the walks cost in reads. */
#include "common/bytes.h"
#include "common/units.h"
#include "crypto/cipher.h"
#include "io/file.h"
#include "store/api/blocks.h"
#include "stream/snapshot_verify.h"
#include "tests/lib/tap.h"
#include "volume/diff.h"
#include "volume/scrub.h"
#include "volume/usage.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define MIB ((uint64_t)1 << 20)
#define VOLUME_BYTES ((uint64_t)1 << 40)
#define VERSIONS_KEPT 64

static struct keyring *keyring;
static struct io *io;
static struct io_ops file_ops, watched_ops;
static struct volume *volume;
static struct problem problem;
static uint64_t bytes_read, last_read_offset, clock_ms, random_state, names;

static int watched_read(struct io *self, const struct io_run *runs, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        bytes_read += runs[i].length;
        last_read_offset = runs[i].offset;
    }
    return file_ops.read(self, runs, count);
}

static int skip_sync(struct io *self)
{
    (void)self;
    return 0;
}

static void tell_time(void *context, struct moment *moment)
{
    (void)context;
    *moment = (struct moment){.boot_id = {1}, .boot_ms = clock_ms, .wall_ms = (int64_t)clock_ms};
}

static uint64_t draw(uint64_t below)
{
    tap_require(below > 0);
    random_state = random_state * 6364136223846793005U + 1442695040888963407U;
    return (random_state >> 33) % below;
}

/* With a cold cache, and the count of bytes read at 0. */
static void reopen(void)
{
    tap_require(!volume || volume_close(volume, &problem) == 0);
    const struct volume_options options = {.keyring = keyring, .now = tell_time};
    tap_require(volume_open(io, &options, &volume, &problem) == 0);
    bytes_read = 0;
}

static void begin(enum compression compression)
{
    struct volume_spec spec = {.size = VOLUME_BYTES,
                               .cipher = cipher_default()->id,
                               .compression = compression,
                               .journal_pages = 64,
                               .recovery_pages = 64};
    memcpy(spec.id, keyring_volume_id(keyring), sizeof spec.id);
    const char *path = tap_scratch("volume");
    tap_require(io_file_open(path, &(struct io_file_options){.create = true}, &io) == 0);
    tap_require(unlink(path) == 0);
    watched_ops = file_ops = *io->ops;
    watched_ops.read = watched_read;
    watched_ops.sync = skip_sync;
    io->ops = &watched_ops;
    tap_require(volume_create(io, &spec, keyring, &problem) == 0);
    reopen();
}

static void end(void)
{
    tap_require(volume_close(volume, &problem) == 0);
    volume = NULL;
    io->ops->close(io);
}

static struct version_id head(void)
{
    struct version_info info;
    tap_require(version_find(volume, VERSION_HEAD, "", &info, &problem) == 0);
    return info.id;
}

/* Data that lz4 shrinks by an amount that varies from call to call. */
static void write_at(struct version_id version, uint64_t offset, uint64_t length)
{
    static uint8_t data[MIB];
    const uint64_t noisy = 1 + draw(BLOCK_BYTES);
    for (uint64_t i = 0; i < BLOCK_BYTES; i++)
        data[i] = i < noisy ? (uint8_t)draw(256) : 'x';
    for (uint64_t at = BLOCK_BYTES; at < min_u64(length, MIB); at += BLOCK_BYTES)
        memcpy(data + at, data, BLOCK_BYTES);
    for (uint64_t done = 0; done < length; done += MIB)
        tap_require(
            volume_write(volume, version, data, min_u64(MIB, length - done), offset + done) == 0);
}

static const char *fresh_name(void)
{
    static char name[32];
    (void)snprintf(name, sizeof name, "v%" PRIu64, names++);
    return name;
}

static struct version_id snapshot(struct version_id of, uint64_t lock_ms)
{
    struct version_id made;
    const struct snapshot_request request = {.name = fresh_name(), .lock_ms = lock_ms};
    tap_require(snapshot_create(volume, of, &request, &made, &problem) == 0);
    return made;
}

static unsigned list(enum version_kind kind, struct version_id ids[VERSIONS_KEPT])
{
    struct version_info info;
    unsigned count = 0;
    for (uint32_t cursor = 0; count < VERSIONS_KEPT && version_next(volume, &cursor, &info) == 0;) {
        if (info.kind == kind)
            ids[count++] = info.id;
    }
    return count;
}

static uint64_t used_bytes(void)
{
    struct volume_status status;
    tap_require(volume_finish_deletions(volume, &problem) == 0);
    tap_require(volume_checkpoint(volume, &problem) == 0);
    volume_status(volume, &status);
    return status.used_bytes;
}

/* Deletes every snapshot that is not locked, and returns what that freed. */
static uint64_t delete_snapshots(void)
{
    const uint64_t before = used_bytes();
    struct version_info info;
    for (uint32_t cursor = 0; version_next(volume, &cursor, &info) == 0;) {
        const int error = info.kind == VERSION_SNAPSHOT ? version_delete(volume, info.id, NULL) : 0;
        tap_require(error == 0 || error == -EPERM);
    }
    return before - used_bytes();
}

static void change_somewhere(struct version_id version)
{
    const uint64_t offset = draw(3) * (VOLUME_BYTES / 3 / MIB * MIB) + draw(200) * BLOCK_BYTES;
    const uint64_t length = (1 + draw(80)) * BLOCK_BYTES;
    if (draw(4) == 0)
        tap_require(volume_zero(volume, version, length, offset) == 0);
    else
        write_at(version, offset, length);
}

/* A step of a history with rollbacks and clones, and so with branches. */
static void grow_history(void)
{
    struct version_id clones[VERSIONS_KEPT], snapshots[VERSIONS_KEPT];
    const unsigned clone_count = list(VERSION_CLONE, clones);
    const struct version_id writer =
        clone_count && draw(3) == 0 ? clones[draw(clone_count)] : head();
    for (uint64_t changes = draw(4); changes > 0; changes--)
        change_somewhere(writer);
    snapshot(writer, draw(5) == 0 ? DAY_MS : 0);

    const struct version_id target = snapshots[draw(list(VERSION_SNAPSHOT, snapshots))];
    if (draw(5) == 0)
        tap_require(volume_rollback(volume, target,
                                    &(struct snapshot_request){.name = fresh_name()},
                                    &problem) == 0);
    else if (draw(8) == 0)
        tap_require(clone_create(volume, target, fresh_name(), NULL, &problem) == 0);
}

/*
 * The catalog's own leaves come and go with its records, and are no part of any forecast. With lz4,
 * a forecast counts sectors, but a page is free only when all of its sectors are.
 */
static bool near(uint64_t freed, uint64_t forecast, uint64_t pages)
{
    const bool close = max_u64(freed, forecast) - min_u64(freed, forecast) <= pages * PAGE_BYTES;
    if (!close)
        tap_note("freed %" PRIu64 ", forecast %" PRIu64, freed, forecast);
    return close;
}

struct tally {
    unsigned made, exact, wrong, deferred;
};

static void check_a_forecast(struct tally *tally, uint64_t slack_pages)
{
    struct version_id ids[VERSIONS_KEPT];
    const unsigned count = list(draw(6) == 0 ? VERSION_CLONE : VERSION_SNAPSHOT, ids);
    if (count == 0)
        return;
    const struct version_id doomed = ids[draw(count)];
    struct deletion_forecast forecast;
    const uint64_t before = used_bytes();
    tap_require(usage_forecast_deletion(volume, doomed, &forecast, &problem) == 0);
    if (version_delete(volume, doomed, NULL) == -EPERM)
        return;
    const uint64_t freed = before - used_bytes();
    struct version_info info;
    const bool lingers = version_describe(volume, doomed, &info) == 0;
    tally->made++;
    tally->exact += freed == forecast.freed_bytes;
    tally->wrong += !near(freed, forecast.freed_bytes, slack_pages) || lingers != forecast.deferred;
    tally->deferred += forecast.deferred;
}

static void test_forecasts(enum compression compression, const char *title)
{
    begin(compression);
    struct tally tally = {0};
    for (int step = 0; step < 150; step++) {
        grow_history();
        if (step > 8)
            check_a_forecast(&tally, compression == COMPRESSION_NONE ? 0 : 2);
    }
    tap_note("%u forecasts, %u to the byte, %u deferred", tally.made, tally.exact, tally.deferred);
    tap_ok(tally.wrong == 0 && tally.made > 50 && tally.deferred > 0,
           "%s: in a branching history, deletion frees what was forecast", title);

    struct held_usage held, locked_only;
    tap_require(usage_held(volume, &held, &problem) == 0);
    tap_ok(!held.estimated && held.locked_bytes > 0 &&
               near(delete_snapshots(), held.history_bytes - held.locked_bytes, 64),
           "%s: deleting all that is unlocked frees history less what locks hold", title);
    clock_ms += 2 * DAY_MS;
    tap_require(usage_held(volume, &locked_only, &problem) == 0);
    tap_ok(locked_only.locked_bytes == 0 && locked_only.history_bytes == held.locked_bytes &&
               near(delete_snapshots(), held.locked_bytes, 64),
           "%s: and once the locks end, the rest", title);
    end();
}

static void test_pending_deletion(void)
{
    begin(COMPRESSION_NONE);
    write_at(head(), 0, MIB);
    const struct version_id first = snapshot(head(), 0), second = snapshot(head(), 0);
    write_at(head(), 0, MIB);
    struct deletion_forecast shared, alone;
    tap_require(usage_forecast_deletion(volume, second, &shared, &problem) == 0);
    tap_require(version_delete(volume, first, &problem) == 0);
    tap_require(usage_forecast_deletion(volume, second, &alone, &problem) == 0);
    tap_ok(shared.freed_bytes == 0 && alone.freed_bytes > MIB,
           "a deletion still under way counts as done");
    end();
}

static void check_estimate(const char *title)
{
    reopen();
    struct held_usage held;
    tap_require(usage_held(volume, &held, &problem) == 0);
    const uint64_t pages_read = bytes_read / PAGE_BYTES, freed = delete_snapshots();
    tap_note("estimated %" PRIu64 " of %" PRIu64 " from %" PRIu64 " pages", held.history_bytes,
             freed, pages_read);
    tap_ok(held.estimated && pages_read < 4500 && held.history_bytes > freed / 4 * 3 &&
               held.history_bytes < freed / 4 * 5,
           "%s: the figure is a bounded estimate, says so, and is within a quarter", title);
    end();
}

static void test_estimates(void)
{
    const uint64_t leaf_bytes = LEAF_BLOCKS * BLOCK_BYTES, leaves = 6000;
    begin(COMPRESSION_NONE);
    for (uint64_t leaf = 0; leaf < leaves; leaf++)
        write_at(head(), leaf * leaf_bytes, 2 * BLOCK_BYTES);
    snapshot(head(), 0);
    for (uint64_t leaf = 0; leaf < leaves; leaf++)
        write_at(head(), leaf * leaf_bytes, (1 + draw(2)) * BLOCK_BYTES);
    check_estimate("a wide change");

    begin(COMPRESSION_NONE);
    write_at(head(), 0, 48 * MIB);
    for (uint64_t i = 0; i < 192; i++) {
        snapshot(head(), 0);
        write_at(head(), i * leaf_bytes, leaf_bytes);
    }
    check_estimate("many snapshots");
}

static bool stop_at_once(void *context, uint64_t done, uint64_t total)
{
    (void)context, (void)done, (void)total;
    return false;
}

static void test_scrub_costs(uint64_t distinct_bytes)
{
    static struct scrub_report report;
    reopen();
    tap_require(scrub_run(volume, &(struct scrub_request){.repair = true}, &report, &problem) == 0);
    tap_ok(!scrub_found_damage(&report) && bytes_read >= distinct_bytes &&
               bytes_read < distinct_bytes + 4 * MIB,
           "a scrub of 21 versions reads each shared block once: %" PRIu64 " KiB",
           bytes_read >> 10);

    struct volume_status status;
    tap_is(scrub_run(volume,
                     &(struct scrub_request){.verifying = &(struct progress){NULL, stop_at_once}},
                     &report, &problem),
           -EINTR, "a scrub can be stopped");
    tap_require(volume_finish_deletions(volume, &problem) == 0);
    volume_status(volume, &status);
    tap_ok(status.deleting == 0 &&
               scrub_run(volume, &(struct scrub_request){.repair = true}, &report, &problem) == 0,
           "and leaves nothing behind");
}

static void test_verify(struct version_id version)
{
    tap_is(snapshot_verify(volume, version, NULL, &problem), 0, "a sound snapshot verifies");
    tap_is(snapshot_verify(volume, version, &(struct progress){NULL, stop_at_once}, &problem),
           -EINTR, "verifying can be stopped");

    static _Alignas(IO_ALIGNMENT) uint8_t page[PAGE_BYTES];
    tap_require(volume_read(volume, version, page, sizeof page, 32 * MIB - BLOCK_BYTES) == 0);
    tap_require(io_write(io, last_read_offset, page, sizeof page) == 0);
    tap_is(snapshot_verify(volume, version, NULL, &problem), -EBADMSG,
           "one whose last block was replaced does not");
}

static void test_costs(void)
{
    begin(COMPRESSION_NONE);
    write_at(head(), 0, 32 * MIB);
    struct version_id last = {0};
    for (uint64_t i = 0; i < 20; i++) {
        last = snapshot(head(), 0);
        write_at(head(), i * MIB, BLOCK_BYTES);
    }

    reopen();
    struct diff diff;
    struct changed_extent extent, none;
    tap_require(diff_begin(&diff, volume, last, head(), 0) == 0);
    tap_ok(diff_next(&diff, &extent) == 1 && diff_next(&diff, &none) == 0 &&
               extent.offset == 19 * MIB && bytes_read <= 20 * PAGE_BYTES,
           "a diff of one block reads a path of each map, not their 128 leaves");
    uint64_t shared;
    tap_require(usage_shared(volume, head(), &shared, &problem) == 0);
    tap_ok(shared > 32 * MIB && shared < 33 * MIB, "the head shares nearly all it has");

    test_scrub_costs(32 * MIB + 20 * BLOCK_BYTES);
    test_verify(last);
    end();
}

int main(void)
{
    tap_require(crypto_init() == 0 && keyring_generate(&keyring) == 0);
    test_forecasts(COMPRESSION_NONE, "plain");
    test_forecasts(COMPRESSION_LZ4, "lz4");
    test_pending_deletion();
    test_estimates();
    test_costs();
    keyring_free(keyring);
    return tap_done();
}
