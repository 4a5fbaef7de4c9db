/* SPDX-License-Identifier: BSD-3-Clause */
/* Runs a few jobs at a time, each in a thread, and finishes them in order in the caller's. */
#ifndef REDOUBT_ADMIN_REMOTE_S3_CREW_H
#define REDOUBT_ADMIN_REMOTE_S3_CREW_H

#include "common/problem.h"

#include <pthread.h>
#include <stdbool.h>

#define CREW_WIDTH_MAX 16U

struct crew_seat {
    struct crew *crew;
    void *job;
    pthread_t thread;
    int error;
    struct problem problem;
};

/* Start it with the fields down to `problem`, and zeros. */
struct crew {
    unsigned width;
    int (*run)(void *context, void *job, struct problem *problem);
    /* Gets each job that has succeeded, until one has failed. May be NULL. */
    int (*finish)(void *context, void *job);
    void (*release)(void *job); /* gets every job; may be NULL */
    void *context;
    struct problem *problem;

    int error;
    unsigned first, busy;
    struct crew_seat seats[CREW_WIDTH_MAX];
};

/* Waits for a free seat. Each returns the first failure so far, after which no job starts. */
int crew_add(struct crew *crew, void *job);
int crew_wait(struct crew *crew);

/* Waits too, but finishes nothing more if `error` is set, and returns that first. */
int crew_end(struct crew *crew, int error);

#endif
