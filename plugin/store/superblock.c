/* SPDX-License-Identifier: BSD-3-Clause */
#include "store/superblock.h"

#include "crypto/key_links.h"
#include "crypto/key_table.h"

#include <errno.h>
#include <inttypes.h>

#define MAC_LABEL "redoubt superblock"
#define CHECKSUM_LABEL "redoubt superblock checksum"
#define KEYSLOTS_LABEL "redoubt key slots checksum"

static const uint8_t magic[8] = {'R', 'E', 'D', 'O', 'U', 'B', 'T', 0x1a};

enum superblock_field {
    AT_VERSION = 8,
    AT_STATE = 12,
    AT_REQUIRED_FEATURES = 16,
    AT_OPTIONAL_FEATURES = 24,
    AT_ID = 32,
    AT_GENERATION = 48,
    AT_SIZE = 56,
    AT_CAPACITY = 64,
    AT_GROUPS_REACHED = 72,
    AT_JOURNAL_PAGES = 80,
    AT_GROUP_PAGES = 84,
    AT_CIPHER = 88,
    AT_COMPRESSION = 89,
    AT_JOURNAL_POSITION = 96,
    AT_JOURNAL_SEQUENCE = 104,
    AT_JOURNAL_SEED = 112,
    AT_CLOCK = 144,
    AT_BOOT_TIME = 152,
    AT_BOOT_ID = 160,
    AT_CREATED = 176,
    AT_NEXT_SERIAL = 184,
    AT_REAPING_SLOT = 192,
    AT_REAPING_CURSOR = 200,
    AT_RECOVERY_PAGES = 208,
    AT_RECOVERY_HELD = 212,
    AT_SCRUBBED = 216,
    AT_SCRUB_DAMAGE = 224,
    AT_FAR_PAGE = 232,
    AT_RETIRED_FAR_PAGE = 240,
    AT_KEY_LINK_COUNT = 248,
    AT_CATALOG = 256,
    AT_KEYSETS = 384,
    AT_BITMAP = 512,
    AT_KEYSLOTS_HASH = 640,
    AT_MEMO = 1024,
    AT_KEY_TABLE = 2048,
    AT_MAC = 3008,
    AT_CHECKSUM = 3040,
    AT_KEYSLOTS = 3072,
};

enum state_flag {
    STATE_REPLICA = 1,
    STATE_CLEAN = 2,
    STATE_RESEALING = 4,
    STATE_RELOCATING = 8,
};

#define REQUIRED_LEASES ((uint64_t)1)
#define REQUIRED_ROTATION ((uint64_t)2)
#define OPTIONAL_FAR_AREA ((uint64_t)1)

static uint64_t required_features(const struct superblock *super)
{
    struct key_table_info table;
    key_table_describe(&super->keyslots.table, &table);
    return (super->journals_leases && !super->clean && !super->replica ? REQUIRED_LEASES : 0) |
           (super->key_link_count || table.epoch ? REQUIRED_ROTATION : 0);
}

static void encode_fields(const struct superblock *super, uint8_t *page)
{
    memcpy(page, magic, sizeof magic);
    put_le32(page + AT_VERSION, FORMAT_VERSION);
    put_le32(page + AT_STATE, (super->replica ? STATE_REPLICA : 0) |
                                  (super->clean ? STATE_CLEAN : 0) |
                                  (super->resealing ? STATE_RESEALING : 0) |
                                  (super->relocating ? STATE_RELOCATING : 0));
    put_le64(page + AT_OPTIONAL_FEATURES, OPTIONAL_FAR_AREA);
    put_le64(page + AT_REQUIRED_FEATURES, required_features(super));
    memcpy(page + AT_ID, super->id, VOLUME_ID_BYTES);
    put_le64(page + AT_GENERATION, super->generation);
    put_le64(page + AT_SIZE, super->size);
    put_le64(page + AT_CAPACITY, super->geometry.capacity);
    put_le64(page + AT_GROUPS_REACHED, super->groups_reached);
    put_le32(page + AT_JOURNAL_PAGES, super->geometry.journal_pages);
    put_le32(page + AT_GROUP_PAGES, super->geometry.group_pages);
    page[AT_CIPHER] = super->cipher;
    page[AT_COMPRESSION] = super->compression;
    put_le64(page + AT_JOURNAL_POSITION, super->journal_start.position);
    put_le64(page + AT_JOURNAL_SEQUENCE, super->journal_start.sequence);
    memcpy(page + AT_JOURNAL_SEED, super->journal_seed, JOURNAL_SEED_BYTES);
    put_le64(page + AT_CLOCK, super->clock_ms);
    put_le64(page + AT_BOOT_TIME, super->boot_ms);
    memcpy(page + AT_BOOT_ID, super->boot_id, BOOT_ID_BYTES);
    put_le64(page + AT_CREATED, (uint64_t)super->created_wall_ms);
    put_le64(page + AT_NEXT_SERIAL, super->next_serial);
    put_le32(page + AT_REAPING_SLOT, super->reaping_slot);
    put_le64(page + AT_REAPING_CURSOR, super->reaping_cursor);
    put_le32(page + AT_RECOVERY_PAGES, super->recovery_pages);
    put_le32(page + AT_RECOVERY_HELD, super->recovery_held);
    put_le64(page + AT_SCRUBBED, (uint64_t)super->scrubbed_wall_ms);
    put_le64(page + AT_SCRUB_DAMAGE, super->scrub_damage_count);
    put_le64(page + AT_FAR_PAGE, super->far.page);
    put_le64(page + AT_RETIRED_FAR_PAGE, super->far.retired);
    ref_encode(&super->catalog, page + AT_CATALOG);
    ref_encode(&super->keysets, page + AT_KEYSETS);
    ref_encode(&super->bitmap, page + AT_BITMAP);
    memcpy(page + AT_MEMO, super->memo, VOLUME_MEMO_BYTES);
    put_le32(page + AT_KEY_LINK_COUNT, super->key_link_count);
    memcpy(page + AT_KEY_TABLE, &super->keyslots.table, KEY_TABLE_BYTES);
    memcpy(page + AT_KEYSLOTS, super->keyslots.slot, sizeof super->keyslots.slot);
}

static void decode_fields(const uint8_t *page, struct superblock *super)
{
    const uint32_t state = get_le32(page + AT_STATE);
    super->replica = state & STATE_REPLICA;
    super->clean = state & STATE_CLEAN;
    super->resealing = state & STATE_RESEALING;
    super->relocating = state & STATE_RELOCATING;
    super->journals_leases = get_le64(page + AT_REQUIRED_FEATURES) & REQUIRED_LEASES;
    memcpy(super->id, page + AT_ID, VOLUME_ID_BYTES);
    super->generation = get_le64(page + AT_GENERATION);
    super->size = get_le64(page + AT_SIZE);
    super->geometry.capacity = get_le64(page + AT_CAPACITY);
    super->groups_reached = get_le64(page + AT_GROUPS_REACHED);
    super->geometry.journal_pages = get_le32(page + AT_JOURNAL_PAGES);
    super->geometry.group_pages = get_le32(page + AT_GROUP_PAGES);
    super->cipher = page[AT_CIPHER];
    super->compression = page[AT_COMPRESSION];
    super->journal_start.position = get_le64(page + AT_JOURNAL_POSITION);
    super->journal_start.sequence = get_le64(page + AT_JOURNAL_SEQUENCE);
    memcpy(super->journal_seed, page + AT_JOURNAL_SEED, JOURNAL_SEED_BYTES);
    super->clock_ms = get_le64(page + AT_CLOCK);
    super->boot_ms = get_le64(page + AT_BOOT_TIME);
    memcpy(super->boot_id, page + AT_BOOT_ID, BOOT_ID_BYTES);
    super->created_wall_ms = (int64_t)get_le64(page + AT_CREATED);
    super->next_serial = get_le64(page + AT_NEXT_SERIAL);
    super->reaping_slot = get_le32(page + AT_REAPING_SLOT);
    super->reaping_cursor = get_le64(page + AT_REAPING_CURSOR);
    super->recovery_pages = get_le32(page + AT_RECOVERY_PAGES);
    super->recovery_held = get_le32(page + AT_RECOVERY_HELD);
    super->scrubbed_wall_ms = (int64_t)get_le64(page + AT_SCRUBBED);
    super->scrub_damage_count = get_le64(page + AT_SCRUB_DAMAGE);
    super->far = (struct far_areas){0};
    if (get_le64(page + AT_OPTIONAL_FEATURES) & OPTIONAL_FAR_AREA)
        super->far = (struct far_areas){true, get_le64(page + AT_FAR_PAGE),
                                        get_le64(page + AT_RETIRED_FAR_PAGE)};
    ref_decode(page + AT_CATALOG, &super->catalog);
    ref_decode(page + AT_KEYSETS, &super->keysets);
    ref_decode(page + AT_BITMAP, &super->bitmap);
    memcpy(super->memo, page + AT_MEMO, VOLUME_MEMO_BYTES);
    super->key_link_count = get_le32(page + AT_KEY_LINK_COUNT);
    memcpy(&super->keyslots.table, page + AT_KEY_TABLE, KEY_TABLE_BYTES);
    memcpy(super->keyslots.slot, page + AT_KEYSLOTS, sizeof super->keyslots.slot);
}

int superblock_encode(const struct superblock *super, const struct keyring *keyring,
                      uint8_t page[PAGE_BYTES])
{
    memset(page, 0, PAGE_BYTES);
    encode_fields(super, page);
    hash_labelled(KEYSLOTS_LABEL, page + AT_KEYSLOTS, sizeof super->keyslots.slot,
                  page + AT_KEYSLOTS_HASH);
    const int error =
        super->replica ? 0 : keyring_mac(keyring, MAC_LABEL, page, AT_MAC, page + AT_MAC);
    hash_labelled(CHECKSUM_LABEL, page, AT_CHECKSUM, page + AT_CHECKSUM);
    return error;
}

static bool hash_holds(const char *label, const uint8_t *data, size_t length, const uint8_t *stored)
{
    uint8_t hash[HASH_BYTES];
    hash_labelled(label, data, length, hash);
    return hash_equal(hash, stored);
}

static bool far_page_is_valid(const struct superblock *super, uint64_t page)
{
    return page == 0 || (far_area_fits(&super->geometry, page) &&
                         group_of(&super->geometry, page) < super->groups_reached);
}

static bool fields_are_valid(const uint8_t *page, const struct superblock *super)
{
    const uint64_t counter_max = (uint64_t)1 << 62; /* so that counting on cannot wrap */
    return geometry_is_valid(&super->geometry) && size_is_valid(super->size) &&
           super->groups_reached <= group_count(&super->geometry) && super->generation > 0 &&
           super->generation < counter_max && super->next_serial > 0 &&
           super->next_serial < counter_max && super->clock_ms < counter_max &&
           super->journal_start.position < counter_max && super->cipher > 0 &&
           super->cipher <= CIPHER_ID_MAX && super->compression <= COMPRESSION_LZ4 &&
           super->reaping_cursor <= VOLUME_BLOCKS_MAX && super->reaping_cursor % LEAF_BLOCKS == 0 &&
           super->recovery_pages <= RECOVERY_PAGES_MAX &&
           super->recovery_held <= super->recovery_pages && ref_is_valid(page + AT_CATALOG) &&
           ref_is_valid(page + AT_KEYSETS) && ref_is_valid(page + AT_BITMAP) &&
           super->key_link_count <= KEY_LINKS_MAX && far_page_is_valid(super, super->far.page) &&
           far_page_is_valid(super, super->far.retired) &&
           (!super->far.retired || super->far.retired != super->far.page);
}

static bool is_authentic(const uint8_t *page, const struct superblock *super,
                         const struct keyring *keyring)
{
    uint8_t mac[HASH_BYTES];
    if (memcmp(super->id, keyring_volume_id(keyring), VOLUME_ID_BYTES) != 0)
        return false;
    return super->replica || (keyring_mac(keyring, MAC_LABEL, page, AT_MAC, mac) == 0 &&
                              hash_equal(mac, page + AT_MAC));
}

static uint64_t unknown_features(const uint8_t *page)
{
    return get_le64(page + AT_REQUIRED_FEATURES) & ~(REQUIRED_LEASES | REQUIRED_ROTATION);
}

bool superblock_claims_newer_format(const uint8_t *page)
{
    return memcmp(page, magic, sizeof magic) == 0 &&
           (get_le32(page + AT_VERSION) > FORMAT_VERSION || unknown_features(page));
}

enum soundness superblock_examine(const uint8_t *page, const struct keyring *keyring,
                                  struct superblock *super)
{
    if (memcmp(page, magic, sizeof magic) != 0)
        return COPY_FOREIGN;
    if (!hash_holds(CHECKSUM_LABEL, page, AT_CHECKSUM, page + AT_CHECKSUM))
        return COPY_DAMAGED;
    if (superblock_claims_newer_format(page))
        return COPY_NEWER;
    decode_fields(page, super);
    if (get_le32(page + AT_VERSION) != FORMAT_VERSION || !fields_are_valid(page, super))
        return COPY_DAMAGED;
    if (keyring && !is_authentic(page, super, keyring))
        return COPY_OTHER_KEY;
    if (hash_holds(KEYSLOTS_LABEL, page + AT_KEYSLOTS, sizeof super->keyslots.slot,
                   page + AT_KEYSLOTS_HASH))
        return COPY_INTACT;
    return COPY_WITHOUT_KEYSLOTS;
}

int superblock_refuse_newer(const uint8_t *page, struct problem *problem)
{
    const uint32_t version = get_le32(page + AT_VERSION);
    if (version > FORMAT_VERSION)
        return problem_set(problem, -EPROTONOSUPPORT,
                           "the volume has the newer format version %" PRIu32 ", and this Redoubt "
                           "reads version %d; upgrade Redoubt",
                           version, FORMAT_VERSION);
    return problem_set(problem, -EPROTONOSUPPORT,
                       "the volume needs the newer format feature %d, which this Redoubt lacks; "
                       "upgrade Redoubt",
                       __builtin_ctzll(unknown_features(page)));
}
