/* SPDX-License-Identifier: BSD-3-Clause */
#include "volume/unlock.h"

#include "common/units.h"
#include "crypto/secret.h"
#include "volume/key_advice.h"
#include "volume/replica_keys.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

/* Each derivation takes hundreds of MiB. */
static pthread_mutex_t one_at_a_time = PTHREAD_MUTEX_INITIALIZER;

static int explain_reading(int error, const char *what, const char *name, struct problem *problem)
{
    if (error == -ENODATA)
        return problem_set(problem, error, "%s%s is empty; a key needs at least one character",
                           what, name);
    if (error == -EFBIG)
        return problem_set(problem, error, "%s%s is longer than %s, so it cannot be a key", what,
                           name, format_size(PASSPHRASE_MAX_BYTES).text);
    return problem_set(problem, error, "cannot read %s%s: %s", what, name, error_text(error));
}

static int check_typed(const struct key_source *source, struct passphrase **passphrase,
                       struct problem *problem)
{
    const int error = source->confirm ? key_advice_on_new(*passphrase, problem) : 0;
    if (error) {
        passphrase_free(*passphrase);
        *passphrase = NULL;
    }
    return error;
}

static int read_file(const struct key_source *source, struct passphrase **passphrase,
                     struct problem *problem)
{
    int error = passphrase_from_file(source->file, passphrase);
    if (error && strcmp(source->file, "-") == 0)
        return explain_reading(error, "the key on standard input", "", problem);
    if (error)
        return explain_reading(error, "the key file ", source->file, problem);
    if (strcmp(source->file, "-") == 0 && isatty(STDIN_FILENO))
        return check_typed(source, passphrase, problem);
    if ((*passphrase)->exposed && source->warn) {
        struct problem warning;
        problem_set(&warning, 0, "warning: others can read the key file %s; chmod 600 it",
                    source->file);
        source->warn(warning.text);
    }
    return 0;
}

static int read_command(const struct key_source *source, struct passphrase **passphrase,
                        struct problem *problem)
{
    int status = 0;
    int error = passphrase_from_command(source->command, source->volume_path, &status, passphrase);
    if (error == -ECHILD)
        return problem_set(problem, error,
                           "the key command failed with status %d; try it by itself", status);
    return error ? explain_reading(error, "the key command's output", "", problem) : 0;
}

static int ask(const struct key_source *source, const char *prompt, struct passphrase **passphrase,
               struct problem *problem)
{
    int error = prompt ? passphrase_from_prompt(prompt, passphrase) : -ENOTTY;
    if (error == -ENOTTY)
        return problem_set(problem, -ENOKEY,
                           "a key is needed and there is no terminal to ask on; %s",
                           source->advice ? source->advice : "give a key file");
    return error ? explain_reading(error, "the passphrase", "", problem) : 0;
}

static int read_prompt(const struct key_source *source, struct passphrase **passphrase,
                       struct problem *problem)
{
    int error = ask(source, source->prompt, passphrase, problem);
    if (!error)
        error = check_typed(source, passphrase, problem);
    if (error || !source->confirm)
        return error;
    struct passphrase *again = NULL;
    error = ask(source, "The same again: ", &again, problem);
    if (!error && !passphrase_equal(*passphrase, again))
        error = problem_set(problem, -EINVAL, "the two passphrases differ; nothing was changed");
    passphrase_free(again);
    if (error) {
        passphrase_free(*passphrase);
        *passphrase = NULL;
    }
    return error;
}

int key_source_read(const struct key_source *source, struct passphrase **passphrase,
                    struct problem *problem)
{
    if (source->file)
        return read_file(source, passphrase, problem);
    if (source->command)
        return read_command(source, passphrase, problem);
    return read_prompt(source, passphrase, problem);
}

int explain_unlocking(int error, const struct passphrase *passphrase, uint64_t memory_needed,
                      struct problem *problem)
{
    switch (error) {
    case -EKEYREJECTED:
        return problem_set(problem, error, "wrong key: it opens none of the volume's key slots; %s",
                           key_advice_on_wrong(passphrase).text);
    case -EKEYREVOKED:
        return problem_set(
            problem, -EKEYREJECTED,
            "wrong key: it was removed or changed, and the master key has been rotated "
            "since; give a present key. If this one should be, the key table was edited");
    case -ENOMEM:
        return problem_set(problem, error,
                           "deriving the key needs %s of memory, which is not free; the key may "
                           "be right, so free some memory or use a larger machine",
                           format_size(memory_needed).text);
    case -ENOKEY:
        return problem_set(problem, error,
                           "the volume has no usable key slot; `redoubt key restore` puts back a "
                           "backup of them");
    default:
        return problem_set(problem, error, "cannot derive the key: %s", error_text(error));
    }
}

int unlock_label(const struct volume_label *label, const struct passphrase *passphrase,
                 struct keyring **keyring, struct problem *problem)
{
    uint64_t memory_needed = 0;
    int result = -ENOKEY;

    pthread_mutex_lock(&one_at_a_time);
    for (unsigned copy = 0; copy < label->keyslots_count && result < 0; copy++) {
        uint64_t needed = 0;
        int slot = keyslots_unlock(&label->keyslots[copy], label->id, passphrase, keyring, &needed);
        if (needed > memory_needed)
            memory_needed = needed;
        if (slot >= 0 || slot == -ENOMEM || result == -ENOKEY)
            result = slot;
    }
    pthread_mutex_unlock(&one_at_a_time);
    return result < 0 ? explain_unlocking(result, passphrase, memory_needed, problem) : result;
}

int unlock_replica(struct volume *volume, const struct passphrase *passphrase,
                   struct keyring **keyring, struct problem *problem)
{
    struct key_finding finding;
    pthread_mutex_lock(&one_at_a_time);
    const int error = replica_find_keys(volume, (struct version_id){0}, passphrase, &finding);
    pthread_mutex_unlock(&one_at_a_time);
    keyring_free(finding.branch);
    if (error) {
        keyring_free(finding.keyring);
        return explain_unlocking(error, passphrase, finding.memory_needed, problem);
    }
    *keyring = finding.keyring;
    return (int)finding.slot;
}

int choose_kdf_cost(uint64_t memory_bytes, uint64_t time_ms, struct kdf_cost *cost,
                    struct problem *problem)
{
    int error = kdf_calibrate(memory_bytes, time_ms, cost);
    if (error == -ERANGE)
        return problem_set(problem, error,
                           "--kdf-memory must be from %s to %s, and --kdf-time at most %s",
                           format_size(KDF_MEMORY_MIN).text, format_size(KDF_MEMORY_MAX).text,
                           format_duration(KDF_TIME_MAX_MS).text);
    if (error == -ENOMEM)
        return problem_set(problem, error,
                           "deriving the key needs %s of memory, which is not free; give a lower "
                           "--kdf-memory",
                           format_size((uint64_t)cost->memory_kib << 10).text);
    return error ? problem_set(problem, error, "cannot derive a key: %s", error_text(error)) : 0;
}

struct passphrase *secret_from_bytes(const void *bytes, size_t length)
{
    struct passphrase *secret = secret_alloc(sizeof *secret + length);
    if (!secret)
        return NULL;
    secret->length = length;
    if (bytes)
        memcpy(secret->bytes, bytes, length);
    return secret;
}
