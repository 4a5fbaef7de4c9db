/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/share/sharing.h"

#include "admin/cli/command.h"
#include "admin/fileserver/attach/daemon.h"
#include "admin/fileserver/share/folder_watch.h"
#include "admin/fileserver/share/previous_versions.h"
#include "common/units.h"

#include <signal.h>

#define FOLLOWER_GRACE_MS 60000
#define VIEW_RETURNS_MS 5000
#define POLL_MS 10

int sharing_record(const struct attachment *attachment, const struct samba_share *share,
                   pid_t follower, struct problem *problem)
{
    int error = daemon_record(&attachment->state, "follower", follower, problem);
    if (!error)
        error = state_put(&attachment->state, "smb-conf", share->conf, problem);
    if (!error)
        error = state_put(&attachment->state, "share", share->name, problem);
    return error;
}

bool sharing_recorded(const struct attachment *attachment, struct samba_share *share)
{
    share->conf = state_get(&attachment->state, "smb-conf");
    share->name = state_get(&attachment->state, "share");
    return share->name[0];
}

bool sharing_pause(const struct attachment *attachment)
{
    struct samba_share share;
    const bool offered = sharing_recorded(attachment, &share) && samba_is_offered(&share);
    if (offered) {
        samba_withdraw(&share);
        folder_watch_pause(attachment);
    }
    samba_share_free(&share);
    return offered;
}

/* The follower brings it back. If that takes longer, it adds the history to the share by itself. */
static void await_view(const struct attachment *attachment)
{
    const uint64_t deadline = monotonic_ms() + VIEW_RETURNS_MS;
    while (!folder_watch_is_ready(attachment) && daemon_runs(&attachment->state, "follower") &&
           monotonic_ms() < deadline && !interrupted())
        sleep_ms(POLL_MS);
}

void sharing_resume(const struct attachment *attachment)
{
    struct samba_share share;
    folder_watch_allow(attachment);
    await_view(attachment);
    if (sharing_recorded(attachment, &share))
        (void)samba_offer(&share, NULL);
    samba_share_free(&share);
}

void sharing_stop(const struct attachment *attachment)
{
    (void)sharing_pause(attachment);
    daemon_stop(&attachment->state, "follower", SIGTERM, FOLLOWER_GRACE_MS);
    folder_watch_stop(attachment);
    folder_watch_allow(attachment);
    previous_versions_clear(attachment->mountpoint);
    state_forget(&attachment->state, "share");
}
