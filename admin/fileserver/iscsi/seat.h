/* SPDX-License-Identifier: BSD-3-Clause */
/* The place of the one host that may write, which is known by its initiator's name. */
#ifndef REDOUBT_ADMIN_FILESERVER_ISCSI_SEAT_H
#define REDOUBT_ADMIN_FILESERVER_ISCSI_SEAT_H

#include "admin/fileserver/iscsi/target.h"

#include <glib.h>

/* Safe in any thread. */
struct writer_seat {
    GMutex lock;
    char host[TARGET_NAME_MAX + 1];
    unsigned sessions;
    uint64_t kept_until_ms;
    char *file; /* names the holder, for a target that is started again after a crash */
};

void seat_open(struct writer_seat *seat, const struct target *target, uint64_t now_ms);
/* `frees` is for a stop that was asked for, which is how an admin hands the disk over. */
void seat_close(struct writer_seat *seat, bool frees);

/* For one more session of `host`. If another has the place, false, and `holder` is to be freed. */
bool seat_take(struct writer_seat *seat, const char *host, uint64_t now_ms, char **holder);

/* A host that did not log out still trusts its cache, so its place is kept for a while. */
void seat_leave(struct writer_seat *seat, bool logged_out, uint64_t now_ms);

#endif
