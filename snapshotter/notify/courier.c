/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/notify/courier.h"

#include "common/bytes.h"
#include "common/files.h"
#include "common/heap_text.h"
#include "common/members.h"
#include "common/units.h"
#include "snapshotter/notify/outbox.h"
#include "volume/describe.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>

#define BUSY_POLL_MS 20
#define IDLE_POLL_MS 1000
#define RETRY_MS_MIN ((uint64_t)2000)
#define RETRY_MS_MAX (10 * MINUTE_MS)
#define TIME_AT_EXIT_MS 2000

struct route_state {
    struct letter *letter; /* under way, or NULL */
    struct delivery delivery;
    uint64_t failing_since_ms; /* 0 while it works */
    struct problem error;
    struct problem test_error; /* empty if the latest test arrived */
};

struct courier {
    const struct policy *policy;
    const char *volume_name, *outbox_path;
    pthread_t thread;

    pthread_mutex_t lock;
    pthread_cond_t news;
    uint64_t stop_by_ms; /* 0 until it is told to */
    struct outbox outbox;
    struct route_state states[ROUTES_MAX];
    bool unstored;

    pthread_mutex_t store_lock; /* taken first; the other is never held while the disk is awaited */
    int store_error;
};

static void complain(const struct courier *courier, const char *what, const char *why)
{
    fprintf(stderr, "redoubt: %s: %s: %s\n", courier->volume_name, what, why);
}

static int write_outbox(const char *path, const char *text)
{
    struct draft draft;
    const int error = text ? draft_open(&draft, path, 0600) : -ENOMEM;

    if (error)
        return error;
    fputs(text, draft.out);
    return draft_commit(&draft, DRAFT_DURABLE);
}

/* Call it without the lock. If it fails, as on a full disk, the next call tries again. */
static void store(struct courier *courier)
{
    if (!courier->outbox_path)
        return;
    pthread_mutex_lock(&courier->store_lock);
    pthread_mutex_lock(&courier->lock);
    const bool is_due = courier->unstored || courier->store_error;
    AUTO_FREE char *text = is_due ? outbox_text(&courier->outbox) : NULL;

    courier->unstored = false;
    pthread_mutex_unlock(&courier->lock);

    const int error = is_due ? write_outbox(courier->outbox_path, text) : 0;

    if (error && error != courier->store_error) {
        AUTO_FREE char *what = text_format("cannot store the outbox %s", courier->outbox_path);

        complain(courier, what, error_text(error));
    }
    courier->store_error = error;
    pthread_mutex_unlock(&courier->store_lock);
}

static void note_failure(struct courier *courier, unsigned route, const struct problem *problem)
{
    struct route_state *state = &courier->states[route];
    AUTO_FREE char *what = text_format("%s failed", courier->outbox.routes[route].name);

    if (!state->failing_since_ms || strcmp(state->error.text, problem->text) != 0)
        complain(courier, what, problem->text);
    if (!state->failing_since_ms)
        state->failing_since_ms = monotonic_ms();
    state->error = *problem;
}

/* A route works again once all that it has failed has arrived, so that is tried at once. */
static void note_success(struct courier *courier, unsigned route)
{
    bool has_failed_some = false;

    for (unsigned i = 0; i < courier->outbox.letters->len; i++) {
        struct letter *letter = courier->outbox.letters->pdata[i];

        has_failed_some |= letter->routes >> route & 1 && letter->failures[route];
        letter->due_ms[route] = 0;
    }
    if (!has_failed_some)
        courier->states[route].failing_since_ms = 0;
}

static bool is_test(const struct letter *letter)
{
    return strcmp(member_text(letter->event, "event"), "test") == 0;
}

static void end_attempt(struct courier *courier, unsigned route, int error,
                        const struct problem *problem)
{
    struct letter *letter = courier->states[route].letter;
    const bool is_lasting =
        !letter->once && LASTING_KINDS >> courier->outbox.routes[route].kind & 1;

    courier->states[route].letter = NULL;
    letter->busy &= ~(1U << route);
    if (is_test(letter))
        courier->states[route].test_error = error ? *problem : (struct problem){""};
    if (error && is_lasting) {
        const uint64_t pause_ms = RETRY_MS_MIN << min_u64(letter->failures[route]++, 16);

        letter->due_ms[route] = monotonic_ms() + min_u64(pause_ms, RETRY_MS_MAX);
    } else {
        outbox_settle(&courier->outbox, letter, route);
    }
    if (error)
        note_failure(courier, route, problem);
    else
        note_success(courier, route);
    courier->unstored |= !error && is_lasting;
}

/* Returns whether it has something under way. */
static bool tend_route(struct courier *courier, unsigned route)
{
    struct route_state *state = &courier->states[route];
    struct problem problem;
    int error;

    if (state->letter && (error = delivery_poll(&state->delivery, &problem)) != -EINPROGRESS)
        end_attempt(courier, route, error, &problem);
    while (!state->letter &&
           (state->letter = outbox_next(&courier->outbox, route, monotonic_ms()))) {
        state->letter->busy |= 1U << route;
        error = delivery_start(&state->delivery, courier->policy, &courier->outbox.routes[route],
                               state->letter->event, &problem);
        if (error)
            end_attempt(courier, route, error, &problem);
    }
    return state->letter;
}

/* Returns false once it is time to stop. */
static bool tend_routes(struct courier *courier)
{
    bool busy = false;

    for (unsigned route = 0; route < courier->outbox.route_count; route++)
        busy |= tend_route(courier, route);
    if (courier->stop_by_ms && (!busy || monotonic_ms() >= courier->stop_by_ms))
        return false;

    const struct timespec until = timespec_of_ms(
        monotonic_ms() +
        (busy || (courier->unstored && courier->outbox_path) ? BUSY_POLL_MS : IDLE_POLL_MS));

    pthread_cond_clockwait(&courier->news, &courier->lock, CLOCK_MONOTONIC, &until);
    return true;
}

static void *run_errands(void *context)
{
    struct courier *courier = context;

    for (bool more = true; more; store(courier)) {
        pthread_mutex_lock(&courier->lock);
        more = tend_routes(courier);
        pthread_mutex_unlock(&courier->lock);
    }
    return NULL;
}

struct courier *courier_start(const struct policy *policy, const char *volume_name,
                              const char *outbox_path)
{
    struct courier *courier = g_new(struct courier, 1);
    struct problem problem;

    *courier = (struct courier){.policy = policy,
                                .volume_name = volume_name,
                                .outbox_path = outbox_path,
                                .lock = PTHREAD_MUTEX_INITIALIZER,
                                .store_lock = PTHREAD_MUTEX_INITIALIZER,
                                .news = PTHREAD_COND_INITIALIZER};
    courier->outbox.route_count = routes_of(policy, courier->outbox.routes);
    if (outbox_load(&courier->outbox, outbox_path, &problem) != 0)
        complain(courier, "events that waited are only in the history now", problem.text);
    if (pthread_create(&courier->thread, NULL, run_errands, courier) == 0)
        return courier;
    outbox_free(&courier->outbox);
    g_free(courier);
    return NULL;
}

void courier_stop(struct courier *courier)
{
    if (!courier)
        return;
    pthread_mutex_lock(&courier->lock);
    courier->stop_by_ms = monotonic_ms() + TIME_AT_EXIT_MS;
    pthread_cond_signal(&courier->news);
    pthread_mutex_unlock(&courier->lock);
    pthread_join(courier->thread, NULL);
    for (unsigned route = 0; route < courier->outbox.route_count; route++)
        if (courier->states[route].letter)
            delivery_abandon(&courier->states[route].delivery);
    outbox_free(&courier->outbox);
    g_free(courier);
}

static bool heartbeat_is_under_way(const struct courier *courier)
{
    for (unsigned route = 0; route < courier->outbox.route_count; route++)
        if (courier->outbox.routes[route].kind == ROUTE_HEARTBEAT && courier->states[route].letter)
            return true;
    return false;
}

void courier_send(struct courier *courier, enum errand errand, json_t *event)
{
    static const unsigned kinds[] = {[ERRAND_EVENT] = ~(1U << ROUTE_HEARTBEAT),
                                     [ERRAND_HEARTBEAT] = 1U << ROUTE_HEARTBEAT,
                                     [ERRAND_TEST] = ~0U};
    const unsigned routes = outbox_routes_of_kinds(&courier->outbox, kinds[errand]);

    pthread_mutex_lock(&courier->lock);
    if ((errand != ERRAND_HEARTBEAT || !heartbeat_is_under_way(courier)) &&
        outbox_add(&courier->outbox, event, routes, errand != ERRAND_EVENT))
        complain(courier, "the outbox is full", "an old event is only in the history now");
    courier->unstored |= errand == ERRAND_EVENT;
    pthread_cond_signal(&courier->news);
    pthread_mutex_unlock(&courier->lock);
    if (errand == ERRAND_EVENT)
        store(courier);
}

static json_t *describe_route(const struct courier *courier, unsigned route)
{
    const struct route_state *state = &courier->states[route];
    const uint64_t since_ms = state->failing_since_ms;
    int waiting = 0;
    bool testing = false;

    for (unsigned i = 0; i < courier->outbox.letters->len; i++) {
        const struct letter *letter = courier->outbox.letters->pdata[i];

        if (!(letter->routes >> route & 1))
            continue;
        waiting += !letter->once;
        testing |= is_test(letter);
    }
    return json_pack("{s:s, s:i, s:o, s:I, s:b, s:o}", "name", courier->outbox.routes[route].name,
                     "waiting", waiting, "error",
                     since_ms ? describe_text(state->error.text) : json_null(), "failing_ms",
                     (json_int_t)(since_ms ? monotonic_ms() - since_ms : 0), "testing", testing,
                     "test_error", describe_optional(state->test_error.text));
}

json_t *courier_report(struct courier *courier)
{
    json_t *routes = json_array();

    pthread_mutex_lock(&courier->lock);
    for (unsigned route = 0; route < courier->outbox.route_count; route++)
        json_array_append_new(routes, describe_route(courier, route));
    pthread_mutex_unlock(&courier->lock);
    return routes;
}

uint64_t courier_recall(struct courier *courier, const char *key)
{
    pthread_mutex_lock(&courier->lock);
    const uint64_t value = member_number(courier->outbox.memory, key);

    pthread_mutex_unlock(&courier->lock);
    return value;
}

void courier_remember(struct courier *courier, const char *key, uint64_t value)
{
    pthread_mutex_lock(&courier->lock);
    json_object_set_new(courier->outbox.memory, key, json_integer((json_int_t)value));
    courier->unstored = true;
    pthread_mutex_unlock(&courier->lock);
}
