/* SPDX-License-Identifier: BSD-3-Clause */
/* A connection to Ceph for one image. None is shared, because fencing ends a whole connection. */
#ifndef REDOUBT_IO_CEPH_RBD_LINK_H
#define REDOUBT_IO_CEPH_RBD_LINK_H

#include "io/ceph/rbd_library.h"

#include <stdbool.h>

#define RBD_NAME_BYTES 512

struct rbd_link {
    rados_t cluster;
    rados_ioctx_t pool;
    rbd_image_t image; /* NULL while closed */
    bool writable;
};

struct rbd_link_options {
    bool writable;
    bool create;   /* an image of size 0, if there is none */
    bool for_data; /* waits for an OSD for as long as it takes, and insists on having no cache */
};

/* Fails as io/rbd.h describes, and then leaves nothing open. */
int rbd_link_open(struct rbd_link *link, const char *name, struct rbd_link_options options);

/* Gives up the lock too. Harmless if it is closed already. */
void rbd_link_close(struct rbd_link *link);

#endif
