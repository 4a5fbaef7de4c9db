/* SPDX-License-Identifier: BSD-3-Clause */
/* From the name that someone typed to a cipher that a volume may use. */
#ifndef REDOUBT_VOLUME_CIPHER_CHOICE_H
#define REDOUBT_VOLUME_CIPHER_CHOICE_H

#include "common/problem.h"
#include "crypto/cipher.h"

/* -EINVAL if unknown, -EPERM if weak and not allowed, -ENOTSUP if unavailable on this machine. */
int cipher_choose(const char *name, bool allow_weak, const struct cipher **cipher,
                  struct problem *problem);

#endif
