/* SPDX-License-Identifier: BSD-3-Clause */
/* A scrub that is stopped and resumed while history changes, and one that meets a forged tree. */
#include "store/head.h"
#include "tests/lib/tap.h"
#include "tests/sim/anatomy.h"
#include "tests/sim/sample.h"
#include "volume/scrub.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#define STORIES 600U
#define LEAVES 24U
#define NAMES 4U
#define FORGED_STEPS_MAX 100000U

static struct scrub_report outcome;
static struct problem problem;

static bool count_down(void *context, uint64_t done, uint64_t total)
{
    (void)done, (void)total;
    return --*(uint64_t *)context > 0;
}

/* Stops after that many steps of verifying. */
static int scrub(struct rig *rig, struct bookmark_text from, uint64_t steps)
{
    const struct progress progress = {&steps, count_down};
    const struct scrub_request request = {.resume = from.text[0] ? from.text : NULL,
                                          .verifying = &progress};
    return scrub_run(rig->volume, &request, &outcome, &problem);
}

static int scrub_whole(struct rig *rig)
{
    return scrub(rig, (struct bookmark_text){""}, UINT64_MAX);
}

static void write_leaf(struct rig *rig, struct version_id head, uint64_t leaf, unsigned blocks)
{
    static uint8_t data[LEAF_BLOCKS * BLOCK_BYTES];
    memset(data, 1, blocks * BLOCK_BYTES);
    tap_require(volume_write(rig->volume, head, data, blocks * BLOCK_BYTES, leaf * sizeof data) ==
                0);
}

/* Names are few, so many of these are refused, which changes nothing. */
static void change_history(struct rig *rig, struct dice *dice)
{
    const char name[] = {(char)('a' + dice_below(dice, NAMES)), 0};
    const char other[] = {(char)('a' + dice_below(dice, NAMES)), 0};
    const struct version_id snapshot = rig_find(rig, VERSION_SNAPSHOT, other);
    const struct version_id clone = rig_find(rig, VERSION_CLONE, other);
    const struct version_id head =
        clone.serial && dice_one_in(dice, 2) ? clone : rig_find(rig, VERSION_HEAD, NULL);
    const struct snapshot_request request = {.name = name};
    switch (dice_below(dice, 10)) {
    case 0:
    case 1:
        (void)snapshot_create(rig->volume, head, &request, NULL, NULL);
        break;
    case 2:
    case 3:
        (void)version_delete(rig->volume, dice_one_in(dice, 4) ? clone : snapshot, NULL);
        break;
    case 4:
        (void)clone_create(rig->volume, snapshot, name, NULL, NULL);
        break;
    case 5:
        (void)volume_rollback(rig->volume, snapshot, &request, NULL);
        break;
    case 6:
        for (uint64_t steps = dice_below(dice, 30); steps > 0 && volume_work(rig->volume); steps--)
            continue;
        break;
    default:
        for (unsigned i = 0; i < 3; i++)
            write_leaf(rig, head, dice_below(dice, LEAVES), 1);
    }
}

static void reopen(struct rig *rig, bool read_only)
{
    tap_require(rig_close(rig) == 0);
    rig->options.read_only = read_only;
    tap_require(rig_open(rig) == 0);
}

static void damage_a_block(struct rig *rig, struct dice *dice)
{
    static struct anatomy anatomy;
    static const uint8_t junk[PAGE_BYTES] = {1};
    /* A version that is half removed still points to pages that it has given up. */
    while (rig->volume->super.reaping_slot != SLOT_NONE)
        tap_require(volume_work(rig->volume));
    tap_require(rig_close(rig) == 0);
    anatomy_survey(&anatomy, rig->disk);
    for (unsigned tries = 0; tries < 100; tries++) {
        const struct part *part = &anatomy.parts[dice_below(dice, anatomy.count)];
        if (part->kind == PART_DATA) {
            disk_poke(rig->disk, part->page, junk);
            break;
        }
    }
    tap_require(rig_open(rig) == 0);
}

/* Whether the last of several partial scrubs reports what a whole one does. */
static bool tell_story(uint64_t seed, unsigned *resumed_with_damage)
{
    struct dice dice = {seed};
    struct rig rig;
    const struct volume_spec spec = rig_spec(BLOCK_BYTES * LEAF_BLOCKS * LEAVES);
    rig_create(&rig, &spec);
    for (unsigned i = 0; i < 30; i++)
        change_history(&rig, &dice);
    damage_a_block(&rig, &dice);

    struct bookmark_text from = {""};
    for (unsigned stops = 0; stops < 4; stops++) {
        reopen(&rig, dice_one_in(&dice, 3));
        if (scrub(&rig, from, 15 + dice_below(&dice, 80)) == -EINTR)
            from = outcome.bookmark;
        reopen(&rig, false);
        for (uint64_t changes = dice_below(&dice, 5); changes > 0; changes--)
            change_history(&rig, &dice);
    }
    reopen(&rig, true);
    tap_require(scrub(&rig, from, UINT64_MAX) == 0);
    const uint64_t lost = outcome.lost;
    tap_require(scrub_whole(&rig) == 0);
    *resumed_with_damage += from.text[0] && lost;
    rig_free(&rig);
    return lost == outcome.lost;
}

static void test_nothing_is_missed(void)
{
    unsigned telling = 0;
    uint64_t seed = 0;
    while (seed < STORIES && tell_story(seed, &telling))
        seed++;
    tap_is(seed, STORIES, "whatever happens to history between, a resumed scrub misses no damage");
    tap_ok(telling > STORIES / 2, "%u stories ended with a bookmark and with damage", telling);
}

static void test_little_is_repeated(void)
{
    struct rig rig;
    struct version_id monday;
    struct version_id clone;
    struct volume_spec spec = rig_spec(BLOCK_BYTES * LEAF_BLOCKS * LEAVES);
    spec.group_pages = GROUP_PAGES_MAX;
    rig_create(&rig, &spec);
    for (unsigned i = 0; i < 2 * LEAVES; i++) {
        if (i == LEAVES)
            tap_require(rig_snapshot(&rig, "monday", 0, &monday) == 0 &&
                        clone_create(rig.volume, monday, "twig", &clone, NULL) == 0);
        write_leaf(&rig, rig_find(&rig, VERSION_HEAD, NULL), i % LEAVES, LEAF_BLOCKS);
        if (i >= LEAVES)
            write_leaf(&rig, clone, i % LEAVES, LEAF_BLOCKS);
    }
    tap_require(scrub_whole(&rig) == 0);
    const uint64_t whole = outcome.bytes_read;

    struct bookmark_text from = {""};
    uint64_t read = 0;
    unsigned runs = 0;
    for (int result = -EINTR; result == -EINTR && runs < 100; runs++) {
        result = scrub(&rig, from, 50);
        read += outcome.bytes_read;
        from = outcome.bookmark;
        if (runs % 2)
            rig_settle(&rig);
    }
    tap_ok(runs > 2 && read < whole * 5 / 4,
           "in %u parts, a snapshot, the volume and a clone cost %" PRIu64 "%% of one scrub", runs,
           read * 100 / whole);

    from.text[0] ^= 1;
    tap_is(scrub(&rig, from, UINT64_MAX), -EINVAL, "a mistyped bookmark is refused");
    from.text[0] ^= 1;
    rig.options.keyring = NULL;
    reopen(&rig, true);
    tap_is(scrub(&rig, from, UINT64_MAX), -EINVAL, "so is one from a scrub that had the key");
    rig_free(&rig);
}

static uint64_t page_of_block(struct volume *volume, struct version_id version, uint64_t block)
{
    struct view view;
    const uint8_t *leaf;
    struct pointer pointer;
    volume_lock(volume);
    tap_require(version_view(volume, version, NULL, &view) == 0 &&
                tree_leaf(&volume->cache, &view.map, block / LEAF_BLOCKS, NULL, &leaf) == 0);
    leaf_get(leaf, block, &pointer);
    volume_unlock(volume);
    return pointer.sector / PAGE_SECTORS;
}

static void test_stopping_in_a_half_removed_version(void)
{
    static const uint8_t junk[PAGE_BYTES] = {1};
    const unsigned leaves = 64;
    const struct volume_spec spec = rig_spec(BLOCK_BYTES * LEAF_BLOCKS * leaves);
    struct rig rig;
    struct version_id doomed;
    rig_create(&rig, &spec);
    const struct version_id head = rig_find(&rig, VERSION_HEAD, NULL);
    for (unsigned leaf = 0; leaf < leaves; leaf++)
        write_leaf(&rig, head, leaf, 2);
    tap_require(rig_snapshot(&rig, "doomed", 0, &doomed) == 0);
    for (unsigned leaf = 0; leaf < leaves; leaf++)
        write_leaf(&rig, head, leaf, 1);
    tap_require(version_delete(rig.volume, doomed, NULL) == 0);
    while (rig.volume->super.reaping_cursor == 0)
        tap_require(volume_work(rig.volume));
    disk_poke(rig.disk, page_of_block(rig.volume, head, 1), junk);

    struct bookmark_text from = {""};
    for (uint64_t steps = 1; !from.text[0] && scrub(&rig, from, steps) == -EINTR; steps += 3)
        from = outcome.bookmark;
    rig_settle(&rig);
    tap_ok(scrub(&rig, from, UINT64_MAX) == 0 && outcome.lost == 1,
           "a scrub stopped during a removal still reads what the child has inherited");
    rig_free(&rig);
}

/* Makes every child of every node on the first path down be that path again. */
static void share_subtrees(struct disk *disk, enum tree_kind kind, unsigned level, struct ref *ref)
{
    uint8_t page[PAGE_BYTES];
    struct ref child = {0};
    if (level == 0)
        return;
    memcpy(page, disk_peek(disk, ref->page[0]), PAGE_BYTES);
    for (unsigned i = 0; ref_is_null(&child); i++)
        ref_decode(page + i * REF_BYTES, &child);
    share_subtrees(disk, kind, level - 1, &child);
    for (unsigned i = 0; i < NODE_CHILDREN; i++)
        ref_encode(&child, page + i * REF_BYTES);
    node_hash(kind, level, page, ref);
    disk_poke(disk, ref->page[0], page);
    disk_poke(disk, ref->page[1], page);
}

static void forge_map(struct rig *rig)
{
    const uint32_t slot = rig_find(rig, VERSION_SNAPSHOT, "1").slot;
    struct record record;
    volume_lock(rig->volume);
    tap_require(catalog_get(&rig->volume->catalog, slot, NULL, &record) == 0);
    share_subtrees(rig->disk, TREE_MAP, MAP_HEIGHT, &record.root);
    memcpy(record.portable.digest, record.root.digest, HASH_BYTES);
    tap_require(catalog_put(&rig->volume->catalog, slot, &record) == 0);
    volume_unlock(rig->volume);
    reopen(rig, false);
}

static void forge_bitmap(struct rig *rig)
{
    reopen(rig, true);
    share_subtrees(rig->disk, TREE_BITMAP, BITMAP_HEIGHT,
                   &rig->volume->allocator.bitmap.tree.root.ref);
}

static void test_forgery(const struct sample *sample, const char *tree, void (*forge)(struct rig *))
{
    struct rig rig;
    rig_init(&rig, disk_copy(sample->replica));
    rig.options.keyring = NULL;
    tap_require(rig_open(&rig) == 0);
    forge(&rig);
    const int result = scrub(&rig, (struct bookmark_text){""}, FORGED_STEPS_MAX);
    tap_ok(result == -EBADMSG && strstr(problem.text, "forged"),
           "a keyless scrub soon gives up on a replica whose %s has a billion shared leaves", tree);
    rig_free(&rig);
}

int main(void)
{
    struct sample sample;
    test_nothing_is_missed();
    test_little_is_repeated();
    test_stopping_in_a_half_removed_version();
    sample_build(&sample);
    test_forgery(&sample, "map", forge_map);
    test_forgery(&sample, "bitmap", forge_bitmap);
    sample_free(&sample);
    return tap_done();
}
