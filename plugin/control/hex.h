/* SPDX-License-Identifier: BSD-3-Clause */
/* Bytes as a JSON string of hexadecimal digits. Not for secrets: nothing wipes JSON. */
#ifndef REDOUBT_CONTROL_HEX_H
#define REDOUBT_CONTROL_HEX_H

#include <jansson.h>
#include <stdbool.h>

json_t *hex_to_json(const void *bytes, size_t length); /* NULL if out of memory */

/* False unless `value` is a string that spells exactly `length` bytes. */
bool hex_from_json(const json_t *value, void *bytes, size_t length);

#endif
