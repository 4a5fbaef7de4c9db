/* SPDX-License-Identifier: BSD-3-Clause */
/* The log through power cuts, floods and years, on a simulated disk and clock. */
#include "common/hex.h"
#include "common/members.h"
#include "crypto/cipher.h"
#include "log/log_caller.h"
#include "log/log_copies.h"
#include "log/log_kinds.h"
#include "log/log_reading.h"
#include "log/logbook.h"
#include "tests/lib/tap.h"
#include "tests/sim/disk.h"

#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define AREA_BYTES ((uint64_t)6 << 20)
#define ALL_RINGS (RINGS_OWN | RINGS_COPIED)

static time_t today = 20000;

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int clock_gettime(clockid_t clock, struct timespec *now)
{
    if (clock != CLOCK_REALTIME)
        return (int)syscall(SYS_clock_gettime, clock, now);
    *now = (struct timespec){.tv_sec = today * 86400};
    return 0;
}

static int append_to(struct logbook *book, const char *role, const char *event, json_t *details)
{
    const struct log_act act = {event, details, caller_with_names(NULL, role)};
    const int error = logbook_append(book, &act, &(struct log_pin){0});
    json_decref(act.caller);
    json_decref(details);
    return error;
}

static int append(struct disk *disk, const char *role, const char *event, json_t *details)
{
    struct logbook *book = logbook_new(disk_io(disk));
    const int error = append_to(book, role, event, details);
    logbook_free(book);
    return error;
}

struct seen {
    unsigned count, faults;
    bool marked_last;
};

static struct seen look_for(struct disk *disk, const char *event)
{
    struct log_area area;
    tap_require(log_area_load(&area, disk_io(disk), ALL_RINGS) == 0);
    json_t *faults = log_faults(&area, &(struct log_pin){0}, 0), *item;
    struct seen seen = {.faults = json_array_size(faults)};
    for (struct log_reading reading = {.area = &area}; (item = log_read_next(&reading, 0));) {
        seen.count += strcmp(member_text(item, "event"), event) == 0;
        seen.marked_last |= member_flag(item, "last_today");
        json_decref(item);
    }
    json_decref(faults);
    log_area_free(&area);
    return seen;
}

/* As so many appends would, without reading the log for each. */
static void fill(struct disk *disk, enum log_ring_name name, const char *event, uint64_t count)
{
    struct log_area area;
    json_t *caller = caller_with_names(NULL, "admin");
    tap_require(log_area_load(&area, disk_io(disk), ALL_RINGS) == 0);
    while (count--) {
        const struct log_slot *last = log_ring_at(&area.rings[name], area.rings[name].end - 1);
        struct log_entry entry;
        log_entry_make(&entry, event, NULL, caller);
        if (last)
            log_entry_hash(&last->entry, entry.previous);
        entry.origin = area.head.origin;
        entry.index = htole64(area.rings[name].end);
        entry.number = area.head.number = htole64(log_number(area.head.number) + 1);
        entry.recent = name == RING_RECENT;
        log_area_add(&area, name, &entry);
    }
    tap_require(log_area_commit(&area) == 0);
    log_area_free(&area);
    json_decref(caller);
}

/* One batch. Returns what became of its last entry, or a negative errno. */
static int copy_some(struct disk *source, struct disk *replica)
{
    struct log_area from, to;
    tap_require(log_area_load(&from, disk_io(source), ALL_RINGS) == 0);
    tap_require(log_area_load(&to, disk_io(replica), RINGS_COPIED) == 0);
    json_t *ends = log_describe_ends(&to), *entries = json_array();
    int result = COPY_KNOWN;
    (void)log_pick_for_replica(&from, ends, entries);
    for (size_t i = 0; i < json_array_size(entries) && i < LOG_BATCH_MAX; i++)
        result = log_take_copy(&to, json_string_value(json_array_get(entries, i)));
    result = log_area_commit(&to) ?: result;
    json_decref(ends);
    json_decref(entries);
    log_area_free(&from);
    log_area_free(&to);
    return result;
}

static void test_shares(void)
{
    const struct log_kind *kind;
    uint64_t sum = 0;
    bool names_fit = true;
    for (size_t i = 0; (kind = log_kind_at(i)); i++) {
        sum += kind->share + kind->failed_share;
        names_fit &= strlen(kind->event) < sizeof((struct log_entry){0}.event);
    }
    tap_ok(sum <= log_ring_room(RING_KEPT), "all shares, %ju, fit the kept ring", (uintmax_t)sum);
    tap_ok(names_fit, "every event's name fits an entry");
}

static void test_cut_appends(uint64_t before)
{
    struct dice dice = {before + 1};
    struct disk *disk = disk_new(AREA_BYTES);
    unsigned reported = 0, cut = 0;
    bool sound = true;
    if (before)
        fill(disk, RING_KEPT, "old", before);
    today += 400;
    for (unsigned round = 0; round < 40; round++) {
        disk_arm(disk, DISK_CUT, 1 + dice_below(&dice, 6));
        reported += append(disk, "admin", "rollback", NULL) == 0;
        cut += disk_stopped(disk);
        disk_disarm(disk);
        disk_stop(disk);
        disk_power_cycle(disk, &dice);
        const struct seen seen = look_for(disk, "rollback");
        sound &= !seen.faults && seen.count >= reported && seen.count <= reported + 1;
        reported = seen.count;
    }
    tap_ok(sound && cut && reported && !look_for(disk, "log-damaged").count,
           "after %ju entries, power cuts lose none that was reported, and look like no edit",
           (uintmax_t)before);
    disk_free(disk);
}

static void test_cut_copies(void)
{
    struct dice dice = {7};
    struct disk *source = disk_new(AREA_BYTES), *replica = disk_new(AREA_BYTES);
    unsigned cut = 0, faults = 0;
    fill(source, RING_KEPT, "rollback", 300);
    for (int result = COPY_TAKEN; result != COPY_KNOWN && cut < 200;) {
        disk_arm(replica, DISK_CUT, 1 + dice_below(&dice, 9));
        result = copy_some(source, replica);
        cut += disk_stopped(replica);
        disk_disarm(replica);
        disk_stop(replica);
        disk_power_cycle(replica, &dice);
        faults += look_for(replica, "").faults;
    }
    tap_ok(cut && !faults && look_for(replica, "rollback").count == 300,
           "a copy that is cut %u times ends whole, with each entry once", cut);
    disk_free(source);
    disk_free(replica);
}

static void test_year(void)
{
    struct disk *disk = disk_new(AREA_BYTES);
    fill(disk, RING_KEPT, "old", log_ring_room(RING_KEPT) - 600);
    today += 400;
    tap_require(append(disk, "admin", "rollback", NULL) == 0);
    fill(disk, RING_KEPT, "snapshot-deleted", log_kind_find("snapshot-deleted")->share - 1);
    for (unsigned day = 0; day < 3; day++, today += 120) {
        for (unsigned run = 0; run < 4; run++) {
            (void)append(disk, "admin", "snapshot-deleted", NULL);
            (void)append(disk, "admin", "replication",
                         json_pack("{s:b, s:s}", "ok", run != 2, "destination", "vault"));
        }
    }
    tap_is(look_for(disk, "replication").count, 12, "every recent replication is there");
    fill(disk, RING_RECENT, "routine", 2 * log_ring_room(RING_RECENT));
    tap_is(look_for(disk, "replication").count, 6,
           "later, each day's first that passed and first that failed");
    tap_is(look_for(disk, "snapshot-deleted").count, log_kind_find("snapshot-deleted")->share,
           "a flood of one event takes only its share");
    const struct seen seen = look_for(disk, "rollback");
    tap_ok(seen.count == 1 && !seen.faults,
           "the rollback of a year ago is there, and all is sound");
    disk_free(disk);
}

static void test_hostile_file_server(void)
{
    struct disk *disk = disk_new(AREA_BYTES);
    for (unsigned i = 0; i < 300; i++)
        tap_require(append(disk, "fileserver", "restore", NULL) == 0);
    const uint64_t syncs = disk_counts(disk).syncs;
    for (unsigned i = 0; i < 20; i++)
        tap_require(append(disk, "fileserver", "restore", NULL) == 0);
    const struct seen seen = look_for(disk, "restore");
    tap_ok(seen.count == 300 && seen.marked_last && disk_counts(disk).syncs == syncs,
           "a file server gets 300 entries a day, the last says so, and more cost no write");
    fill(disk, RING_RECENT, "routine", log_ring_room(RING_RECENT));
    tap_is(look_for(disk, "restore").count, 10, "of which ten are kept");
    disk_free(disk);
}

static void test_hostile_sender(void)
{
    struct disk *source = disk_new(AREA_BYTES), *replica = disk_new(AREA_BYTES);
    tap_require(append(source, "admin", "rollback", NULL) == 0);
    tap_require(copy_some(source, replica) == COPY_TAKEN);
    fill(replica, RING_KEPT_COPIES, "junk", log_ring_room(RING_KEPT_COPIES) - 1);
    fill(source, RING_KEPT, "junk", 1);
    today += 365;
    tap_ok(copy_some(source, replica) == COPY_NO_ROOM && look_for(replica, "rollback").count == 1,
           "a sender that fills the replica's log cannot push out what it sent a year ago");
    today += 10;
    tap_is(copy_some(source, replica), COPY_TAKEN, "and after that there is room again");
    disk_free(source);
    disk_free(replica);
}

/* Under the sanitizers, this also tries the parsers. */
static void test_garbled_copies(void)
{
    static const char *const details[] = {
        "{\"by\":{\"user\":\"\\u001b[2J\",\"claimed\":7},\"snapshot\":\"\\u009b\\n\"}",
        "{\"who\":\"\\u001b\",\"message\":\"\\u001b\",\"by\":[]}", "[[[", "\xff"};
    struct dice dice = {3};
    struct disk *replica = disk_new(AREA_BYTES);
    struct log_area area;
    unsigned harmless = 0;
    json_t *item;
    tap_require(log_area_load(&area, disk_io(replica), ALL_RINGS) == 0);
    for (unsigned i = 0; i < 200; i++) {
        struct log_entry entry;
        char text[2 * sizeof entry + 1];
        dice_fill(&dice, &entry, sizeof entry);
        if (i % 5)
            (void)snprintf(entry.details, sizeof entry.details, "%s", details[i % 4]);
        if (i % 3)
            (void)snprintf(entry.event, sizeof entry.event, "rollback");
        hex_encode(&entry, sizeof entry, text);
        tap_require(log_take_copy(&area, text) == COPY_TAKEN);
    }
    for (struct log_reading reading = {.area = &area}; (item = log_read_next(&reading, 0));) {
        harmless += !strpbrk(member_text(item, "who"), "\x1b\n") && *member_text(item, "who") &&
                    !strpbrk(member_text(item, "message"), "\x1b\n\x9b") &&
                    json_object_get(item, "received");
        json_decref(item);
    }
    tap_is(harmless, 200, "whatever a sender makes up is shown as received, and as plain text");
    log_area_free(&area);
    disk_free(replica);
}

static void test_full_host(void)
{
    struct disk *disk = disk_new(AREA_BYTES);
    struct logbook *book = logbook_new(disk_io(disk));
    disk_arm(disk, DISK_REFUSE_WRITE, 1);
    tap_is(append_to(book, "admin", "rollback", NULL), -ENOSPC, "a host without room is reported");
    disk_disarm(disk);
    tap_ok(append_to(book, "admin", "demoted", NULL) == 0 && look_for(disk, "rollback").count == 1,
           "and the entry is written with the next");
    logbook_free(book);
    disk_free(disk);
}

int main(void)
{
    tap_require(crypto_init() == 0);
    test_shares();
    test_cut_appends(0);
    test_cut_appends(log_ring_room(RING_KEPT) + LOG_BATCH_MAX - 10);
    test_cut_copies();
    test_year();
    test_hostile_file_server();
    test_hostile_sender();
    test_garbled_copies();
    test_full_host();
    return tap_done();
}
