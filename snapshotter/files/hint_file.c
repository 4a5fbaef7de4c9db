/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/files/hint_file.h"

#include "common/heap_text.h"
#include "common/unix_socket.h"
#include "control/message.h"
#include "snapshotter/files/shared_memory.h"
#include "snapshotter/files/trees/hints.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#define GREETING_BYTES 16

struct hint_lender {
    int file, read_only, listener;
    pthread_t thread;
};

static struct abstract_name name_for(const char *volume_id)
{
    return abstract_name("redoubt-hints-%s", volume_id);
}

static bool never_waits_twice(void *context)
{
    (void)context;
    return true;
}

static void lend(const struct hint_lender *lender, int client)
{
    struct ucred peer;
    socklen_t length = sizeof peer;
    json_t *greeting = json_object();
    if (getsockopt(client, SOL_SOCKET, SO_PEERCRED, &peer, &length) == 0 &&
        (peer.uid == 0 || peer.uid == geteuid()))
        message_send(&(struct channel){client, never_waits_twice, NULL}, greeting, GREETING_BYTES,
                     lender->read_only);
    json_decref(greeting);
    close(client);
}

static void *serve(void *context)
{
    const struct hint_lender *lender = context;
    for (;;) {
        const int client = accept4(lender->listener, NULL, NULL, SOCK_CLOEXEC);
        if (client >= 0)
            lend(lender, client);
        else if (errno != EINTR && errno != ECONNABORTED)
            return NULL;
    }
}

static void discard(struct hint_lender *lender)
{
    const int descriptors[] = {lender->file, lender->read_only, lender->listener};
    for (size_t i = 0; i < sizeof descriptors / sizeof *descriptors; i++)
        if (descriptors[i] >= 0)
            close(descriptors[i]);
    free(lender);
}

struct hint_lender *hint_lender_start(const char *volume_id)
{
    const struct abstract_name name = name_for(volume_id);
    struct hint_lender *lender = malloc(sizeof *lender);
    if (!lender)
        return NULL;
    lender->file = shared_memory_new("redoubt-hints", HINTS_BYTES);
    AUTO_FREE char *again = text_format("/proc/self/fd/%d", lender->file);
    lender->read_only = open(again, O_RDONLY | O_CLOEXEC);
    lender->listener = abstract_bind(&name, SOCK_STREAM);
    if (lender->read_only >= 0 && lender->listener >= 0 &&
        pthread_create(&lender->thread, NULL, serve, lender) == 0)
        return lender;
    discard(lender);
    return NULL;
}

int hint_lender_file(const struct hint_lender *lender)
{
    return lender ? lender->file : 0;
}

void hint_lender_stop(struct hint_lender *lender)
{
    if (!lender)
        return;
    shutdown(lender->listener, SHUT_RDWR);
    pthread_join(lender->thread, NULL);
    discard(lender);
}

/* Anybody can take that name. That does no harm, since a hint is checked before it is used. */
int hints_borrow(const char *volume_id)
{
    const struct abstract_name name = name_for(volume_id);
    const int lender = abstract_connect(&name, SOCK_STREAM | SOCK_NONBLOCK, NULL);
    AUTO_FREE char *greeting = NULL;
    size_t length;
    int file = -1;
    if (lender < 0)
        return 0;
    frame_receive(&(struct channel){lender, never_waits_twice, NULL}, GREETING_BYTES, &greeting,
                  &length, &file);
    close(lender);
    if (file >= 0 && shared_memory_has_size(file, HINTS_BYTES))
        return file;
    if (file >= 0)
        close(file);
    return 0;
}
