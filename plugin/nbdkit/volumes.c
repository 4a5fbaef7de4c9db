/* SPDX-License-Identifier: BSD-3-Clause */
#include "nbdkit/volumes.h"

#include "common/name.h"
#include "common/units.h"
#include "control/discovery.h"
#include "control/server.h"
#include "crypto/secret.h"
#include "nbdkit/nbdkit_api.h"
#include "volume/backing.h"
#include "volume/location.h"
#include "volume/unlock.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

/* The lock may be with a short command, or with a server that has been told to stop. */
#define LOCK_PATIENCE_MS 10000
#define RIVAL_PATIENCE_MS 1000

struct member {
    struct open_volume *opened;
    struct control_server *control; /* NULL on a read-only server */
};

static struct member members[DIRECTORY_VOLUMES_MAX];
static size_t member_count;
static struct words paths; /* from finding to opening */
static struct words names; /* also of those that did not open, so that no twin takes their place */
static bool alone;
static struct budget *budget; /* NULL for one volume, which has nobody to share with */

static void log_for_volume(const char *volume_name, const char *message)
{
    nbdkit_error("%s: %s", volume_name, message);
}

static void log_line(const char *message)
{
    nbdkit_error("%s", message);
}

/* Only a lone volume can be in Ceph, so there is nothing left to serve. */
static void stop_for_successor(void)
{
    log_line("another process has taken the volume over, so this server stops; writes that were "
             "not flushed may be lost");
    kill(getpid(), SIGTERM);
}

/* `waited_ms` is shared by all volumes, so that a directory of busy ones fails as fast as one. */
static int take_lock(const char *path, const struct open_volume_options *options,
                     uint64_t *waited_ms, struct open_volume **opened, struct problem *problem)
{
    for (uint64_t start = monotonic_ms() - *waited_ms;; sleep_ms(20)) {
        int error = open_volume_new(path, options, opened, problem);
        if (error != -EWOULDBLOCK)
            return error;
        *waited_ms = monotonic_ms() - start;
        if (*waited_ms >= RIVAL_PATIENCE_MS && discovery_finds_server(path))
            return problem_set(problem, error,
                               "it is already in use by another server; stop that one first, or "
                               "connect to it");
        if (*waited_ms >= LOCK_PATIENCE_MS)
            return error;
    }
}

/* Leaves `keyring` NULL if there is nowhere to get a key from. One answer serves all volumes. */
static int find_key(struct volumes_settings *settings, struct open_volume *opened, bool replica,
                    struct keyring **keyring, struct problem *problem)
{
    if (settings->passphrase)
        return open_volume_unlock(opened, settings->passphrase, keyring, problem);
    if (settings->no_key || (replica && !settings->key_command))
        return 0;

    struct problem prompt;
    problem_set(&prompt, 0,
                "Passphrase for %s: ", alone ? open_volume_name(opened) : "the volumes");
    const struct key_source source = {.command = settings->key_command,
                                      .prompt = prompt.text,
                                      .volume_path = open_volume_path(opened)};
    struct passphrase *passphrase = NULL;
    int error = key_source_read(&source, &passphrase, problem);
    if (error)
        return error == -ENOKEY ? 0 : error;
    error = open_volume_unlock(opened, passphrase, keyring, problem);
    if (settings->key_command)
        passphrase_free(passphrase);
    else
        settings->passphrase = passphrase;
    return error;
}

static int open_locked(struct volumes_settings *settings, struct open_volume *opened,
                       struct problem *problem)
{
    struct volume_label label;
    struct keyring *keyring = NULL;
    int error = volume_probe(open_volume_io(opened), &label, problem);
    if (error)
        return error;
    error = find_key(settings, opened, label.replica, &keyring, problem);
    if (error && alone)
        return error;
    if (error)
        log_for_volume(open_volume_name(opened), problem->text);
    error = open_volume_reopen(opened, keyring, problem);
    if (!error && !open_volume_has_key(opened) && !label.replica)
        log_for_volume(open_volume_name(opened),
                       "started without its key, so clients are refused until `redoubt key load`");
    return error;
}

static int add_member(struct volumes_settings *settings, const char *path, uint64_t *waited_ms,
                      struct problem *problem)
{
    struct member member = {0};
    int error = volume_name_check(path, problem);
    if (!error)
        error = take_lock(path, &settings->options, waited_ms, &member.opened, problem);
    if (!error)
        error = open_locked(settings, member.opened, problem);
    if (!error && !settings->options.file.read_only)
        error = control_server_new(member.opened, &member.control, problem);
    if (!error && (error = backing_suspend(path, open_volume_io(member.opened), problem)))
        control_server_stop(member.control);
    if (error)
        open_volume_close(member.opened, NULL);
    else
        members[member_count++] = member;
    return error;
}

static int note_names(void)
{
    for (size_t i = 0; i < paths.count; i++) {
        char *name = volume_name_of(paths.list[i]);
        if (!name)
            return -ENOMEM;
        words_add(&names, "%s", name);
        free(name);
    }
    return 0;
}

int volumes_find(const struct volumes_settings *settings)
{
    struct problem problem;
    if (settings->file) {
        words_add(&paths, "%s", settings->file);
    } else if (volumes_in_directory(settings->directory, &paths, &problem) != 0) {
        log_line(problem.text);
        return -1;
    }
    alone = paths.count == 1;
    if (note_names() == 0)
        return 0;
    log_line("out of memory");
    return -1;
}

int volumes_open(struct volumes_settings *settings)
{
    struct problem problem;
    settings->options.server = true;
    settings->options.log = log_for_volume;
    settings->options.file.notice = log_line;
    settings->options.file.taken_over = stop_for_successor;
    if (!alone && budget_new(settings->options.cache_bytes, paths.count, &budget) != 0) {
        log_line("out of memory");
        words_free(&paths);
        return -1;
    }
    settings->options.budget = budget;

    uint64_t waited_ms = 0;
    for (size_t i = 0; i < paths.count; i++) {
        if (add_member(settings, paths.list[i], &waited_ms, &problem) != 0)
            nbdkit_error("cannot serve %s: %s", paths.list[i], problem.text);
    }
    words_free(&paths);
    passphrase_free(settings->passphrase);
    settings->passphrase = NULL;
    secret_wipe_traces();
    return member_count ? 0 : -1;
}

int volumes_start(void)
{
    if (!secret_relock())
        log_line("warning: keys cannot be locked in memory and may reach swap; raise `ulimit -l`");
    for (size_t i = 0; i < member_count; i++) {
        struct problem problem;
        struct open_volume *opened = members[i].opened;
        if (backing_resume(open_volume_path(opened), open_volume_io(opened), &problem) != 0 ||
            open_volume_start(opened, &problem) != 0 ||
            (members[i].control && control_server_start(members[i].control, &problem) != 0)) {
            log_for_volume(open_volume_name(members[i].opened), problem.text);
            return -1;
        }
    }
    return 0;
}

int volumes_stop(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static int result;
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < member_count; i++)
        open_volume_begin_stop(members[i].opened);
    for (size_t i = 0; i < member_count; i++) {
        control_server_stop(members[i].control);
        members[i].control = NULL;
    }
    for (size_t i = 0; i < member_count; i++) {
        struct problem problem;
        if (open_volume_shut(members[i].opened, &problem) != 0) {
            log_for_volume(open_volume_name(members[i].opened), problem.text);
            result = -1;
        }
    }
    int outcome = result;
    pthread_mutex_unlock(&lock);
    return outcome;
}

void volumes_free(void)
{
    volumes_stop();
    while (member_count)
        open_volume_close(members[--member_count].opened, NULL);
    budget_free(budget);
    budget = NULL;
    words_free(&names);
}

size_t volumes_count(void)
{
    return member_count;
}

struct open_volume *volumes_at(size_t index)
{
    return members[index].opened;
}

const char *volumes_spelling(const char *name)
{
    return name_among(names.list, names.count, name);
}

struct open_volume *volumes_default(void)
{
    return alone ? members[0].opened : NULL;
}
