/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Calls operations on a volume, served or not. A handle connects to the server that holds the
 * volume. If there is none it opens the volume itself, with no more than the operation needs, and
 * keeps the lock until it is closed. One thread at a time may use a handle.
 */
#ifndef REDOUBT_CONTROL_CLIENT_H
#define REDOUBT_CONTROL_CLIENT_H

#include "ops/operation.h"

struct control;

struct control_options {
    enum role role;   /* 0 for the admin; any other holds for the handle's life */
    bool served_only; /* never take the lock: -ENOTCONN while no server runs */
    bool discard_journal;

    /* Each of these may be NULL. */
    void *context;
    /*
     * Lends the passphrase. If none was given it may find one for `label`, unless that is NULL, or
     * prompt when `required`; else -ENOKEY.
     */
    int (*passphrase)(void *context, const struct volume_label *label, bool required,
                      const struct passphrase **passphrase, struct problem *problem);
    void (*notice)(void *context, const char *text);
    /* `stage` is NULL once, at the end of a call that reported any. */
    void (*progress)(void *context, const char *stage, uint64_t done, uint64_t total);
    bool (*cancelled)(void *context); /* asked a few times a second, from any thread */
};

/* Touches nothing yet. `options` is copied. NULL if out of memory. */
struct control *control_new(const char *path, const struct control_options *options);

/* Fails if a volume opened here could not be closed cleanly. Takes NULL. */
int control_close(struct control *control, struct problem *problem);

struct control_request {
    const char *operation;
    json_t *arguments; /* the call drops this reference; NULL for none */
    const struct passphrase *secrets[CALL_SECRETS_MAX];
    int stream; /* used only if the operation has NEEDS_STREAM; stays the caller's */
    /* Borrows each emitted item. Without it, any are gathered in the result's "items". */
    void (*item)(void *context, json_t *item);
    void *context;
};

/*
 * Returns what the operation did, or -EACCES for a role that may not call it, or -ECONNRESET if
 * the server went away, in which case the next call connects afresh. -ETIMEDOUT if the server
 * does not greet within 20 s; the operation itself may take any time. `result` may be NULL.
 */
int control_send(struct control *control, const struct control_request *request, json_t **result,
                 struct problem *problem);

/* A handle for what is no volume, whose calls all go to `send`. NULL if out of memory. */
typedef int control_sender(void *context, const struct control_request *request, json_t **result,
                           struct problem *problem);
struct control *control_new_proxy(control_sender *send, void *context);

/* The same as control_send, for an operation that takes only arguments. */
int control_call(struct control *control, const char *operation, json_t *arguments, json_t **result,
                 struct problem *problem);

/* Whether a server holds the volume and takes calls. */
bool control_is_served(const char *path);

#endif
