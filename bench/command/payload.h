/* SPDX-License-Identifier: BSD-3-Clause */
/* What scratch volumes are filled with: every offset has its fixed contents. */
#ifndef REDOUBT_BENCH_COMMAND_PAYLOAD_H
#define REDOUBT_BENCH_COMMAND_PAYLOAD_H

#include <stdint.h>

#define REQUEST_BYTES_MAX ((uint64_t)4 << 20)

enum payload {
    PAYLOAD_RANDOM,
    PAYLOAD_TEXT,
    PAYLOAD_KINDS,
};

const char *payload_name(enum payload payload);

/* REQUEST_BYTES_MAX bytes, the same on every machine, valid until the program ends. */
const uint8_t *payload_at(enum payload payload, uint64_t offset);

#endif
