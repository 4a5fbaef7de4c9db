/* SPDX-License-Identifier: BSD-3-Clause */
/* An NBD server on a new scratch image: `redoubt serve`, or nbdkit's file plugin to compare with.
 */
#ifndef REDOUBT_BENCH_COMMAND_SCRATCH_SERVER_H
#define REDOUBT_BENCH_COMMAND_SCRATCH_SERVER_H

#include "bench/command/network.h"
#include "bench/command/scratch.h"
#include "crypto/cipher.h"

#include <jansson.h>
#include <sys/types.h>

#define UNENCRYPTED "unencrypted" /* what reports call the file plugin */

struct server_spec {
    const struct cipher *cipher; /* NULL for the file plugin, which heeds only the size */
    uint64_t size;
    uint64_t capacity; /* 0 for the default */
    bool lz4;
    const char *policy;                  /* a policy file; may be NULL */
    const char *const *key_slot_options; /* for `redoubt create`; NULL for a cheap slot */
    const struct network *network;       /* the far one of a pair, to serve over TLS; may be NULL */
};

struct bench_server {
    const char *name; /* the cipher's, or UNENCRYPTED */
    char image[PATH_MAX];
    char socket[96], log[96];
    char uri[160];
    const struct network *network;
    pid_t pid;        /* 0 unless it runs */
    pid_t nbdkit_pid; /* the process that does the work; 0 over TLS */
};

/* The most that it may take of the disk. */
uint64_t server_space(const struct server_spec *spec);

/* Returns once it answers. It ends with the calling thread. A failure leaves nothing behind. */
int server_start(struct bench_server *server, const struct scratch *scratch,
                 const struct server_spec *spec, struct problem *problem);

/* Also removes the image. Takes one that is all zeros, or stopped. */
void server_stop(struct bench_server *server);
/* Returns at once, so that many can wind down together before server_stop. */
void server_ask_to_stop(const struct bench_server *server);

/* As control_call. */
int server_call(const struct bench_server *server, const char *operation, json_t *arguments,
                json_t **result, struct problem *problem);

/* User and system time of all its threads so far; NaN if it has ended. */
double server_cpu_seconds(const struct bench_server *server);

/* Adds the last line of its log to a failure that `problem` describes, and returns `error`. */
int server_blame(const struct bench_server *server, int error, struct problem *problem);

#endif
