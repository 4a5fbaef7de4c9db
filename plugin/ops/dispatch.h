/* SPDX-License-Identifier: BSD-3-Clause */
/* Runs an operation for whoever carries its events: the control server or a local handle. */
#ifndef REDOUBT_OPS_DISPATCH_H
#define REDOUBT_OPS_DISPATCH_H

#include "ops/operation.h"

/* Never called by two threads at once. Either function may be NULL. */
struct call_listener {
    void *context;
    /* Borrows an object with one member: item, notice or progress. Nonzero cancels the call. */
    int (*event)(void *context, json_t *event);
    bool (*cancelled)(void *context);
};

/* -ENOSYS for an unknown operation, -EACCES for one that the role may not call. */
int operation_permit(const char *name, enum role role, const struct operation **operation,
                     struct problem *problem);

/*
 * Checks the role and the operation's needs, then runs it. The caller fills `opened`, `role`,
 * `arguments`, `secrets`, `stream` and `problem`, and on success owns `result`.
 */
int operation_run(const char *name, struct call *call, const struct call_listener *listener);

#endif
