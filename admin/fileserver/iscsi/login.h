/* SPDX-License-Identifier: BSD-3-Clause */
/* Decides who gets in. The driver checks CHAP, and negotiates all else. */
#ifndef REDOUBT_ADMIN_FILESERVER_ISCSI_LOGIN_H
#define REDOUBT_ADMIN_FILESERVER_ISCSI_LOGIN_H

#include "admin/fileserver/iscsi/seat.h"

struct login {
    const struct target *target;
    struct writer_seat *seat;
    struct address peer;
    int outer; /* the initiator's connection */
    int inner; /* a socket in the private network, which this connects to the driver */

    /* What came of it. */
    bool is_discovery;
    bool has_seat; /* even after a failure: then call seat_leave */
};

/* Passes the login on, to its end. A refusal is answered and logged. */
bool login_conduct(struct login *login);

#endif
