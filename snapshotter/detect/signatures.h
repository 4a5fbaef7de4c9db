/* SPDX-License-Identifier: BSD-3-Clause */
/* File signatures. Encrypted containers are left out on purpose: ransomware uses them too. */
#ifndef REDOUBT_SNAPSHOTTER_DETECT_SIGNATURES_H
#define REDOUBT_SNAPSHOTTER_DETECT_SIGNATURES_H

#include <stdint.h>

enum signature {
    FORMAT_NONE,
    FORMAT_LIKELY, /* a signature so short that it counts only where a file is known to begin */
    FORMAT_KNOWN,
};

/* Whether a block begins the way some kind of file does. */
enum signature signature_of(const uint8_t *block);

#endif
