/* SPDX-License-Identifier: BSD-3-Clause */
/* A thread accepts, and each connection gets a thread that runs its calls one after another. */
#include "control/server.h"

#include "common/units.h"
#include "control/discovery.h"
#include "control/message.h"
#include "crypto/secret.h"
#include "log/log_caller.h"
#include "ops/dispatch.h"
#include "volume/unlock.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

struct control_connection {
    struct control_server *server; /* NULL while this place is free */
    pthread_t thread;
    struct channel channel;
    json_t *caller;
    bool broken; /* a frame was left half sent */
    /* Changed under the server's lock. */
    enum role role;
    bool ended;
};

struct control_server {
    struct open_volume *opened;
    struct discovery discovery;
    int listener;
    pthread_t acceptor;
    atomic_bool stopping;
    pthread_mutex_t lock;
    struct control_connection connections[CONTROL_CONNECTIONS_MAX];
};

/* A caller that has stopped reading must not hold up a stop or a key unload. */
static bool volume_is_closing(void *context)
{
    const struct control_connection *connection = context;
    return connection->server->stopping || open_volume_closing(connection->server->opened);
}

static int send_reply(struct control_connection *connection, const json_t *message)
{
    struct channel channel = {connection->channel.fd, volume_is_closing, connection};
    if (connection->broken || !message)
        return -ECONNRESET;
    int error = message_send(&channel, message, REPLY_BYTES_MAX, -1);
    connection->broken = error && error != -EMSGSIZE;
    return error;
}

static int forward_event(void *context, json_t *event)
{
    struct control_connection *connection = context;
    struct pollfd room = {connection->channel.fd, POLLOUT, 0};
    if (json_object_get(event, "progress") && poll(&room, 1, 0) == 0)
        return 0;
    return send_reply(connection, event);
}

static bool caller_cancelled(void *context)
{
    const struct control_connection *connection = context;
    return channel_cancelled(&connection->channel);
}

static void send_outcome(struct control_connection *connection, int error, json_t *result,
                         struct problem *problem)
{
    if (!error) {
        json_t *message = json_pack("{s:o}", "result", result ? result : json_object());
        error = send_reply(connection, message);
        json_decref(message);
        if (!error)
            return;
        problem_set(problem, error, "the result cannot be sent: %s", error_text(error));
    }
    json_t *message = failure_build(error, problem);
    send_reply(connection, message);
    json_decref(message);
}

static int lower_role(struct control_connection *connection, json_t *arguments,
                      struct problem *problem)
{
    const char *name = "";
    json_unpack(arguments, "{s:s}", "role", &name);
    unsigned role = role_by_name(name);
    if (!role)
        return problem_set(problem, -EINVAL, "there is no role \"%.32s\"", name);
    if (role == connection->role)
        return 0;
    if (connection->role != ROLE_ADMIN)
        return problem_set(problem, -EACCES, "this connection has the %s role for good",
                           role_name(connection->role));

    struct control_server *server = connection->server;
    unsigned holders = 0;
    pthread_mutex_lock(&server->lock);
    for (size_t i = 0; i < CONTROL_CONNECTIONS_MAX; i++)
        holders += server->connections[i].role == role && !server->connections[i].ended;
    connection->role = role;
    pthread_mutex_unlock(&server->lock);
    if (holders < CONTROL_CONNECTIONS_PER_ROLE)
        return 0;
    return problem_set(problem, -EUSERS,
                       "the %s role has its %d control connections already; try again later", name,
                       CONTROL_CONNECTIONS_PER_ROLE);
}

static int receive_secrets(struct control_connection *connection, const struct request *request,
                           struct call *call)
{
    for (size_t i = 0; i < CALL_SECRETS_MAX; i++) {
        if (!request->secrets[i].present)
            continue;
        if (connection->role != ROLE_ADMIN)
            return problem_set(call->problem, -EACCES, "only the admin may send secrets");
        struct passphrase *secret = secret_from_bytes(NULL, request->secrets[i].length);
        if (!secret)
            return problem_set(call->problem, -ENOMEM, "the server is out of memory");
        secret->binary = request->secrets[i].binary;
        call->secrets[i] = secret;
        int error = channel_read(&connection->channel, secret->bytes, secret->length);
        if (error)
            return problem_set(call->problem, error, "a secret was cut short");
    }
    return 0;
}

static int receive_request(struct control_connection *connection, struct request *request,
                           struct call *call)
{
    char *text;
    size_t length;
    int error =
        frame_receive(&connection->channel, REQUEST_BYTES_MAX, &text, &length, &call->stream);
    if (error == -EMSGSIZE)
        problem_set(call->problem, error, "a request may be %s long at most",
                    format_size(REQUEST_BYTES_MAX).text);
    else if (error)
        problem_set(call->problem, error, "the request was cut short");
    else
        error = request_parse(text, length, request, call->problem);
    free(text);
    return error ? error : receive_secrets(connection, request, call);
}

/* False if the connection must end: after a bad request, nobody knows where the next starts. */
static bool serve_call(struct control_connection *connection)
{
    const struct call_listener listener = {connection, forward_event, caller_cancelled};
    struct problem problem;
    struct request request = {0};
    struct call call = {
        .opened = connection->server->opened, .role = connection->role, .problem = &problem};

    int error = receive_request(connection, &request, &call);
    bool go_on = !error;
    int stream = call.stream;
    call.arguments = request.arguments;
    /* Once, and as a rule at the greeting, while the process is sure to be waiting. */
    if (go_on && !connection->caller)
        connection->caller = caller_of_socket(connection->channel.fd,
                                              json_object_get(request.arguments, "claims"), stream);
    call.caller = connection->caller;
    if (go_on && strcmp(request.operation, "role") == 0) {
        error = lower_role(connection, request.arguments, &problem);
        go_on = !error;
    } else if (go_on) {
        error = operation_run(request.operation, &call, &listener);
    }

    /* Before the reply, which tells the caller that its secrets and its stream are let go. */
    for (size_t i = 0; i < CALL_SECRETS_MAX; i++)
        secret_free((struct passphrase *)call.secrets[i]);
    secret_wipe_traces();
    if (stream >= 0)
        close(stream);
    json_decref(request.message);
    if (go_on || error != -ECONNRESET)
        send_outcome(connection, error, call.result, &problem);
    return go_on && !connection->broken;
}

static void *serve_connection(void *context)
{
    struct control_connection *connection = context;
    struct control_server *server = connection->server;
    while (!server->stopping && serve_call(connection))
        continue;
    json_decref(connection->caller);
    pthread_mutex_lock(&server->lock);
    connection->ended = true;
    close(connection->channel.fd);
    pthread_mutex_unlock(&server->lock);
    return NULL;
}

/* An abstract socket has no file mode, so this is the only guard. */
static bool is_admin(const struct control_server *server, int fd)
{
    struct ucred peer;
    socklen_t length = sizeof peer;
    struct stat volume;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &length) != 0)
        return false;
    return peer.uid == 0 || peer.uid == geteuid() ||
           (fstat(server->discovery.volume_fd, &volume) == 0 && peer.uid == volume.st_uid);
}

static bool start_connection(struct control_server *server, int fd)
{
    struct control_connection *place = NULL;
    pthread_mutex_lock(&server->lock);
    for (size_t i = 0; i < CONTROL_CONNECTIONS_MAX; i++) {
        struct control_connection *connection = &server->connections[i];
        if (connection->ended) {
            pthread_join(connection->thread, NULL);
            *connection = (struct control_connection){0};
        }
        if (!connection->server)
            place = connection;
    }
    if (place) {
        *place =
            (struct control_connection){.server = server, .channel.fd = fd, .role = ROLE_ADMIN};
        if (pthread_create(&place->thread, NULL, serve_connection, place) != 0) {
            *place = (struct control_connection){0};
            place = NULL;
        }
    }
    pthread_mutex_unlock(&server->lock);
    return place != NULL;
}

static void admit(struct control_server *server, int fd)
{
    struct problem problem;
    int error;
    if (!is_admin(server, fd))
        error = problem_set(&problem, -EACCES,
                            "permission denied: only root, the server's user and the volume's "
                            "owner may control it");
    else if (!start_connection(server, fd))
        error = problem_set(&problem, -EUSERS,
                            "the server has its %d control connections already; try again later",
                            CONTROL_CONNECTIONS_MAX);
    else
        return;
    /* This fits an empty socket buffer, so it cannot stall the accepting thread. */
    json_t *refusal = failure_build(error, &problem);
    message_send(&(struct channel){.fd = fd}, refusal, REPLY_BYTES_MAX, -1);
    json_decref(refusal);
    close(fd);
}

static void *accept_connections(void *context)
{
    struct control_server *server = context;
    while (!server->stopping) {
        int fd = accept4(server->listener, NULL, NULL, SOCK_CLOEXEC);
        if (fd >= 0)
            admit(server, fd);
        else if (!server->stopping)
            sleep_ms(50); /* out of descriptors, most likely */
    }
    return NULL;
}

int control_server_new(struct open_volume *opened, struct control_server **server,
                       struct problem *problem)
{
    struct control_server *made = calloc(1, sizeof *made);
    if (!made)
        return problem_set(problem, -ENOMEM, "out of memory");
    int error = discovery_prepare(&made->discovery, open_volume_path(opened),
                                  open_volume_io(opened), problem);
    if (error) {
        free(made);
        return error;
    }
    made->opened = opened;
    made->listener = -1;
    pthread_mutex_init(&made->lock, NULL);
    *server = made;
    return 0;
}

int control_server_start(struct control_server *server, struct problem *problem)
{
    int listener = discovery_listen(&server->discovery, problem);
    if (listener < 0)
        return listener;
    server->listener = listener;
    int error = -pthread_create(&server->acceptor, NULL, accept_connections, server);
    if (!error)
        return 0;
    discovery_withdraw(&server->discovery);
    close(listener);
    server->listener = -1;
    return problem_set(problem, error, "cannot start a thread: %s", error_text(error));
}

static void end_connections(struct control_server *server)
{
    /* Only reading ends, so a call in progress can still report its outcome. */
    pthread_mutex_lock(&server->lock);
    for (size_t i = 0; i < CONTROL_CONNECTIONS_MAX; i++) {
        if (server->connections[i].server && !server->connections[i].ended)
            shutdown(server->connections[i].channel.fd, SHUT_RD);
    }
    pthread_mutex_unlock(&server->lock);
    for (size_t i = 0; i < CONTROL_CONNECTIONS_MAX; i++) {
        if (server->connections[i].server)
            pthread_join(server->connections[i].thread, NULL);
    }
}

void control_server_stop(struct control_server *server)
{
    if (!server)
        return;
    if (server->listener >= 0) {
        discovery_withdraw(&server->discovery);
        server->stopping = true;
        shutdown(server->listener, SHUT_RDWR);
        pthread_join(server->acceptor, NULL);
        close(server->listener);
        end_connections(server);
    }
    discovery_close(&server->discovery);
    pthread_mutex_destroy(&server->lock);
    free(server);
}
