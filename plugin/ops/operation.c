/* SPDX-License-Identifier: BSD-3-Clause */
#include "ops/dispatch.h"

#include "common/units.h"
#include "volume/describe.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#define PROGRESS_INTERVAL_MS 100
#define CANCEL_INTERVAL_MS 50

struct call_sink {
    const struct call_listener *listener;
    pthread_mutex_t lock; /* around the listener */
    atomic_bool cancelled;
    _Atomic uint64_t next_progress_ms, next_question_ms;
};

const struct operation *operation_at(size_t index)
{
    static const struct operation *const tables[] = {
        log_operations,      volume_operations,       alarm_operations,
        diff_operations,     encoding_operations,     failover_operations,
        history_operations,  key_operations,          repair_operations,
        replica_operations,  replica_key_operations,  retention_operations,
        scrub_operations,    stream_operations,       watch_operations,
        check_in_operations, destination_operations,  terms_operations,
        excerpt_operations,  restore_test_operations, NULL,
    };
    for (const struct operation *const *table = tables; *table; table++) {
        for (const struct operation *operation = *table; operation->name; operation++) {
            if (index-- == 0)
                return operation;
        }
    }
    return NULL;
}

const struct operation *operation_find(const char *name)
{
    const struct operation *operation;
    for (size_t i = 0; (operation = operation_at(i)); i++) {
        if (strcmp(operation->name, name) == 0)
            break;
    }
    return operation;
}

int operation_permit(const char *name, enum role role, const struct operation **operation,
                     struct problem *problem)
{
    *operation = operation_find(name);
    if (!*operation)
        return problem_set(problem, -ENOSYS,
                           "there is no operation \"%.64s\"; if Redoubt was upgraded, restart the "
                           "server",
                           name);
    if (role != ROLE_ADMIN && !(role & (*operation)->roles))
        return problem_set(problem, -EACCES, "the %s role may not call %s", role_name(role), name);
    return 0;
}

static int check_needs(const struct operation *operation, const struct call *call)
{
    const char *name = open_volume_name(call->opened);
    if (operation->needs & NEEDS_SERVER && !open_volume_is_server(call->opened))
        return problem_set(call->problem, -ENOTCONN, "%s is not being served", name);
    if (operation->needs & NEEDS_STREAM && call->stream < 0)
        return problem_set(call->problem, -EINVAL, "%s needs a stream", operation->name);
    if (!(operation->needs & (NEEDS_KEY | NEEDS_WRITE)) || open_volume_has_key(call->opened))
        return 0;
    if (!(operation->needs & NEEDS_KEY)) {
        struct volume_status status = {0};
        if (call->volume)
            volume_status(call->volume, &status);
        if (!call->volume || status.replica)
            return 0;
    }
    return problem_set(call->problem, -ENOKEY,
                       "the key of %s is not loaded; `redoubt key load` gives it to the server",
                       name);
}

/* A blocking write to a full pipe could not be cancelled. */
static int run_with_stream(const struct operation *operation, struct call *call)
{
    int flags = call->stream < 0 ? -1 : fcntl(call->stream, F_GETFL);
    if (flags >= 0)
        fcntl(call->stream, F_SETFL, flags | O_NONBLOCK);
    int error = operation->run(call);
    if (flags >= 0)
        fcntl(call->stream, F_SETFL, flags);
    return error;
}

static int run_entered(const struct operation *operation, struct call *call)
{
    bool enter = !(operation->needs & NEEDS_NO_VOLUME);
    call->volume = enter ? open_volume_enter(call->opened) : NULL;
    if (enter && !call->volume)
        return problem_set(call->problem, -ESHUTDOWN,
                           "%s is closed: its server is stopping, or its log says why",
                           open_volume_name(call->opened));
    int error = check_needs(operation, call);
    if (!error)
        error = run_with_stream(operation, call);
    if (error == -EINTR && open_volume_closing(call->opened))
        problem_set(call->problem, error,
                    "interrupted, since the server is stopping or its key is being loaded or "
                    "unloaded; run this again afterwards");
    if (enter)
        open_volume_leave(call->opened);
    return error;
}

int operation_run(const char *name, struct call *call, const struct call_listener *listener)
{
    const struct operation *operation;
    call->result = NULL;
    int error = operation_permit(name, call->role, &operation, call->problem);
    if (error)
        return error;
    if (!(operation->needs & NEEDS_STREAM))
        call->stream = -1;

    struct call_sink sink = {.listener = listener, .lock = PTHREAD_MUTEX_INITIALIZER};
    call->sink = &sink;
    call->problem->text[0] = '\0';
    call->result = json_object();
    error = call->result ? run_entered(operation, call) : -ENOMEM;
    call->sink = NULL;
    if (!error)
        return 0;
    if (!call->problem->text[0])
        problem_set(call->problem, error, "%s %s%s", name,
                    error == -EINTR ? "was interrupted" : "failed: ",
                    error == -EINTR ? "" : error_text(error));
    json_decref(call->result);
    call->result = NULL;
    return error;
}

int call_unpack(struct call *call, const char *format, ...)
{
    const char *key;
    json_t *value;
    json_object_foreach(call->arguments, key, value)
    {
        if (json_integer_value(value) < 0)
            return problem_set(call->problem, -EINVAL, "bad arguments: %.64s is negative", key);
    }
    json_error_t fault;
    va_list arguments;
    va_start(arguments, format);
    int failed = json_vunpack_ex(call->arguments, &fault, JSON_STRICT, format, arguments);
    va_end(arguments);
    return failed ? problem_set(call->problem, -EINVAL, "bad arguments: %s", fault.text) : 0;
}

int call_reply(struct call *call, const char *format, ...)
{
    json_error_t fault;
    va_list arguments;
    va_start(arguments, format);
    json_t *members = json_vpack_ex(&fault, 0, format, arguments);
    va_end(arguments);
    if (json_object_update_new(call->result, members) != 0)
        return problem_set(call->problem, -ENOMEM, "cannot build the reply: %s", fault.text);
    return 0;
}

static int send_event(struct call *call, const char *kind, json_t *content)
{
    struct call_sink *sink = call->sink;
    json_t *event = json_pack("{s:o}", kind, content);
    if (!event)
        return -ENOMEM;
    pthread_mutex_lock(&sink->lock);
    if (sink->listener->event && sink->listener->event(sink->listener->context, event) != 0)
        sink->cancelled = true;
    pthread_mutex_unlock(&sink->lock);
    json_decref(event);
    return 0;
}

int call_emit(struct call *call, json_t *item)
{
    int error = send_event(call, "item", item);
    return !error && call_cancelled(call) ? -EINTR : error;
}

void call_notice(struct call *call, const char *format, ...)
{
    struct problem line;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(line.text, sizeof line.text, format, arguments);
    va_end(arguments);
    send_event(call, "notice", describe_text(line.text));
}

/* True at most once per interval. */
static bool is_due(_Atomic uint64_t *next_ms, uint64_t interval_ms)
{
    uint64_t now = monotonic_ms(), due = *next_ms;
    return now >= due && atomic_compare_exchange_strong(next_ms, &due, now + interval_ms);
}

bool call_cancelled(struct call *call)
{
    struct call_sink *sink = call->sink;
    if (sink->listener->cancelled && is_due(&sink->next_question_ms, CANCEL_INTERVAL_MS)) {
        pthread_mutex_lock(&sink->lock);
        if (sink->listener->cancelled(sink->listener->context))
            sink->cancelled = true;
        pthread_mutex_unlock(&sink->lock);
    }
    if (open_volume_closing(call->opened))
        sink->cancelled = true;
    return sink->cancelled;
}

bool call_progress(struct call *call, const char *stage, uint64_t done, uint64_t total)
{
    if (is_due(&call->sink->next_progress_ms, PROGRESS_INTERVAL_MS))
        send_event(call, "progress",
                   json_pack("{s:s, s:I, s:I}", "stage", stage, "done", (json_int_t)done, "total",
                             (json_int_t)total));
    return !call_cancelled(call);
}

/* After a read or write that failed: 0 to try again. */
static int await_stream(struct call *call, short events)
{
    if (errno != EAGAIN && errno != EINTR)
        return -errno;
    struct pollfd stream = {call->stream, events, 0};
    poll(&stream, 1, CANCEL_INTERVAL_MS);
    return 0;
}

ssize_t call_read(struct call *call, void *buffer, size_t length)
{
    size_t done = 0;
    while (done < length) {
        if (call_cancelled(call))
            return -EINTR;
        ssize_t got = read(call->stream, (char *)buffer + done, length - done);
        if (got == 0)
            break;
        int error = got < 0 ? await_stream(call, POLLIN) : 0;
        if (error)
            return error;
        done += got > 0 ? (size_t)got : 0;
    }
    return (ssize_t)done;
}

int call_write(struct call *call, const void *buffer, size_t length)
{
    for (size_t done = 0; done < length;) {
        if (call_cancelled(call))
            return -EINTR;
        ssize_t put = write(call->stream, (const char *)buffer + done, length - done);
        int error = put < 0 ? await_stream(call, POLLOUT) : 0;
        if (error)
            return error;
        done += put > 0 ? (size_t)put : 0;
    }
    return 0;
}
