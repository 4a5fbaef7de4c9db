/* SPDX-License-Identifier: BSD-3-Clause */
/* The volume, and its server. */
#include "admin/setup/host_files.h"
#include "admin/setup/host_programs.h"
#include "admin/setup/step_key.h"
#include "common/files.h"
#include "common/members.h"
#include "common/own_program.h"
#include "common/units.h"
#include "store/api/volume.h"
#include "volume/backing.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <inttypes.h>
#include <unistd.h>

static bool is_plain_file(const char *path)
{
    return g_file_test(path, G_FILE_TEST_IS_REGULAR) && !g_file_test(path, G_FILE_TEST_IS_SYMLINK);
}

static int check_existing(struct setup *setup, const json_t *status, struct problem *problem)
{
    const uint64_t size = member_number(status, "size");
    if (member_flag(status, "replica"))
        return problem_set(problem, -EROFS, "%s is a replica: `redoubt promote` it first",
                           setup->volume);
    if (member_flag(status, "served") && !unit_is_active(setup, SERVER_UNIT))
        return problem_set(problem, -EBUSY, "stop the server of %s that was started by hand",
                           setup->volume);
    if (setup->size && (size < setup->size || size >= setup->size + SECTOR_BYTES))
        return problem_set(
            problem, -EEXIST,
            "%s exists, with a size of %s. Leave --size out, or choose another name; "
            "`redoubt resize` makes a volume larger",
            setup->volume, format_size(size).text);
    return 0;
}

static int check_room(struct setup *setup, struct problem *problem)
{
    const uint64_t room = free_bytes_at(setup, setup->volume);
    const uint64_t capacity = volume_default_capacity(setup->size);
    const char *folder = folder_of(setup, setup->volume);
    if (room < setup->size)
        return problem_set(problem, -ENOSPC,
                           "%s has only %s free, and the share with its history wants %s. Give a "
                           "smaller --size, or --directory on a larger disk",
                           folder, format_size(room).text, format_size(capacity).text);
    if (room < capacity)
        notice("warning: %s has %s free, and a full share with its history wants %s. Snapshots "
               "would survive an attack, but it could fill the disk",
               folder, format_size(room).text, format_size(capacity).text);
    return backing_check_capacity(nearest_existing(setup, folder), capacity, problem);
}

static int check_volume(struct setup *setup, struct problem *problem)
{
    /* An empty share in its place would pass for the loss of every file. */
    if (!volume_is_there(setup) && unit_is_enabled(setup, SERVER_UNIT))
        return problem_set(problem, -ENOENT,
                           "%s was set up, but %s is gone. Is its disk mounted? To start anew, "
                           "first run `systemctl disable --now %s`",
                           setup->name, setup->volume, unit_instance(setup, SERVER_UNIT));
    if (!volume_is_there(setup))
        return check_room(setup, problem);
    json_t *status = ask_volume(setup->volume, "status", problem);
    const int error = status ? check_existing(setup, status, problem) : -EIO;
    json_decref(status);
    return error;
}

static enum step_state look_at_volume(struct setup *setup, const char **what)
{
    if (!volume_is_there(setup)) {
        *what = setup_text(setup, "make the volume %s, of %s", setup->volume,
                           format_size(setup->size).text);
        return STEP_TO_DO;
    }
    *what = setup_text(setup, "use the volume %s", setup->volume);
    return done_if(!is_plain_file(setup->volume) || belongs_to_server(setup->volume));
}

static int publish(const char *draft, const char *path, struct problem *problem)
{
    int error = renameat2(AT_FDCWD, draft, AT_FDCWD, path, RENAME_NOREPLACE) ? -errno : 0;
    if (error == -EINVAL) /* as NFS and ZFS answer */
        error = link(draft, path) || unlink(draft) ? -errno : 0;
    error = error ?: sync_directory_of(path);
    return error ? problem_set(problem, error, "cannot make %s: %s", path, error_text(error)) : 0;
}

/* A random key needs no stretching, which would only slow every boot; a typed one does. */
static bool key_is_random(struct setup *setup)
{
    const char *key;
    return !read_host_file(setup, setup_key_file(setup), &key, NULL) &&
           g_regex_match_simple("^[0-9a-f]{64}$", key, G_REGEX_RAW, 0);
}

/* Under another name first, since a later run could not tell half a volume from someone's data. */
static int create(struct setup *setup, struct problem *problem)
{
    const char *folder = folder_of(setup, setup->volume);
    const char *draft = setup_text(setup, "%s" DRAFT_ENDING, setup->volume);
    struct words command = {0};
    words_add_all(&command, WORDS(own_program(), "create", draft, setup_key_option(setup)));
    words_add(&command, "--size=%" PRIu64 "B", setup->size);
    if (key_is_random(setup))
        words_add_all(&command, WORDS("--kdf-memory=8M", "--kdf-time=0.01s"));
    (void)unlink(draft);
    const int error = make_host_folder(folder, 0700, problem)
                          ?: run_program(setup, command.list, NULL, problem)
                          ?: publish(draft, setup->volume, problem);
    words_free(&command);
    return error;
}

/* The folder first, since the step counts as done once the file is the server's. */
static int make_volume(struct setup *setup, struct problem *problem)
{
    const char *folder = folder_of(setup, setup->volume);
    int error = volume_is_there(setup) ? 0 : create(setup, problem);
    if (!error && g_str_has_suffix(folder, "/redoubt") && !belongs_to_server(folder))
        error = give_to_server(folder, problem);
    return error ?: give_to_server(setup->volume, problem);
}

const struct setup_step volume_step = {
    .roles = STORAGE_HOST, .check = check_volume, .look = look_at_volume, .run = make_volume};

/* NULL where the shipped units do as they are. */
static const char *opening_for_volume(struct setup *setup)
{
    const char *folder = folder_of(setup, setup->volume);
    if (!is_plain_file(setup->volume) || !strcmp(folder, STATE_FOLDER) ||
        sandbox_path_fault(folder))
        return NULL;
    return setup_text(setup,
                      "[Unit]\nRequiresMountsFor=\"%s\"\n\n[Service]\nReadWritePaths=\"%s\"\n",
                      folder, folder);
}

static bool server_has_key(struct setup *setup)
{
    json_t *slots = ask_volume(setup->volume, "key.slots", NULL);
    const bool has_key = member_flag(slots, "key_loaded");
    json_decref(slots);
    return has_key;
}

static enum step_state look_at_server(struct setup *setup, const char **what)
{
    const enum step_state state = unit_look(
        setup, SERVER_UNIT,
        setup->listen ? setup_text(setup, "the server, on %s", setup->listen) : "the server", what);
    return done_if(state == STEP_DONE && server_has_key(setup));
}

static int start_server(struct setup *setup, struct problem *problem)
{
    const char *opening = opening_for_volume(setup);
    int error = 0;
    if (opening)
        error = unit_add(setup, SERVER_UNIT, "volume", opening, problem)
                    ?: unit_add(setup, SNAPSHOTTER_UNIT, "volume", opening, problem);
    error = error ?: unit_bring_up(setup, SERVER_UNIT, problem);
    if (error || server_has_key(setup))
        return error;
    return run_program(setup,
                       WORDS(own_program(), "key", "load", setup->volume, setup_key_option(setup)),
                       NULL, problem);
}

const struct setup_step server_step = {
    .roles = STORAGE_HOST, .look = look_at_server, .run = start_server};
