/* SPDX-License-Identifier: BSD-3-Clause */
/* The key with which setup does its work. How the server gets one at boot is step_unlock.c's. */
#ifndef REDOUBT_ADMIN_SETUP_STEP_KEY_H
#define REDOUBT_ADMIN_SETUP_STEP_KEY_H

#include "admin/setup/setup.h"
#include "volume/unlock.h"

/* A reminder: nobody has said yet how the volume opens at boot, and NAME.key is setup's own. */
#define UNLOCK_UNSETTLED "unlock"

/* A file that holds that key, or NULL: then a command takes a binding, or asks. */
const char *setup_key_file(struct setup *setup);
/* The same as an option. It may be NULL, so it goes last. */
const char *setup_key_option(struct setup *setup);

/* Whether nothing has been arranged on this machine that opens the volume at boot. */
bool unlock_is_unsettled(struct setup *setup);

/* False if there is no volume, or its slots cannot be read. Then `label` has none. */
bool setup_label(struct setup *setup, struct volume_label *label);
/* The first slot that the key opens, or a negative errno. */
int slot_of_key(const struct volume_label *label, const struct key_source *source,
                struct problem *problem);
int slot_of_key_file(const struct volume_label *label, const char *file, struct problem *problem);
bool key_file_opens(const struct volume_label *label, const char *file, int slot);

/* Random bytes as hexadecimal digits, enough for any key. */
int setup_random_key(struct setup *setup, const char **key, struct problem *problem);
int put_random_key(struct setup *setup, const char *file, struct problem *problem);

#endif
