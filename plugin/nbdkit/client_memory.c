/* SPDX-License-Identifier: BSD-3-Clause */
/* The connections of one attachment use one mapping, so that each page is entered only once. */
#include "nbdkit/client_memory.h"

#include "nbdkit/nbdkit_api.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/queue.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <unistd.h>

struct client_memory {
    LIST_ENTRY(client_memory) link;
    int segment;
    unsigned users;
    uint8_t *start;
    size_t bytes;
};

static pthread_mutex_t mapped_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, client_memory) mapped;

/* Behind a tunnel or in a container, the client's number stands for another segment here. */
static bool is_from_trusted_client(const struct shmid_ds *facts)
{
    struct sockaddr_storage name = {0};
    if (nbdkit_peer_name((struct sockaddr *)&name, &(socklen_t){sizeof name}) != 0 ||
        name.ss_family != AF_UNIX)
        return false;
    const int64_t user = nbdkit_peer_uid();
    return (user == 0 || user == geteuid()) && facts->shm_cpid > 0 &&
           facts->shm_cpid == nbdkit_peer_pid();
}

static struct client_memory *find_or_map(int segment, size_t bytes)
{
    struct client_memory *memory = LIST_FIRST(&mapped);
    while (memory && memory->segment != segment)
        memory = LIST_NEXT(memory, link);
    if (memory || !(memory = malloc(sizeof *memory)))
        return memory;
    *memory = (struct client_memory){
        .segment = segment, .start = shmat(segment, NULL, 0), .bytes = bytes};
    if (memory->start == MAP_FAILED) {
        free(memory);
        return NULL;
    }
    LIST_INSERT_HEAD(&mapped, memory, link);
    return memory;
}

struct client_memory *client_memory_map(uint32_t segment)
{
    struct shmid_ds facts;
    if (shmctl((int)segment, IPC_STAT, &facts) != 0 || !is_from_trusted_client(&facts))
        return NULL;
    pthread_mutex_lock(&mapped_lock);
    struct client_memory *memory = find_or_map((int)segment, facts.shm_segsz);
    if (memory)
        memory->users++;
    pthread_mutex_unlock(&mapped_lock);
    return memory;
}

void client_memory_unmap(struct client_memory *memory)
{
    pthread_mutex_lock(&mapped_lock);
    if (memory && --memory->users == 0) {
        LIST_REMOVE(memory, link);
        (void)shmdt(memory->start);
        free(memory);
    }
    pthread_mutex_unlock(&mapped_lock);
}

void *client_memory_at(const struct client_memory *memory, uint64_t position, uint32_t length)
{
    const bool inside = memory && position <= memory->bytes && length <= memory->bytes - position;
    return inside ? memory->start + position : NULL;
}
