/* SPDX-License-Identifier: BSD-3-Clause */
/* What a stream went without, as `lost_bytes` and `lost` in the result of sending or receiving. */
#ifndef REDOUBT_ADMIN_REMOTE_LOSS_REPORT_H
#define REDOUBT_ADMIN_REMOTE_LOSS_REPORT_H

#include <jansson.h>

/* Copies both members from a result that may come from the far end of a link. */
void losses_copy(json_t *to, const json_t *result);

/* "8 KiB at offset 40960" */
struct losses_text {
    char text[200];
};
struct losses_text losses_describe(const json_t *result);

#endif
