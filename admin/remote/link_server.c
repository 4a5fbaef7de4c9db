/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/remote/link_server.h"

#include "admin/remote/frames.h"
#include "admin/remote/stream_pipe.h"
#include "common/units.h"
#include "ops/replication.h"
#include "volume/describe.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* An idle caller must not keep the admin from the volume. */
#define REST_AFTER_MS 1000U
#define PROGRESS_MS 250U
#define GLANCE_MS 50U

struct answerer {
    const struct link_server_options *options;
    struct frames frames;
    struct role_filter *filter;
    uint32_t tag;
    uint64_t progress_ms;
    atomic_bool abandoned;  /* the caller has gone, or has moved on to `next` */
    struct frame_head next; /* a request that arrived during a stream; type 0 for none */
    bool finished;
};

static void send_event(struct answerer *answerer, json_t *event)
{
    if (answerer->abandoned)
        json_decref(event);
    else if (event && frames_write(&answerer->frames, MESSAGE_EVENT, answerer->tag, event) != 0)
        answerer->abandoned = true;
}

static void on_item(void *context, json_t *item)
{
    send_event(context, json_pack("{s:O}", "item", item));
}

static void on_notice(void *context, const char *text)
{
    send_event(context, json_pack("{s:o}", "notice", describe_text(text)));
}

static void on_progress(void *context, const char *stage, uint64_t done, uint64_t total)
{
    struct answerer *answerer = context;
    if (!stage || monotonic_ms() < answerer->progress_ms)
        return;
    answerer->progress_ms = monotonic_ms() + PROGRESS_MS;
    send_event(answerer, json_pack("{s:[o, I, I]}", "progress", describe_text(stage),
                                   (json_int_t)done, (json_int_t)total));
}

static bool is_interrupted(void *context)
{
    const struct answerer *answerer = context;
    return answerer->options->interrupted && answerer->options->interrupted();
}

static bool is_cancelled(void *context)
{
    struct answerer *answerer = context;
    return answerer->abandoned || is_interrupted(answerer);
}

/* Each of the next three returns the link's error, or -ECANCELED when a new request has come. */
static int glance(struct answerer *answerer, uint64_t wait_ms, struct frame_head *message)
{
    int error = frames_next(&answerer->frames, wait_ms, message);
    if (error || message->type != MESSAGE_REQUEST)
        return error;
    answerer->next = *message;
    return -ECANCELED;
}

static int pump_in(struct answerer *answerer, int pipe)
{
    uint64_t heard_ms = monotonic_ms();
    for (;;) {
        struct frame_head message;
        int error = glance(answerer, GLANCE_MS, &message);
        if (error == -EAGAIN) {
            struct pollfd reader = {.fd = pipe};
            if (poll(&reader, 1, 0) > 0) /* the operation has failed, and its reply is due */
                return 0;
            error = monotonic_ms() - heard_ms > answerer->frames.timeout_ms ? -ETIMEDOUT : 0;
        } else if (!error && message.tag == answerer->tag) {
            if (message.type != MESSAGE_DATA)
                return 0;
            error = frames_read_data(&answerer->frames, &message, pipe);
            heard_ms = monotonic_ms();
        }
        if (error)
            return error == -EPIPE ? 0 : error;
    }
}

static int pump_out(struct answerer *answerer, int pipe)
{
    for (;;) {
        struct frame_head message;
        int error = glance(answerer, 0, &message);
        if (error && error != -EAGAIN)
            return error;
        int more = frames_write_data(&answerer->frames, answerer->tag, pipe);
        if (more <= 0)
            return more;
    }
}

struct link_job {
    struct role_filter *filter;
    struct control_request request;
    json_t *result;
    struct problem *problem;
    int error;
};

static void *run_job(void *context)
{
    struct link_job *job = context;
    job->error = role_filter_send(job->filter, &job->request, &job->result, job->problem);
    close(job->request.stream);
    return NULL;
}

/* Syncing and pruning can take long after the last byte, so the caller is kept reassured. */
static void join_job(struct answerer *answerer, pthread_t thread)
{
    for (;;) {
        struct timespec until;
        clock_gettime(CLOCK_REALTIME, &until);
        until.tv_sec += KEEPALIVE_MS / 1000;
        if (pthread_timedjoin_np(thread, NULL, &until) != ETIMEDOUT)
            return;
        send_event(answerer, json_object());
    }
}

/* From its success until the join, `job` is the thread's. `ours` gets the pipe's other end. */
static int start_job(struct link_job *job, bool inward, pthread_t *thread, int *ours)
{
    int ends[2];
    int error = open_stream_pipe(ends, job->problem);
    if (error)
        return error;
    *ours = ends[inward];
    job->request.stream = ends[!inward];
    error = -pthread_create(thread, NULL, run_job, job);
    if (!error)
        return 0;
    close(ends[0]);
    close(ends[1]);
    return problem_set(job->problem, error, "cannot start a thread: %s", error_text(error));
}

static void run_with_stream(struct answerer *answerer, struct link_job *job, bool inward)
{
    int ours = -1;
    pthread_t thread;
    int error = start_job(job, inward, &thread, &ours);
    if (error) {
        json_decref(job->request.arguments);
        job->error = error;
        return;
    }

    (void)fcntl(ours, F_SETFL, O_NONBLOCK);
    error = inward ? pump_in(answerer, ours) : pump_out(answerer, ours);
    /* What has arrived is still stored: the operation ends by itself, at the end of the pipe. */
    if (error && !inward)
        answerer->abandoned = true;
    close(ours);
    join_job(answerer, thread);
    if (error == -ETIMEDOUT && !answerer->options->stay)
        answerer->finished = true;
}

static int run_hello(const struct answerer *answerer, struct link_job *job)
{
    json_int_t version = json_integer_value(json_object_get(job->request.arguments, "version"));
    if (version < LINK_VERSION)
        return problem_set(job->problem, -EPROTONOSUPPORT, "the caller names no known protocol");
    job->result = json_pack("{s:i, s:s}", "version", LINK_VERSION, "role",
                            role_name(answerer->options->role));
    return 0;
}

static void run_request(struct answerer *answerer, struct link_job *job)
{
    const char *operation = job->request.operation;
    if (strcmp(operation, "hello") == 0) {
        job->error = run_hello(answerer, job);
    } else if (strcmp(operation, "goodbye") == 0) {
        job->error = role_filter_rest(answerer->filter, job->problem);
        answerer->finished = !answerer->options->stay;
    } else {
        const struct operation *known = operation_find(operation);
        json_incref(job->request.arguments);
        if (known && known->needs & NEEDS_STREAM)
            run_with_stream(answerer, job, !operation_sends(operation));
        else
            job->error =
                role_filter_send(answerer->filter, &job->request, &job->result, job->problem);
    }
}

static int answer_request(struct answerer *answerer, const struct frame_head *message)
{
    answerer->tag = message->tag;
    answerer->abandoned = false;
    struct problem problem = {""};
    struct link_job job = {
        .filter = answerer->filter,
        .request = {.stream = -1, .item = on_item, .context = answerer},
        .problem = &problem,
    };
    json_t *request;
    int error = frames_read_json(&answerer->frames, message, &request);
    if (error && error != -EPROTO)
        return error;
    if (json_unpack(request, "{s:s, s:o}", "operation", &job.request.operation, "arguments",
                    &job.request.arguments) != 0 ||
        !json_is_object(job.request.arguments))
        job.error = problem_set(&problem, -EPROTO, "the request arrived garbled: try again");
    else
        run_request(answerer, &job);
    json_decref(request);

    json_t *reply = job.error ? json_pack("{s:s?, s:o}", "error", strerrorname_np(-job.error),
                                          "problem", describe_text(problem.text))
                              : json_pack("{s:O*}", "result", job.result);
    json_decref(job.result);
    return frames_write(&answerer->frames, MESSAGE_REPLY, answerer->tag, reply);
}

static int next_request(struct answerer *answerer, struct frame_head *message)
{
    uint64_t rest_ms = monotonic_ms() + REST_AFTER_MS;
    *message = answerer->next;
    answerer->next.type = 0;
    while (message->type != MESSAGE_REQUEST) {
        int error = frames_next(&answerer->frames, REST_AFTER_MS / 2, message);
        if (error && error != -EAGAIN)
            return error;
        if (message->type != MESSAGE_REQUEST && monotonic_ms() >= rest_ms)
            (void)role_filter_rest(answerer->filter, NULL);
    }
    return 0;
}

int link_serve(const struct link_server_options *options, struct problem *problem)
{
    struct answerer answerer = {.options = options};
    answerer.frames = (struct frames){.input = options->input,
                                      .output = options->output,
                                      .timeout_ms = options->timeout_ms,
                                      .cancelled = is_interrupted,
                                      .context = &answerer};
    const struct control_options control = {
        .role = options->role,
        .served_only = options->role == ROLE_FILESERVER,
        .context = &answerer,
        .notice = on_notice,
        .progress = on_progress,
        .cancelled = is_cancelled,
    };
    answerer.filter = role_filter_new(options->path, &control, &options->terms);
    if (!answerer.filter)
        return problem_set(problem, -ENOMEM, "out of memory");
    frames_init(&answerer.frames);

    int error = 0;
    while (!answerer.finished && (!error || (error == -ETIMEDOUT && options->stay))) {
        struct frame_head message;
        error = next_request(&answerer, &message) ?: answer_request(&answerer, &message);
    }
    answerer.abandoned = true;
    int closing = role_filter_rest(answerer.filter, problem);
    role_filter_free(answerer.filter);
    if (error && error != -ECONNRESET && error != -EINTR)
        return problem_set(problem, error, "the link failed: %s", error_text(error));
    return closing;
}
