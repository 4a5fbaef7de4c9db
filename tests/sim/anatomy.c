/* SPDX-License-Identifier: BSD-3-Clause */
#include "tests/sim/anatomy.h"

#include "store/batch.h"
#include "store/copies.h"
#include "store/node.h"
#include "store/record.h"
#include "tests/lib/tap.h"

#define SUPERBLOCK_KEYSLOTS_HASH_AT 640
#define SUPERBLOCK_MAC_AT 3008
#define SUPERBLOCK_CHECKSUM_AT 3040
#define SUPERBLOCK_JOURNAL_SEED_AT 112
#define RECORD_DIGEST_AT 168
#define RECORD_ROOT_AT 256
#define SECOND_SUPERBLOCK_PAGE (SUPERBLOCK_SPACING / PAGE_BYTES)
#define FIRST_JOURNAL_PAGE (JOURNAL_OFFSET / PAGE_BYTES)

static const struct {
    enum tree_kind kind;
    size_t at;
} superblock_roots[] = {{TREE_CATALOG, 256}, {TREE_KEYSETS, 384}, {TREE_BITMAP, 512}};

const char *part_kind_name(enum part_kind kind)
{
    static const char *const names[PART_KINDS] = {
        "superblock",         "journal batch",     "bitmap page", "catalog page",
        "received key slots", "interior map node", "map leaf",    "data page",
    };
    return names[kind];
}

/* Where a node keeps references to further nodes, and to what. */
struct children {
    size_t first, stride;
    enum tree_kind kind;
    unsigned level;
};

static struct children children_of(enum tree_kind kind, unsigned level)
{
    if (level > 0)
        return (struct children){0, REF_BYTES, kind, level - 1};
    if (kind == TREE_CATALOG)
        return (struct children){RECORD_ROOT_AT, RECORD_BYTES, TREE_MAP, MAP_HEIGHT};
    return (struct children){.first = PAGE_BYTES};
}

static bool add_part(struct anatomy *anatomy, enum part_kind kind, uint64_t page, uint64_t twin)
{
    for (unsigned i = 0; i < anatomy->count; i++)
        if (anatomy->parts[i].page == page)
            return false;
    tap_require(anatomy->count + 2 <= ANATOMY_PARTS_MAX);
    anatomy->parts[anatomy->count++] = (struct part){kind, page, twin ? twin : page};
    if (twin)
        anatomy->parts[anatomy->count++] = (struct part){kind, twin, page};
    return true;
}

static void add_data(struct anatomy *anatomy, const struct pointer *pointer)
{
    if (!seal_is_hole(&pointer->seal))
        add_part(anatomy, PART_DATA, pointer->sector / PAGE_SECTORS, 0);
}

static void survey_node(struct anatomy *anatomy, struct disk *disk, const uint8_t *stored_ref,
                        enum tree_kind kind, unsigned level)
{
    static const enum part_kind part_kinds[] = {
        [TREE_MAP] = PART_MAP_INTERIOR,
        [TREE_CATALOG] = PART_CATALOG,
        [TREE_KEYSETS] = PART_KEYSETS,
        [TREE_BITMAP] = PART_BITMAP,
    };
    bool map_leaf = kind == TREE_MAP && level == 0;
    struct ref ref;
    ref_decode(stored_ref, &ref);
    if (ref_is_null(&ref) ||
        !add_part(anatomy, map_leaf ? PART_MAP_LEAF : part_kinds[kind], ref.page[0], ref.page[1]))
        return;

    const uint8_t *page = disk_peek(disk, ref.page[0]);
    struct children children = children_of(kind, level);
    for (size_t at = children.first; at < PAGE_BYTES; at += children.stride)
        survey_node(anatomy, disk, page + at, children.kind, children.level);
    for (unsigned i = 0; map_leaf && i < LEAF_BLOCKS; i++) {
        struct pointer pointer;
        leaf_get(page, i, &pointer);
        add_data(anatomy, &pointer);
    }
}

/* Knows only batches of one page. */
static void survey_journal(struct anatomy *anatomy, struct disk *disk,
                           const struct superblock *super)
{
    static struct pointer pointers[ENTRY_BLOCKS_MAX];
    for (uint64_t position = super->journal_start.position;; position++) {
        uint64_t number = FIRST_JOURNAL_PAGE + position % super->geometry.journal_pages;
        const uint8_t *page = disk_peek(disk, number);
        struct batch batch;
        struct entry entry;
        if (!page || !batch_peek(page, super->journal_seed, &batch) ||
            batch.sequence < super->journal_start.sequence ||
            !add_part(anatomy, PART_JOURNAL, number, 0))
            return;
        tap_require(batch_pages(batch.entry_bytes) == 1);
        for (size_t at = 0; at < batch.entry_bytes; at += entry_bytes(&entry)) {
            tap_require(
                entry_decode(page + BATCH_HEADER_BYTES + at, batch.entry_bytes - at, &entry));
            tap_require(entry.holes || entry_pointers(&entry, pointers));
            for (unsigned i = 0; !entry.holes && i < entry.count; i++)
                add_data(anatomy, &pointers[i]);
        }
    }
}

void anatomy_survey(struct anatomy *anatomy, struct disk *disk)
{
    struct superblock_copies copies;
    tap_require(copies_read(disk_io(disk), NULL, &copies, NULL) == 0);
    anatomy->count = 0;
    add_part(anatomy, PART_SUPERBLOCK, 0, SECOND_SUPERBLOCK_PAGE);
    for (size_t i = 0; i < COUNT_OF(superblock_roots); i++)
        survey_node(anatomy, disk, copies.page[0] + superblock_roots[i].at,
                    superblock_roots[i].kind, tree_height(superblock_roots[i].kind));
    survey_journal(anatomy, disk, &copies.best);
}

struct forgery {
    struct disk *disk;
    unsigned nodes_left; /* edits can make the walk all but endless */
};

static void forge_node(struct forgery *forgery, uint8_t *stored_ref, enum tree_kind kind,
                       unsigned level)
{
    struct ref ref;
    ref_decode(stored_ref, &ref);
    const uint8_t *stored = ref_is_null(&ref) ? NULL : disk_peek(forgery->disk, ref.page[0]);
    if (!stored || forgery->nodes_left == 0)
        return;
    forgery->nodes_left--;

    uint8_t page[PAGE_BYTES];
    memcpy(page, stored, PAGE_BYTES);
    struct children children = children_of(kind, level);
    for (size_t at = children.first; at < PAGE_BYTES; at += children.stride) {
        forge_node(forgery, page + at, children.kind, children.level);
        uint8_t *record = page + at - children.first;
        if (children.kind != kind && !all_zero(record + RECORD_DIGEST_AT, HASH_BYTES))
            memcpy(record + RECORD_DIGEST_AT, page + at, HASH_BYTES);
    }
    for (size_t copy = 0; copy < 2; copy++)
        if (ref.page[copy] != 0 && ref.page[copy] < disk_pages(forgery->disk))
            disk_poke(forgery->disk, ref.page[copy], page);
    node_hash(kind, level, page, &ref);
    memcpy(stored_ref, ref.digest, HASH_BYTES);
    memcpy(stored_ref + HASH_BYTES, ref.local_hash, HASH_BYTES);
}

static void forge_journal(struct disk *disk, const uint8_t *seed, const struct keyring *keyring)
{
    const uint8_t *stored;
    for (uint64_t number = FIRST_JOURNAL_PAGE; (stored = disk_peek(disk, number)); number++) {
        uint8_t page[PAGE_BYTES];
        struct batch batch;
        memcpy(page, stored, PAGE_BYTES);
        if (batch_peek(page, seed, &batch) && batch_pages(batch.entry_bytes) == 1 &&
            batch_sign(page, &batch, seed, keyring) == 0)
            disk_poke(disk, number, page);
    }
}

void anatomy_forge(struct disk *disk, const struct keyring *keyring)
{
    struct forgery forgery = {disk, ANATOMY_PARTS_MAX};
    uint8_t page[PAGE_BYTES];
    memcpy(page, disk_peek(disk, 0), PAGE_BYTES);
    for (size_t i = 0; i < COUNT_OF(superblock_roots); i++)
        forge_node(&forgery, page + superblock_roots[i].at, superblock_roots[i].kind,
                   tree_height(superblock_roots[i].kind));
    hash_labelled("redoubt key slots checksum", page + SUPERBLOCK_KEYSLOTS_AT,
                  PAGE_BYTES - SUPERBLOCK_KEYSLOTS_AT, page + SUPERBLOCK_KEYSLOTS_HASH_AT);
    if (keyring) {
        tap_require(keyring_mac(keyring, "redoubt superblock", page, SUPERBLOCK_MAC_AT,
                                page + SUPERBLOCK_MAC_AT) == 0);
        forge_journal(disk, page + SUPERBLOCK_JOURNAL_SEED_AT, keyring);
    }
    hash_labelled("redoubt superblock checksum", page, SUPERBLOCK_CHECKSUM_AT,
                  page + SUPERBLOCK_CHECKSUM_AT);
    disk_poke(disk, 0, page);
    disk_poke(disk, SECOND_SUPERBLOCK_PAGE, page);
}
