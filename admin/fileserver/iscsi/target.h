/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * One iSCSI target, whose LUN 1 is the file of a bridge. A driver runs it: LIO in the kernel, or
 * tgtd. That listens in a private network, and initiators reach it only through the door.
 */
#ifndef REDOUBT_ADMIN_FILESERVER_ISCSI_TARGET_H
#define REDOUBT_ADMIN_FILESERVER_ISCSI_TARGET_H

#include "admin/fileserver/attach/run_state.h"
#include "admin/fileserver/iscsi/chap.h"
#include "common/address.h"
#include "common/words.h"

#include <stdatomic.h>
#include <stdint.h>

#define TARGET_SECTOR_BYTES 512
#define TARGET_NAME_MAX 223
#define LIO_PORTAL_FACT "lio-portal" /* in the state of a command that has used LIO */

struct target {
    const struct target_driver *driver;
    const char *iqn;
    struct endpoint portal;
    const struct chap *chap;        /* may be NULL */
    struct words addresses, names;  /* of the initiators to admit; with neither, all */
    struct name_hash serial_number; /* 32 hexadecimal digits */
    char *file;
    bool read_only;
    bool shared; /* several hosts may write */

    char *inner_name; /* what the driver calls it, if not `iqn` */
    int device;       /* the driver's loop device, or -1 */

    /* These change while the door is open. */
    _Atomic uint64_t size;
    atomic_bool ready; /* the driver has set everything up */
};

struct target_driver {
    const char *name;
    /* Call both from inside the private network. After a failure, call `stop`. */
    int (*start)(const struct run_state *state, struct target *target, struct problem *problem);
    int (*grow)(const struct run_state *state, struct target *target, struct problem *problem);
    bool (*runs)(const struct run_state *state);
    /* Also clears up after a command that was killed. Does nothing if it was never started. */
    void (*stop)(const struct run_state *state);
};

extern const struct target_driver lio_driver, tgt_driver;

/* Loads the kernel's modules if it can. */
bool lio_is_available(void);

/* tgt makes one of the disk's identifiers from this, so it is not simply 1. */
uint32_t tgt_target_number(const struct target *target);

#endif
