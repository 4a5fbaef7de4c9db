/* SPDX-License-Identifier: BSD-3-Clause */
/* A file or a block device as backing store. */
#ifndef REDOUBT_IO_FILE_H
#define REDOUBT_IO_FILE_H

#include "io/io.h"

enum io_engine {
    IO_ENGINE_URING, /* falls back to plain system calls where the kernel refuses it */
    IO_ENGINE_SYSCALLS,
};

struct io_file_options {
    bool read_only;
    bool create; /* make the file, mode 0600, if it is absent; never truncates */
    bool direct; /* bypass the page cache */
    enum io_engine engine;
    /* Told once per process that io_uring was refused, and why. May be NULL. */
    void (*notice)(const char *message);
    /* Told once, in any thread, that another process has taken an image in Ceph. May be NULL. */
    void (*taken_over)(void);
};

/*
 * Opens `path` and takes its lock, shared if read-only and else exclusive. The lock survives a
 * fork, is not passed through exec, and ends with the last process that holds it.
 *   -EWOULDBLOCK  another process holds the lock
 *   -EBUSY        the device is mounted or otherwise claimed
 *   -ENOTBLK      neither a regular file nor a block device
 *   -EOPNOTSUPP   `direct` is not possible there
 */
int io_file_open(const char *path, const struct io_file_options *options, struct io **io);

#endif
