/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/remote/s3/crew.h"

static void *work(void *context)
{
    struct crew_seat *seat = context;
    seat->error = seat->crew->run(seat->crew->context, seat->job, &seat->problem);
    return NULL;
}

static void collect_oldest(struct crew *crew)
{
    struct crew_seat *seat = &crew->seats[crew->first];
    pthread_join(seat->thread, NULL);
    crew->first = (crew->first + 1) % crew->width;
    crew->busy--;
    if (!crew->error && seat->error)
        crew->error = problem_set(crew->problem, seat->error, "%s", seat->problem.text);
    if (!crew->error && crew->finish)
        crew->error = crew->finish(crew->context, seat->job);
    if (crew->release)
        crew->release(seat->job);
}

int crew_add(struct crew *crew, void *job)
{
    if (crew->busy == crew->width)
        collect_oldest(crew);
    struct crew_seat *seat = &crew->seats[(crew->first + crew->busy) % crew->width];
    *seat = (struct crew_seat){.crew = crew, .job = job};
    const int error = crew->error ? 0 : -pthread_create(&seat->thread, NULL, work, seat);
    if (error)
        crew->error =
            problem_set(crew->problem, error, "cannot start a thread: %s", error_text(error));
    if (!crew->error)
        crew->busy++;
    else if (crew->release)
        crew->release(job);
    return crew->error;
}

int crew_wait(struct crew *crew)
{
    while (crew->busy)
        collect_oldest(crew);
    return crew->error;
}

int crew_end(struct crew *crew, int error)
{
    crew->error = error ?: crew->error;
    return crew_wait(crew);
}
