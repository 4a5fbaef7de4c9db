/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/iscsi/seat.h"

#define KEPT_MS ((uint64_t)15 * 60 * 1000) /* as over NBD, and enough for a reboot */

bool seat_take(struct seat *seat, const char *host, uint64_t now_ms, char **holder)
{
    g_mutex_lock(&seat->lock);
    const bool vacant = !seat->sessions && now_ms >= seat->kept_until_ms;
    const bool taken = vacant || !g_ascii_strcasecmp(host, seat->host);
    if (taken) {
        g_strlcpy(seat->host, host, sizeof seat->host);
        seat->sessions++;
    } else {
        *holder = text_copy(seat->host);
    }
    g_mutex_unlock(&seat->lock);
    return taken;
}

void seat_leave(struct seat *seat, bool logged_out, uint64_t now_ms)
{
    g_mutex_lock(&seat->lock);
    seat->sessions--;
    seat->kept_until_ms = logged_out ? 0 : now_ms + KEPT_MS;
    g_mutex_unlock(&seat->lock);
}
