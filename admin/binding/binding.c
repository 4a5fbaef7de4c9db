/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/binding/binding.h"

#include "common/files.h"
#include "common/heap_text.h"
#include "common/hex.h"
#include "common/members.h"
#include "crypto/hash.h"
#include "volume/backing.h"
#include "volume/location.h"

#include <errno.h>
#include <glib.h>
#include <sys/stat.h>
#include <unistd.h>

#define NAME_BYTES 16

/*
 * A random secret needs no stretching. Every other slot has one lane, so their number is free to
 * say what the slot is bound to, in a way that every release can read.
 */
static struct kdf_cost cost_for(enum unlocker_kind kind)
{
    return (struct kdf_cost){
        .memory_kib = 1024, .passes = 1, .lanes = kind == UNLOCKER_TPM2 ? 2 : 3};
}

enum unlocker_kind binding_kind(const struct keyslots *slots, unsigned index)
{
    struct keyslot_info info;
    keyslots_describe(slots, index, &info);
    for (enum unlocker_kind kind = UNLOCKER_TPM2; kind <= UNLOCKER_TANG; kind++)
        if (info.kind == KEYSLOT_PASSPHRASE && info.cost.lanes == cost_for(kind).lanes &&
            info.cost.memory_kib == cost_for(kind).memory_kib)
            return kind;
    return UNLOCKER_NONE;
}

static char *bindings_folder(void)
{
    const char *given = getenv("REDOUBT_BINDING_DIR");
    if (given && *given)
        return text_copy(given);
    return text_format("%s/redoubt/bindings", geteuid() == 0 ? "/etc" : g_get_user_config_dir());
}

bool binding_folder_exists(void)
{
    AUTO_FREE char *folder = bindings_folder();
    return access(folder, X_OK) == 0;
}

static char *binding_file(const struct keyslots *slots, unsigned index)
{
    uint8_t hash[HASH_BYTES];
    char name[2 * NAME_BYTES + 1];
    hash_labelled("redoubt binding", slots->slot[index], KEYSLOT_BYTES, hash);
    hex_encode(hash, NAME_BYTES, name);
    AUTO_FREE char *folder = bindings_folder();
    return text_format("%s/%s.json", folder, name);
}

/* NULL if it is not here, or is damaged. */
static json_t *load_binding(const struct keyslots *slots, unsigned index)
{
    if (binding_kind(slots, index) == UNLOCKER_NONE)
        return NULL;
    AUTO_FREE char *file = binding_file(slots, index);
    return json_load_file(file, 0, NULL);
}

char *binding_place(const struct keyslots *slots, unsigned index)
{
    json_t *binding = load_binding(slots, index);
    const bool is_tang = binding_kind(slots, index) == UNLOCKER_TANG;
    char *place = binding ? text_copy(is_tang ? member_text(binding, "url") : "this TPM") : NULL;
    json_decref(binding);
    return place;
}

bool binding_any_here(const struct keyslots *slots)
{
    for (unsigned i = 0; i < KEYSLOT_COUNT; i++) {
        AUTO_FREE char *place = binding_place(slots, i);
        if (place)
            return true;
    }
    return false;
}

/* The folder above is /etc/redoubt, which the server's account must be able to enter. */
static int make_folder(void)
{
    AUTO_FREE char *folder = bindings_folder();
    g_autofree char *above = g_path_get_dirname(folder);
    if (g_mkdir_with_parents(above, 0755) || g_mkdir_with_parents(folder, 0700))
        return -errno;
    return sync_directory_of(folder);
}

static int keep_binding(const char *file, const char *volume, const struct unlocker *unlocker,
                        const char *sealed, struct problem *problem)
{
    struct draft draft = {0};
    int error = make_folder() ?: draft_open(&draft, file, 0600);
    if (!error) {
        AUTO_FREE char *path = absolute_path(volume);
        g_autofree char *escaped = g_uri_escape_string(path ?: volume, "/:", true);
        json_t *binding = json_pack("{s:s, s:s*, s:s}", "volume", escaped, "url", unlocker->url,
                                    "sealed", sealed);
        const bool written = json_dumpf(binding, draft.out, JSON_INDENT(1)) == 0;
        json_decref(binding);
        if (!written)
            draft_discard(&draft);
        error = written ? draft_commit(&draft, DRAFT_DURABLE) : -EIO;
    }
    return error ? problem_set(problem, error, "cannot write %s: %s", file, error_text(error)) : 0;
}

int binding_add(const char *volume, struct keyslots *slots, const struct keyring *keyring,
                const struct unlocker *unlocker, struct problem *problem)
{
    struct passphrase *secret;
    AUTO_FREE char *sealed = NULL;
    const int error = unlocker_make(unlocker, &secret, &sealed, problem);
    if (error)
        return error;
    const struct kdf_cost cost = cost_for(unlocker->kind);
    const int slot = keyslots_add(slots, keyring, secret, &cost);
    passphrase_free(secret);
    if (slot < 0)
        return problem_set(problem, slot, "cannot make the new slot: %s", error_text(slot));
    AUTO_FREE char *file = binding_file(slots, (unsigned)slot);
    return keep_binding(file, volume, unlocker, sealed, problem) ?: slot;
}

/* A copy has the same slots, and so the same bindings, as the volume that they were made for. */
static bool serves_another(const char *volume, const struct keyslots *slots, unsigned index)
{
    json_t *binding = load_binding(slots, index);
    g_autofree char *path = g_uri_unescape_string(member_text(binding, "volume"), NULL);
    json_decref(binding);
    struct stat theirs, ours;
    if (!path || !strcmp(path, volume))
        return false;
    if (backing_image(path))
        return true;
    if (stat(path, &theirs))
        return errno != ENOENT;
    return stat(volume, &ours) || ours.st_dev != theirs.st_dev || ours.st_ino != theirs.st_ino;
}

void binding_forget(const char *volume, const struct keyslots *slots, const struct keyslots *kept)
{
    for (unsigned i = 0; i < KEYSLOT_COUNT; i++) {
        if (binding_kind(slots, i) == UNLOCKER_NONE ||
            memcmp(slots->slot[i], kept->slot[i], KEYSLOT_BYTES) == 0 ||
            serves_another(volume, slots, i))
            continue;
        AUTO_FREE char *file = binding_file(slots, i);
        (void)unlink(file);
    }
}

int binding_find(const struct keyslots *slots, const struct unlocker *unlocker)
{
    for (unsigned i = 0; i < KEYSLOT_COUNT; i++) {
        json_t *binding = binding_kind(slots, i) == unlocker->kind ? load_binding(slots, i) : NULL;
        struct passphrase *secret = NULL;
        const bool opens = binding && !strcmp(member_text(binding, "url"), unlocker->url ?: "") &&
                           !unlocker_open(unlocker, member_text(binding, "sealed"), &secret, NULL);
        passphrase_free(secret);
        json_decref(binding);
        if (opens)
            return (int)i;
    }
    return -1;
}

int binding_open(const struct keyslots *slots, struct passphrase **secret, struct problem *problem)
{
    struct problem causes = {""}, cause;
    int error = -ENOKEY;
    for (unsigned i = 0; error && i < KEYSLOT_COUNT; i++) {
        json_t *binding = load_binding(slots, i);
        const struct unlocker unlocker = {.kind = binding_kind(slots, i),
                                          .url = member_text(binding, "url")};
        if (binding &&
            (error = unlocker_open(&unlocker, member_text(binding, "sealed"), secret, &cause))) {
            const struct problem earlier = causes;
            problem_set(&causes, 0, "%s%s%s", earlier.text, *earlier.text ? ", and " : "",
                        cause.text);
        }
        json_decref(binding);
    }
    return error ? problem_set(problem, error, "%s",
                               *causes.text ? causes.text
                                            : "no TPM or tang server is bound to it here")
                 : 0;
}
