/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A bound slot is a passphrase slot whose random secret is sealed to a TPM or a tang server. The
 * sealed secret, its binding, is a file on this machine that is named after a hash of the slot. So
 * it follows the volume to any path, device or pool, and no replica or key backup has it.
 */
#ifndef REDOUBT_ADMIN_BINDING_BINDING_H
#define REDOUBT_ADMIN_BINDING_BINDING_H

#include "admin/binding/unlocker.h"
#include "crypto/keyslots.h"

/* From the slot alone, so on any machine. UNLOCKER_NONE if it is not bound. */
enum unlocker_kind binding_kind(const struct keyslots *slots, unsigned index);

/* To be freed: the tang server's URL, or "this TPM". NULL unless this account has the binding. */
char *binding_place(const struct keyslots *slots, unsigned index);
bool binding_any_here(const struct keyslots *slots);
bool binding_folder_exists(void); /* if not, no volume is worth looking into */

/* Adds a slot that is proved to open, keeps its binding, and returns its index. */
int binding_add(const char *volume, struct keyslots *slots, const struct keyring *keyring,
                const struct unlocker *unlocker, struct problem *problem);

/* Deletes the bindings of those of `slots` that `kept` lacks, unless they are another copy's. */
void binding_forget(const char *volume, const struct keyslots *slots, const struct keyslots *kept);

/* The first slot that is bound to `unlocker`, and that it opens now; else -1. */
int binding_find(const struct keyslots *slots, const struct unlocker *unlocker);

/* The secret of the first binding that opens. -ENOKEY if there is none here. */
int binding_open(const struct keyslots *slots, struct passphrase **secret, struct problem *problem);

#endif
