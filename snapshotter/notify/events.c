/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/notify/events.h"

#include "common/heap_text.h"
#include "common/units.h"
#include "snapshotter/notify/delivery.h"
#include "volume/describe.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

struct events {
    char *volume_name;
    char *file; /* NULL if there is nowhere to keep the history */
    char *outbox;
    struct courier *courier;
};

/* For a volume that nothing can lie beside. Its path tells it from another of the same name. */
static char *outbox_elsewhere(const char *volume_path, const char *volume_name)
{
    const char *of_unit = getenv("STATE_DIRECTORY");
    AUTO_FREE char *directory =
        of_unit ? text_copy(of_unit) : text_format("%s/redoubt", g_get_user_state_dir());

    (void)g_mkdir_with_parents(directory, 0700);
    return text_format("%s/%s-%08x.outbox", directory, volume_name, g_str_hash(volume_path));
}

struct events *events_new(const struct policy *policy, const char *volume_path,
                          const char *volume_name)
{
    struct events *events = g_new0(struct events, 1);
    struct stat status;
    const bool is_file = stat(volume_path, &status) == 0 && S_ISREG(status.st_mode);

    events->volume_name = text_copy(volume_name);
    if (policy->events_file[0])
        events->file = policy_expand(policy->events_file, volume_name);
    else if (is_file)
        events->file = text_format("%s.events.jsonl", volume_path);
    if (policy_reaches_somebody(policy))
        events->outbox = is_file ? text_format("%s.outbox", volume_path)
                                 : outbox_elsewhere(volume_path, volume_name);
    events->courier = courier_start(policy, events->volume_name, events->outbox);
    if (events->courier)
        return events;
    events_free(events);
    return NULL;
}

void events_free(struct events *events)
{
    if (!events)
        return;
    courier_stop(events->courier);
    free(events->volume_name);
    free(events->file);
    free(events->outbox);
    g_free(events);
}

struct courier *events_courier(const struct events *events)
{
    return events->courier;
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

static void append_to_history(const struct events *events, const json_t *event)
{
    int descriptor = open(events->file, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0640);

    if (descriptor < 0 || !write_json_line(descriptor, event) || fdatasync(descriptor) != 0)
        events_log(events, "cannot add to the event history %s: %s", events->file,
                   error_text(-errno));
    if (descriptor >= 0)
        close(descriptor);
}

/* The id lets a receiver tell an event that came twice from one that happened twice. */
static json_t *new_event(const char *volume_name, const char *event, const char *message)
{
    char *id = g_uuid_string_random();
    json_t *record =
        json_pack("{s:s, s:o, s:s, s:o, s:o, s:s}", "time", format_time(wall_clock_ms()).text,
                  "volume", describe_text(volume_name), "event", event, "message",
                  describe_text(message), "host", describe_text(g_get_host_name()), "id", id);

    g_free(id);
    return record;
}

json_t *event_for_test(const char *volume_name)
{
    return new_event(volume_name, "test", "This is only a test. Alarms will arrive the same way");
}

void events_tell(struct events *events, const char *event, json_t *details, const char *format, ...)
{
    char message[1024];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    events_log(events, "%s", message);

    json_t *record = new_event(events->volume_name, event, message);

    json_object_update_missing_new(record, details);
    if (events->file)
        append_to_history(events, record);
    courier_send(events->courier, ERRAND_EVENT, record);
    json_decref(record);
}
