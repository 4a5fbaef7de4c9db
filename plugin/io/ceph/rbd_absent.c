/* SPDX-License-Identifier: BSD-3-Clause */
/* Takes the place of the other rbd files in a build without librbd, where no image ever opens. */
#include "io/ceph/rbd.h"

#include <errno.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */

int io_rbd_open(const char *name, const struct io_file_options *options, struct io **io,
                struct io_rbd_holder *holder)
{
    return -ENOSYS;
}

uint64_t io_rbd_token(struct io *io)
{
    return 0;
}

int io_rbd_suspend(struct io *io)
{
    return -ENOSYS;
}

int io_rbd_resume(struct io *io)
{
    return -ENOSYS;
}

int io_rbd_take_over(const char *name, struct io_rbd_holder *previous)
{
    return -ENOSYS;
}

int io_rbd_inspect(const char *name, struct io_rbd_facts *facts)
{
    return -ENOSYS;
}

void io_rbd_let_go(struct io *io)
{
}

int io_rbd_empty(struct io *io)
{
    return -ENOSYS;
}

int io_rbd_remove(const char *name)
{
    return -ENOSYS;
}

/* NOLINTEND(misc-unused-parameters) */
