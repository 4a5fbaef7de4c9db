/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Every use of the volume holds `gate` shared, and closing it takes `gate` exclusively. The gate
 * prefers the closer, so steady I/O cannot starve it; long jobs see `closers` and give up.
 */
#include "volume/open_volume.h"

#include "common/units.h"
#include "crypto/secret.h"
#include "log/logbook.h"
#include "store/api/rotation.h"
#include "volume/alarm_state.h"
#include "volume/backing.h"
#include "volume/describe.h"
#include "volume/location.h"
#include "volume/unlock.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

struct open_volume {
    char *path, *name;
    struct open_volume_options options;
    struct io *io;
    struct logbook *logbook;
    uint64_t since_ms;

    pthread_rwlock_t gate;
    struct volume *volume;
    struct keyring *keyring;
    bool started, shut;

    atomic_uint closers;
    atomic_bool has_key, refuses_writes;
    pthread_mutex_t changes;

    pthread_mutex_t roster; /* guards the two below, and is taken last */
    struct volume_client *clients;
    json_t *notes;
};

static void init_locks(struct open_volume *opened)
{
    pthread_rwlockattr_t attributes;
    pthread_rwlockattr_init(&attributes);
    pthread_rwlockattr_setkind_np(&attributes, PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP);
    pthread_rwlock_init(&opened->gate, &attributes);
    pthread_rwlockattr_destroy(&attributes);
    pthread_mutex_init(&opened->changes, NULL);
    pthread_mutex_init(&opened->roster, NULL);
}

int open_volume_new(const char *path, const struct open_volume_options *options,
                    struct open_volume **opened, struct problem *problem)
{
    struct open_volume *made = calloc(1, sizeof *made);
    if (!made)
        return problem_set(problem, -ENOMEM, "out of memory");
    init_locks(made);
    made->options = *options;
    made->since_ms = monotonic_ms();
    made->path = absolute_path(path);
    made->name = volume_name_of(path);
    made->notes = json_object();
    int error = made->path && made->name && made->notes
                    ? open_backing(path, &options->file, &made->io, problem)
                    : problem_set(problem, -ENOMEM, "cannot work out the full path of %s", path);
    if (!error && !(made->logbook = logbook_new(made->io)))
        error = problem_set(problem, -ENOMEM, "out of memory");
    if (error) {
        open_volume_close(made, NULL);
        return error;
    }
    *opened = made;
    return 0;
}

static void log_line(void *context, const char *message)
{
    const struct open_volume *opened = context;
    if (opened->options.log)
        opened->options.log(opened->name, message);
}

static int start_thread(struct open_volume *opened, struct problem *problem)
{
    int error = opened->started && opened->volume ? volume_start(opened->volume) : 0;
    if (error)
        problem_set(problem, error, "cannot start background work: %s", error_text(error));
    return error;
}

int open_volume_start(struct open_volume *opened, struct problem *problem)
{
    pthread_rwlock_wrlock(&opened->gate);
    bool already = opened->started;
    opened->started = true;
    int error = already ? 0 : start_thread(opened, problem);
    pthread_rwlock_unlock(&opened->gate);
    return error;
}

static int close_volume(struct open_volume *opened, struct problem *problem)
{
    int error = opened->volume ? volume_close(opened->volume, problem) : 0;
    opened->volume = NULL;
    opened->has_key = false;
    keyring_free(opened->keyring);
    opened->keyring = NULL;
    secret_wipe_traces();
    return error;
}

static int open_volume(struct open_volume *opened, struct keyring *keyring, struct problem *problem)
{
    const struct volume_options options = {
        .keyring = keyring,
        .read_only = opened->options.file.read_only,
        .discard_journal = opened->options.discard_journal,
        .combine_writes = !opened->options.file.read_only,
        .cache_bytes = opened->options.cache_bytes,
        .budget = opened->options.budget,
        .context = opened,
        .log = log_line,
    };
    struct volume *volume = NULL;
    int error = volume_open(opened->io, &options, &volume, problem);
    opened->keyring = keyring;
    opened->volume = error ? NULL : volume;
    if (!error) {
        alarm_restore(opened, opened->volume);
        error = start_thread(opened, problem);
    }
    if (error)
        close_volume(opened, NULL);
    opened->has_key = opened->keyring != NULL;
    return error;
}

static void cut_off_writers(struct open_volume *opened)
{
    pthread_mutex_lock(&opened->roster);
    for (struct volume_client *client = opened->clients; client; client = client->next)
        client->cut_off = client->writable;
    pthread_mutex_unlock(&opened->roster);
}

static void close_gate(struct open_volume *opened)
{
    opened->closers++;
    pthread_rwlock_wrlock(&opened->gate);
}

static void open_gate(struct open_volume *opened)
{
    opened->closers--;
    pthread_rwlock_unlock(&opened->gate);
}

int open_volume_reopen(struct open_volume *opened, struct keyring *keyring, struct problem *problem)
{
    close_gate(opened);
    if (opened->shut) {
        open_gate(opened);
        keyring_free(keyring);
        return problem_set(problem, -ESHUTDOWN, "the server is stopping");
    }
    bool was_open = opened->volume != NULL;
    int closing = close_volume(opened, problem);
    if (closing)
        cut_off_writers(opened);
    int opening = open_volume(opened, keyring, closing ? NULL : problem);
    if (opening && keyring && was_open)
        open_volume(opened, NULL, NULL);
    open_gate(opened);
    return closing ? closing : opening;
}

/* After a failure, only the disk can say which of the two keys the volume is under. */
static int rotate(struct open_volume *opened, struct keyring *next, const struct keyslots *keyslots,
                  struct problem *problem)
{
    struct keyring *old = opened->keyring;
    opened->keyring = NULL;
    const int error = volume_rotate(opened->volume, next, keyslots, problem);
    /* Writes are at stake only if the checkpoint before the rotation failed. */
    if (close_volume(opened, NULL) && error)
        cut_off_writers(opened);
    const int opening = open_volume(opened, next, error ? NULL : problem);
    if (!opening) {
        keyring_free(old);
        return 0;
    }
    if (open_volume(opened, old, NULL) != 0)
        open_volume(opened, NULL, NULL);
    return error ?: opening;
}

int open_volume_rotate(struct open_volume *opened, struct keyring *next,
                       const struct keyslots *keyslots, const struct keyslots *replaced,
                       struct problem *problem)
{
    struct keyslots present;
    close_gate(opened);
    if (opened->keyring)
        volume_get_keyslots(opened->volume, &present);
    int error;
    if (opened->keyring && memcmp(&present, replaced, sizeof present) == 0) {
        error = rotate(opened, next, keyslots, problem);
    } else {
        keyring_free(next);
        error = problem_set(problem, -EAGAIN,
                            "the keys changed meanwhile; nothing was stored, so try again");
    }
    open_gate(opened);
    return error;
}

int open_volume_shut(struct open_volume *opened, struct problem *problem)
{
    close_gate(opened);
    opened->shut = true;
    int error = close_volume(opened, problem);
    logbook_write_waiting(opened->logbook);
    backing_let_go(opened->path, opened->io);
    open_gate(opened);
    return error;
}

int open_volume_close(struct open_volume *opened, struct problem *problem)
{
    if (!opened)
        return 0;
    int error = close_volume(opened, problem);
    logbook_free(opened->logbook);
    if (opened->io)
        opened->io->ops->close(opened->io);
    pthread_rwlock_destroy(&opened->gate);
    pthread_mutex_destroy(&opened->changes);
    pthread_mutex_destroy(&opened->roster);
    json_decref(opened->notes);
    free(opened->name);
    free(opened->path);
    free(opened);
    return error;
}

static int unlock_as_replica(struct open_volume *opened, const struct passphrase *passphrase,
                             struct keyring **keyring, struct problem *problem)
{
    const struct volume_options peek = {.read_only = true};
    struct volume *volume = open_volume_enter(opened);
    bool entered = volume != NULL;
    int result = entered ? 0 : volume_open(opened->io, &peek, &volume, problem);
    if (result)
        return result;
    result = unlock_replica(volume, passphrase, keyring, problem);
    if (entered)
        open_volume_leave(opened);
    else
        volume_close(volume, NULL);
    return result;
}

int open_volume_unlock(struct open_volume *opened, const struct passphrase *passphrase,
                       struct keyring **keyring, struct problem *problem)
{
    struct volume_label label;
    int result = volume_probe(opened->io, &label, problem);
    if (!result)
        result = label.replica ? unlock_as_replica(opened, passphrase, keyring, problem)
                               : unlock_label(&label, passphrase, keyring, problem);
    return result < 0 ? result : 0;
}

struct volume *open_volume_enter(struct open_volume *opened)
{
    pthread_rwlock_rdlock(&opened->gate);
    struct volume *volume = opened->volume;
    if (!volume)
        pthread_rwlock_unlock(&opened->gate);
    return volume;
}

void open_volume_leave(struct open_volume *opened)
{
    pthread_rwlock_unlock(&opened->gate);
}

bool open_volume_closing(const struct open_volume *opened)
{
    return opened->closers > 0;
}

void open_volume_begin_stop(struct open_volume *opened)
{
    opened->closers++;
}

const struct keyring *open_volume_keyring(const struct open_volume *opened)
{
    return opened->volume ? volume_keyring(opened->volume) : NULL;
}

bool open_volume_has_key(const struct open_volume *opened)
{
    return opened->has_key;
}

uint64_t open_volume_since_ms(const struct open_volume *opened)
{
    return opened->since_ms;
}

struct io *open_volume_io(const struct open_volume *opened)
{
    return opened->io;
}

void open_volume_log(struct open_volume *opened, const char *message)
{
    log_line(opened, message);
}

struct logbook *open_volume_logbook(const struct open_volume *opened)
{
    return opened->logbook;
}

const char *open_volume_path(const struct open_volume *opened)
{
    return opened->path;
}

const char *open_volume_name(const struct open_volume *opened)
{
    return opened->name;
}

bool open_volume_is_server(const struct open_volume *opened)
{
    return opened->options.server;
}

void open_volume_refuse_writes(struct open_volume *opened, const char *reason)
{
    opened->refuses_writes = reason != NULL;
    open_volume_set_note(opened, "writes_refused", reason ? describe_text(reason) : NULL);
}

bool open_volume_refuses_writes(const struct open_volume *opened)
{
    return opened->refuses_writes;
}

void open_volume_lock_changes(struct open_volume *opened)
{
    pthread_mutex_lock(&opened->changes);
}

void open_volume_unlock_changes(struct open_volume *opened)
{
    pthread_mutex_unlock(&opened->changes);
}

void open_volume_set_note(struct open_volume *opened, const char *key, json_t *value)
{
    pthread_mutex_lock(&opened->roster);
    if (value)
        json_object_set_new(opened->notes, key, value);
    else
        json_object_del(opened->notes, key);
    pthread_mutex_unlock(&opened->roster);
}

json_t *open_volume_notes(struct open_volume *opened)
{
    pthread_mutex_lock(&opened->roster);
    json_t *copy = json_deep_copy(opened->notes);
    pthread_mutex_unlock(&opened->roster);
    return copy;
}

void open_volume_add_client(struct open_volume *opened, struct volume_client *client)
{
    pthread_mutex_lock(&opened->roster);
    client->next = opened->clients;
    opened->clients = client;
    pthread_mutex_unlock(&opened->roster);
}

void open_volume_remove_client(struct open_volume *opened, struct volume_client *client)
{
    pthread_mutex_lock(&opened->roster);
    struct volume_client **link = &opened->clients;
    while (*link && *link != client)
        link = &(*link)->next;
    if (*link)
        *link = client->next;
    pthread_mutex_unlock(&opened->roster);
}

unsigned open_volume_count_clients(struct open_volume *opened, struct version_id version,
                                   char peer[80])
{
    unsigned count = 0;
    pthread_mutex_lock(&opened->roster);
    for (const struct volume_client *client = opened->clients; client; client = client->next) {
        if (client->version.serial != version.serial)
            continue;
        count++;
        if (peer)
            memcpy(peer, client->peer, sizeof client->peer);
    }
    pthread_mutex_unlock(&opened->roster);
    return count;
}

json_t *open_volume_describe_clients(struct open_volume *opened)
{
    json_t *list = json_array();
    pthread_mutex_lock(&opened->roster);
    for (const struct volume_client *client = opened->clients; client; client = client->next) {
        json_array_insert_new(list, 0,
                              json_pack("{s:o, s:s, s:b, s:s}", "export",
                                        describe_text(client->export_name), "peer", client->peer,
                                        "writable", client->writable, "since",
                                        format_time(client->since_wall_ms).text));
    }
    pthread_mutex_unlock(&opened->roster);
    return list;
}
