/* SPDX-License-Identifier: BSD-3-Clause */
#include "crypto/keyslots.h"

#include "crypto/cipher.h"
#include "crypto/hmac.h"
#include "crypto/key_table.h"
#include "crypto/recovery.h"
#include "crypto/secret.h"
#include "crypto/wrap.h"

#include <endian.h>
#include <errno.h>
#include <string.h>
#include <time.h>

#define SLOT_LABEL "redoubt key slot"
#define PRIVATE_KEY_LABEL "redoubt slot private key"

/* Little-endian. All that precedes the wrapped key is authenticated with it. */
struct __attribute__((packed, may_alias)) slot {
    uint8_t kind;
    uint8_t lanes;
    uint8_t reserved[2];
    uint32_t epoch;
    uint32_t passes;
    uint32_t memory_kib;
    uint64_t created;
    uint8_t nonce[PRIMITIVE_NONCE_BYTES];
    uint8_t reserved_too[12];
    uint8_t salt[KDF_SALT_BYTES];
    struct wrapped_key wrapped;
};

_Static_assert(sizeof(struct slot) == KEYSLOT_BYTES, "a slot is its stored form");

struct associated_data {
    char label[sizeof SLOT_LABEL];
    uint8_t volume_id[VOLUME_ID_BYTES];
    uint8_t header[offsetof(struct slot, wrapped)];
};

/* One secret at work on the slots of one volume. Lives in secret memory. */
struct attempt {
    enum keyslot_kind kind;
    const uint8_t *secret;
    size_t secret_length;
    uint8_t recovery_key[RECOVERY_KEY_BYTES];
    uint8_t wrapping_key[KDF_KEY_BYTES];
    struct slot_key key;
};

/* Nobody guesses 256 random bits, and a recovery key has to work on whatever machine is left. */
static const struct kdf_cost recovery_cost = {.memory_kib = 1024, .passes = 1, .lanes = 1};

static const struct slot *slot_at(const struct keyslots *keyslots, unsigned index)
{
    return (const struct slot *)keyslots->slot[index];
}

static struct kdf_cost cost_of(const struct slot *slot)
{
    return (struct kdf_cost){le32toh(slot->memory_kib), le32toh(slot->passes), slot->lanes};
}

static enum keyslot_kind kind_of(const struct slot *slot)
{
    static const struct slot unused;
    if (memcmp(slot, &unused, sizeof unused) == 0)
        return KEYSLOT_UNUSED;

    struct kdf_cost cost = cost_of(slot);
    bool known = slot->kind == KEYSLOT_PASSPHRASE || slot->kind == KEYSLOT_RECOVERY;
    return known && kdf_cost_is_valid(&cost) ? slot->kind : KEYSLOT_UNREADABLE;
}

static bool is_usable(const struct slot *slot)
{
    return kind_of(slot) == KEYSLOT_PASSPHRASE || kind_of(slot) == KEYSLOT_RECOVERY;
}

void keyslots_describe(const struct keyslots *keyslots, unsigned index, struct keyslot_info *info)
{
    const struct slot *slot = slot_at(keyslots, index);
    *info = (struct keyslot_info){.kind = kind_of(slot)};
    if (!is_usable(slot))
        return;
    struct key_table_info table;
    key_table_describe(&keyslots->table, &table);
    info->epoch = le32toh(slot->epoch);
    info->cost = cost_of(slot);
    info->created = (int64_t)le64toh(slot->created);
    if (!key_table_half(keyslots, index, NULL))
        info->state = info->epoch == table.epoch ? KEYSLOT_LACKS_HALF : KEYSLOT_SHUT_OUT;
}

unsigned keyslots_in_state(const struct keyslots *keyslots, enum keyslot_state state)
{
    unsigned found = 0;
    for (unsigned i = 0; i < KEYSLOT_COUNT; i++) {
        struct keyslot_info info;
        keyslots_describe(keyslots, i, &info);
        found |= (unsigned)(is_usable(slot_at(keyslots, i)) && info.state == state) << i;
    }
    return found;
}

unsigned keyslots_usable(const struct keyslots *keyslots)
{
    return (unsigned)__builtin_popcount(keyslots_in_state(keyslots, KEYSLOT_READY) |
                                        keyslots_in_state(keyslots, KEYSLOT_LACKS_HALF));
}

unsigned keyslots_find(const struct keyslots *keyslots, const uint8_t slot[KEYSLOT_BYTES])
{
    unsigned index = 0;
    while (index < KEYSLOT_COUNT && memcmp(keyslots->slot[index], slot, KEYSLOT_BYTES) != 0)
        index++;
    return index;
}

static struct attempt *attempt_new(const uint8_t *volume_id)
{
    struct attempt *attempt = secret_alloc(sizeof *attempt);
    if (attempt)
        memcpy(attempt->key.volume_id, volume_id, VOLUME_ID_BYTES);
    return attempt;
}

static void attempt_free(struct attempt *attempt)
{
    secret_free(attempt);
    secret_wipe_traces();
}

static void use_passphrase(struct attempt *attempt, const struct passphrase *passphrase)
{
    attempt->kind = KEYSLOT_PASSPHRASE;
    attempt->secret = passphrase->bytes;
    attempt->secret_length = passphrase->length;
}

static void use_recovery_key(struct attempt *attempt)
{
    attempt->kind = KEYSLOT_RECOVERY;
    attempt->secret = attempt->recovery_key;
    attempt->secret_length = RECOVERY_KEY_BYTES;
}

/* Moves the master key from the attempt into the slot, or the other way. */
static int crypt_slot(struct attempt *attempt, enum direction direction, struct slot *slot)
{
    struct kdf_cost cost = cost_of(slot);
    int error = kdf_derive(&cost, attempt->secret, attempt->secret_length, slot->salt,
                           attempt->wrapping_key);
    if (error)
        return error;

    struct associated_data data = {.label = SLOT_LABEL};
    memcpy(data.volume_id, attempt->key.volume_id, sizeof data.volume_id);
    memcpy(data.header, slot, sizeof data.header);
    const struct wrapper wrapper = {attempt->wrapping_key, slot->nonce, &data, sizeof data};
    return direction == DIRECTION_ENCRYPT
               ? wrap_key(&wrapper, attempt->key.own.master, &slot->wrapped)
               : unwrap_key(&wrapper, &slot->wrapped, attempt->key.own.master);
}

static int open_slot(struct attempt *attempt, struct slot *slot)
{
    struct slot_key *key = &attempt->key;
    const int error = crypt_slot(attempt, DIRECTION_DECRYPT, slot);
    if (error)
        return error;
    uint8_t context[VOLUME_ID_BYTES + 1];
    memcpy(context, key->volume_id, VOLUME_ID_BYTES);
    for (size_t part = 0; part < CURVE_SEED_BYTES / HASH_BYTES; part++) {
        context[VOLUME_ID_BYTES] = (uint8_t)part;
        hmac_derive(attempt->wrapping_key, PRIVATE_KEY_LABEL, context, sizeof context,
                    key->private_seed + part * HASH_BYTES);
    }
    key->own.epoch = le32toh(slot->epoch);
    key_table_name_slot((const uint8_t *)slot, key->own.presented.name);
    return curve_multiply(key->private_seed, NULL, key->own.presented.point);
}

static int make_slot(struct attempt *attempt, const struct keyring *keyring,
                     const struct kdf_cost *cost, struct slot *slot)
{
    const struct master_key *current = keyring_current(keyring);
    *slot = (struct slot){
        .kind = (uint8_t)attempt->kind,
        .lanes = cost->lanes,
        .epoch = htole32(current->epoch),
        .passes = htole32(cost->passes),
        .memory_kib = htole32(cost->memory_kib),
        .created = htole64((uint64_t)time(NULL)),
    };
    memcpy(attempt->key.own.master, current->bytes, MASTER_KEY_BYTES);
    int error = random_bytes(slot->salt, sizeof slot->salt);
    if (!error)
        error = random_bytes(slot->nonce, sizeof slot->nonce);
    if (!error)
        error = crypt_slot(attempt, DIRECTION_ENCRYPT, slot);

    /* The proof derives the key afresh: one bit of bad RAM would make a slot that never opens. */
    if (!error)
        error = open_slot(attempt, slot);
    if (!error && !secret_equal(attempt->key.own.master, current->bytes, MASTER_KEY_BYTES))
        error = -EBADMSG;
    return error;
}

static int fill_unused_slot(struct keyslots *keyslots, struct attempt *attempt,
                            const struct keyring *keyring, const struct kdf_cost *cost)
{
    for (unsigned i = 0; i < KEYSLOT_COUNT; i++) {
        if (kind_of(slot_at(keyslots, i)) != KEYSLOT_UNUSED)
            continue;
        struct keyslots edited = *keyslots;
        int error = make_slot(attempt, keyring, cost, (struct slot *)edited.slot[i])
                        ?: key_table_update(&edited, keyring, &attempt->key.own.presented);
        if (error)
            return error;
        *keyslots = edited;
        return (int)i;
    }
    return -EXFULL;
}

int keyslots_add(struct keyslots *keyslots, const struct keyring *keyring,
                 const struct passphrase *passphrase, const struct kdf_cost *cost)
{
    struct attempt *attempt = attempt_new(keyring_volume_id(keyring));
    if (!attempt)
        return -ENOMEM;
    use_passphrase(attempt, passphrase);
    int result = fill_unused_slot(keyslots, attempt, keyring, cost);
    attempt_free(attempt);
    return result;
}

int keyslots_add_recovery(struct keyslots *keyslots, const struct keyring *keyring,
                          struct passphrase **recovery_key)
{
    struct attempt *attempt = attempt_new(keyring_volume_id(keyring));
    if (!attempt)
        return -ENOMEM;
    use_recovery_key(attempt);

    struct passphrase *text = NULL;
    int result = random_bytes(attempt->recovery_key, RECOVERY_KEY_BYTES);
    if (result == 0)
        result = recovery_key_print(attempt->recovery_key, &text);
    if (result == 0)
        result = fill_unused_slot(keyslots, attempt, keyring, &recovery_cost);
    if (result >= 0)
        *recovery_key = text;
    else
        passphrase_free(text);
    attempt_free(attempt);
    return result;
}

void keyslots_clear(struct keyslots *keyslots, unsigned index)
{
    memset(keyslots->slot[index], 0, KEYSLOT_BYTES);
}

/* Tries the slots of the attempt's kind, and notes the most memory that one of them lacked. */
static int open_any_slot(const struct keyslots *keyslots, struct attempt *attempt,
                         uint64_t *memory_lacked)
{
    for (unsigned i = 0; i < KEYSLOT_COUNT; i++) {
        struct slot slot = *slot_at(keyslots, i);
        if (kind_of(&slot) != attempt->kind)
            continue;
        int error = open_slot(attempt, &slot);
        if (!error)
            return (int)i;
        if (error != -ENOMEM && error != -EBADMSG)
            return error;
        uint64_t memory = (uint64_t)cost_of(&slot).memory_kib << 10;
        if (error == -ENOMEM && memory > *memory_lacked)
            *memory_lacked = memory;
    }
    return -EKEYREJECTED;
}

static bool has_usable_slot(const struct keyslots *keyslots)
{
    return keyslots_usable(keyslots) || keyslots_in_state(keyslots, KEYSLOT_SHUT_OUT);
}

int keyslots_open(const struct keyslots *keyslots, const uint8_t volume_id[VOLUME_ID_BYTES],
                  const struct passphrase *passphrase, struct slot_key **opened,
                  uint64_t *memory_needed)
{
    *memory_needed = 0;
    const int error = has_usable_slot(keyslots) ? crypto_init() : -ENOKEY;
    if (error)
        return error;
    struct attempt *attempt = attempt_new(volume_id);
    if (!attempt)
        return -ENOMEM;

    int index = -EKEYREJECTED;
    if (recovery_key_parse(passphrase, attempt->recovery_key)) {
        use_recovery_key(attempt);
        index = open_any_slot(keyslots, attempt, memory_needed);
    }
    if (index == -EKEYREJECTED) {
        use_passphrase(attempt, passphrase);
        index = open_any_slot(keyslots, attempt, memory_needed);
    }
    if (index >= 0 && !(*opened = secret_alloc(sizeof **opened)))
        index = -ENOMEM;
    if (index >= 0)
        **opened = attempt->key;
    attempt_free(attempt);
    return index == -EKEYREJECTED && *memory_needed > 0 ? -ENOMEM : index;
}

int keyslots_unlock(const struct keyslots *keyslots, const uint8_t volume_id[VOLUME_ID_BYTES],
                    const struct passphrase *passphrase, struct keyring **keyring,
                    uint64_t *memory_needed)
{
    /* A passphrase may be in a slot that is shut out, and in another that is not. */
    struct keyslots untried = *keyslots;
    for (bool revoked = false;; revoked = true) {
        struct slot_key *opened = NULL;
        const int index = keyslots_open(&untried, volume_id, passphrase, &opened, memory_needed);
        if (index < 0)
            return revoked && index != -ENOMEM ? -EKEYREVOKED : index;
        const int error = key_table_open(&keyslots->table, opened, keyring);
        secret_free(opened);
        if (error != -EKEYREVOKED)
            return error ?: index;
        keyslots_clear(&untried, (unsigned)index);
    }
}
