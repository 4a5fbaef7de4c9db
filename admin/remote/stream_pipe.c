/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/remote/stream_pipe.h"

#include "admin/remote/frames.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

struct running_end {
    struct transfer_end *end;
    int pipe;
    struct problem problem;
};

int open_stream_pipe(int ends[2], struct problem *problem)
{
    if (pipe2(ends, O_CLOEXEC) != 0)
        return problem_set(problem, -errno, "cannot make a pipe: %s", error_text(-errno));
    widen_pipe(ends[0]);
    return 0;
}

static void *run_end(void *context)
{
    struct running_end *running = context;
    struct transfer_end *end = running->end;
    const struct control_request request = {end->operation, end->arguments,
                                            .stream = running->pipe};
    end->error = end->peer ? peer_send(end->peer, &request, &end->result, &running->problem)
                           : control_send(end->control, &request, &end->result, &running->problem);
    if (end->error && !end->peer)
        json_decref(end->result);
    close(running->pipe);
    return NULL;
}

int stream_pipe_run(struct transfer_end *from, struct transfer_end *to, struct problem *problem)
{
    int ends[2] = {-1, -1};
    int error = open_stream_pipe(ends, problem);
    struct running_end writer = {from, ends[1], {""}}, reader = {to, ends[0], {""}};
    pthread_t thread;
    if (!error && (error = -pthread_create(&thread, NULL, run_end, &reader))) {
        problem_set(problem, error, "cannot start a thread: %s", error_text(error));
        close(ends[0]);
        close(ends[1]);
    }
    if (error) {
        json_decref(from->arguments);
        json_decref(to->arguments);
        return error;
    }
    run_end(&writer);
    pthread_join(thread, NULL);
    if (!from->error && !to->error)
        return 0;

    if (!from->error)
        json_decref(from->result);
    if (!to->error)
        json_decref(to->result);
    bool reader_first = !from->error || (to->error && from->error == -EPIPE);
    const struct running_end *cause = reader_first ? &reader : &writer;
    return problem_set(problem, cause->end->error, "%s",
                       cause->end->error == -EINTR ? "interrupted" : cause->problem.text);
}
