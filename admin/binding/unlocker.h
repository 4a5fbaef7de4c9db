/* SPDX-License-Identifier: BSD-3-Clause */
/* Seals a secret to this machine's TPM with systemd-creds, or to a tang server with clevis. */
#ifndef REDOUBT_ADMIN_BINDING_UNLOCKER_H
#define REDOUBT_ADMIN_BINDING_UNLOCKER_H

#include "common/problem.h"
#include "crypto/passphrase.h"

enum unlocker_kind {
    UNLOCKER_NONE,
    UNLOCKER_TPM2,
    UNLOCKER_TANG,
};

struct unlocker {
    enum unlocker_kind kind;
    const char *pcrs;       /* of the TPM; NULL for no condition */
    const char *url;        /* of the tang server */
    const char *thumbprint; /* of its signing key; needed only to seal */
};

const char *unlocker_name(enum unlocker_kind kind); /* "tpm2" or "tang" */

/* NULL, or what is wrong with the text. */
const char *tang_url_fault(const char *url);
const char *tang_thumbprint_fault(const char *thumbprint);

/* That of the key with which the server at `url` signs now, to be freed. Nothing vouches for it. */
int tang_thumbprint(const char *url, char **thumbprint, struct problem *problem);

/* Makes a random secret, and proves that `sealed`, which is text to be freed, gives it back. */
int unlocker_make(const struct unlocker *unlocker, struct passphrase **secret, char **sealed,
                  struct problem *problem);
int unlocker_open(const struct unlocker *unlocker, const char *sealed, struct passphrase **secret,
                  struct problem *problem);

/* Whether it is there and seals. Changes nothing. */
int unlocker_try(const struct unlocker *unlocker, struct problem *problem);

#endif
