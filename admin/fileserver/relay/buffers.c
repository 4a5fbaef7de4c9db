/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A System V segment can be named to another process by a number, cannot be cut short under it, and
 * once marked as removed leaves nothing behind however we end.
 */
#include "admin/fileserver/relay/buffers.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/shm.h>

#define SEGMENT_BYTES (BUFFERS_COUNT * BUFFER_BYTES)

struct buffers {
    int segment;
    uint8_t *memory;

    pthread_mutex_t lock;
    pthread_cond_t freed;
    unsigned users[BUFFERS_COUNT];
    unsigned free[BUFFERS_COUNT]; /* a stack, so that the warmest is taken next */
    unsigned free_count;
    unsigned untouched_count; /* so many at the bottom of the stack have no memory */
};

static int map_segment(struct buffers *buffers)
{
    buffers->segment = shmget(IPC_PRIVATE, SEGMENT_BYTES, IPC_CREAT | SHM_NORESERVE | 0600);
    if (buffers->segment < 0)
        return -errno;
    buffers->memory = shmat(buffers->segment, NULL, 0);
    const int error = buffers->memory == MAP_FAILED ? -errno : 0;
    (void)shmctl(buffers->segment, IPC_RMID, NULL);
    return error;
}

struct buffers *buffers_new(struct problem *problem)
{
    struct buffers *buffers = malloc(sizeof *buffers);
    if (buffers)
        *buffers = (struct buffers){.lock = PTHREAD_MUTEX_INITIALIZER,
                                    .freed = PTHREAD_COND_INITIALIZER,
                                    .free_count = BUFFERS_COUNT,
                                    .untouched_count = BUFFERS_COUNT};
    const int error = buffers ? map_segment(buffers) : -ENOMEM;
    if (error) {
        problem_set(problem, error,
                    "cannot get %zu MiB of shared memory: %s. `ipcs -l` shows the limits",
                    SEGMENT_BYTES >> 20, error_text(error));
        free(buffers);
        return NULL;
    }
    for (unsigned i = 0; i < BUFFERS_COUNT; i++)
        buffers->free[i] = i;
    return buffers;
}

void buffers_free(struct buffers *buffers)
{
    if (buffers)
        (void)shmdt(buffers->memory);
    free(buffers);
}

void *buffers_take(struct buffers *buffers)
{
    pthread_mutex_lock(&buffers->lock);
    while (!buffers->free_count)
        pthread_cond_wait(&buffers->freed, &buffers->lock);
    const unsigned index = buffers->free[--buffers->free_count];
    if (buffers->untouched_count > buffers->free_count)
        buffers->untouched_count = buffers->free_count;
    buffers->users[index] = 1;
    pthread_mutex_unlock(&buffers->lock);
    return buffers->memory + index * BUFFER_BYTES + BUFFER_HEADROOM;
}

uint64_t buffers_position(const struct buffers *buffers, const void *address)
{
    return (uintptr_t)address - (uintptr_t)buffers->memory;
}

bool buffers_contain(const struct buffers *buffers, const void *address)
{
    return buffers_position(buffers, address) < SEGMENT_BYTES;
}

void buffers_hold(struct buffers *buffers, const void *address)
{
    pthread_mutex_lock(&buffers->lock);
    buffers->users[buffers_position(buffers, address) / BUFFER_BYTES]++;
    pthread_mutex_unlock(&buffers->lock);
}

void buffers_release(struct buffers *buffers, const void *address)
{
    const unsigned index = buffers_position(buffers, address) / BUFFER_BYTES;
    pthread_mutex_lock(&buffers->lock);
    if (--buffers->users[index] == 0) {
        buffers->free[buffers->free_count++] = index;
        pthread_cond_signal(&buffers->freed);
    }
    pthread_mutex_unlock(&buffers->lock);
}

void buffers_shrink(struct buffers *buffers)
{
    pthread_mutex_lock(&buffers->lock);
    for (; buffers->untouched_count < buffers->free_count; buffers->untouched_count++)
        (void)madvise(buffers->memory + buffers->free[buffers->untouched_count] * BUFFER_BYTES,
                      BUFFER_BYTES, MADV_REMOVE);
    pthread_mutex_unlock(&buffers->lock);
}

int buffers_segment(const struct buffers *buffers)
{
    return buffers->segment;
}

bool buffers_grant(const struct buffers *buffers, uid_t user)
{
    struct shmid_ds facts;
    if (shmctl(buffers->segment, IPC_STAT, &facts))
        return false;
    facts.shm_perm.uid = user;
    return shmctl(buffers->segment, IPC_SET, &facts) == 0;
}
