/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/iscsi/seat.h"

#include "admin/fileserver/attach/run_state.h"
#include "common/files.h"

#include <unistd.h>

#define KEPT_MS ((uint64_t)15 * 60 * 1000) /* as over NBD, and enough for a reboot */

void seat_open(struct writer_seat *seat, const struct target *target, uint64_t now_ms)
{
    AUTO_FREE char *key = text_format("%s %s", target->iqn, endpoint_format(&target->portal).text);
    AUTO_FREE char *holder = NULL;
    *seat = (struct writer_seat){.file = state_root_path("writer", key)};
    if (file_read(seat->file, &holder, NULL) || !*holder)
        return;
    g_strlcpy(seat->host, holder, sizeof seat->host);
    seat->kept_until_ms = now_ms + KEPT_MS;
}

void seat_close(struct writer_seat *seat, bool frees)
{
    if (frees)
        (void)unlink(seat->file);
    text_free(&seat->file);
}

bool seat_take(struct writer_seat *seat, const char *host, uint64_t now_ms, char **holder)
{
    g_mutex_lock(&seat->lock);
    const bool vacant = !seat->sessions && now_ms >= seat->kept_until_ms;
    const bool taken = vacant || !g_ascii_strcasecmp(host, seat->host);
    if (taken) {
        g_strlcpy(seat->host, host, sizeof seat->host);
        if (seat->sessions++ == 0)
            (void)file_write(seat->file, host, 0600, NULL);
    } else {
        *holder = text_copy(seat->host);
    }
    g_mutex_unlock(&seat->lock);
    return taken;
}

void seat_leave(struct writer_seat *seat, bool logged_out, uint64_t now_ms)
{
    g_mutex_lock(&seat->lock);
    seat->sessions--;
    seat->kept_until_ms = logged_out ? 0 : now_ms + KEPT_MS;
    if (logged_out && !seat->sessions)
        (void)unlink(seat->file);
    g_mutex_unlock(&seat->lock);
}
