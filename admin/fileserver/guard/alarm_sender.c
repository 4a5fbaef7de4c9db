/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/guard/alarm_sender.h"

#include "admin/cli/command.h"
#include "common/units.h"
#include "volume/describe.h"

#include <pthread.h>
#include <stdlib.h>

#define RETRY_MS 2000
#define REASONS_WAITING_MAX 8

struct messenger {
    const struct peer_options *storage;
    pthread_t thread;
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    json_t *waiting;
    bool stopping;
};

int call_storage(const struct peer_options *storage, const char *operation, json_t *arguments,
                 json_t **result, struct problem *problem)
{
    struct problem ignored;
    struct peer *peer;
    int error = peer_open(storage, &peer, problem);

    if (error) {
        json_decref(arguments);
        return error;
    }
    error = peer_call(peer, operation, arguments, result, problem);
    peer_close(peer, &ignored);
    return error;
}

static bool wait_until(struct messenger *messenger, uint64_t deadline_ms)
{
    struct timespec deadline = {(time_t)(deadline_ms / 1000), (long)(deadline_ms % 1000) * 1000000};

    return pthread_cond_clockwait(&messenger->changed, &messenger->mutex, CLOCK_MONOTONIC,
                                  &deadline) == 0;
}

static void *deliver(void *context)
{
    struct messenger *messenger = context;
    struct problem problem;
    int last_error = 0;

    pthread_mutex_lock(&messenger->mutex);
    while (!messenger->stopping) {
        if (json_array_size(messenger->waiting) == 0) {
            wait_until(messenger, monotonic_ms() + RETRY_MS);
            continue;
        }

        json_t *arguments =
            json_pack("{s:s}", "reason", json_string_value(json_array_get(messenger->waiting, 0)));

        pthread_mutex_unlock(&messenger->mutex);

        int error = call_storage(messenger->storage, "alarm.raise", arguments, NULL, &problem);

        if (!error)
            notice("the alarm is raised");
        else if (error != last_error)
            notice("cannot raise the alarm, and will keep trying: %s", problem.text);
        last_error = error;
        pthread_mutex_lock(&messenger->mutex);
        if (error) {
            wait_until(messenger, monotonic_ms() + RETRY_MS);
        } else {
            json_array_remove(messenger->waiting, 0);
            pthread_cond_broadcast(&messenger->changed);
        }
    }
    pthread_mutex_unlock(&messenger->mutex);
    return NULL;
}

struct messenger *messenger_start(const struct peer_options *storage)
{
    struct messenger *messenger = malloc(sizeof(*messenger));

    if (!messenger)
        return NULL;
    *messenger = (struct messenger){.storage = storage,
                                    .mutex = PTHREAD_MUTEX_INITIALIZER,
                                    .changed = PTHREAD_COND_INITIALIZER,
                                    .waiting = json_array()};
    if (messenger->waiting && pthread_create(&messenger->thread, NULL, deliver, messenger) == 0)
        return messenger;
    json_decref(messenger->waiting);
    free(messenger);
    return NULL;
}

void messenger_send(struct messenger *messenger, const char *reason, uint64_t patience_ms)
{
    uint64_t deadline_ms = monotonic_ms() + patience_ms;

    pthread_mutex_lock(&messenger->mutex);
    if (json_array_size(messenger->waiting) < REASONS_WAITING_MAX)
        json_array_append_new(messenger->waiting, describe_text(reason));
    pthread_cond_broadcast(&messenger->changed);
    while (json_array_size(messenger->waiting) > 0 && wait_until(messenger, deadline_ms))
        continue;
    pthread_mutex_unlock(&messenger->mutex);
}

void messenger_stop(struct messenger *messenger)
{
    pthread_mutex_lock(&messenger->mutex);
    messenger->stopping = true;
    pthread_cond_broadcast(&messenger->changed);
    pthread_mutex_unlock(&messenger->mutex);
    pthread_join(messenger->thread, NULL);
    if (json_array_size(messenger->waiting) > 0)
        notice("an alarm never reached the storage host; run `redoubt alarm raise` there");
    json_decref(messenger->waiting);
    free(messenger);
}
