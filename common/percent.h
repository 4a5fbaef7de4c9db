/* SPDX-License-Identifier: BSD-3-Clause */
/* The %XX escapes of URIs. */
#ifndef REDOUBT_COMMON_PERCENT_H
#define REDOUBT_COMMON_PERCENT_H

/* For a path or a parameter's value. To be freed. */
char *percent_encode(const char *text);

/* In place. A % that starts no escape stays. */
void percent_decode(char *text);

#endif
