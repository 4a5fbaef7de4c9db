/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A map node that was rebuilt in place has the digest that its refs hold, but other addresses and
 * births, and so another local hash. It carries a mark in spare bytes, which ties that hash to the
 * refs: a checksum for everyone, and a MAC for those with the key.
 */
#ifndef REDOUBT_STORE_MARK_H
#define REDOUBT_STORE_MARK_H

#include "crypto/keyring.h"
#include "store/node.h"

/* Marks `page` as standing for `ref`, unless it is the very node. No MAC if `keyring` is NULL. */
int mark_put(uint8_t *page, unsigned level, const struct ref *ref, const struct keyring *keyring);

/* Whether `page` is a valid node with a mark for `ref`. With `keyring`, the MAC must hold too. */
bool mark_holds(const uint8_t *page, unsigned level, const struct ref *ref,
                const struct keyring *keyring);

/* Leaves the node as the trees use it. Does no harm to one without a mark. */
void mark_remove(uint8_t *page, unsigned level);

#endif
