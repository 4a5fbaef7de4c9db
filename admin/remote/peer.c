/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/remote/peer.h"

#include "admin/remote/link_client.h"
#include "admin/remote/ssh.h"
#include "volume/backing.h"
#include "volume/location.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Exactly one of these is set. */
struct peer {
    struct role_filter *filter;
    struct remote_link *link;
    struct bucket *bucket;
};

bool address_is_ssh(const char *address)
{
    return address && strncmp(address, SSH_SCHEME, strlen(SSH_SCHEME)) == 0;
}

char *address_in_full(const char *address)
{
    if (!address_is_bucket(address))
        return address_is_ssh(address) ? strdup(address) : absolute_path(address);
    size_t length = strlen(address);
    while (address[length - 1] == '/')
        length--;
    return strndup(address, length);
}

bool address_is_mistyped(const char *address)
{
    if (address_is_ssh(address) || address_is_bucket(address) || backing_image(address) ||
        access(address, F_OK) == 0)
        return false;
    return address[0] == '\\' || address[strcspn(address, ":/")] == ':';
}

static int open_link(const struct peer_options *options, struct remote_link **link,
                     struct problem *problem)
{
    uint64_t timeout_ms = options->timeout_ms ? options->timeout_ms : LINK_TIMEOUT_DEFAULT_MS;
    if (options->via)
        return remote_link_open(WORDS("/bin/sh", "-c", options->via), &options->control, timeout_ms,
                                true, link, problem);

    struct words command = {0};
    int error = ssh_command(options->address, options->ssh_options, options->control.role, &command,
                            problem);
    if (!error)
        error = remote_link_open(command.list, &options->control, timeout_ms, false, link, problem);
    words_free(&command);
    return error;
}

static int open_bucket(const struct peer_options *options, struct bucket **bucket,
                       struct problem *problem)
{
    struct bucket_options given = options->bucket;
    given.timeout_ms = options->timeout_ms ?: LINK_TIMEOUT_DEFAULT_MS;
    given.lock_ms = options->terms.lock_ms;
    given.keep_ms = options->terms.keep_ms;
    given.no_lock = options->terms.no_lock;
    given.no_pruning = options->terms.no_pruning;
    return bucket_open(options->address, &given, &options->control, bucket, problem);
}

int peer_open(const struct peer_options *options, struct peer **peer, struct problem *problem)
{
    struct peer opened = {0};
    if (options->via || address_is_ssh(options->address)) {
        int error = open_link(options, &opened.link, problem);
        if (error)
            return error;
    } else if (address_is_bucket(options->address)) {
        int error = open_bucket(options, &opened.bucket, problem);
        if (error)
            return error;
    } else {
        opened.filter = role_filter_new(options->address, &options->control, &options->terms);
    }
    *peer = opened.filter || opened.link || opened.bucket ? malloc(sizeof **peer) : NULL;
    if (!*peer) {
        role_filter_free(opened.filter);
        bucket_close(opened.bucket);
        (void)remote_link_close(opened.link, NULL);
        return problem_set(problem, -ENOMEM, "out of memory");
    }
    **peer = opened;
    return 0;
}

int peer_send(struct peer *peer, const struct control_request *request, json_t **result,
              struct problem *problem)
{
    int error = peer->link     ? remote_link_send(peer->link, request, result, problem)
                : peer->bucket ? bucket_send(peer->bucket, request, result, problem)
                               : role_filter_send(peer->filter, request, result, problem);
    if (error && result) {
        json_decref(*result);
        *result = NULL;
    }
    return error;
}

int peer_call(struct peer *peer, const char *operation, json_t *arguments, json_t **result,
              struct problem *problem)
{
    const struct control_request request = {operation, arguments, .stream = -1};
    return peer_send(peer, &request, result, problem);
}

int peer_close(struct peer *peer, struct problem *problem)
{
    if (!peer)
        return 0;
    int error = peer->link     ? remote_link_close(peer->link, problem)
                : peer->filter ? role_filter_rest(peer->filter, problem)
                               : 0;
    bucket_close(peer->bucket);
    role_filter_free(peer->filter);
    free(peer);
    return error;
}
