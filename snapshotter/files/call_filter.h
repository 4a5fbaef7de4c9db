/* SPDX-License-Identifier: BSD-3-Clause */
/* The system calls that confine.h leaves. Each function returns a negative errno on failure. */
#ifndef REDOUBT_SNAPSHOTTER_FILES_CALL_FILTER_H
#define REDOUBT_SNAPSHOTTER_FILES_CALL_FILTER_H

#include <linux/filter.h>

int call_filter_self(void);

/* For a program of the system's. It is compiled before fork, since that allocates. */
struct call_filter {
    struct sock_filter code[BPF_MAXINSNS];
    unsigned short length;
};

int call_filter_compile(struct call_filter *compiled);

/*
 * Returns a listener, as in seccomp_unotify(2). From then on read, pread64, write, pwrite64, mmap,
 * execve and exit each wait for its answer. No other call reaches the contents of a file.
 */
int call_filter_load(struct call_filter *compiled);

#endif
