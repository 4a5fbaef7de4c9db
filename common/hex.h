/* SPDX-License-Identifier: BSD-3-Clause */
/* Bytes as hexadecimal JSON strings. Not for secrets: nothing wipes JSON. */
#ifndef REDOUBT_COMMON_HEX_H
#define REDOUBT_COMMON_HEX_H

#include <jansson.h>
#include <stdbool.h>

json_t *hex_string(const void *bytes, size_t length); /* NULL without memory */

/* False unless `text` spells exactly `length` bytes. Takes NULL. */
bool hex_decode(const char *text, void *bytes, size_t length);

#endif
