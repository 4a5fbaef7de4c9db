/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/remote/s3/zeroed.h"

#include <glib.h>

void *zeroed(size_t length)
{
    return g_malloc0(MAX(length, 1));
}
