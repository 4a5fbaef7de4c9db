/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/notify/events.h"

#include "common/child.h"
#include "common/members.h"
#include "common/units.h"
#include "volume/describe.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define HOOK_TIME_MS 60000
#define HOOK_TIME_AT_EXIT_MS 2000
#define WAITING_EVENTS_MAX 64

struct events {
    const struct policy *policy;
    char *volume_name;
    char *file; /* NULL if there is nowhere to keep the history */

    pthread_mutex_t mutex;
    json_t *waiting; /* for the hook, which gets them one at a time and in order */
    pid_t hook;
    uint64_t hook_deadline_ms;
};

struct events *events_new(const struct policy *policy, const char *volume_path,
                          const char *volume_name)
{
    struct events *events = calloc(1, sizeof(*events));
    struct stat status;

    if (!events)
        return NULL;
    events->policy = policy;
    events->volume_name = strdup(volume_name);
    events->waiting = json_array();
    pthread_mutex_init(&events->mutex, NULL);
    if (policy->events_file[0])
        events->file = policy_expand(policy->events_file, volume_name);
    else if (stat(volume_path, &status) != 0 || !S_ISREG(status.st_mode) ||
             asprintf(&events->file, "%s.events.jsonl", volume_path) < 0)
        events->file = NULL;
    if (events->volume_name && events->waiting)
        return events;
    events_free(events);
    return NULL;
}

void events_log(const struct events *events, const char *format, ...)
{
    char text[1024];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    fprintf(stderr, "redoubt: %s: %s\n", events->volume_name, text);
}

/* In one write, so that the lines of volumes that share a file do not mix. */
static bool write_line(int descriptor, const json_t *event)
{
    char *line = json_dumps(event, JSON_COMPACT);
    struct iovec parts[] = {{line, line ? strlen(line) : 0}, {"\n", 1}};
    bool written = line && writev(descriptor, parts, 2) == (ssize_t)parts[0].iov_len + 1;

    free(line);
    return written;
}

static void append_to_history(const struct events *events, const json_t *event)
{
    int descriptor = open(events->file, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0640);

    if (descriptor < 0 || !write_line(descriptor, event) || fdatasync(descriptor) != 0)
        events_log(events, "cannot add to the event history %s: %s", events->file,
                   error_text(-errno));
    if (descriptor >= 0)
        close(descriptor);
}

/* An event's text reaches the hook as data alone, never as part of the command. */
static void start_hook(struct events *events, const json_t *event)
{
    struct words environment = {0};
    struct problem problem = {"out of memory"};
    int input = memfd_create("redoubt-event", MFD_CLOEXEC);

    words_add(&environment, "REDOUBT_EVENT=%s", member_text(event, "event"));
    words_add(&environment, "REDOUBT_VOLUME=%s", events->volume_name);
    words_add(&environment, "REDOUBT_MESSAGE=%s", member_text(event, "message"));

    struct child_options options = {
        .input = input, .environment = environment.list, .own_session = true};

    if (input < 0 || !write_line(input, event) || lseek(input, 0, SEEK_SET) != 0 ||
        child_start(WORDS("/bin/sh", "-c", events->policy->hook), &options, &events->hook,
                    &problem) != 0) {
        events_log(events, "cannot run the hook: %s", problem.text);
        events->hook = 0;
    }
    events->hook_deadline_ms = monotonic_ms() + HOOK_TIME_MS;
    if (input >= 0)
        close(input);
    words_free(&environment);
}

static void reap_hook(struct events *events)
{
    int status = child_wait(events->hook, 0);

    if (status == -ETIMEDOUT && monotonic_ms() < events->hook_deadline_ms)
        return;
    if (status == -ETIMEDOUT) {
        kill(-events->hook, SIGKILL);
        child_stop(events->hook, 0);
        events_log(events, "the hook took too long, and was stopped");
    } else if (status != 0) {
        events_log(events, "the hook failed with status %d", status);
    }
    events->hook = 0;
}

void events_run_hooks(struct events *events)
{
    pthread_mutex_lock(&events->mutex);
    if (events->hook)
        reap_hook(events);
    if (!events->hook && json_array_size(events->waiting) > 0) {
        start_hook(events, json_array_get(events->waiting, 0));
        json_array_remove(events->waiting, 0);
    }
    pthread_mutex_unlock(&events->mutex);
}

void events_tell(struct events *events, const char *event, json_t *details, const char *format, ...)
{
    char message[1024];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    events_log(events, "%s", message);

    json_t *record = json_pack("{s:s, s:o, s:s, s:o}", "time", format_time(wall_clock_ms()).text,
                               "volume", describe_text(events->volume_name), "event", event,
                               "message", describe_text(message));

    json_object_update_missing_new(record, details);
    if (events->file)
        append_to_history(events, record);
    pthread_mutex_lock(&events->mutex);
    if (json_array_size(events->waiting) == WAITING_EVENTS_MAX)
        json_array_remove(events->waiting, 0);
    if (events->policy->hook[0])
        json_array_append(events->waiting, record);
    json_decref(record);
    pthread_mutex_unlock(&events->mutex);
    events_run_hooks(events);
}

void events_free(struct events *events)
{
    if (!events)
        return;
    for (uint64_t end = monotonic_ms() + HOOK_TIME_AT_EXIT_MS; events->hook && monotonic_ms() < end;
         sleep_ms(20))
        events_run_hooks(events);
    pthread_mutex_destroy(&events->mutex);
    json_decref(events->waiting);
    free(events->volume_name);
    free(events->file);
    free(events);
}
