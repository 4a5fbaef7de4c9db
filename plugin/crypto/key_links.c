/* SPDX-License-Identifier: BSD-3-Clause */
#include "crypto/key_links.h"

#include "crypto/hmac.h"
#include "crypto/secret.h"
#include "crypto/wrap.h"

#include <endian.h>
#include <errno.h>
#include <string.h>

#define LINK_LABEL "redoubt key link"

/* Little-endian. */
struct __attribute__((packed, may_alias)) key_link {
    uint32_t later_epoch;
    uint32_t epoch;
    uint64_t retired_ms;
    struct wrapped_key key;
};

_Static_assert(sizeof(struct key_link) == KEY_LINK_BYTES, "a link is its stored form");

static const struct key_link *link_at(const struct key_links *links, uint32_t index)
{
    return (const struct key_link *)links->link[index];
}

int key_links_merge(struct key_links *links, const void *more, size_t count)
{
    for (const uint8_t *link = more; count-- > 0; link += KEY_LINK_BYTES) {
        uint32_t place = 0;
        while (place < links->count && memcmp(links->link[place], link, KEY_LINK_BYTES) != 0)
            place++;
        if (place == KEY_LINKS_MAX)
            return -EXFULL;
        if (place == links->count)
            memcpy(links->link[links->count++], link, KEY_LINK_BYTES);
    }
    return 0;
}

static void derive_link_key(const struct keyring *keyring, const struct master_key *later,
                            const struct key_link *link, uint8_t key[HASH_BYTES])
{
    uint8_t context[VOLUME_ID_BYTES + offsetof(struct key_link, key)];
    memcpy(context, keyring_volume_id(keyring), VOLUME_ID_BYTES);
    memcpy(context + VOLUME_ID_BYTES, link, offsetof(struct key_link, key));
    hmac_derive(later->bytes, LINK_LABEL, context, sizeof context, key);
}

/* Whoever knew the later key could have made the link, so it is trusted no longer than that is. */
static int open_link(const struct keyring *keyring, const struct master_key *later,
                     const struct key_link *link, struct master_key *earlier)
{
    uint8_t key[HASH_BYTES];
    derive_link_key(keyring, later, link, key);
    const int64_t retired_ms = (int64_t)le64toh(link->retired_ms);
    earlier->epoch = le32toh(link->epoch);
    earlier->retired_ms = retired_ms < later->retired_ms ? retired_ms : later->retired_ms;
    const int error = unwrap_key(&(struct wrapper){.key = key}, &link->key, earlier->bytes);
    explicit_bzero(key, sizeof key);
    return error;
}

static int follow_from(const struct key_links *links, const struct master_key *later,
                       struct keyring *whole)
{
    struct master_key earlier;
    int error = 0;
    for (uint32_t i = 0; !error && i < links->count; i++) {
        if (le32toh(link_at(links, i)->later_epoch) != later->epoch)
            continue;
        error = open_link(whole, later, link_at(links, i), &earlier);
        if (!error)
            keyring_admit(whole, &earlier);
        if (error == -EBADMSG)
            error = 0;
    }
    explicit_bzero(&earlier, sizeof earlier);
    return error;
}

int key_links_follow(const struct key_links *links, const struct keyring *keyring,
                     struct keyring **whole)
{
    struct keyring *made = NULL;
    int error = keyring_copy(keyring, links->count, &made);
    for (unsigned i = 0; !error && keyring_at(made, i); i++)
        error = follow_from(links, keyring_at(made, i), made);
    secret_wipe_traces();
    if (error)
        keyring_free(made);
    else
        *whole = made;
    return error;
}

static int append_link(struct key_links *links, const struct keyring *keyring,
                       const struct master_key *retired)
{
    struct key_link link = {
        .later_epoch = htole32(keyring_current(keyring)->epoch),
        .epoch = htole32(retired->epoch),
        .retired_ms = htole64((uint64_t)retired->retired_ms),
    };
    uint8_t key[HASH_BYTES];
    derive_link_key(keyring, keyring_current(keyring), &link, key);
    const int error = wrap_key(&(struct wrapper){.key = key}, retired->bytes, &link.key);
    explicit_bzero(key, sizeof key);
    return error ?: key_links_merge(links, &link, 1);
}

/* What a reader will find who starts from the current key alone. */
static int follow_from_current(const struct key_links *links, const struct keyring *keyring,
                               struct keyring **found)
{
    struct key_token token;
    struct keyring *alone = NULL;
    keyring_export(keyring, &token);
    const int error = keyring_import(keyring_volume_id(keyring), &token, &alone)
                          ?: key_links_follow(links, alone, found);
    explicit_bzero(&token, sizeof token);
    keyring_free(alone);
    return error;
}

static const struct master_key *first_missing(const struct keyring *wanted,
                                              const struct keyring *found)
{
    const struct master_key *key;
    for (unsigned i = 0; (key = keyring_at(wanted, i)); i++)
        if (!keyring_holds(found, key) ||
            keyring_find(found, key->epoch)->retired_ms < key->retired_ms)
            break;
    return key;
}

/* One link usually leads to all the rest. Each is proved by following it. */
int key_links_complete(struct key_links *links, const struct keyring *keyring)
{
    for (const struct master_key *linked = NULL;;) {
        struct keyring *found;
        int error = follow_from_current(links, keyring, &found);
        if (error)
            return error;
        const struct master_key *missing = first_missing(keyring, found);
        keyring_free(found);
        if (!missing)
            return 0;
        error = missing == linked ? -EBADMSG : append_link(links, keyring, missing);
        if (error)
            return error;
        linked = missing;
    }
}

bool key_links_retire(const struct key_links *links, uint32_t epoch)
{
    for (uint32_t i = 0; i < links->count; i++)
        if (le32toh(link_at(links, i)->epoch) == epoch)
            return true;
    return false;
}

int key_links_sift(struct key_links *links, const struct keyring *keyring, uint32_t spared)
{
    struct master_key earlier;
    uint32_t kept = 0;
    int error = 0;
    for (uint32_t i = 0; i < links->count && (!error || error == -EBADMSG); i++) {
        const struct key_link *link = link_at(links, i);
        const struct master_key *later = keyring_find(keyring, le32toh(link->later_epoch));
        error = i < spared ? 0 : later ? open_link(keyring, later, link, &earlier) : -EBADMSG;
        if (!error)
            memmove(links->link[kept++], link, KEY_LINK_BYTES);
    }
    links->count = kept;
    explicit_bzero(&earlier, sizeof earlier);
    secret_wipe_traces();
    return error == -EBADMSG ? 0 : error;
}
