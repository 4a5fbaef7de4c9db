/* SPDX-License-Identifier: BSD-3-Clause */
/* g_malloc0 for a g_autofree variable, which the analyzer would take for a leak. */
#ifndef REDOUBT_ADMIN_REMOTE_S3_ZEROED_H
#define REDOUBT_ADMIN_REMOTE_S3_ZEROED_H

#include <stddef.h>

void *zeroed(size_t length) __attribute__((returns_nonnull));

#endif
