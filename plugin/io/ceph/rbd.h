/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * An image in Ceph as backing store. It is thin and grows on demand, as a sparse file does.
 * `name` is POOL/IMAGE or POOL/NAMESPACE/IMAGE, and every call that takes one can fail with:
 *   -ENOSYS        this build has no support for Ceph
 *   -ELIBACC       librbd is not installed
 *   -EILSEQ        the name is malformed
 *   -EDESTADDRREQ  Ceph's configuration is missing or unreadable
 *   -ETIMEDOUT     the cluster does not answer
 *   -EACCES        the cluster refuses this user
 *   -ENXIO         there is no such pool
 *   -ENOENT        there is no such image
 *   -ENOPKG        the image needs a feature or a plugin that this librbd lacks
 *   -ENOLCK        the image lacks the exclusive-lock feature
 */
#ifndef REDOUBT_IO_CEPH_RBD_H
#define REDOUBT_IO_CEPH_RBD_H

#include "io/file.h"

#include <sys/types.h>

/* Who has the image, or had it last. Only those who may write the image can set this. */
struct io_rbd_holder {
    char address[128]; /* of the Ceph client that has the lock; empty if none has */
    char host[65];     /* empty if unknown */
    uid_t user;
    uint64_t token; /* random, and known only to those who may read the image */
};

/*
 * A writer takes the exclusive lock and never hands it over. It fences a holder that died on this
 * host, and no other. A reader takes no lock, and its reads fail once a writer has come.
 * Of the options, `direct` and `engine` mean nothing.
 *   -EOPNOTSUPP   a setting of the pool or the image turns librbd's cache on
 *   -EWOULDBLOCK  `holder` has it, and may let go soon
 *   -EBUSY        `holder` has it, on another host
 */
int io_rbd_open(const char *name, const struct io_file_options *options, struct io **io,
                struct io_rbd_holder *holder);

/* What others will find as the holder's token. */
uint64_t io_rbd_token(struct io *io);

/*
 * Ceph's threads do not survive a fork. Suspending disconnects and keeps the image reserved.
 * Resuming fails with -ESTALE if it was taken all the same. No other call may overlap these.
 */
int io_rbd_suspend(struct io *io);
int io_rbd_resume(struct io *io);

/*
 * Fences the holder, and reserves the image for this host's next writer. -EMEDIUMTYPE if another
 * program has the lock: the image may be some running machine's disk.
 */
int io_rbd_take_over(const char *name, struct io_rbd_holder *previous);

struct io_rbd_facts {
    char identity[80]; /* differs between any two images of any clusters */
    uint64_t size;
    struct io_rbd_holder holder; /* as last recorded, and without an address */
};

/* Changes nothing, and never waits for long. */
int io_rbd_inspect(const char *name, struct io_rbd_facts *facts);

/* Gives up the lock, after which every call but `close` fails. No other may overlap this. */
void io_rbd_let_go(struct io *io);

/* Shrinks it to nothing. */
int io_rbd_empty(struct io *io);

/* Fails while anyone has the image open for writing. */
int io_rbd_remove(const char *name);

#endif
