/* SPDX-License-Identifier: BSD-3-Clause */
/* Retired master keys, each sealed under a later one. See docs/internals/rotation.md. */
#ifndef REDOUBT_CRYPTO_KEY_LINKS_H
#define REDOUBT_CRYPTO_KEY_LINKS_H

#include "crypto/keyring.h"

#define KEY_LINK_BYTES ((size_t)64)
#define KEY_LINKS_MAX 2048U

/* In their stored form. It is 128 KiB, so take it from calloc. */
struct key_links {
    uint32_t count;
    uint8_t link[KEY_LINKS_MAX][KEY_LINK_BYTES];
};

/* Appends those of `count` links that it lacks. -EXFULL if they do not all fit. */
int key_links_merge(struct key_links *links, const void *more, size_t count);

/* A copy of the keyring with all the keys that the links lead to. */
int key_links_follow(const struct key_links *links, const struct keyring *keyring,
                     struct keyring **whole);

/*
 * Appends the links that the keyring's current key needs to lead to all its others, with their
 * retirements. -EXFULL if they do not fit.
 */
int key_links_complete(struct key_links *links, const struct keyring *keyring);

/* Whether one of them claims to retire that epoch. Nothing vouches for that. */
bool key_links_retire(const struct key_links *links, uint32_t epoch);

/* Drops the links that the keyring does not open, but for those among the first `spared`. */
int key_links_sift(struct key_links *links, const struct keyring *keyring, uint32_t spared);

#endif
