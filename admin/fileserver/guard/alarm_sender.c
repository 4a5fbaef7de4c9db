/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/guard/alarm_sender.h"

#include "admin/cli/command.h"
#include "common/units.h"
#include "volume/describe.h"

#include <pthread.h>
#include <stdlib.h>

#define RETRY_MS 2000
#define REASONS_WAITING_MAX 8

struct alarm_sender {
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

static bool wait_until(struct alarm_sender *sender, uint64_t deadline_ms)
{
    struct timespec deadline = timespec_of_ms(deadline_ms);

    return pthread_cond_clockwait(&sender->changed, &sender->mutex, CLOCK_MONOTONIC, &deadline) ==
           0;
}

static void *deliver(void *context)
{
    struct alarm_sender *sender = context;
    struct problem problem;
    int last_error = 0;

    pthread_mutex_lock(&sender->mutex);
    while (!sender->stopping) {
        if (json_array_size(sender->waiting) == 0) {
            wait_until(sender, monotonic_ms() + RETRY_MS);
            continue;
        }

        json_t *arguments = json_deep_copy(json_array_get(sender->waiting, 0));
        const bool raises = !json_object_get(arguments, "only_if_active");

        pthread_mutex_unlock(&sender->mutex);

        int error = call_storage(sender->storage, "alarm.raise", arguments, NULL, &problem);

        if (!error)
            notice("%s", raises ? "the alarm is raised" : "the storage host has been told");
        else if (error != last_error)
            notice("cannot raise the alarm, and will keep trying: %s", problem.text);
        last_error = error;
        pthread_mutex_lock(&sender->mutex);
        if (error) {
            wait_until(sender, monotonic_ms() + RETRY_MS);
        } else {
            json_array_remove(sender->waiting, 0);
            pthread_cond_broadcast(&sender->changed);
        }
    }
    pthread_mutex_unlock(&sender->mutex);
    return NULL;
}

struct alarm_sender *alarm_sender_start(const struct peer_options *storage)
{
    struct alarm_sender *sender = malloc(sizeof(*sender));

    if (!sender)
        return NULL;
    *sender = (struct alarm_sender){.storage = storage,
                                    .mutex = PTHREAD_MUTEX_INITIALIZER,
                                    .changed = PTHREAD_COND_INITIALIZER,
                                    .waiting = json_array()};
    if (sender->waiting && pthread_create(&sender->thread, NULL, deliver, sender) == 0)
        return sender;
    json_decref(sender->waiting);
    free(sender);
    return NULL;
}

void alarm_sender_send(struct alarm_sender *sender, enum alarm_news news, const char *reason,
                       uint64_t patience_ms)
{
    uint64_t deadline_ms = monotonic_ms() + patience_ms;

    pthread_mutex_lock(&sender->mutex);
    if (json_array_size(sender->waiting) < REASONS_WAITING_MAX)
        json_array_append_new(sender->waiting,
                              json_pack("{s:o, s:o*}", "reason", describe_text(reason),
                                        "only_if_active", news == NEWS_ADDS ? json_true() : NULL));
    pthread_cond_broadcast(&sender->changed);
    while (json_array_size(sender->waiting) > 0 && wait_until(sender, deadline_ms))
        continue;
    pthread_mutex_unlock(&sender->mutex);
}

void alarm_sender_stop(struct alarm_sender *sender)
{
    pthread_mutex_lock(&sender->mutex);
    sender->stopping = true;
    pthread_cond_broadcast(&sender->changed);
    pthread_mutex_unlock(&sender->mutex);
    pthread_join(sender->thread, NULL);
    if (json_array_size(sender->waiting) > 0)
        notice("an alarm never reached the storage host; run `redoubt alarm raise` there");
    json_decref(sender->waiting);
    free(sender);
}
