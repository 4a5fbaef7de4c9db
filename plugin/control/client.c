/* SPDX-License-Identifier: BSD-3-Clause */
#include "control/client.h"

#include "common/units.h"
#include "control/discovery.h"
#include "control/local.h"
#include "control/message.h"
#include "log/log_caller.h"
#include "ops/dispatch.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The lock may be with another command, or with a server that is starting or stopping. */
#define LOCK_NOTICE_MS 2000
#define LOCK_PATIENCE_MS 20000
#define LOCK_RETRY_MS 20
/* How long a cancelled call may take to say how it ended. */
#define CANCEL_PATIENCE_MS 10000
/* A server greets without touching its volume, so only a frozen one takes this long. */
#define GREETING_PATIENCE_MS 20000

struct control {
    char *path;
    struct control_options options;
    int socket; /* to the server, or -1 */
    struct local_volume local;
    control_sender *proxy; /* or NULL */
};

/* One call in progress. */
struct exchange {
    struct control *control;
    const struct control_request *request;
    json_t *items;
    bool progressed;
    uint64_t cancelled_ms; /* when the server was told; 0 until then */
    uint64_t deadline_ms;  /* 0 for none */
};

struct control *control_new(const char *path, const struct control_options *options)
{
    struct control *control = calloc(1, sizeof *control);
    if (!control || !(control->path = strdup(path))) {
        free(control);
        return NULL;
    }
    if (options)
        control->options = *options;
    if (!control->options.role)
        control->options.role = ROLE_ADMIN;
    control->socket = -1;
    control->local = (struct local_volume){.path = control->path, .options = &control->options};
    return control;
}

struct control *control_new_proxy(control_sender *send, void *context)
{
    struct control *control = control_new("", &(struct control_options){.context = context});
    if (control)
        control->proxy = send;
    return control;
}

static void disconnect(struct control *control)
{
    if (control->socket >= 0)
        close(control->socket);
    control->socket = -1;
}

int control_close(struct control *control, struct problem *problem)
{
    if (!control)
        return 0;
    disconnect(control);
    int error = local_release(&control->local, problem);
    free(control->path);
    free(control);
    return error;
}

bool control_is_served(const char *path)
{
    return discovery_finds_server(path);
}

static bool is_cancelled(const struct control *control)
{
    return control->options.cancelled && control->options.cancelled(control->options.context);
}

static void tell(const struct control *control, const char *text)
{
    if (control->options.notice && text)
        control->options.notice(control->options.context, text);
}

static int take_event(void *context, json_t *event)
{
    struct exchange *exchange = context;
    const struct control_options *options = &exchange->control->options;
    json_t *item = json_object_get(event, "item");
    const char *stage;
    json_int_t done, total;

    if (item && exchange->request->item) {
        exchange->request->item(exchange->request->context, item);
    } else if (item) {
        return json_array_append(exchange->items, item);
    } else if (options->progress && json_unpack(event, "{s:{s:s, s:I, s:I}}", "progress", "stage",
                                                &stage, "done", &done, "total", &total) == 0) {
        exchange->progressed = true;
        options->progress(options->context, stage, (uint64_t)done, (uint64_t)total);
    } else {
        tell(exchange->control, json_string_value(json_object_get(event, "notice")));
    }
    return 0;
}

/* Passes a cancellation on, once. True when the server has had long enough to heed it. */
static bool relay_cancel(void *context)
{
    struct exchange *exchange = context;
    if (!exchange->cancelled_ms && is_cancelled(exchange->control)) {
        exchange->cancelled_ms = monotonic_ms();
        message_send(&(struct channel){.fd = exchange->control->socket}, NULL, 0, -1);
    }
    return exchange->cancelled_ms && monotonic_ms() - exchange->cancelled_ms > CANCEL_PATIENCE_MS;
}

static bool is_overdue(const struct exchange *exchange)
{
    return exchange->deadline_ms && monotonic_ms() >= exchange->deadline_ms;
}

static bool gives_up(void *exchange)
{
    return relay_cancel(exchange) || is_overdue(exchange);
}

static int send_request(const struct control *control, const struct control_request *request,
                        int stream)
{
    const struct channel channel = {.fd = control->socket};
    json_t *message = request_build(request->operation, request->arguments, request->secrets);
    int error = message ? message_send(&channel, message, REQUEST_BYTES_MAX, stream) : -ENOMEM;
    json_decref(message);
    for (size_t i = 0; i < CALL_SECRETS_MAX && !error; i++) {
        if (request->secrets[i])
            error =
                channel_write(&channel, request->secrets[i]->bytes, request->secrets[i]->length);
    }
    return error;
}

/* Takes events up to the message that ends the call, which it hands over. */
static int await_outcome(struct exchange *exchange, json_t **outcome)
{
    const struct channel channel = {exchange->control->socket, gives_up, exchange};
    for (;;) {
        char *text;
        size_t length;
        int error = frame_receive(&channel, REPLY_BYTES_MAX, &text, &length, NULL);
        json_t *message = error ? NULL : json_loadb(text, length, 0, NULL);
        free(text);
        if (!message)
            return error ? error : -EPROTO;
        if (json_object_get(message, "result") || json_object_get(message, "error")) {
            *outcome = message;
            return 0;
        }
        error = take_event(exchange, message);
        json_decref(message);
        if (error)
            return -ENOMEM;
        relay_cancel(exchange);
    }
}

static int call_server(struct exchange *exchange, int stream, json_t **result,
                       struct problem *problem)
{
    struct control *control = exchange->control;
    int error = send_request(control, exchange->request, stream);
    if (error == -EMSGSIZE)
        return problem_set(problem, error, "a request may be %s long at most",
                           format_size(REQUEST_BYTES_MAX).text);
    /* A server that has hung up may have said why. */
    json_t *outcome = NULL;
    if (!error || error == -ECONNRESET)
        error = await_outcome(exchange, &outcome);
    if (error) {
        disconnect(control);
        return problem_set(problem, error,
                           "lost the server of %s before it answered (%s); check whether this "
                           "took effect",
                           control->path, error_text(error));
    }
    *result = json_incref(json_object_get(outcome, "result"));
    if (!*result)
        error = failure_parse(json_object_get(outcome, "error"), problem);
    json_decref(outcome);
    return error;
}

static int report_silent(const struct control *control, struct problem *problem)
{
    return problem_set(problem, -ETIMEDOUT,
                       "the server of %s did not answer within %d s: it is frozen, or its host is "
                       "overloaded; see `ps` and the kernel's log",
                       control->path, GREETING_PATIENCE_MS / 1000);
}

static int connect_as_role(struct control *control, struct problem *problem)
{
    int fd = discovery_connect(control->path, problem);
    if (fd == -EAGAIN)
        return report_silent(control, problem);
    if (fd < 0)
        return fd;
    control->socket = fd;
    const struct control_request request = {.operation = "role",
                                            .arguments = json_pack("{s:s, s:o*}", "role",
                                                                   role_name(control->options.role),
                                                                   "claims", caller_own_claims())};
    struct exchange exchange = {.control = control,
                                .request = &request,
                                .deadline_ms = monotonic_ms() + GREETING_PATIENCE_MS};
    json_t *result = NULL;
    const int login = caller_open_login();
    int error = call_server(&exchange, login, &result, problem);
    if (login >= 0)
        close(login);
    json_decref(request.arguments);
    json_decref(result);
    if (error)
        disconnect(control);
    if (error == -EINTR && is_overdue(&exchange))
        return report_silent(control, problem);
    /* It was stopping, and nothing has been asked of it yet. */
    return error == -ECONNRESET ? -ENOTCONN : error;
}

/* Between calls a server says nothing, so anything to read means that it has gone. */
static void drop_dead_connection(struct control *control)
{
    struct pollfd server = {control->socket, POLLIN, 0};
    if (control->socket >= 0 && poll(&server, 1, 0) > 0)
        disconnect(control);
}

static int try_to_reach(struct control *control, unsigned needs, struct problem *problem)
{
    if (!control->local.opened) {
        int error = connect_as_role(control, problem);
        if (error != -ENOTCONN || control->options.served_only)
            return error;
        if (control_is_served(control->path))
            return -EWOULDBLOCK;
    }
    /* Even for an operation that needs a server: the lock may be with one that is starting. */
    int error = local_lock(&control->local, needs & NEEDS_SERVER ? 0 : needs, problem);
    if (error || !(needs & NEEDS_SERVER))
        return error ? error : local_open(&control->local, needs, problem);
    local_release(&control->local, NULL);
    return problem_set(problem, -ENOTCONN,
                       "%s is not being served; `redoubt serve` starts a server", control->path);
}

/* Ends with a connection to the server, or with the volume open here. */
static int reach_volume(struct control *control, const struct operation *operation,
                        struct problem *problem)
{
    /* The work is done by then, and its entry is not worth waiting out another reader for. */
    const bool in_passing = control->local.opened && strcmp(operation->name, "log.record") == 0;
    const uint64_t patience_ms = in_passing ? LOCK_NOTICE_MS : LOCK_PATIENCE_MS;
    drop_dead_connection(control);
    if (control->socket >= 0)
        return 0;
    uint64_t start = monotonic_ms();
    for (bool told = false;; sleep_ms(LOCK_RETRY_MS)) {
        int error = try_to_reach(control, operation->needs, problem);
        uint64_t waited = monotonic_ms() - start;
        if (error != -EWOULDBLOCK || waited > patience_ms || is_cancelled(control))
            return error;
        if (waited > LOCK_NOTICE_MS && !told) {
            tell(control, "waiting for another process to let go of the volume");
            told = true;
        }
    }
}

static bool exchange_cancelled(void *context)
{
    const struct exchange *exchange = context;
    return is_cancelled(exchange->control);
}

static int call_here(struct exchange *exchange, int stream, json_t **result,
                     struct problem *problem)
{
    const struct control_request *request = exchange->request;
    const struct call_listener listener = {exchange, take_event, exchange_cancelled};
    json_t *caller = caller_of_process();
    struct call call = {.opened = exchange->control->local.opened,
                        .role = exchange->control->options.role,
                        .caller = caller,
                        .arguments =
                            request->arguments ? json_incref(request->arguments) : json_object(),
                        .stream = stream,
                        .problem = problem};
    memcpy(call.secrets, request->secrets, sizeof call.secrets);
    int error = operation_run(request->operation, &call, &listener);
    json_decref(call.arguments);
    json_decref(caller);
    *result = call.result;
    return error;
}

static int perform(struct exchange *exchange, json_t **result, struct problem *problem)
{
    struct control *control = exchange->control;
    const struct operation *operation;
    int error =
        operation_permit(exchange->request->operation, control->options.role, &operation, problem);
    if (!error)
        error = reach_volume(control, operation, problem);
    if (error)
        return error;
    int stream = operation->needs & NEEDS_STREAM ? exchange->request->stream : -1;
    if (control->local.opened)
        return call_here(exchange, stream, result, problem);
    /* The server changes these for a while, and may die before it changes them back. */
    int flags = stream < 0 ? -1 : fcntl(stream, F_GETFL);
    error = call_server(exchange, stream, result, problem);
    if (flags >= 0)
        fcntl(stream, F_SETFL, flags);
    return error;
}

int control_send(struct control *control, const struct control_request *request, json_t **result,
                 struct problem *problem)
{
    if (control->proxy)
        return control->proxy(control->options.context, request, result, problem);
    struct problem unheard;
    struct exchange exchange = {.control = control, .request = request, .items = json_array()};
    json_t *answer = NULL;
    int error = perform(&exchange, &answer, problem ? problem : &unheard);
    if (exchange.progressed)
        control->options.progress(control->options.context, NULL, 0, 0);
    if (answer && json_array_size(exchange.items))
        json_object_set(answer, "items", exchange.items);
    json_decref(exchange.items);
    json_decref(request->arguments);
    if (result)
        *result = answer;
    else
        json_decref(answer);
    return error;
}

int control_call(struct control *control, const char *operation, json_t *arguments, json_t **result,
                 struct problem *problem)
{
    const struct control_request request = {
        .operation = operation, .arguments = arguments, .stream = -1};
    return control_send(control, &request, result, problem);
}
