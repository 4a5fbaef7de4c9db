/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/share/folder_watch.h"

#include "admin/cli/command.h"
#include "admin/fileserver/attach/daemon.h"
#include "admin/fileserver/share/inheritance.h"
#include "admin/fileserver/share/previous_versions.h"
#include "admin/fileserver/share/subfolders.h"
#include "admin/fileserver/share/version_names.h"
#include "admin/fileserver/share/version_view.h"
#include "common/units.h"
#include "snapshotter/files/trees/file_changes.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <unistd.h>

#define NAME "folders"
#define READY "folders.ready"
#define PAUSED "folders.paused"
#define GRACE_MS 10000
#define POLL_MS 5
#define BATCH_MS 10
#define ROUND_MS 1000
#define SAVE_MS 2000
/* A round is followed by a rest so many times its processor time: shorter if a folder changed. */
#define IDLE_REST 200
#define BUSY_REST 30

struct folder_watch {
    struct view_plan plan;
    int events;       /* inotify's, for the folders above the last registered level */
    GArray *versions; /* the times of those that have been noted */
    bool cannot_save;
};

struct folder_descent {
    const struct folder_watch *watch;
    struct folder_id parent;
    unsigned level;
    bool is_present;
};

char *folder_watch_view(const char *mountpoint)
{
    return state_root_path("history", mountpoint);
}

static void settle(void *unused, int folder, const char *name)
{
    (void)unused, (void)name;
    inheritance_settle(folder);
}

static void tend(const struct folder_descent *descent, int folder)
{
    inheritance_mirror(folder);
    if (descent->level == REGISTERED_LEVELS) {
        subfolders_visit(folder, settle, NULL);
        return;
    }
    AUTO_FREE char *link = text_format("/proc/self/fd/%d", folder);
    (void)inotify_add_watch(descent->watch->events, link, IN_ATTRIB | IN_CREATE | IN_MOVED_TO);
}

static void note_folder(void *context, int folder, const char *name)
{
    const struct folder_descent *descent = context;
    struct folder_sighting seen = {folder, .parent = descent->parent,
                                   .is_present = descent->is_present};
    if (interrupted() ||
        (descent->level == 1 && (!strcmp(name, SET_ASIDE_FOLDER) || !strcmp(name, "lost+found"))) ||
        fstat(folder, &seen.status))
        return;
    seen.id = folder_id_of(folder, &seen.status);
    if (register_note(descent->watch->plan.gate.known, &seen) && seen.is_present)
        tend(descent, folder);
    struct folder_descent below = {descent->watch, seen.id, descent->level + 1, seen.is_present};
    if (below.level <= REGISTERED_LEVELS)
        subfolders_visit(folder, note_folder, &below);
}

/* The bare mount point is left alone. */
static void note_tree(const struct folder_watch *watch, const char *path, bool is_present)
{
    struct statx status;
    const int top = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (top < 0)
        return;
    if (statx(top, "", AT_EMPTY_PATH, 0, &status) == 0 &&
        (status.stx_attributes & STATX_ATTR_MOUNT_ROOT))
        note_folder(&(struct folder_descent){.watch = watch, .is_present = is_present}, top, "");
    close(top);
}

/* They tell of folders that were closed and deleted while we did not run. */
static void note_new_versions(struct folder_watch *watch)
{
    GArray *times = version_times(watch->plan.versions);
    for (size_t i = 0; i < times->len; i++) {
        const time_t time = g_array_index(times, time_t, i);
        bool is_new = true;
        for (size_t k = 0; k < watch->versions->len; k++)
            is_new &= g_array_index(watch->versions, time_t, k) != time;
        AUTO_FREE char *path =
            text_format("%s/%s", watch->plan.versions, version_gmt_name(time).text);
        if (is_new)
            note_tree(watch, path, false);
    }
    g_array_unref(watch->versions);
    watch->versions = times;
}

static uint64_t processor_us(void)
{
    struct timespec used;
    (void)clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (uint64_t)used.tv_sec * G_USEC_PER_SEC + (uint64_t)used.tv_nsec / 1000;
}

/* Returns the processor time that the present took, in microseconds. */
static uint64_t make_round(struct folder_watch *watch)
{
    if (register_is_crowded(watch->plan.gate.known))
        g_array_set_size(watch->versions, 0);
    note_new_versions(watch);
    const uint64_t began = processor_us();
    note_tree(watch, watch->plan.gate.mountpoint, true);
    if (!interrupted())
        register_end_round(watch->plan.gate.known);
    return processor_us() - began;
}

static bool a_folder_changed(int events)
{
    _Alignas(struct inotify_event) char batch[16384];
    bool changed = false;
    for (ssize_t length; !changed && (length = read(events, batch, sizeof batch)) > 0;) {
        const struct inotify_event *event;
        for (ssize_t at = 0; at < length; at += (ssize_t)(sizeof *event + event->len)) {
            event = (const void *)(batch + at);
            changed |= (event->mask & (IN_ISDIR | IN_Q_OVERFLOW)) != 0;
        }
    }
    return changed;
}

/* Most events are of files, so they are taken in batches. */
static void rest(const struct folder_watch *watch, uint64_t round_us)
{
    const uint64_t began = monotonic_ms();
    uint64_t until = began + MAX(ROUND_MS, round_us * IDLE_REST / 1000);
    for (uint64_t now = began; now < until && !interrupted(); now = monotonic_ms()) {
        struct pollfd waited = {watch->events, POLLIN, 0};
        if (poll(&waited, 1, (int)MIN(until - now, ROUND_MS)) <= 0)
            continue;
        if (a_folder_changed(watch->events))
            until = MIN(until, began + MIN(round_us * BUSY_REST / 1000, ROUND_MS + round_us / 100));
        if (monotonic_ms() < until)
            sleep_ms(BATCH_MS);
    }
}

static void save(struct folder_watch *watch, const char *file)
{
    const int error = register_save(watch->plan.gate.known);
    if (error && !watch->cannot_save)
        notice("cannot write %s: %s. After a restart, old versions of deleted folders may be open "
               "to those who lost access to them",
               file, error_text(error));
    watch->cannot_save = error != 0;
}

/* Each file that anyone has open in an old version is open here too. */
static void allow_many_files(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        (void)setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static int run(const struct attachment *attachment, const struct watch_plan *plan)
{
    static struct folder_watch watch; /* the view's threads use it to the end */
    struct problem problem;
    watch = (struct folder_watch){
        .plan = {.view = folder_watch_view(attachment->mountpoint),
                 .versions = previous_versions_directory(attachment->mountpoint),
                 .gate = {attachment->mountpoint, register_open(plan->rights_file)}},
        .events = inotify_init1(IN_NONBLOCK | IN_CLOEXEC),
        .versions = g_array_new(false, false, sizeof(time_t))};
    allow_many_files();
    tzset();
    (void)make_round(&watch);
    if (interrupted())
        return EXIT_FAILURE;
    const int error = plan->has_versions ? version_view_start(&watch.plan, &problem) : 0;
    if (state_put(&attachment->state, READY, error ? problem.text : "yes", NULL) || error)
        return EXIT_FAILURE;

    uint64_t round_us = 0;
    for (uint64_t saved = 0; !interrupted(); round_us = make_round(&watch)) {
        if (monotonic_ms() - saved >= SAVE_MS) {
            save(&watch, plan->rights_file);
            saved = monotonic_ms();
        }
        rest(&watch, round_us);
    }
    save(&watch, plan->rights_file);
    return EXIT_SUCCESS;
}

void folder_watch_stop(const struct attachment *attachment)
{
    AUTO_FREE char *view = folder_watch_view(attachment->mountpoint);
    daemon_stop(&attachment->state, NAME, SIGTERM, GRACE_MS);
    state_forget(&attachment->state, READY);
    (void)umount2(view, UMOUNT_NOFOLLOW | MNT_DETACH);
    (void)rmdir(view);
}

void folder_watch_pause(const struct attachment *attachment)
{
    (void)state_put(&attachment->state, PAUSED, "yes", NULL);
    folder_watch_stop(attachment);
}

void folder_watch_allow(const struct attachment *attachment)
{
    state_forget(&attachment->state, PAUSED);
}

bool folder_watch_is_ready(const struct attachment *attachment)
{
    return state_has(&attachment->state, READY) && daemon_runs(&attachment->state, NAME);
}

int folder_watch_start(const struct attachment *attachment, const struct watch_plan *plan,
                       struct problem *problem)
{
    const struct run_state *state = &attachment->state;
    if (daemon_runs(state, NAME) || state_has(state, PAUSED))
        return 0;
    folder_watch_stop(attachment);
    (void)fflush(NULL);
    const pid_t pid = fork();
    if (pid < 0)
        return problem_set(problem, -errno, "cannot fork: %s", error_text(-errno));
    if (pid == 0) {
        daemon_leave_terminal(state);
        _exit(run(attachment, plan));
    }
    const int error = daemon_record(state, NAME, pid, problem);
    /* A pause that began just now may have missed the record. */
    if (error || state_has(state, PAUSED)) {
        (void)child_stop(pid, 0);
        return error;
    }
    while (!state_has(state, READY) && daemon_runs(state, NAME) && !interrupted())
        sleep_ms(POLL_MS);
    AUTO_FREE char *outcome = state_get(state, READY);
    if (!strcmp(outcome, "yes") || state_has(state, PAUSED))
        return 0;
    return problem_set(problem, -EIO, "%s",
                       *outcome ? outcome : "stopped before all folders had been looked at");
}
