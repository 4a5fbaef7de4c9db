/* SPDX-License-Identifier: BSD-3-Clause */
#include "crypto/key_table.h"

#include "common/bytes.h"
#include "crypto/hmac.h"
#include "crypto/secret.h"
#include "crypto/wrap.h"

#include <endian.h>
#include <errno.h>

#define NAME_LABEL "redoubt slot name"
#define MAC_LABEL "redoubt key table"
#define ENVELOPE_LABEL "redoubt envelope"
#define FLAG_ROTATION_OWED 1U

struct table_entry {
    struct slot_half half;
    struct wrapped_key envelope;
};

/* Little-endian. */
struct __attribute__((packed, may_alias)) stored_table {
    uint32_t epoch;
    uint32_t flags;
    uint64_t rotated_ms;
    uint8_t ephemeral[CURVE_BYTES];
    struct table_entry entries[KEYSLOT_COUNT];
    uint8_t mac[HASH_BYTES];
};

_Static_assert(sizeof(struct stored_table) == KEY_TABLE_BYTES, "a table is its stored form");

/* What the key of one envelope comes from. Lives in secret memory. */
struct agreement {
    struct __attribute__((packed)) {
        uint8_t shared[CURVE_BYTES];
        uint8_t ephemeral[CURVE_BYTES];
        uint8_t point[CURVE_BYTES];
        uint8_t name[SLOT_NAME_BYTES];
        uint8_t volume_id[VOLUME_ID_BYTES];
        uint32_t epoch;
    } context;
    uint8_t key[HASH_BYTES];
    uint8_t ephemeral_seed[CURVE_SEED_BYTES]; /* for sealing */
    struct key_token token;                   /* for opening */
};

static const struct stored_table *stored(const struct key_table *table)
{
    return (const struct stored_table *)table->bytes;
}

void key_table_describe(const struct key_table *table, struct key_table_info *info)
{
    *info = (struct key_table_info){
        .epoch = le32toh(stored(table)->epoch),
        .rotated_ms = (int64_t)le64toh(stored(table)->rotated_ms),
        .rotation_owed = le32toh(stored(table)->flags) & FLAG_ROTATION_OWED,
    };
}

void key_table_name_slot(const uint8_t slot[KEYSLOT_BYTES], uint8_t name[SLOT_NAME_BYTES])
{
    uint8_t hash[HASH_BYTES];
    hash_labelled(NAME_LABEL, slot, KEYSLOT_BYTES, hash);
    memcpy(name, hash, SLOT_NAME_BYTES);
}

static const struct table_entry *find_entry(const struct key_table *table,
                                            const uint8_t name[SLOT_NAME_BYTES])
{
    for (unsigned i = 0; i < KEYSLOT_COUNT; i++)
        if (memcmp(stored(table)->entries[i].half.name, name, SLOT_NAME_BYTES) == 0)
            return &stored(table)->entries[i];
    return NULL;
}

bool key_table_half(const struct keyslots *keyslots, unsigned index, struct slot_half *half)
{
    uint8_t name[SLOT_NAME_BYTES];
    key_table_name_slot(keyslots->slot[index], name);
    const struct table_entry *entry = find_entry(&keyslots->table, name);
    if (entry && half)
        *half = entry->half;
    return entry != NULL;
}

static int compute_mac(const struct stored_table *table, const struct keyring *keyring,
                       uint8_t mac[HASH_BYTES])
{
    return keyring_mac_at(keyring, le32toh(table->epoch), MAC_LABEL, table,
                          offsetof(struct stored_table, mac), mac);
}

bool key_table_authentic(const struct key_table *table, const struct keyring *keyring)
{
    uint8_t mac[HASH_BYTES];
    return all_zero(table, sizeof *table) ||
           (compute_mac(stored(table), keyring, mac) == 0 && hash_equal(mac, stored(table)->mac));
}

static int sign_into(struct key_table *table, struct stored_table *edited,
                     const struct keyring *keyring)
{
    const int error = compute_mac(edited, keyring, edited->mac);
    if (!error)
        memcpy(table, edited, sizeof *table);
    return error;
}

int key_table_empty(struct key_table *table, const struct keyring *keyring)
{
    struct stored_table empty = {.epoch = htole32(keyring_current(keyring)->epoch)};
    return sign_into(table, &empty, keyring);
}

int key_table_owe_rotation(struct key_table *table, const struct keyring *keyring)
{
    struct stored_table edited = *stored(table);
    edited.flags |= htole32(FLAG_ROTATION_OWED);
    return key_table_authentic(table, keyring) ? sign_into(table, &edited, keyring) : -EILSEQ;
}

int key_table_update(struct keyslots *keyslots, const struct keyring *keyring,
                     const struct slot_half *half)
{
    if (!key_table_authentic(&keyslots->table, keyring))
        return -EILSEQ;
    struct stored_table edited = *stored(&keyslots->table);
    for (unsigned i = 0; i < KEYSLOT_COUNT; i++) {
        uint8_t name[SLOT_NAME_BYTES];
        key_table_name_slot(keyslots->slot[i], name);
        const struct table_entry *entry = find_entry(&keyslots->table, name);
        edited.entries[i] = entry ? *entry : (struct table_entry){0};
        if (half && memcmp(half->name, name, sizeof name) == 0)
            edited.entries[i].half = *half;
    }
    return sign_into(&keyslots->table, &edited, keyring);
}

/* The slot's own key is a pre-shared one: without it nobody can make an envelope for that slot. */
static void derive_envelope_key(struct agreement *agreement, const struct stored_table *table,
                                const struct slot_half *half, const uint8_t *volume_id,
                                const uint8_t own_key[MASTER_KEY_BYTES])
{
    memcpy(agreement->context.ephemeral, table->ephemeral, CURVE_BYTES);
    memcpy(agreement->context.point, half->point, CURVE_BYTES);
    memcpy(agreement->context.name, half->name, SLOT_NAME_BYTES);
    memcpy(agreement->context.volume_id, volume_id, VOLUME_ID_BYTES);
    agreement->context.epoch = table->epoch;
    hmac_derive(own_key, ENVELOPE_LABEL, &agreement->context, sizeof agreement->context,
                agreement->key);
}

static int open_envelope(const struct key_table *table, const struct slot_key *opened,
                         struct agreement *agreement)
{
    const struct slot_half *half = &opened->own.presented;
    const struct table_entry *entry = find_entry(table, half->name);
    int error = entry ? curve_multiply(opened->private_seed, stored(table)->ephemeral,
                                       agreement->context.shared)
                      : -EBADMSG;
    if (!error) {
        derive_envelope_key(agreement, stored(table), half, opened->volume_id, opened->own.master);
        error = unwrap_key(&(struct wrapper){.key = agreement->key}, &entry->envelope,
                           agreement->token.master);
    }
    agreement->token.epoch = le32toh(stored(table)->epoch);
    agreement->token.presented = *half;
    return error == -EBADMSG ? -EKEYREVOKED : error;
}

int key_table_open(const struct key_table *table, const struct slot_key *opened,
                   struct keyring **keyring)
{
    if (opened->own.epoch == le32toh(stored(table)->epoch))
        return keyring_import(opened->volume_id, &opened->own, keyring);
    struct agreement *agreement = secret_alloc(sizeof *agreement);
    if (!agreement)
        return -ENOMEM;
    const int error = open_envelope(table, opened, agreement)
                          ?: keyring_import(opened->volume_id, &agreement->token, keyring);
    secret_free(agreement);
    secret_wipe_traces();
    return error;
}

static int seal_envelope(const struct stored_table *table, struct table_entry *entry,
                         const struct keyring *keyring, const struct master_key *own,
                         struct agreement *agreement)
{
    const int error =
        curve_multiply(agreement->ephemeral_seed, entry->half.point, agreement->context.shared);
    if (error)
        return error;
    derive_envelope_key(agreement, table, &entry->half, keyring_volume_id(keyring), own->bytes);
    return wrap_key(&(struct wrapper){.key = agreement->key}, keyring_current(keyring)->bytes,
                    &entry->envelope);
}

static int make_table(struct keyslots *keyslots, const struct keyring *keyring, int64_t now_ms,
                      struct agreement *agreement)
{
    struct stored_table table = {.epoch = htole32(keyring_current(keyring)->epoch),
                                 .rotated_ms = htole64((uint64_t)now_ms)};
    int error = curve_multiply(agreement->ephemeral_seed, NULL, table.ephemeral);
    for (unsigned i = 0; !error && i < KEYSLOT_COUNT; i++) {
        struct keyslot_info info;
        keyslots_describe(keyslots, i, &info);
        const struct master_key *own = keyring_find(keyring, info.epoch);
        if (info.kind == KEYSLOT_UNUSED || info.kind == KEYSLOT_UNREADABLE)
            continue;
        if (info.state == KEYSLOT_SHUT_OUT)
            keyslots_clear(keyslots, i);
        else if (!own || !key_table_half(keyslots, i, &table.entries[i].half))
            error = -ENOLINK;
        else if (own != keyring_current(keyring))
            error = seal_envelope(&table, &table.entries[i], keyring, own, agreement);
    }
    return error ?: sign_into(&keyslots->table, &table, keyring);
}

int key_table_rotate(struct keyslots *keyslots, const struct keyring *keyring, int64_t now_ms)
{
    if (!key_table_authentic(&keyslots->table, keyring))
        return -EILSEQ;
    struct agreement *agreement = secret_alloc(sizeof *agreement);
    if (!agreement)
        return -ENOMEM;
    /* Twice, since no envelope can be tried here, and one bit of bad RAM would lock a key out. */
    struct keyslots made = *keyslots, again = *keyslots;
    int error = random_bytes(agreement->ephemeral_seed, CURVE_SEED_BYTES)
                    ?: make_table(&made, keyring, now_ms, agreement)
                           ?: make_table(&again, keyring, now_ms, agreement);
    secret_free(agreement);
    secret_wipe_traces();
    if (!error && memcmp(&made, &again, sizeof made) != 0)
        error = -EBADMSG;
    if (!error)
        *keyslots = made;
    return error;
}
