/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/guard/inquiry.h"

#include "admin/fileserver/guard/identify.h"
#include "admin/fileserver/guard/suspects.h"
#include "common/bytes.h"
#include "common/child.h"
#include "common/files.h"
#include "common/own_program.h"
#include "common/units.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define PAUSE_MIN_MS 1000
#define PAUSE_MAX_MS 30000
#define BUSY_PAUSE_MS 5000 /* while files change, so that a later attacker is cut off as soon */
#define PAUSES_PER_ROUND 4 /* an alarm may stand for days, and must not keep the machine busy */
#define STOP_GRACE_MS 30000

int inquiry_open(struct guard_inquiry *inquiry, struct problem *problem)
{
    inquiry->output = memfd_create("suspects", MFD_CLOEXEC);
    inquiry->errors = memfd_create("errors", MFD_CLOEXEC);

    const int error = attachment_around(inquiry->directory, &inquiry->attachment, problem);

    return error || (inquiry->output >= 0 && inquiry->errors >= 0)
               ? error
               : problem_set(problem, -ENOMEM, "out of memory or descriptors");
}

static void end_round(struct guard_inquiry *inquiry)
{
    if (inquiry->child)
        child_stop(inquiry->child, STOP_GRACE_MS);
    inquiry->child = 0;
}

void inquiry_close(struct guard_inquiry *inquiry)
{
    end_round(inquiry);
    close(inquiry->output);
    close(inquiry->errors);
    attachment_close(&inquiry->attachment);
}

static void empty(int fd)
{
    (void)!ftruncate(fd, 0);
    (void)lseek(fd, 0, SEEK_SET);
}

static int begin_round(struct guard_inquiry *inquiry, struct problem *problem)
{
    const struct child_options options = {.input = CHILD_NULL,
                                          .output = inquiry->output,
                                          .errors = inquiry->errors,
                                          .orphan_signal = SIGTERM};
    struct words argv = {0};

    empty(inquiry->output);
    empty(inquiry->errors);
    words_add_all(&argv, WORDS(own_program(), "guard", "suspects", "--json"));
    if (inquiry->configuration)
        words_add(&argv, "--smb-conf=%s", inquiry->configuration);
    words_add_all(&argv, WORDS("--", inquiry->directory));
    inquiry->began_ms = monotonic_ms();

    const int error = child_start(argv.list, &options, &inquiry->child, problem);

    words_free(&argv);
    return error;
}

static json_t *read_report(const struct guard_inquiry *inquiry, int status, struct problem *problem)
{
    char said[300];

    (void)lseek(inquiry->output, 0, SEEK_SET);

    json_t *report = status == 0 ? json_loadfd(inquiry->output, 0, NULL) : NULL;

    file_last_line(inquiry->errors, said, sizeof said);
    if (!report)
        problem_set(problem, -EIO, "%s", *said ? said : "`redoubt guard suspects` crashed");
    return report;
}

static void plan_next_round(struct guard_inquiry *inquiry)
{
    const uint64_t now = monotonic_ms();
    const uint64_t rest_ms = PAUSES_PER_ROUND * (now - inquiry->began_ms);
    const uint64_t longest = max_u64(PAUSE_MAX_MS, rest_ms);

    inquiry->child = 0;
    inquiry->rounds++;
    inquiry->pause_ms = min_u64(max_u64(2 * inquiry->pause_ms, PAUSE_MIN_MS), longest);
    inquiry->next_ms = now + inquiry->pause_ms;
    inquiry->next_if_busy_ms = now + max_u64(BUSY_PAUSE_MS, rest_ms);
}

/* A detach that was killed leaves its fact behind. */
static bool is_being_detached(const struct guard_inquiry *inquiry)
{
    AUTO_FREE char *pid = state_get(&inquiry->attachment.state, FACT_DETACHER);

    return *pid && process_birth((pid_t)strtol(pid, NULL, 10));
}

bool inquiry_step(struct guard_inquiry *inquiry, json_t **report, struct problem *problem)
{
    *report = NULL;
    inquiry->alarm_stands = bridge_status(&inquiry->attachment.state).alarm;
    if (!inquiry->alarm_stands) {
        end_round(inquiry);
        inquiry->rounds = 0;
        inquiry->pause_ms = inquiry->next_ms = 0;
        return false;
    }
    if (is_being_detached(inquiry)) {
        end_round(inquiry);
        return false;
    }
    if (inquiry->child) {
        const int status = child_wait(inquiry->child, 0);

        if (status == -ETIMEDOUT)
            return false;
        *report = read_report(inquiry, status, problem);
    } else if (monotonic_ms() < inquiry->next_ms || begin_round(inquiry, problem) == 0) {
        return false;
    }
    plan_next_round(inquiry);
    return true;
}

void inquiry_note_changes(struct guard_inquiry *inquiry)
{
    inquiry->next_ms = min_u64(inquiry->next_ms, inquiry->next_if_busy_ms);
}

void inquiry_hurry(struct guard_inquiry *inquiry)
{
    inquiry->pause_ms = 0;
    inquiry->next_ms = monotonic_ms() + PAUSE_MIN_MS;
}
