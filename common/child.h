/* SPDX-License-Identifier: BSD-3-Clause */
/* Runs other programs, never through a shell. Safe in any thread. */
#ifndef REDOUBT_COMMON_CHILD_H
#define REDOUBT_COMMON_CHILD_H

#include "common/problem.h"
#include "common/words.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define CHILD_NULL (-1) /* in place of a descriptor: /dev/null */

struct child_options {
    /* Its standard input, output and error. 0 leaves it ours. */
    int input, output, errors;
    int extra;                      /* unless 0, becomes its descriptor 3; all others are closed */
    const char *const *environment; /* NAME=VALUE, on top of ours; may be NULL */
    int orphan_signal;              /* unless 0, sent to it when the calling thread ends */
    bool own_session;               /* out of reach of the terminal's signals */
};

/*
 * Looks argv[0] up in PATH and the sbin directories: -ENOENT if it is not installed. The child
 * starts with default signal handling. `options` may be NULL.
 */
int child_start(const char *const *argv, const struct child_options *options, pid_t *pid,
                struct problem *problem);
bool child_installed(const char *program);

#define CHILD_FOREVER UINT64_MAX

/* Its exit status, 128 plus the signal that ended it, or -ETIMEDOUT while it still runs. */
int child_wait(pid_t pid, uint64_t timeout_ms);

/* SIGTERM, then SIGKILL after `grace_ms`. Returns as child_wait does. */
int child_stop(pid_t pid, uint64_t grace_ms);

struct child_server {
    const char *log; /* gets its standard error, appended */
    bool logs_output;
    const char *const *environment; /* as above */
};

/* Out of the terminal's reach, and ended with the calling thread. `pid` is 0 after a failure. */
int child_start_server(const char *const *argv, const struct child_server *server, pid_t *pid,
                       struct problem *problem);

struct child_goal {
    int (*reached)(void *context); /* 1, 0 until then, or a negative errno that ends the wait */
    void *context;
    uint64_t poll_ms, limit_ms;
    bool (*interrupted)(void); /* may be NULL */
    const char *ended, *late;  /* what `problem` is to say */
};

/* Waits for something that a child brings about. -ECHILD if it ends first, and then `pid` is 0. */
int child_await(pid_t *pid, const struct child_goal *goal, struct problem *problem);

struct child_job {
    const char *input;              /* its whole standard input; may be NULL */
    const char *const *environment; /* as above */
    uint64_t timeout_ms;            /* then it is killed: -ETIMEDOUT; 0 for no limit */
    char **output;                  /* unless NULL, gets up to 16 MiB to free, or NULL on -errno */
};

/*
 * Runs a program to its end and returns its exit status, or a negative errno. Unless that is 0,
 * `problem` names the program and quotes its standard error. `job` may be NULL.
 */
int child_run(const char *const *argv, const struct child_job *job, struct problem *problem);

#endif
