/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/cli/deadline.h"

#include "common/problem.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* Longer than a control handle waits for a greeting or a lock, whose messages say more. */
#define DEADLINE_S 25

static struct {
    const struct invocation *invocation;
    deadline_answer *answer;
    sem_t met;
    pthread_t thread;
} deadline;

static void *await_deadline(void *unused)
{
    struct timespec due;
    clock_gettime(CLOCK_MONOTONIC, &due);
    due.tv_sec += DEADLINE_S;
    if (TEMP_FAILURE_RETRY(sem_clockwait(&deadline.met, CLOCK_MONOTONIC, &due)) == 0)
        return unused;

    struct problem reason;
    problem_set(&reason, 0,
                "%s did not answer within %d s: its server is frozen, or its disk is stuck; see "
                "`ps` and the kernel's log",
                deadline.invocation->operands[0], DEADLINE_S);
    const int status = deadline.answer ? deadline.answer(deadline.invocation, reason.text)
                                       : fail("%s", reason.text);
    (void)fflush(stdout);
    _exit(status);
}

void deadline_start(const struct invocation *invocation, deadline_answer *answer)
{
    deadline.invocation = invocation;
    deadline.answer = answer;
    sem_init(&deadline.met, 0, 0);
    if (pthread_create(&deadline.thread, NULL, await_deadline, NULL) == 0)
        return;
    const char *reason = "cannot start a thread: this host is short of memory or processes";
    exit(answer ? answer(invocation, reason) : fail("%s", reason));
}

void deadline_met(void)
{
    sem_post(&deadline.met);
    pthread_join(deadline.thread, NULL);
}
