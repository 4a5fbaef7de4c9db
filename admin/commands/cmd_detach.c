/* SPDX-License-Identifier: BSD-3-Clause */
/* redoubt detach */
#include "admin/fileserver/attach/attachment.h"
#include "admin/fileserver/attach/daemon.h"
#include "admin/fileserver/attach/losses.h"
#include "admin/fileserver/attach/syncer.h"
#include "admin/fileserver/guard/inquiry.h"
#include "admin/fileserver/restore/history.h"
#include "admin/fileserver/share/sharing.h"
#include "common/child.h"
#include "common/heap_text.h"
#include "common/units.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mount.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define CLIENTS_LEAVE_MS 15000
#define MONITOR_LEAVES_MS 300
#define ROOM_PATIENCE_MS 3000
#define SLOW_MS 60000
#define POLL_MS 20

static const struct command_option options[] = {
    {"force", OPTION_FLAG, NULL, "give up writes that wait for room, or for a silent server"},
    {0},
};

struct detaching {
    struct attachment attachment;
    bool gives_up_waiting_writes;
    uint64_t unhindered_ms; /* when no write was last seen to wait */
    bool all_saved;         /* only the unmount's own writes were left, which a journal replaces */
};

/* -ENOSPC once writes have waited a while for room, and are not to be given up. */
static int check_room(struct detaching *detaching, struct problem *problem)
{
    if (interrupted())
        return problem_set(problem, -EINTR, "interrupted; it is still attached");
    if (detaching->gives_up_waiting_writes ||
        !bridge_status(&detaching->attachment.state).waits_for_room)
        detaching->unhindered_ms = monotonic_ms();
    if (monotonic_ms() - detaching->unhindered_ms < ROOM_PATIENCE_MS)
        return 0;
    return problem_set(problem, -ENOSPC,
                       "%s stays attached, because the volume is full and saved files are waiting "
                       "for room. On the storage host, `redoubt status` shows what is short: make "
                       "room, then try again. With --force they are lost",
                       detaching->attachment.mountpoint);
}

static int refuse_while_silent(const struct detaching *detaching, struct problem *problem)
{
    return problem_set(problem, -EBUSY,
                       "%s is in use, and its server does not answer, so programs may be waiting "
                       "for it. Bring the server back, or give up their writes with --force",
                       detaching->attachment.mountpoint);
}

/*
 * Samba's processes let go of the filesystem a moment after they are told to. A program that waits
 * for a silent server lets go only once the relay has given that up.
 */
static int await_unused(struct detaching *detaching, uint64_t patience_ms, struct problem *problem)
{
    const struct run_state *state = &detaching->attachment.state;
    for (uint64_t deadline = monotonic_ms() + patience_ms;; sleep_ms(POLL_MS)) {
        int error = check_room(detaching, problem);
        if (!error)
            error = attachment_check_unused(&detaching->attachment, problem);
        if (error != -EBUSY)
            return error;
        const struct bridge_status status = bridge_status(state);
        if (status.waits_for_server && detaching->gives_up_waiting_writes) {
            bridge_skip_outage(state, true);
            deadline = monotonic_ms() + CLIENTS_LEAVE_MS;
        } else if (monotonic_ms() >= deadline && !status.waits_for_room) {
            return status.waits_for_server ? refuse_while_silent(detaching, problem) : error;
        }
    }
}

static bool mounted_writable(const struct attachment *attachment)
{
    struct statvfs mount;
    return statvfs(attachment->mountpoint, &mount) == 0 && !(mount.f_flag & ST_RDONLY);
}

static bool set_read_only(const struct attachment *attachment, bool read_only)
{
    struct mount_attr change = {.attr_set = read_only ? MOUNT_ATTR_RDONLY : 0,
                                .attr_clr = read_only ? 0 : MOUNT_ATTR_RDONLY};
    return mount_setattr(AT_FDCWD, attachment->mountpoint, 0, &change, sizeof change) == 0;
}

/* The device too, since not every filesystem ends its sync with a flush. */
static bool sync_all(const struct attachment *attachment)
{
    syncer_await(&attachment->state);
    const int root = open(attachment->mountpoint, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_FREE char *path = device_path(&attachment->state);
    const int device = open(path, O_RDONLY | O_CLOEXEC);
    return syncfs(root) == 0 && fsync(device) == 0;
}

/* In a process of its own, which can be left to wait. Returns its exit status, or an error. */
static int run_sync(struct detaching *detaching, struct problem *problem)
{
    const pid_t pid = fork();
    if (pid == 0) {
        daemon_leave_terminal(&detaching->attachment.state);
        _exit(sync_all(&detaching->attachment) ? EXIT_DONE : EXIT_FAILED);
    }
    int status = 0;
    int error = pid < 0 ? problem_set(problem, -errno, "cannot fork: %s", error_text(-errno)) : 0;
    for (unsigned polls = 1; !error && (status = child_wait(pid, POLL_MS)) == -ETIMEDOUT; polls++) {
        error = check_room(detaching, problem);
        if (polls == SLOW_MS / POLL_MS && !detaching->gives_up_waiting_writes)
            notice("still writing; if the server is stuck, interrupt this. --force gives it up");
    }
    return error ? error : status;
}

/* Unmounting would write all this too, but could not turn back if it found no room. */
static int write_out(struct detaching *detaching, struct problem *problem)
{
    const struct attachment *attachment = &detaching->attachment;
    const struct run_state *state = &attachment->state;
    const bool closed_to_writers = set_read_only(attachment, true);
    const int status = run_sync(detaching, problem);
    if (status > 0)
        losses_note_failed_sync(state);
    const bool sound = losses_check(state) == LOSS_NONE;
    detaching->all_saved = closed_to_writers && status == 0 && sound;
    return status < 0 ? status : 0;
}

static int unmount(struct detaching *detaching, uint64_t patience_ms, struct problem *problem)
{
    const struct attachment *attachment = &detaching->attachment;
    if (!attachment_is_mounted(attachment))
        return 0;
    int error = await_unused(detaching, patience_ms, problem);
    if (error)
        return error;
    bridge_skip_outage(&attachment->state, true);
    const bool writable = mounted_writable(attachment);
    if (writable)
        error = write_out(detaching, problem);
    const uint64_t began = monotonic_ms();
    while (!error && (error = attachment_unmount(attachment, false, problem)) == -EBUSY &&
           monotonic_ms() - began < patience_ms) {
        sleep_ms(POLL_MS);
        error = 0;
    }
    if (error && writable)
        (void)set_read_only(attachment, false);
    return error;
}

static int close_and_unmount(struct detaching *detaching, struct problem *problem)
{
    const struct attachment *attachment = &detaching->attachment;
    bridge_skip_full(&attachment->state, detaching->gives_up_waiting_writes);
    /* Programs whose writes are given up need a moment too. */
    const bool hindered = bridge_status(&attachment->state).waits_for_room;
    /* During an alarm the guard may be searching the files. */
    const bool searched = bridge_status(&attachment->state).alarm;
    AUTO_FREE char *pid = text_format("%d", (int)getpid());
    (void)state_put(&attachment->state, FACT_DETACHER, pid, NULL);
    const bool shared = sharing_pause(attachment);
    const int error = unmount(
        detaching, shared || hindered || searched ? CLIENTS_LEAVE_MS : MONITOR_LEAVES_MS, problem);
    state_forget(&attachment->state, FACT_DETACHER);
    if (error)
        bridge_set_impatient(&attachment->state, false);
    if (error && shared)
        sharing_resume(attachment);
    return error;
}

static int run(struct invocation *invocation)
{
    if (geteuid() != 0)
        return fail("detach needs root; run it with sudo");
    struct detaching detaching = {.unhindered_ms = monotonic_ms()};
    struct attachment *attachment = &detaching.attachment;
    struct problem problem;
    if (attachment_open(invocation->operands[0], attachment, &problem)) {
        attachment_close(attachment);
        return fail("%s", problem.text);
    }

    /* What fills a volume during an alarm is the attack, and recovery begins with a detach. */
    detaching.gives_up_waiting_writes =
        option_given(invocation, "force") || bridge_status(&attachment->state).alarm;
    catch_interrupts();
    enum loss_cause loss = LOSS_NONE;
    int error = close_and_unmount(&detaching, &problem);
    if (!error) {
        sharing_stop(attachment);
        history_clear(attachment->mountpoint);
        error = attachment_remove(attachment, false, detaching.all_saved ? NULL : &loss, &problem);
    }
    attachment_close(attachment);
    if (error)
        return fail("%s", problem.text);
    if (!loss)
        return EXIT_DONE;
    notice("detached, but writes may have been lost: %s. Attach it again, and check the files that "
           "were saved last",
           loss_cause_text(loss));
    return EXIT_DAMAGE;
}

static const struct command detach = {
    .name = "detach",
    .operands = "MOUNTPOINT",
    .group = GROUP_FILE_SERVER,
    .summary = "Unmount what attach mounted",
    .details = "Closes its Samba share and Previous Versions first. Works after the server has "
               "died. If writes may have been lost, it says why and exits with status 3. It "
               "refuses while saved files wait for room on a full volume, except during an alarm.",
    .example = "redoubt detach /srv/office",
    .options = {options},
    .run = run,
};
COMMAND(detach)
