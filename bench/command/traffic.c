/* SPDX-License-Identifier: BSD-3-Clause */
#include "bench/command/traffic.h"

#include "admin/cli/command.h"

#include <errno.h>
#include <inttypes.h>
#include <libnbd.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define POLL_MS 100
#define SILENCE_SECONDS_MAX 300
#define LAST_ANSWER_SECONDS 3

struct traffic_run {
    const struct traffic_source *source;
    const struct traffic *traffic;
    uint64_t places, seed;
    double deadline;
    atomic_uint_fast64_t next; /* the number of the next request, over all connections */
};

struct slot {
    struct worker *worker;
    uint8_t *buffer; /* for reads */
    uint64_t offset;
    double sent; /* 0 until it is first used */
    bool busy;
};

struct worker {
    struct traffic_run *run;
    struct nbd_handle *nbd;
    pthread_t thread;
    struct slot slots[DEPTH_MAX];
    unsigned in_flight;
    double last_heard;
    struct histogram latencies;
    int error;
    struct problem problem;
};

static int nbd_failure(struct problem *problem)
{
    return problem_set(problem, -EIO, "%s", nbd_get_error());
}

int traffic_connect(struct traffic_source *source, const char *uri, unsigned connections,
                    enum payload payload, struct problem *problem)
{
    *source = (struct traffic_source){.payload = payload};
    for (unsigned i = 0; i < connections; i++) {
        struct nbd_handle *nbd = source->handles[i] = nbd_create();
        /* Clearing each buffer before a read would be timed as the server's work. */
        if (!nbd || nbd_set_pread_initialize(nbd, false) != 0 || nbd_connect_uri(nbd, uri) != 0)
            return nbd_failure(problem);
    }
    int64_t size = nbd_get_size(source->handles[0]);
    source->size = (uint64_t)size;
    return size < 0 ? nbd_failure(problem) : 0;
}

void traffic_close(struct traffic_source *source)
{
    for (size_t i = 0; i < CONNECTIONS_MAX; i++) {
        struct nbd_handle *nbd = source->handles[i];
        if (nbd && nbd_aio_in_flight(nbd) == 0)
            nbd_aio_disconnect(nbd, 0);
        nbd_close(nbd);
        source->handles[i] = NULL;
    }
}

/* Each step is a bijection on the next power of two; repeating them finds a value in range. */
uint64_t shuffled_place(uint64_t index, uint64_t count, uint64_t seed)
{
    unsigned bits = 64 - (unsigned)__builtin_clzll(count);
    uint64_t mask = UINT64_MAX >> (64 - bits);
    do {
        for (int i = 0; i < 3; i++) {
            index = (index * 0x9e3779b97f4a7c15 + seed) & mask;
            index ^= index >> (bits / 2 + 1);
        }
    } while (index >= count);
    return index;
}

static int on_answer(void *context, int *error)
{
    struct slot *slot = context;
    struct worker *worker = slot->worker;
    worker->last_heard = monotonic_seconds();
    histogram_add(&worker->latencies, worker->last_heard - slot->sent);
    slot->busy = false;
    worker->in_flight--;
    if (*error && !worker->error)
        worker->error = problem_set(&worker->problem, -*error, "a request was answered with \"%s\"",
                                    error_text(-*error));
    return 1; /* retires the command */
}

/* False when the run has no more requests to give. */
static bool send_next(struct worker *worker, struct slot *slot)
{
    struct traffic_run *run = worker->run;
    const struct traffic *traffic = run->traffic;
    double now = monotonic_seconds();
    uint64_t number = run->next++;
    if ((number && now >= run->deadline) || (traffic->writes && number >= run->places) ||
        interrupted())
        return false;
    uint64_t place = number % run->places;
    if (traffic->random)
        place = shuffled_place(place, run->places, run->seed);
    slot->offset = place * traffic->request_bytes;
    slot->sent = now;
    slot->busy = true;
    worker->in_flight++;
    const nbd_completion_callback callback = {.callback = on_answer, .user_data = slot};
    int64_t cookie =
        traffic->writes
            ? nbd_aio_pwrite(worker->nbd, payload_at(run->source->payload, slot->offset),
                             traffic->request_bytes, slot->offset, callback, 0)
            : nbd_aio_pread(worker->nbd, slot->buffer, traffic->request_bytes, slot->offset,
                            callback, 0);
    if (cookie < 0 && !worker->error)
        worker->error = nbd_failure(&worker->problem);
    return !worker->error;
}

/* Also after Ctrl-C, as long as they come: a hang-up can abort the unencrypted nbdkit. */
static void await_answers(struct worker *worker)
{
    int events = nbd_poll(worker->nbd, POLL_MS);
    if (worker->error)
        return;
    if (interrupted() && monotonic_seconds() - worker->last_heard > LAST_ANSWER_SECONDS)
        worker->error = problem_set(&worker->problem, -EINTR, "interrupted");
    else if (events < 0)
        worker->error = nbd_failure(&worker->problem);
    else if (!events && monotonic_seconds() - worker->last_heard > SILENCE_SECONDS_MAX)
        worker->error = problem_set(&worker->problem, -ETIMEDOUT, "it stopped answering");
}

static void *work(void *context)
{
    struct worker *worker = context;
    bool more = true;
    worker->last_heard = monotonic_seconds();
    while (!worker->error && (more || worker->in_flight)) {
        for (unsigned i = 0; more && i < worker->run->traffic->depth; i++) {
            if (!worker->slots[i].busy)
                more = send_next(worker, &worker->slots[i]);
        }
        if (!worker->error && worker->in_flight)
            await_answers(worker);
    }
    return NULL;
}

static int run_workers(struct worker *workers, unsigned count, struct problem *problem)
{
    unsigned started = 1;
    while (started < count &&
           pthread_create(&workers[started].thread, NULL, work, &workers[started]) == 0)
        started++;
    work(&workers[0]);
    for (unsigned i = 1; i < started; i++)
        pthread_join(workers[i].thread, NULL);
    for (unsigned i = 0; i < count; i++) {
        if (workers[i].error)
            return problem_set(problem, workers[i].error, "%s", workers[i].problem.text);
    }
    return started < count ? problem_set(problem, -EAGAIN, "cannot start a thread") : 0;
}

static int check_reads(const struct worker *worker, struct problem *problem)
{
    const struct traffic_run *run = worker->run;
    for (const struct slot *slot = worker->slots; slot < worker->slots + DEPTH_MAX; slot++) {
        if (slot->buffer && slot->sent > 0 &&
            memcmp(slot->buffer, payload_at(run->source->payload, slot->offset),
                   run->traffic->request_bytes) != 0)
            return problem_set(problem, -EBADMSG,
                               "offset %" PRIu64 " does not hold what was written there",
                               slot->offset);
    }
    return 0;
}

static void prepare_workers(struct traffic_run *run, struct worker *workers, uint8_t *buffers)
{
    const struct traffic *traffic = run->traffic;
    for (size_t i = 0; i < traffic->connections; i++) {
        workers[i].run = run;
        workers[i].nbd = run->source->handles[i];
        for (size_t j = 0; j < traffic->depth; j++) {
            struct slot *slot = &workers[i].slots[j];
            slot->worker = &workers[i];
            if (traffic->writes)
                continue;
            /* Touched now, to keep page faults off the clock. */
            slot->buffer = buffers + (i * traffic->depth + j) * traffic->request_bytes;
            memset(slot->buffer, 0xff, traffic->request_bytes);
        }
    }
    payload_at(run->source->payload, 0); /* made on first use */
}

static int time_workers(struct traffic_run *run, struct worker *workers, double seconds,
                        struct traffic_result *result, struct problem *problem)
{
    const struct traffic *traffic = run->traffic;
    double start = monotonic_seconds();
    run->deadline = start + seconds;
    int error = run_workers(workers, traffic->connections, problem);
    if (!error && interrupted())
        error = problem_set(problem, -EINTR, "interrupted");
    /* Both servers let a flush on one connection cover the others. */
    if (!error && traffic->writes && !traffic->skips_flush && nbd_flush(workers->nbd, 0) != 0)
        error = nbd_failure(problem);
    *result = (struct traffic_result){.seconds = monotonic_seconds() - start};
    for (unsigned i = 0; !error && i < traffic->connections; i++) {
        result->bytes += workers[i].latencies.total * traffic->request_bytes;
        error = check_reads(&workers[i], problem);
    }
    return error;
}

int traffic_run(struct traffic_source *source, const struct traffic *traffic, double seconds,
                struct traffic_result *result, struct histogram *latencies, struct problem *problem)
{
    struct traffic_run run = {.source = source,
                              .traffic = traffic,
                              .places = source->size / traffic->request_bytes,
                              .seed = arc4random()};
    struct worker *workers = calloc(traffic->connections, sizeof *workers);
    uint8_t *buffers =
        malloc((size_t)traffic->connections * traffic->depth * traffic->request_bytes);
    int error = -ENOMEM;
    if (workers && buffers) {
        prepare_workers(&run, workers, buffers);
        error = time_workers(&run, workers, seconds, result, problem);
    } else {
        problem_set(problem, error, "out of memory");
    }
    for (unsigned i = 0; !error && latencies && i < traffic->connections; i++)
        histogram_merge(latencies, &workers[i].latencies);
    if (error) /* requests in flight still point at what is freed below */
        traffic_close(source);
    free(buffers);
    free(workers);
    return error;
}
