/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Every use of the volume holds `gate` shared, and closing it takes `gate` exclusively. The gate
 * prefers the closer, so steady I/O cannot starve it; long jobs see `closers` and give up.
 */
#include "volume/open_volume.h"

#include "common/units.h"
#include "crypto/secret.h"
#include "volume/alarm_state.h"
#include "volume/backing.h"
#include "volume/describe.h"
#include "volume/location.h"
#include "volume/unlock.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

struct served {
    char *path, *name;
    struct served_options options;
    struct io *io;

    pthread_rwlock_t gate;
    struct volume *volume;
    struct keyring *keyring;
    bool started, shut;

    atomic_uint closers;
    atomic_bool has_key, refuses_writes;
    pthread_mutex_t changes;

    pthread_mutex_t roster; /* guards the two below, and is taken last */
    struct served_client *clients;
    json_t *notes;
};

static void init_locks(struct served *served)
{
    pthread_rwlockattr_t attributes;
    pthread_rwlockattr_init(&attributes);
    pthread_rwlockattr_setkind_np(&attributes, PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP);
    pthread_rwlock_init(&served->gate, &attributes);
    pthread_rwlockattr_destroy(&attributes);
    pthread_mutex_init(&served->changes, NULL);
    pthread_mutex_init(&served->roster, NULL);
}

int served_open(const char *path, const struct served_options *options, struct served **served,
                struct problem *problem)
{
    struct served *made = calloc(1, sizeof *made);
    if (!made)
        return problem_set(problem, -ENOMEM, "out of memory");
    init_locks(made);
    made->options = *options;
    made->path = absolute_path(path);
    made->name = volume_name_of(path);
    made->notes = json_object();
    int error = made->path && made->name && made->notes
                    ? open_backing(path, &options->file, &made->io, problem)
                    : problem_set(problem, -ENOMEM, "cannot work out the full path of %s", path);
    if (error) {
        served_close(made, NULL);
        return error;
    }
    *served = made;
    return 0;
}

static void log_line(void *context, const char *message)
{
    const struct served *served = context;
    if (served->options.log)
        served->options.log(served->name, message);
}

static int start_thread(struct served *served, struct problem *problem)
{
    int error = served->started && served->volume ? volume_start(served->volume) : 0;
    if (error)
        problem_set(problem, error, "cannot start background work: %s", error_text(error));
    return error;
}

int served_start(struct served *served, struct problem *problem)
{
    pthread_rwlock_wrlock(&served->gate);
    bool already = served->started;
    served->started = true;
    int error = already ? 0 : start_thread(served, problem);
    pthread_rwlock_unlock(&served->gate);
    return error;
}

static int close_volume(struct served *served, struct problem *problem)
{
    int error = served->volume ? volume_close(served->volume, problem) : 0;
    served->volume = NULL;
    served->has_key = false;
    keyring_free(served->keyring);
    served->keyring = NULL;
    secret_wipe_traces();
    return error;
}

static int open_volume(struct served *served, struct keyring *keyring, struct problem *problem)
{
    const struct volume_options options = {
        .keyring = keyring,
        .read_only = served->options.file.read_only,
        .discard_journal = served->options.discard_journal,
        .combine_writes = !served->options.file.read_only,
        .cache_bytes = served->options.cache_bytes,
        .budget = served->options.budget,
        .context = served,
        .log = log_line,
    };
    struct volume *volume = NULL;
    int error = volume_open(served->io, &options, &volume, problem);
    served->keyring = keyring;
    served->volume = error ? NULL : volume;
    if (!error) {
        alarm_restore(served, served->volume);
        error = start_thread(served, problem);
    }
    if (error)
        close_volume(served, NULL);
    served->has_key = served->keyring != NULL;
    return error;
}

static void cut_off_writers(struct served *served)
{
    pthread_mutex_lock(&served->roster);
    for (struct served_client *client = served->clients; client; client = client->next)
        client->cut_off = client->writable;
    pthread_mutex_unlock(&served->roster);
}

static void close_gate(struct served *served)
{
    served->closers++;
    pthread_rwlock_wrlock(&served->gate);
}

static void open_gate(struct served *served)
{
    served->closers--;
    pthread_rwlock_unlock(&served->gate);
}

int served_reopen(struct served *served, struct keyring *keyring, struct problem *problem)
{
    close_gate(served);
    if (served->shut) {
        open_gate(served);
        keyring_free(keyring);
        return problem_set(problem, -ESHUTDOWN, "the server is stopping");
    }
    bool was_open = served->volume != NULL;
    int closing = close_volume(served, problem);
    if (closing)
        cut_off_writers(served);
    int opening = open_volume(served, keyring, closing ? NULL : problem);
    if (opening && keyring && was_open)
        open_volume(served, NULL, NULL);
    open_gate(served);
    return closing ? closing : opening;
}

int served_shut(struct served *served, struct problem *problem)
{
    close_gate(served);
    served->shut = true;
    int error = close_volume(served, problem);
    backing_let_go(served->path, served->io);
    open_gate(served);
    return error;
}

int served_close(struct served *served, struct problem *problem)
{
    if (!served)
        return 0;
    int error = close_volume(served, problem);
    if (served->io)
        served->io->ops->close(served->io);
    pthread_rwlock_destroy(&served->gate);
    pthread_mutex_destroy(&served->changes);
    pthread_mutex_destroy(&served->roster);
    json_decref(served->notes);
    free(served->name);
    free(served->path);
    free(served);
    return error;
}

static int unlock_as_replica(struct served *served, const struct passphrase *passphrase,
                             struct keyring **keyring, struct problem *problem)
{
    const struct volume_options peek = {.read_only = true};
    struct volume *volume = served_enter(served);
    bool entered = volume != NULL;
    int result = entered ? 0 : volume_open(served->io, &peek, &volume, problem);
    if (result)
        return result;
    result = unlock_replica(volume, passphrase, keyring, problem);
    if (entered)
        served_leave(served);
    else
        volume_close(volume, NULL);
    return result;
}

int served_unlock(struct served *served, const struct passphrase *passphrase,
                  struct keyring **keyring, struct problem *problem)
{
    struct volume_label label;
    int result = volume_probe(served->io, &label, problem);
    if (!result)
        result = label.replica ? unlock_as_replica(served, passphrase, keyring, problem)
                               : unlock_label(&label, passphrase, keyring, problem);
    return result < 0 ? result : 0;
}

struct volume *served_enter(struct served *served)
{
    pthread_rwlock_rdlock(&served->gate);
    struct volume *volume = served->volume;
    if (!volume)
        pthread_rwlock_unlock(&served->gate);
    return volume;
}

void served_leave(struct served *served)
{
    pthread_rwlock_unlock(&served->gate);
}

bool served_closing(const struct served *served)
{
    return served->closers > 0;
}

void served_begin_stop(struct served *served)
{
    served->closers++;
}

const struct keyring *served_keyring(const struct served *served)
{
    return served->keyring;
}

bool served_has_key(const struct served *served)
{
    return served->has_key;
}

struct io *served_io(const struct served *served)
{
    return served->io;
}

const char *served_path(const struct served *served)
{
    return served->path;
}

const char *served_name(const struct served *served)
{
    return served->name;
}

bool served_is_server(const struct served *served)
{
    return served->options.server;
}

void served_refuse_writes(struct served *served, const char *reason)
{
    served->refuses_writes = reason != NULL;
    served_set_note(served, "writes_refused", reason ? describe_text(reason) : NULL);
}

bool served_refuses_writes(const struct served *served)
{
    return served->refuses_writes;
}

void served_lock_changes(struct served *served)
{
    pthread_mutex_lock(&served->changes);
}

void served_unlock_changes(struct served *served)
{
    pthread_mutex_unlock(&served->changes);
}

void served_set_note(struct served *served, const char *key, json_t *value)
{
    pthread_mutex_lock(&served->roster);
    if (value)
        json_object_set_new(served->notes, key, value);
    else
        json_object_del(served->notes, key);
    pthread_mutex_unlock(&served->roster);
}

json_t *served_notes(struct served *served)
{
    pthread_mutex_lock(&served->roster);
    json_t *copy = json_deep_copy(served->notes);
    pthread_mutex_unlock(&served->roster);
    return copy;
}

void served_add_client(struct served *served, struct served_client *client)
{
    pthread_mutex_lock(&served->roster);
    client->next = served->clients;
    served->clients = client;
    pthread_mutex_unlock(&served->roster);
}

void served_remove_client(struct served *served, struct served_client *client)
{
    pthread_mutex_lock(&served->roster);
    struct served_client **link = &served->clients;
    while (*link && *link != client)
        link = &(*link)->next;
    if (*link)
        *link = client->next;
    pthread_mutex_unlock(&served->roster);
}

unsigned served_count_clients(struct served *served, struct version_id version, char peer[80])
{
    unsigned count = 0;
    pthread_mutex_lock(&served->roster);
    for (const struct served_client *client = served->clients; client; client = client->next) {
        if (client->version.serial != version.serial)
            continue;
        count++;
        if (peer)
            memcpy(peer, client->peer, sizeof client->peer);
    }
    pthread_mutex_unlock(&served->roster);
    return count;
}

json_t *served_describe_clients(struct served *served)
{
    json_t *list = json_array();
    pthread_mutex_lock(&served->roster);
    for (const struct served_client *client = served->clients; client; client = client->next) {
        json_array_insert_new(list, 0,
                              json_pack("{s:o, s:s, s:b, s:s}", "export",
                                        describe_text(client->export_name), "peer", client->peer,
                                        "writable", client->writable, "since",
                                        format_time(client->since_wall_ms).text));
    }
    pthread_mutex_unlock(&served->roster);
    return list;
}
