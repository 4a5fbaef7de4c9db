/* SPDX-License-Identifier: BSD-3-Clause */
#include "control/local.h"

#include <errno.h>
#include <stdio.h>

int local_release(struct local_volume *local, struct problem *problem)
{
    int error = open_volume_close(local->opened, problem);
    local->opened = NULL;
    return error;
}

static int lend_passphrase(struct local_volume *local, bool required,
                           const struct passphrase **passphrase, struct problem *problem)
{
    /* A key that nobody gave must not change how a volume is locked, or what a replica does. */
    struct volume_label label;
    const bool may_find = local->opened && (required || (local->exclusive && !local->replica)) &&
                          volume_probe(open_volume_io(local->opened), &label, NULL) == 0;
    *passphrase = NULL;
    int error = local->options->passphrase
                    ? local->options->passphrase(local->options->context, may_find ? &label : NULL,
                                                 required, passphrase, problem)
                    : problem_set(problem, -ENOKEY,
                                  "%s is not being served, and this needs its key", local->path);
    return error == -ENOKEY && !required ? 0 : error;
}

static void warn_of_takeover(void)
{
    (void)fputs("redoubt: another process has taken the volume over, so what fails from here on "
                "is no sign of damage\n",
                stderr);
}

static void log_locally(const char *volume_name, const char *message)
{
    (void)fprintf(stderr, "redoubt: %s: %s\n", volume_name, message);
}

/* The store's words do not say which volume they are about, and a command may use two. */
static int name_volume(const struct local_volume *local, int error, struct problem *problem)
{
    if (!error)
        return 0;
    const struct problem cause = *problem;
    return problem_set(problem, error, "%s: %s%s", local->path, cause.text,
                       error == -EUCLEAN ? ", an option of `redoubt scrub` and `redoubt serve`"
                                         : "");
}

static int take_lock(struct local_volume *local, bool exclusive, bool must_write,
                     struct problem *problem)
{
    struct open_volume_options options = {
        .file = {.read_only = !exclusive, .taken_over = warn_of_takeover},
        .discard_journal = local->options->discard_journal,
        .log = log_locally};
    int error = open_volume_new(local->path, &options, &local->opened, problem);
    if ((error == -EROFS || error == -EACCES || error == -EPERM) && exclusive && !must_write) {
        options.file.read_only = true;
        error = open_volume_new(local->path, &options, &local->opened, problem);
    }
    if (error)
        return error;
    local->exclusive = exclusive;
    struct volume_label label;
    error = volume_probe(open_volume_io(local->opened), &label, problem);
    if (!error) {
        local->replica = label.replica;
        error = open_volume_start(local->opened, problem);
    }
    if (error)
        local_release(local, NULL);
    return name_volume(local, error, problem);
}

int local_lock(struct local_volume *local, unsigned needs, struct problem *problem)
{
    const struct passphrase *given = NULL;
    int error = needs & NEEDS_KEY_IF_GIVEN ? lend_passphrase(local, false, &given, problem) : 0;
    bool exclusive = given || needs & (NEEDS_WRITE | NEEDS_KEY | NEEDS_WRITABLE_IO);
    if (!error && local->opened && exclusive && !local->exclusive)
        error = local_release(local, problem);
    if (error || local->opened)
        return error;
    return take_lock(local, exclusive, needs & NEEDS_WRITE, problem);
}

int local_open(struct local_volume *local, unsigned needs, struct problem *problem)
{
    struct open_volume *opened = local->opened;
    struct volume *volume = open_volume_enter(opened);
    if (volume) {
        struct volume_status status;
        volume_status(volume, &status);
        local->replica = status.replica;
        open_volume_leave(opened);
    }
    bool required = needs & NEEDS_KEY || (needs & NEEDS_WRITE && !local->replica);
    const struct passphrase *passphrase = NULL;
    struct keyring *keyring = NULL;
    int error = 0;
    if (!open_volume_has_key(opened) && (required || needs & NEEDS_KEY_IF_GIVEN))
        error = lend_passphrase(local, required, &passphrase, problem);
    if (!error && passphrase)
        error =
            name_volume(local, open_volume_unlock(opened, passphrase, &keyring, problem), problem);
    if (error || (volume && !keyring))
        return error;
    error = open_volume_reopen(opened, keyring, problem);
    /* Such an operation may be what mends the volume. */
    return !keyring && needs & NEEDS_NO_VOLUME ? 0 : name_volume(local, error, problem);
}
