/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Every page that a volume refers to is, in turn, flipped, swapped and replaced by an older copy.
 * The outcome must be the right data, an error or a refusal to open. Where one of two copies is
 * left alone, it must be the right data.
 */
#include "common/bytes.h"
#include "tests/lib/tap.h"
#include "tests/sim/anatomy.h"
#include "tests/sim/sample.h"

#include <errno.h>
#include <inttypes.h>

#define SCRIBBLED_BLOCKS 24 /* enough to land on live pages if the bitmap were believed wrongly */

/* One state of the sample, and what its head may show. */
struct subject {
    const char *title;
    struct disk *disk;
    struct anatomy anatomy;
    unsigned edition; /* 0 for a replica, which has no head */
};

/* Changes the page in place. False if it has nothing to offer for this one. */
typedef bool attack(struct disk *disk, const struct subject *subject, const struct part *part);

static struct sample sample;

static void copy_page(struct disk *disk, uint64_t page, uint8_t bytes[PAGE_BYTES])
{
    const uint8_t *stored = disk_peek(disk, page);
    memset(bytes, 0, PAGE_BYTES);
    if (stored)
        memcpy(bytes, stored, PAGE_BYTES);
}

/* Pages are mostly padding, so this aims at a byte that is in use, if it finds one. */
static void flip_bit(struct disk *disk, uint64_t page, size_t from, size_t to)
{
    static struct dice dice = {1};
    uint8_t bytes[PAGE_BYTES];
    copy_page(disk, page, bytes);
    size_t at = dice_between(&dice, from, to - 1);
    for (unsigned tries = 0; bytes[at] == 0 && tries < 10000; tries++)
        at = dice_between(&dice, from, to - 1);
    bytes[at] ^= 1U << dice_below(&dice, 8);
    disk_poke(disk, page, bytes);
}

static bool flip(struct disk *disk, const struct subject *subject, const struct part *part)
{
    (void)subject;
    flip_bit(disk, part->page, 0, PAGE_BYTES);
    return true;
}

/* Mostly with a page of the same kind, which is the likeliest to pass for it. */
static bool swap(struct disk *disk, const struct subject *subject, const struct part *part)
{
    static struct dice dice = {2};
    uint8_t mine[PAGE_BYTES], theirs[PAGE_BYTES];
    copy_page(disk, part->page, mine);
    for (unsigned tries = 0; tries < 4000; tries++) {
        const struct part *other =
            &subject->anatomy.parts[dice_below(&dice, subject->anatomy.count)];
        copy_page(disk, other->page, theirs);
        if ((tries < 2000 && other->kind != part->kind) || memcmp(mine, theirs, PAGE_BYTES) == 0)
            continue;
        disk_poke(disk, part->page, theirs);
        disk_poke(disk, other->page, mine);
        return true;
    }
    return false;
}

/* With the most recent other bytes that the place has held: a page that was once valid there. */
static bool replay(struct disk *disk, const struct subject *subject, const struct part *part)
{
    uint8_t now[PAGE_BYTES], then[PAGE_BYTES];
    (void)subject;
    copy_page(disk, part->page, now);
    for (unsigned edition = SAMPLE_EDITIONS + 1; edition-- > 0;) {
        copy_page(sample.editions[edition], part->page, then);
        if (memcmp(now, then, PAGE_BYTES) != 0) {
            disk_poke(disk, part->page, then);
            return true;
        }
    }
    return false;
}

static void read_everything(struct rig *rig, const struct subject *subject, struct reading *reading)
{
    /* Damage to the journal's last batch, or its data, looks just like a flush that never ended. */
    unsigned oldest = subject->edition - (subject->disk == sample.killed);
    sample_read_snapshots(rig, reading);
    if (subject->edition > 0)
        sample_read(rig, rig_find(rig, VERSION_HEAD, NULL), oldest, subject->edition, reading);
}

/* Takes over `disk`. Reads before and after further writes, and after a repair. */
static struct reading examine(struct disk *disk, const struct subject *subject)
{
    struct reading reading = {0};
    struct rig rig;
    rig_init(&rig, disk);
    reading.refused = rig_open(&rig) < 0;
    if (rig.volume) {
        read_everything(&rig, subject, &reading);
        if (subject->edition > 0)
            reading.refused += sample_scribble(&rig, SCRIBBLED_BLOCKS) < 0;
        reading.refused += rig_scrub(&rig, true) < 0;
        (void)rig_close(&rig);
        reading.refused += rig_open(&rig) < 0;
    }
    if (rig.volume)
        read_everything(&rig, subject, &reading);
    rig_free(&rig);
    return reading;
}

static void test_attack(const struct subject *subject, enum part_kind kind, attack *run,
                        bool both_copies, const char *verb)
{
    unsigned tried = 0, noticed = 0, failed = 0;
    for (unsigned i = 0; i < subject->anatomy.count; i++) {
        const struct part *part = &subject->anatomy.parts[i];
        const struct part twin = {kind, part->twin, part->page};
        if (part->kind != kind || (both_copies && part->twin <= part->page))
            continue;
        struct disk *disk = disk_copy(subject->disk);
        if (!run(disk, subject, part) || (both_copies && !run(disk, subject, &twin))) {
            disk_free(disk);
            continue;
        }
        struct reading reading = examine(disk, subject);
        bool has_spare = part->twin != part->page && !both_copies && run != swap;
        tried++;
        noticed += reading.refused > 0;
        if (reading.wrong > 0 || (has_spare && reading.refused > 0)) {
            tap_note("page %" PRIu64 ": %u wrong, %u refused", part->page, reading.wrong,
                     reading.refused);
            failed++;
        }
    }
    if (tried > 0)
        tap_ok(failed == 0, "%s, %s%s %s: %u tried, %u gave errors", subject->title,
               both_copies ? "both copies of " : "", part_kind_name(kind), verb, tried, noticed);
}

static void test_subject(struct subject *subject)
{
    anatomy_survey(&subject->anatomy, subject->disk);
    struct reading control = examine(disk_copy(subject->disk), subject);
    tap_ok(control.right > 0 && control.refused == 0 && control.wrong == 0, "%s, untouched",
           subject->title);
    for (enum part_kind kind = 0; kind < PART_KINDS; kind++) {
        test_attack(subject, kind, flip, false, "flipped");
        test_attack(subject, kind, flip, true, "flipped");
        test_attack(subject, kind, swap, false, "swapped");
        test_attack(subject, kind, replay, false, "replayed");
        /* Two older superblocks are an older volume, which nothing inside the volume can tell. */
        if (kind != PART_SUPERBLOCK)
            test_attack(subject, kind, replay, true, "replayed");
    }
}

static const struct part *first_part(const struct subject *subject, enum part_kind kind)
{
    for (unsigned i = 0; i < subject->anatomy.count; i++)
        if (subject->anatomy.parts[i].kind == kind)
            return &subject->anatomy.parts[i];
    return NULL;
}

static bool is_unharmed(struct disk *disk, const struct subject *subject)
{
    struct reading reading = examine(disk, subject);
    return reading.right > 0 && reading.refused == 0 && reading.wrong == 0;
}

static void test_first_mib(const struct subject *subject)
{
    static const uint8_t zeros[PAGE_BYTES];
    struct disk *disk = disk_copy(subject->disk);
    for (uint64_t page = 0; page < MIB / PAGE_BYTES; page++)
        disk_poke(disk, page, zeros);
    tap_ok(is_unharmed(disk, subject), "%s, first MiB zeroed: nothing is lost", subject->title);
}

static void test_keyslots(const struct subject *subject)
{
    const struct part *superblock = first_part(subject, PART_SUPERBLOCK);
    const struct keyslots wanted = rig_spec(0).keyslots;
    struct disk *disk = disk_copy(subject->disk);
    struct volume_label label;
    flip_bit(disk, superblock->page, SUPERBLOCK_KEYSLOTS_AT, PAGE_BYTES);
    tap_ok(volume_probe(disk_io(disk), &label, NULL) == 0 && label.keyslots_count == 1 &&
               memcmp(&label.keyslots[0], &wanted, sizeof wanted) == 0,
           "flipped key slots give way to the other copy");
    disk_arm(disk, DISK_FAIL_READ, superblock->page == 0 ? 2 : 1);
    tap_ok(volume_probe(disk_io(disk), &label, NULL) == -EIO,
           "... and are not settled for when that copy cannot be read");
    flip_bit(disk, superblock->twin, SUPERBLOCK_KEYSLOTS_AT, PAGE_BYTES);
    tap_ok(volume_probe(disk_io(disk), &label, NULL) == 0 && label.keyslots_count == 0,
           "... and none are offered if both are flipped");
    tap_ok(is_unharmed(disk, subject), "... but a key from elsewhere still reads everything");
}

/* Someone without the key edits a pointer, and makes every hash and checksum fit. */
static void test_forgery(const struct subject *primary, const struct subject *replica)
{
    const struct subject *subjects[] = {primary, replica};
    for (size_t i = 0; i < COUNT_OF(subjects); i++) {
        static const uint8_t holes[PAGE_BYTES];
        struct disk *disk = disk_copy(subjects[i]->disk);
        anatomy_forge(disk, NULL);
        tap_require(is_unharmed(disk_copy(disk), subjects[i]));
        disk_poke(disk, first_part(subjects[i], PART_MAP_LEAF)->page, holes);
        anatomy_forge(disk, NULL);
        struct reading reading = examine(disk, subjects[i]);
        tap_ok(reading.wrong == 0 && reading.refused > 0,
               "%s, data turned into holes with all hashes redone: refused", subjects[i]->title);
    }
}

static void test_damaged_journal(const struct subject *subject)
{
    struct rig rig;
    struct reading reading = {0};
    rig_init(&rig, disk_copy(subject->disk));
    flip_bit(rig.disk, first_part(subject, PART_JOURNAL)->page, 0, PAGE_BYTES);
    tap_is(rig_open(&rig), -EUCLEAN, "a bad batch before good ones is reported");
    tap_is(rig_open(&rig), -EUCLEAN, "... each time");
    rig.options.discard_journal = true;
    tap_require(rig_open(&rig) == 0);
    sample_read_snapshots(&rig, &reading);
    sample_read(&rig, rig_find(&rig, VERSION_HEAD, NULL), SAMPLE_CHECKPOINTED, SAMPLE_EDITIONS,
                &reading);
    tap_ok(reading.refused == 0 && reading.wrong == 0 && rig_audits_clean(&rig),
           "... and giving the journal up keeps all that was checkpointed");
    rig_free(&rig);
}

static void test_lost_bitmap(const struct subject *subject)
{
    struct rig rig;
    struct reading reading = {0};
    struct bitmap_findings audit;
    rig_init(&rig, disk_copy(subject->disk));
    for (unsigned i = 0; i < subject->anatomy.count; i++)
        if (subject->anatomy.parts[i].kind == PART_BITMAP)
            flip(rig.disk, subject, &subject->anatomy.parts[i]);
    tap_require(rig_open(&rig) == 0);
    tap_is(sample_scribble(&rig, SCRIBBLED_BLOCKS), 0,
           "with its bitmap lost, a volume takes writes");
    tap_ok(rig_audit(&rig, true, &audit) == 0 && audit.leaked_bytes > 0 && audit.repaired,
           "... an audit reclaims what was set aside");
    tap_require(rig_close(&rig) == 0 && rig_open(&rig) == 0);
    tap_require(sample_scribble(&rig, 8 * SCRIBBLED_BLOCKS) == 0);
    read_everything(&rig, subject, &reading);
    tap_ok(reading.refused == 0 && reading.wrong == 0 && rig_audits_clean(&rig) &&
               rig_scrub(&rig, false) == 0,
           "... and then all is sound");
    rig_free(&rig);
}

int main(void)
{
    static struct subject stopped, killed, replica;
    sample_build(&sample);
    stopped = (struct subject){"stopped", sample.stopped, .edition = SAMPLE_EDITIONS};
    killed = (struct subject){"killed", sample.killed, .edition = SAMPLE_EDITIONS};
    replica = (struct subject){.title = "replica", .disk = sample.replica};

    struct subject *subjects[] = {&stopped, &killed, &replica};
    for (size_t i = 0; i < COUNT_OF(subjects); i++) {
        test_subject(subjects[i]);
        test_first_mib(subjects[i]);
    }
    bool all_met = true;
    for (enum part_kind kind = 0; kind < PART_KINDS; kind++)
        all_met &= first_part(&killed, kind) || first_part(&replica, kind);
    tap_ok(all_met, "every kind of page was attacked");

    test_keyslots(&stopped);
    test_forgery(&stopped, &replica);
    test_damaged_journal(&killed);
    test_lost_bitmap(&stopped);
    sample_free(&sample);
    return tap_done();
}
