/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A volume on this machine, as a role sees it. Every request from a link comes through here: the
 * gate turns away what the role may not do, and puts this side's terms in place of the caller's.
 */
#ifndef REDOUBT_ADMIN_REMOTE_ROLE_FILTER_H
#define REDOUBT_ADMIN_REMOTE_ROLE_FILTER_H

#include "control/client.h"

struct terms {
    /* For a receiver. */
    uint64_t lock_ms; /* on each snapshot, from its arrival; 0 for what the replica remembers */
    uint64_t keep_ms; /* likewise */
    bool no_lock, no_pruning; /* where that 0 was asked for */
    uint64_t max_lag_ms;      /* how long it may go without a run; 0 leaves that to the sender */
    uint64_t grant_ms;        /* the longest lock that a sender may ask for, from arrival */
    uint64_t capacity;        /* of a replica that has yet to be made; 0 for the default */
    bool allow_read;          /* the sender may read back, to verify and to repair */
    uint64_t test_bytes;      /* without that, what it may read in a day of the newest snapshot */
    /* For a sender: whose holds these are. */
    const char *puller;
};

struct role_filter;

/* The strings must outlive it. NULL without memory. */
struct role_filter *role_filter_new(const char *path, const struct control_options *options,
                                    const struct terms *terms);

/* Adds lock_ms and keep_ms to an operation's arguments, as far as they were given. */
int terms_to_arguments(const struct terms *terms, json_t *arguments, struct problem *problem);

/*
 * As control_send. A receiver also has "replica.create" {id, size, keyslots}, and "replica.place"
 * {size}, which gives what new_replica_place does.
 */
int role_filter_send(struct role_filter *filter, const struct control_request *request,
                     json_t **result, struct problem *problem);

/* Lets go of the volume until the next request. */
int role_filter_rest(struct role_filter *filter, struct problem *problem);
void role_filter_free(struct role_filter *filter); /* takes NULL */

#endif
