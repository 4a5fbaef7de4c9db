/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Who may have an image. RBD's exclusive lock keeps writers apart, but outlives its holder and
 * names only a network address. So each holder also leaves a record in the image's metadata, from
 * which the next can tell a process that died on its own host from one that may be alive.
 */
#ifndef REDOUBT_IO_CEPH_RBD_LOCK_H
#define REDOUBT_IO_CEPH_RBD_LOCK_H

#include "io/ceph/rbd.h"
#include "io/ceph/rbd_link.h"

#define RBD_RECORD_BYTES 384

/* One process's use of an image, which may span several links. */
struct rbd_tenure {
    uint64_t token;
    uint64_t pulse; /* names a socket that lasts as long as the process, and through a fork */
    int pulse_fd;
    char record[RBD_RECORD_BYTES]; /* as last read or written */
};

int rbd_tenure_begin(struct rbd_tenure *tenure);
void rbd_tenure_end(struct rbd_tenure *tenure);

/* These two fail as io_rbd_open does. */
int rbd_tenure_read(struct rbd_tenure *tenure, struct rbd_link *link, struct io_rbd_holder *holder);
int rbd_tenure_write(struct rbd_tenure *tenure, struct rbd_link *link,
                     struct io_rbd_holder *holder);

/* -ESTALE if a writer has come since. */
int rbd_tenure_check(const struct rbd_tenure *tenure, struct rbd_link *link);

/* Keeps others out once the link is closed, until rbd_tenure_renew on a new one. */
int rbd_tenure_reserve(struct rbd_tenure *tenure, struct rbd_link *link);
int rbd_tenure_renew(struct rbd_tenure *tenure, struct rbd_link *link);

#endif
