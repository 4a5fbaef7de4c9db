/* SPDX-License-Identifier: BSD-3-Clause */
/* A volume's master keys over time. docs/internals/rotation.md has the construction. */
#ifndef REDOUBT_STORE_API_ROTATION_H
#define REDOUBT_STORE_API_ROTATION_H

#include "crypto/key_links.h"
#include "store/api/volume.h"

/* The rest is kept for a promotion, which a sender must not be able to prevent. */
#define KEY_LINKS_USUAL_MAX 2000U

/* The key that it was opened with, and all that its links lead to. NULL without a key. */
const struct keyring *volume_keyring(const struct volume *volume);

/* Release them with free(). Damage is reported and leaves none. */
int volume_get_key_links(struct volume *volume, struct key_links **links);

/* Adds those that a replica lacks. It needs no key, and so cannot tell them from rubbish. */
int volume_add_key_links(struct volume *volume, const struct key_links *links,
                         struct problem *problem);

/*
 * Makes the current key of `next` the volume's, with these slots, whose table must be authentic.
 * No other call may be under way. Whatever the result, the only one after it is volume_close.
 */
int volume_rotate(struct volume *volume, const struct keyring *next,
                  const struct keyslots *keyslots, struct problem *problem);

/* Puts a failure of key_table_rotate or key_links_complete into words, and returns it. */
int explain_rotating(int error, struct problem *problem);

#endif
