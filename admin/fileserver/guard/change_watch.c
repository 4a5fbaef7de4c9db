/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/guard/change_watch.h"

#include "admin/cli/command.h"
#include "common/units.h"

#include <errno.h>
#include <glib.h>
#include <stdatomic.h>
#include <sys/fanotify.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <unistd.h>

/* Meanwhile the kernel merges the writes to one file, and no write has to wake this thread. */
#define PAUSE_MS 50
/* The kernel's own limit is so low that a client could reach it, and so void the evidence. */
#define BACKLOG_BYTES_MAX (64 << 20)
#define EVENTS (FAN_MODIFY | FAN_CREATE | FAN_DELETE | FAN_MOVED_FROM | FAN_MOVED_TO | FAN_ONDIR)

struct change_watch {
    struct roster *roster;
    struct change_record *record;
    int group;
    pid_t own_pid;
    GThread *thread;
    atomic_bool stopping;
    atomic_bool has_news;
    GMutex reading;
    uint64_t quiet_until_ms; /* about gaps */
    _Alignas(struct fanotify_event_metadata) char events[65536];
};

static void note_gap(struct change_watch *watch, const char *why)
{
    record_note_gap(watch->record);
    if (monotonic_ms() < watch->quiet_until_ms)
        return;
    notice("some changes are missing from the record: %s", why);
    watch->quiet_until_ms = monotonic_ms() + HOUR_MS;
}

static unsigned deeds_to_name(uint64_t mask)
{
    return (mask & FAN_CREATE ? DEED_CREATED : 0) | (mask & FAN_DELETE ? DEED_DELETED : 0) |
           (mask & FAN_MOVED_TO ? DEED_MOVED_HERE : 0) |
           (mask & FAN_MOVED_FROM ? DEED_MOVED_AWAY : 0);
}

/* An event has a part with the folder's handle and the name, and for a write one with the file's.
 */
static int take_part(struct change_watch *watch, const struct fanotify_event_info_fid *part,
                     uint64_t mask, const struct actor *actor)
{
    const struct file_handle *handle = (const void *)part->handle;

    if (part->hdr.info_type == FAN_EVENT_INFO_TYPE_FID && (mask & FAN_MODIFY))
        return record_put(watch->record, handle, NULL, DEED_WROTE, actor);
    if (part->hdr.info_type == FAN_EVENT_INFO_TYPE_DFID_NAME && deeds_to_name(mask))
        return record_put(watch->record, handle,
                          (const char *)handle->f_handle + handle->handle_bytes,
                          deeds_to_name(mask), actor);
    return 0;
}

static void take_event(struct change_watch *watch, const struct fanotify_event_metadata *event,
                       const char *start)
{
    if (event->pid == watch->own_pid)
        return;

    const struct actor actor = roster_identify(watch->roster, event->pid);

    for (size_t at = event->metadata_len; at < event->event_len;) {
        const struct fanotify_event_info_fid *part = (const void *)(start + at);
        const int error = take_part(watch, part, event->mask, &actor);

        if (error)
            note_gap(watch, error_text(error));
        at += part->hdr.len;
    }
}

/* Returns how many events it took out of the queue. */
static int take_batch(struct change_watch *watch, bool discards)
{
    const ssize_t length = read(watch->group, watch->events, sizeof watch->events);
    struct fanotify_event_metadata event; /* copied, as events are aligned to 4 bytes only */
    int count = 0;

    if (length < 0)
        return errno == EAGAIN ? 0 : -errno;
    watch->has_news = true;
    roster_update(watch->roster);
    for (size_t at = 0; at < (size_t)length; at += event.event_len, count++) {
        memcpy(&event, watch->events + at, sizeof event);
        if (!discards)
            take_event(watch, &event, watch->events + at);
    }
    return count;
}

/*
 * Reads no more than can have been waiting, so that it ends under any load. For FIONREAD, some
 * kernels count the whole of each event and others only its fixed part.
 */
void change_watch_catch_up(struct change_watch *watch)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&watch->reading);
    const int64_t began_ns = g_get_real_time() * 1000;
    int waiting = 0, taken = 0;

    (void)ioctl(watch->group, FIONREAD, &waiting);

    const bool discards = waiting > BACKLOG_BYTES_MAX;

    while (waiting > 0 && (taken = take_batch(watch, discards)) > 0)
        waiting -= taken * (int)FAN_EVENT_METADATA_LEN;
    if (discards)
        note_gap(watch, "the guard fell too far behind");
    if (taken >= 0)
        record_note_read_up_to(watch->record, began_ns);
}

bool change_watch_take_news(struct change_watch *watch)
{
    return atomic_exchange(&watch->has_news, false);
}

static void *keep_record(void *context)
{
    struct change_watch *watch = context;

    (void)setpriority(PRIO_PROCESS, 0, GUARD_PRIORITY); /* each thread has its own */
    for (; !watch->stopping; sleep_ms(PAUSE_MS))
        change_watch_catch_up(watch);
    change_watch_catch_up(watch);
    return NULL;
}

int change_watch_start(const char *directory, struct roster *roster, struct change_record *record,
                       struct change_watch **watch, struct problem *problem)
{
    const int group = fanotify_init(FAN_CLASS_NOTIF | FAN_REPORT_DFID_NAME | FAN_REPORT_FID |
                                        FAN_UNLIMITED_QUEUE | FAN_CLOEXEC | FAN_NONBLOCK,
                                    O_RDONLY);

    if (group < 0 ||
        fanotify_mark(group, FAN_MARK_ADD | FAN_MARK_FILESYSTEM, EVENTS, AT_FDCWD, directory)) {
        const int error = -errno;

        if (group >= 0)
            close(group);
        return problem_set(problem, error, "cannot watch the filesystem of %s: %s", directory,
                           error_text(error));
    }

    struct change_watch *made = *watch = g_new0(struct change_watch, 1);

    made->roster = roster;
    made->record = record;
    made->group = group;
    made->own_pid = getpid();
    g_mutex_init(&made->reading);
    record_note_gap(record);
    made->thread = g_thread_new("changes", keep_record, made);
    return 0;
}

void change_watch_stop(struct change_watch *watch)
{
    if (!watch)
        return;
    watch->stopping = true;
    g_thread_join(watch->thread);
    record_note_read_up_to(watch->record, 0);
    close(watch->group);
    g_mutex_clear(&watch->reading);
    g_free(watch);
}
