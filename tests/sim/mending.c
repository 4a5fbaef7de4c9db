/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Loses map nodes in random histories, replicates past them, and mends them through power cuts.
 * Wrong births would show only later, so each volume is then audited while its versions are
 * deleted.
 */
#include "store/mark.h"
#include "stream/receive.h"
#include "stream/send.h"
#include "stream/stream_mend.h"
#include "tests/lib/tap.h"
#include "tests/sim/link.h"
#include "tests/sim/map_ref.h"
#include "tests/sim/rig.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define EPISODES 60
#define STEPS 24
#define SHOWN_MAX (STEPS + 4)
#define LEAF_BYTES ((uint64_t)LEAF_BLOCKS * BLOCK_BYTES)
#define SIZE (33 * LEAF_BYTES + 20 * BLOCK_BYTES)
#define USED_BLOCKS 20U /* at the start of each of these leaves, which two nodes share out */
static const uint64_t leaves[] = {0, 1, 32, 33};

#define expect(condition)                                                                          \
    ((condition) ? (void)0 : tap_bail("seed %" PRIu64 ", line %d: %s", seed, __LINE__, #condition))

/* A version, and the checksums of its leaves' contents. */
struct shown {
    enum version_kind kind;
    char name[16];
    uint32_t sums[COUNT_OF(leaves)];
};

static uint64_t seed;
static struct dice dice;
static struct shown shown[SHOWN_MAX];
static unsigned shown_count;
static struct {
    unsigned leaves, interiors, cuts, on_replicas, sent_past, promoted;
} tally;

static struct version_id find(struct rig *rig, const struct shown *version)
{
    return rig_find(rig, version->kind, version->name);
}

static int sum_leaf(struct rig *rig, struct version_id id, size_t index, uint32_t *sum)
{
    static uint8_t plain[USED_BLOCKS * BLOCK_BYTES];
    const int error = volume_read(rig->volume, id, plain, sizeof plain, leaves[index] * LEAF_BYTES);
    *sum = hash_checksum(plain, sizeof plain);
    return error;
}

static void remember(struct rig *rig, struct shown *version)
{
    for (size_t i = 0; i < COUNT_OF(leaves); i++)
        expect(sum_leaf(rig, find(rig, version), i, &version->sums[i]) == 0);
}

/* A bit for each leaf that fails to read. None may read wrong. */
static unsigned unreadable(struct rig *rig, const struct shown *version)
{
    const struct version_id id = find(rig, version);
    unsigned failed = 0;
    for (size_t i = 0; id.serial && i < COUNT_OF(leaves); i++) {
        uint32_t sum;
        const int error = sum_leaf(rig, id, i, &sum);
        expect(error ? error == -EIO : sum == version->sums[i]);
        failed |= (unsigned)(error != 0) << i;
    }
    return failed;
}

static bool reads_whole(struct rig *rig)
{
    unsigned failed = 0;
    for (unsigned i = 0; i < shown_count; i++)
        failed |= unreadable(rig, &shown[i]);
    return !failed;
}

static void reopen(struct rig *rig, bool with_key)
{
    expect(rig_close(rig) == 0);
    rig->options.keyring = with_key ? rig_keyring() : NULL;
    expect(rig_open(rig) == 0);
}

static void create(struct rig *rig, bool replica)
{
    struct volume_spec spec = rig_spec(SIZE);
    spec.replica = replica;
    spec.compression = COMPRESSION_LZ4;
    rig_create(rig, &spec);
}

static void scribble(struct rig *rig, struct version_id head)
{
    static uint8_t plain[USED_BLOCKS * BLOCK_BYTES];
    const uint64_t first = dice_below(&dice, USED_BLOCKS);
    const uint64_t length = dice_between(&dice, 1, USED_BLOCKS - first) * BLOCK_BYTES;
    const uint64_t offset = DICE_PICK(&dice, leaves) * LEAF_BYTES + first * BLOCK_BYTES;
    memset(plain, 0, length);
    for (uint64_t at = 0; at < length; at += BLOCK_BYTES)
        dice_fill(&dice, plain + at, dice_below(&dice, 2) ? BLOCK_BYTES : dice_below(&dice, 2000));
    expect(volume_write(rig->volume, head, plain, length, offset) == 0);
    if (dice_one_in(&dice, 3))
        expect(volume_checkpoint(rig->volume, NULL) == 0);
}

static struct shown *add_shown(enum version_kind kind)
{
    struct shown *version = &shown[shown_count];
    *version = (struct shown){.kind = kind};
    (void)snprintf(version->name, sizeof version->name, "v%u", shown_count++);
    return version;
}

static void take_snapshot(struct rig *rig, struct version_id head)
{
    struct shown *made = add_shown(VERSION_SNAPSHOT);
    expect(snapshot_create(rig->volume, head, &(struct snapshot_request){.name = made->name}, NULL,
                           NULL) == 0);
    remember(rig, made);
}

/* The head and the clone end as their last snapshots, so that a replica has all they have. */
static void make_history(struct rig *rig)
{
    shown_count = 0;
    scribble(rig, rig_find(rig, VERSION_HEAD, NULL));
    take_snapshot(rig, rig_find(rig, VERSION_HEAD, NULL));
    for (unsigned step = 0; step < STEPS; step++) {
        const struct version_id head = rig_find(rig, VERSION_HEAD, NULL);
        const struct version_id past = find(rig, &shown[dice_below(&dice, shown_count)]);
        scribble(rig, head);
        if (dice_one_in(&dice, 10)) {
            struct shown *undo = add_shown(VERSION_SNAPSHOT);
            expect(volume_rollback(rig->volume, past,
                                   &(struct snapshot_request){.name = undo->name}, NULL) == 0);
            remember(rig, undo);
        } else if (dice_one_in(&dice, 3)) {
            take_snapshot(rig, head);
        }
    }
    const struct version_id origin = find(rig, &shown[dice_below(&dice, shown_count)]);
    struct shown *clone = add_shown(VERSION_CLONE);
    expect(clone_create(rig->volume, origin, clone->name, NULL, NULL) == 0);
    scribble(rig, find(rig, clone));
    take_snapshot(rig, find(rig, clone));
    remember(rig, clone);
    take_snapshot(rig, rig_find(rig, VERSION_HEAD, NULL));
    shown[shown_count] = shown[shown_count - 1];
    shown[shown_count++].kind = VERSION_HEAD;
}

static int transfer(struct rig *from, struct rig *to, const struct send_request *request,
                    struct losses *received)
{
    struct link link = {0};
    const struct stream_sink sink = link_sink(&link);
    const struct stream_source source = link_source(&link);
    expect(stream_send(from->volume, request, &sink, NULL, NULL) == 0);
    const int error = stream_receive(
        to->volume, &source, &(struct receive_request){.losses = received}, NULL, NULL, NULL);
    link_free(&link);
    return error;
}

/* From bases at random, which leaves a replica with separate copies of equal blocks. */
static void replicate(struct rig *from, struct rig *to)
{
    struct losses sent = {0}, received = {0};
    const struct shown *base = NULL;
    create(to, true);
    for (const struct shown *next = shown; next < shown + shown_count; next++) {
        if (next->kind != VERSION_SNAPSHOT || !find(from, next).serial)
            continue;
        struct send_request request = {.snapshot = find(from, next), .losses = &sent};
        if (base)
            request.base = find(from, base);
        /* Rarely, the sender has a copy of its own of a node that it could not send before. */
        int error = transfer(from, to, &request, &received);
        if (error == -EBADMSG && sent.bytes) {
            request.base = (struct version_id){0};
            error = transfer(from, to, &request, &received);
        }
        expect(error == 0);
        if (!base || !dice_one_in(&dice, 4))
            base = next;
    }
    expect(sent.bytes == received.bytes);
    expect((rig_status(to).scrub_damage_count > 0) == (sent.bytes > 0));
    tally.sent_past += sent.bytes > 0;
    reopen(to, true);
}

static void delete_shown(struct rig *rig, const struct shown *version)
{
    const struct version_id id = find(rig, version);
    if (id.serial && version->kind != VERSION_HEAD)
        expect(version_delete(rig->volume, id, NULL) == 0);
}

static void lose_nodes(struct rig *rig)
{
    static const unsigned levels[] = {0, 0, 0, 0, 1, 1, 2, MAP_HEIGHT};
    static const uint8_t zeros[PAGE_BYTES];
    struct ref refs[4] = {0};
    const uint64_t leaf = DICE_PICK(&dice, leaves);
    for (unsigned i = 0; i < 3; i++)
        delete_shown(rig, &shown[dice_below(&dice, shown_count)]);
    expect(volume_finish_deletions(rig->volume, NULL) == 0);
    for (uint64_t i = dice_between(&dice, 1, COUNT_OF(refs)); i-- > 0;)
        refs[i] = map_ref(rig->volume, find(rig, &shown[dice_below(&dice, shown_count)]),
                          DICE_PICK(&dice, levels), i % 2 ? leaf : DICE_PICK(&dice, leaves));
    expect(rig_close(rig) == 0);
    for (size_t i = 0; i < 2 * COUNT_OF(refs); i++)
        if (refs[i / 2].page[i % 2])
            disk_poke(rig->disk, refs[i / 2].page[i % 2], zeros);
    expect(rig_open(rig) == 0);
    if (dice_one_in(&dice, 2))
        delete_shown(rig, &shown[dice_below(&dice, shown_count)]);
}

static int mend_from(struct rig *rig, struct version_id id, const struct map_part *part,
                     struct rig *whole, const struct shown *version)
{
    struct link link = {0};
    const struct stream_sink sink = link_sink(&link);
    const struct stream_source source = link_source(&link);
    const struct send_request request = {
        .snapshot = rig_find(whole, VERSION_SNAPSHOT, version->name),
        .start_block = part->first_block,
        .end_block = part->first_block + map_part_blocks(part->level),
    };
    expect(stream_send(whole->volume, &request, &sink, NULL, NULL) == 0);
    const int error = stream_mend(rig->volume, id, part, &source, NULL, &rig->problem);
    link_free(&link);
    return error;
}

/* False once nothing is lost there. */
static bool mend_once(struct rig *rig, struct rig *whole, const struct shown *version,
                      uint64_t leaf)
{
    const struct version_id id = find(rig, version);
    struct map_part part;
    if (!id.serial || volume_map_part(rig->volume, id, 0, leaf * LEAF_BLOCKS, &part) != 1)
        return false;
    if (!dice_one_in(&dice, 3))
        disk_arm(rig->disk, dice_one_in(&dice, 2) ? DISK_CUT : DISK_CUT_AT_SYNC,
                 dice_between(&dice, 1, 24));
    const int error =
        mend_from(rig, id, &part, whole, version->kind == VERSION_CLONE ? version + 1 : version);
    const bool cut = disk_stopped(rig->disk);
    disk_disarm(rig->disk);
    if (error && !cut)
        tap_bail("seed %" PRIu64 ": %s, level %u: %s", seed, version->name, part.level,
                 rig->problem.text);
    *(cut ? &tally.cuts : part.level ? &tally.interiors : &tally.leaves) += 1;
    if (cut || dice_one_in(&dice, 2)) {
        rig_cut(rig, &dice);
        expect(rig_open(rig) == 0);
    }
    if (!cut)
        expect(volume_map_part(rig->volume, id, part.level, part.first_block, &part) == 0);
    if (rig->options.keyring)
        (void)unreadable(rig, version);
    return true;
}

static void mend_all(struct rig *rig, struct rig *whole)
{
    const bool youngest_first = dice_one_in(&dice, 2);
    for (unsigned i = 0; i < shown_count; i++)
        for (size_t leaf = 0; leaf < COUNT_OF(leaves); leaf++)
            while (mend_once(rig, whole, &shown[youngest_first ? shown_count - 1 - i : i],
                             leaves[leaf]))
                continue;
}

/* A hidden version between two branches can be named by nobody, and goes only with one of them. */
static void check_accounts(struct rig *rig)
{
    struct bitmap_findings audit;
    bool reclaimed = false;
    const unsigned first = (unsigned)dice_below(&dice, shown_count);
    for (unsigned i = 0; i <= shown_count; i++) {
        expect(rig_audit(rig, !reclaimed, &audit) == 0);
        expect(!audit.unmarked_bytes && !audit.doubled_bytes);
        expect(!reclaimed || audit_is_clean(&audit));
        /* A cut may have left an upper node with one copy. */
        if (!reclaimed && audit.complete)
            expect(rig_scrub(rig, true) >= 0 && rig_scrub(rig, false) == 0);
        reclaimed = audit.complete;
        if (i % 4 == 0)
            expect(reads_whole(rig));
        delete_shown(rig, &shown[(first + i) % shown_count]);
        expect(volume_finish_deletions(rig->volume, NULL) == 0);
    }
    expect(reclaimed);
}

/* What was mended without the key must be signed by the audit, or a primary would refuse it. */
static void promote(struct rig *rig)
{
    struct bitmap_findings audit;
    const struct shown *last = &shown[shown_count - 2];
    if (!find(rig, last).serial)
        return;
    expect(rig_audit(rig, true, &audit) == 0);
    expect(rig_promote(rig, find(rig, last)) == 0);
    reopen(rig, true);
    tally.promoted++;
}

static void recover(struct rig *rig, struct rig *whole)
{
    const bool replica = rig_status(rig).replica;
    reopen(rig, !replica);
    mend_all(rig, whole);
    reopen(rig, true);
    tally.on_replicas += replica;
    if (replica && dice_one_in(&dice, 2))
        promote(rig);
    check_accounts(rig);
    rig_free(rig);
}

/* Perhaps only in a base: a stream passes over what is equal, even if it is a copy of its own. */
static bool was_lost_at_source(struct rig *replica, struct rig *source, unsigned index,
                               uint64_t block)
{
    struct map_part lacking, lost;
    expect(volume_map_part(replica->volume, find(replica, &shown[index]), 0, block, &lacking) == 1);
    for (unsigned i = 0; i <= index; i++)
        if (volume_map_part(source->volume, find(source, &shown[i]), 0, block, &lost) == 1 &&
            hash_equal(lost.digest, lacking.digest))
            return true;
    return false;
}

static void run_episode(void)
{
    struct rig primary, replica, late;
    dice = (struct dice){seed};
    create(&primary, false);
    make_history(&primary);
    replicate(&primary, &replica);
    struct rig *hurt = dice_one_in(&dice, 3) ? &replica : &primary;
    struct rig *whole = hurt == &primary ? &replica : &primary;
    lose_nodes(hurt);

    replicate(hurt, &late);
    for (unsigned i = 0; i < shown_count; i++)
        for (size_t leaf = 0; leaf < COUNT_OF(leaves); leaf++)
            if (unreadable(&late, &shown[i]) >> leaf & 1)
                expect(was_lost_at_source(&late, hurt, i, leaves[leaf] * LEAF_BLOCKS));
    recover(hurt, whole);
    recover(&late, whole);
    rig_free(whole);
}

/* A primary with the snapshots v0 and v1, in which the first leaf differs, and its replica. */
static struct ref make_pair(struct rig *primary, struct rig *replica)
{
    static uint8_t plain[2 * LEAF_BYTES];
    create(primary, false);
    shown_count = 0;
    for (unsigned i = 0; i < 2; i++) {
        dice_fill(&dice, plain, sizeof plain);
        const struct version_id head = rig_find(primary, VERSION_HEAD, NULL);
        expect(volume_write(primary->volume, head, plain, sizeof plain, 0) == 0);
        expect(volume_write(primary->volume, head, plain, BLOCK_BYTES, SIZE - BLOCK_BYTES) == 0);
        take_snapshot(primary, head);
    }
    replicate(primary, replica);
    return map_ref(primary->volume, find(primary, &shown[1]), 0, 0);
}

static void poke_closed(struct rig *rig, uint64_t page, const uint8_t *bytes)
{
    expect(rig_close(rig) == 0);
    disk_poke(rig->disk, page, bytes);
    expect(rig_open(rig) == 0);
}

static void test_refusals(void)
{
    static const uint8_t zeros[PAGE_BYTES];
    const struct map_part part = {0};
    struct rig rig, replica;
    uint8_t page[PAGE_BYTES];
    const struct ref ref = make_pair(&rig, &replica);
    const struct version_id id = find(&rig, &shown[1]);
    tap_is(mend_from(&rig, id, &part, &replica, &shown[1]), -EALREADY,
           "a sound leaf is left alone");

    memcpy(page, disk_peek(rig.disk, ref.page[0]), PAGE_BYTES);
    page[SEAL_BYTES + 8] ^= 1; /* a birth */
    expect(mark_put(page, 0, &ref, NULL) == 0);
    poke_closed(&rig, ref.page[0], page);
    tap_is(unreadable(&rig, &shown[1]), 1,
           "a primary refuses a mark that was made without the key");

    poke_closed(&rig, ref.page[0], zeros);
    const uint64_t used = rig_status(&rig).used_bytes;
    tap_is(mend_from(&rig, id, &part, &replica, &shown[0]), -EILSEQ, "another leaf is refused");
    expect(volume_finish_deletions(rig.volume, NULL) == 0);
    tap_is(rig_status(&rig).used_bytes, used, "and what was stored of it is freed");

    expect(mend_from(&rig, id, &part, &replica, &shown[1]) == 0 && reads_whole(&rig));
    disk_poke(rig.disk, ref.page[0], zeros);
    tap_is(rig_scrub(&rig, true), 1, "a scrub finds a leaf that is left only in memory");
    reopen(&rig, true);
    tap_ok(reads_whole(&rig) && rig_scrub(&rig, false) == 0, "and writes it back");
    rig_free(&rig);
    rig_free(&replica);
}

static void test_overwriting(void)
{
    static const uint8_t zeros[PAGE_BYTES];
    static uint8_t plain[6 * LEAF_BYTES], back[6 * LEAF_BYTES];
    struct rig rig;
    create(&rig, false);
    const struct version_id head = rig_find(&rig, VERSION_HEAD, NULL);
    const uint64_t start = SIZE - sizeof plain;
    dice_fill(&dice, plain, sizeof plain);
    expect(volume_write(rig.volume, head, plain, sizeof plain, start) == 0);
    expect(volume_checkpoint(rig.volume, NULL) == 0);
    for (uint64_t leaf = 31; leaf <= 33; leaf += 2)
        poke_closed(&rig, map_ref(rig.volume, head, 0, leaf).page[0], zeros);

    tap_is(volume_write(rig.volume, head, plain, BLOCK_BYTES, 31 * LEAF_BYTES), -EIO,
           "a write to part of a lost leaf fails, rather than make zeros of the rest");
    tap_is(volume_write(rig.volume, head, plain, sizeof plain, start), 0,
           "one that covers it succeeds, wherever it starts, and also at the volume's end");
    expect(volume_flush(rig.volume) == 0);
    rig_cut(&rig, &dice);
    tap_ok(rig_open(&rig) == 0 && volume_read(rig.volume, head, back, sizeof back, start) == 0 &&
               memcmp(plain, back, sizeof plain) == 0,
           "and survives a power cut");
    rig_free(&rig);
}

/* Removing a snapshot changes the key sets, which a promotion drops. */
static void test_promotion_while_removing(void)
{
    unsigned steps = 0, whole = 0;
    for (bool more = true; more; steps++) {
        struct rig primary, replica;
        make_pair(&primary, &replica);
        delete_shown(&replica, &shown[0]);
        for (unsigned step = 0; more && step < steps; step++)
            more = volume_work(replica.volume);
        expect(rig_promote(&replica, find(&replica, &shown[1])) == 0);
        reopen(&replica, true);
        whole += !unreadable(&replica, &shown[1]) && rig_audits_clean(&replica);
        rig_free(&primary);
        rig_free(&replica);
    }
    tap_ok(steps > 2 && whole == steps, "a replica is promoted at each of %u steps of a deletion",
           steps);
}

/* Usage: mending [FIRST-SEED [EPISODES]] */
int main(int argc, char **argv)
{
    const uint64_t first = argc > 1 ? strtoull(argv[1], NULL, 10) : 1;
    const uint64_t count = argc > 2 ? strtoull(argv[2], NULL, 10) : EPISODES;
    for (seed = first; seed < first + count; seed++)
        run_episode();
    tap_ok(tally.leaves && tally.interiors && tally.cuts,
           "mended %u leaves and %u upper nodes, through %u cuts", tally.leaves, tally.interiors,
           tally.cuts);
    tap_ok(tally.on_replicas && tally.promoted, "%u replicas mended without the key, %u promoted",
           tally.on_replicas, tally.promoted);
    tap_ok(tally.sent_past, "%u histories were replicated past lost nodes", tally.sent_past);
    test_refusals();
    test_overwriting();
    test_promotion_while_removing();
    return tap_done();
}
