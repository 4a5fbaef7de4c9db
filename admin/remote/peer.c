/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/remote/peer.h"

#include "admin/remote/link_client.h"
#include "admin/remote/ssh.h"
#include "volume/backing.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Exactly one of the two is set. */
struct peer {
    struct role_filter *filter;
    struct remote_link *link;
};

bool address_is_ssh(const char *address)
{
    return address && strncmp(address, SSH_SCHEME, strlen(SSH_SCHEME)) == 0;
}

bool address_is_mistyped(const char *address)
{
    if (address_is_ssh(address) || backing_image(address) || access(address, F_OK) == 0)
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

int peer_open(const struct peer_options *options, struct peer **peer, struct problem *problem)
{
    struct peer opened = {0};
    if (options->via || address_is_ssh(options->address)) {
        int error = open_link(options, &opened.link, problem);
        if (error)
            return error;
    } else {
        opened.filter = role_filter_new(options->address, &options->control, &options->terms);
    }
    *peer = opened.filter || opened.link ? malloc(sizeof **peer) : NULL;
    if (!*peer) {
        role_filter_free(opened.filter);
        (void)remote_link_close(opened.link, NULL);
        return problem_set(problem, -ENOMEM, "out of memory");
    }
    **peer = opened;
    return 0;
}

int peer_send(struct peer *peer, const struct control_request *request, json_t **result,
              struct problem *problem)
{
    int error = peer->link ? remote_link_send(peer->link, request, result, problem)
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
    int error = peer->link ? remote_link_close(peer->link, problem)
                           : role_filter_rest(peer->filter, problem);
    role_filter_free(peer->filter);
    free(peer);
    return error;
}
