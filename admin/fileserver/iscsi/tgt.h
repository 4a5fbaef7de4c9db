/* SPDX-License-Identifier: BSD-3-Clause */
/* A tgtd of our own, with one target, whose LUN 1 is the file of a bridge. */
#ifndef REDOUBT_ADMIN_FILESERVER_ISCSI_TGT_H
#define REDOUBT_ADMIN_FILESERVER_ISCSI_TGT_H

#include "admin/fileserver/attach/run_state.h"
#include "admin/fileserver/iscsi/chap.h"
#include "common/address.h"
#include "common/child.h"

struct target {
    const char *iqn;
    struct endpoint portal;
    const struct chap *chap;        /* may be NULL */
    struct words addresses, names;  /* of the initiators to admit; with neither, all */
    struct name_hash serial_number; /* 32 hexadecimal digits */
    char *file;
    bool read_only;
};

/* No initiator gets in before all is set. After a failure, call tgt_stop. */
int tgt_start(const struct run_state *state, const struct target *target, struct problem *problem);
bool tgt_runs(const struct run_state *state);
void tgt_stop(const struct run_state *state);

#endif
