/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What holds a volume: a file or device, or an image in Ceph. Everything in which they differ is
 * decided here and in discovery.c, and each failure is put into words.
 */
#ifndef REDOUBT_VOLUME_BACKING_H
#define REDOUBT_VOLUME_BACKING_H

#include "common/problem.h"
#include "io/ceph/rbd.h"

/* POOL/IMAGE for rbd:POOL/IMAGE, and NULL for any other path. */
const char *backing_image(const char *path);

/* Takes the lock. -EWOULDBLOCK if another process has it and it is worth waiting for. */
int open_backing(const char *path, const struct io_file_options *options, struct io **io,
                 struct problem *problem);

/* -ENOENT if there is nothing at `path`. `empty` is false for a file or image of any size but 0. */
int backing_examine(const char *path, bool *empty, struct problem *problem);

/* Whether the file at `path`, or a new one there, would be on FAT, whose files end before 4 GiB. */
#define FAT_FILE_BYTES_MAX ((uint64_t)UINT32_MAX)
bool backing_is_on_fat(const char *path);

/* -EFBIG if a volume there could never reach that capacity, for that reason. */
int backing_check_capacity(const char *path, uint64_t capacity, struct problem *problem);

/* Closes `io`, which was empty when opened, and clears away what was made in it. */
int backing_abandon(const char *path, struct io *io, bool existed);

/* Around a fork, with nothing else using `io`. */
int backing_suspend(const char *path, struct io *io, struct problem *problem);
int backing_resume(const char *path, struct io *io, struct problem *problem);

/* For a process that may end without closing `io`: an image's lock would outlive it. */
void backing_let_go(const char *path, struct io *io);

/*
 * Makes this process the volume's only snapshotter on this host, for as long as the descriptor
 * that it returns is open. -EBUSY if there is another.
 */
int backing_claim(const char *path, struct problem *problem);

/* These two are for images alone. */
int backing_inspect(const char *path, struct io_rbd_facts *facts, struct problem *problem);
int backing_take_over(const char *path, struct io_rbd_holder *previous, struct problem *problem);

#endif
