/* SPDX-License-Identifier: BSD-3-Clause */
#include "store/memory.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#define WAIT_MICROSECONDS 10000
#define WAITS_MAX 3000

union block {
    union block *next_free;
    max_align_t alignment;
    uint8_t bytes[MEMORY_BLOCK_BYTES];
};

/* Counted against the process from its start, yet no page is resident until it is needed. */
static union block reserve[MEMORY_RESERVE_BLOCKS];
static pthread_mutex_t reserve_mutex = PTHREAD_MUTEX_INITIALIZER;
static union block *first_free;
static atomic_uint blocks_out;

static void *take_from_reserve(void)
{
    pthread_mutex_lock(&reserve_mutex);
    union block *block = first_free;
    if (block)
        first_free = block->next_free;
    else if (blocks_out < MEMORY_RESERVE_BLOCKS) /* so all that were ever used are out */
        block = &reserve[blocks_out];
    blocks_out += block != NULL;
    pthread_mutex_unlock(&reserve_mutex);
    return block;
}

void *memory_take(size_t bytes, struct reporter *reporter)
{
    for (bool reported = false;; reported = true) {
        void *block = malloc(bytes);
        if (block || (block = take_from_reserve()))
            return block;
        if (!reported)
            report(reporter, "out of memory; the volume waits until there is some");
        usleep(WAIT_MICROSECONDS);
    }
}

void memory_give(void *block)
{
    if ((uintptr_t)block - (uintptr_t)reserve >= sizeof reserve) {
        free(block);
        return;
    }
    pthread_mutex_lock(&reserve_mutex);
    ((union block *)block)->next_free = first_free;
    first_free = block;
    blocks_out--;
    pthread_mutex_unlock(&reserve_mutex);
}

bool memory_is_short(void)
{
    return blocks_out >= MEMORY_RESERVE_BLOCKS / 2;
}

bool memory_wait(unsigned *waits)
{
    if (++*waits > WAITS_MAX)
        return false;
    usleep(WAIT_MICROSECONDS);
    return true;
}
