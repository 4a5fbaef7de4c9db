/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/guard/decoy_watch.h"

#include "admin/fileserver/guard/identify.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/fanotify.h>
#include <unistd.h>

/*
 * Marked on the folder, because a file's own deletion is reported only at its last close, which
 * would blame whoever was reading it.
 */
#define FOLDER_EVENTS (FAN_DELETE | FAN_MOVED_FROM | FAN_MOVED_TO)
#define OVERWROTE "overwrote"

union handle {
    struct file_handle handle;
    char room[sizeof(struct file_handle) + MAX_HANDLE_SZ];
};

struct decoy_watch {
    const struct decoys *decoys;
    int group;
    union handle folders[DECOYS_MAX];
    char events[8192]; /* half is used, so that comparing a handle stays inside */
    size_t length, next;
};

static int mark(struct decoy_watch *watch, size_t index)
{
    const struct decoy *decoy = &watch->decoys->list[index];
    struct file_handle *handle = &watch->folders[index].handle;
    int folder = decoy_open_folder(watch->decoys, decoy);
    int mount_id;

    if (folder < 0)
        return folder;
    handle->handle_bytes = MAX_HANDLE_SZ;

    bool marked = name_to_handle_at(folder, "", handle, &mount_id, AT_EMPTY_PATH) == 0 &&
                  fanotify_mark(watch->group, FAN_MARK_ADD, FOLDER_EVENTS, folder, NULL) == 0 &&
                  fanotify_mark(watch->group, FAN_MARK_ADD | FAN_MARK_DONT_FOLLOW, FAN_MODIFY,
                                folder, decoy->name) == 0;
    int error = marked ? 0 : -errno;

    close(folder);
    return error;
}

int decoy_watch_start(const struct decoys *decoys, struct decoy_watch **watch,
                      struct problem *problem)
{
    struct decoy_watch *made = calloc(1, sizeof(*made));

    if (!made)
        return problem_set(problem, -ENOMEM, "out of memory");
    made->decoys = decoys;
    /* Without a limit, so that a flood of other deletions cannot push out the one that matters. */
    made->group = fanotify_init(FAN_CLASS_NOTIF | FAN_REPORT_DFID_NAME | FAN_UNLIMITED_QUEUE |
                                    FAN_CLOEXEC | FAN_NONBLOCK,
                                O_RDONLY);

    int error = made->group < 0 ? -errno : 0;

    for (size_t i = 0; !error && i < decoys->count; i++)
        error = mark(made, i);
    if (!error) {
        *watch = made;
        return 0;
    }
    decoy_watch_free(made);
    return problem_set(problem, error,
                       "cannot watch %s: %s. It takes root, Linux 5.9 or later with fanotify, and "
                       "a local filesystem",
                       decoys->directory, error_text(error));
}

void decoy_watch_free(struct decoy_watch *watch)
{
    if (watch && watch->group >= 0)
        close(watch->group);
    free(watch);
}

/* `place` is a folder's handle and then a name. */
static const struct decoy *decoy_at(const struct decoy_watch *watch, const char *place)
{
    for (size_t i = 0; i < watch->decoys->count; i++) {
        const struct file_handle *folder = &watch->folders[i].handle;
        size_t length = sizeof(*folder) + folder->handle_bytes;

        if (memcmp(place, folder, length) == 0 &&
            strcmp(place + length, watch->decoys->list[i].name) == 0)
            return &watch->decoys->list[i];
    }
    return NULL;
}

static const char *deed_of(uint64_t mask)
{
    if (mask & FAN_DELETE)
        return "deleted";
    if (mask & FAN_MOVED_FROM)
        return "renamed";
    return mask & FAN_MOVED_TO ? "replaced" : OVERWROTE;
}

bool decoy_watch_wait(struct decoy_watch *watch, int timeout_ms, struct decoy_touch *touch)
{
    struct pollfd group = {.fd = watch->group, .events = POLLIN};

    if (watch->next >= watch->length && poll(&group, 1, timeout_ms) > 0) {
        ssize_t length = read(group.fd, watch->events, sizeof(watch->events) / 2);

        watch->length = length > 0 ? (size_t)length : 0;
        watch->next = 0;
    }
    while (watch->next < watch->length) {
        const char *start = watch->events + watch->next;
        struct fanotify_event_metadata event; /* copied, as events are aligned to 4 bytes only */
        size_t place = sizeof(event) + offsetof(struct fanotify_event_info_fid, handle);

        memcpy(&event, start, sizeof(event));
        watch->next += event.event_len;
        *touch =
            (struct decoy_touch){event.event_len > place ? decoy_at(watch, start + place) : NULL,
                                 deed_of(event.mask), event.pid};
        if (!touch->decoy)
            continue;
        if (!process_is_restore(touch->pid))
            return true;
        (void)mark(watch, (size_t)(touch->decoy - watch->decoys->list)); /* it is a new file */
    }
    return false;
}

bool decoy_touch_is_real(const struct decoy_watch *watch, const struct decoy_touch *touch)
{
    return strcmp(touch->deed, OVERWROTE) != 0 || !decoy_is_intact(watch->decoys, touch->decoy);
}
