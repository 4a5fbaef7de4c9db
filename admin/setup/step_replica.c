/* SPDX-License-Identifier: BSD-3-Clause */
/* The first copy to a replica, after which the snapshotter takes it over. */
#include "admin/remote/peer.h"
#include "admin/remote/ssh.h"
#include "admin/setup/host_files.h"
#include "admin/setup/host_programs.h"
#include "admin/setup/setting_edits.h"
#include "admin/setup/wishes.h"
#include "common/heap_text.h"
#include "common/members.h"
#include "common/own_program.h"
#include "common/units.h"
#include "volume/backing.h"
#include "volume/location.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <limits.h>
#include <poll.h>
#include <pwd.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define SSH_KEY SERVER_SSH_FOLDER "/id_ed25519"
#define UNFINISHED "replica"
#define NOT_COPIED "the first copy to the replica has not succeeded"
#define POLL_MS 100
#define STOP_GRACE_MS 10000
#define FIRST_SNAPSHOT_MS MINUTE_MS

static const char *take_path(struct setup *setup, const char *text)
{
    char real[PATH_MAX];
    const bool is_folder = g_file_test(text, G_FILE_TEST_IS_DIR);
    if (!is_folder && !g_str_has_suffix(text, VOLUME_SUFFIX) && !path_exists(text))
        return "there is no such folder; is its disk mounted? For another machine, write "
               "ssh://USER@HOST or s3://BUCKET/PREFIX";
    if (!realpath(is_folder ? text : folder_of(setup, text), real))
        return "its folder does not exist; is the disk mounted? For another machine, write "
               "ssh://USER@HOST";
    const char *path =
        setup_text(setup, "%s/%s%s", real[1] ? real : "", is_folder ? setup->name : basename(text),
                   is_folder ? VOLUME_SUFFIX : "");
    const char *fault = sandbox_path_fault(path);
    if (!fault)
        setup->replica = path;
    return fault;
}

const char *take_replica(struct setup *setup, const char *option, const char *text)
{
    (void)option;
    if (address_is_bucket(text) ? setup->bucket.address : setup->replica)
        return "setup takes one bucket, and one disk or backup host. Add others to the policy";
    if (address_is_bucket(text)) {
        AUTO_FREE char *address = address_in_full(text);
        setup->bucket.address = setup_text(setup, "%s", address ?: text);
        return NULL;
    }
    if (policy_replica(setup) && *policy_replica(setup)->via)
        return setup_text(setup, "%s replicates by `via`; remove that line first",
                          setup->policy_file);
    if (!address_is_ssh(text))
        return take_path(setup, text);
    struct words command = {0};
    const bool is_valid = g_regex_match_simple("^[-\\w.@:/~\\[\\]]+$", text,
                                               G_REGEX_RAW | G_REGEX_DOLLAR_ENDONLY, 0) &&
                          !ssh_command(text, NULL, ROLE_RECEIVER, &command, NULL);
    words_free(&command);
    if (!is_valid)
        return "write ssh://USER@HOST[:PORT][/PATH]";
    setup->replica = setup_text(setup, "%s", text);
    return NULL;
}

/* It cannot know our key yet, so only this much can be tried: that it answers, and asks for one. */
static int check_backup_host(struct setup *setup, struct problem *problem)
{
    struct words command = {0};
    struct problem cause;
    if (need_program("ssh", "openssh-client", problem))
        return -ENOENT;
    if (getpwnam(SERVER_ACCOUNT))
        words_add_all(&command, WORDS(AS_SERVER));
    const int error = ssh_command(setup->replica,
                                  WORDS("BatchMode=yes", "ConnectTimeout=15",
                                        "PreferredAuthentications=none", "StrictHostKeyChecking=no",
                                        "UserKnownHostsFile=/dev/null", "LogLevel=ERROR"),
                                  ROLE_RECEIVER, &command, &cause)
                          ?: run_program(setup, command.list, NULL, &cause);
    words_free(&command);
    if (!error || strstr(cause.text, "Permission denied ("))
        return 0;
    return problem_set(problem, error, "cannot reach the backup host: %s", reason_in(&cause));
}

static int check_existing_replica(struct setup *setup, struct problem *problem)
{
    json_t *replica = ask_volume(setup->replica, "status", NULL);
    json_t *volume = ask_volume(setup->volume, "status", NULL);
    const bool is_ours = member_flag(replica, "replica") &&
                         !strcmp(member_text(replica, "id"), member_text(volume, "id"));
    json_decref(replica);
    json_decref(volume);
    if (is_ours)
        return 0;
    return problem_set(
        problem, -EEXIST,
        "%s exists, and is no replica of this volume. It was left alone: name another "
        "file, or to bring a lost volume back from it, follow your recovery sheet",
        setup->replica);
}

/* Until the account exists, `nobody` stands for it. */
static bool server_may(struct setup *setup, const char *test, const char *path)
{
    return !run_program(setup,
                        getpwnam(SERVER_ACCOUNT)
                            ? WORDS(AS_SERVER, "test", test, path)
                            : WORDS("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups",
                                    "test", test, path),
                        NULL, NULL);
}

static int check_disk(struct setup *setup, struct problem *problem)
{
    const char *folder = folder_of(setup, setup->replica);
    struct stat here, there;
    if (!stat(nearest_existing(setup, setup->volume), &here) && !stat(folder, &there) &&
        here.st_dev == there.st_dev)
        return problem_set(
            problem, -EXDEV,
            "%s is on the volume's own filesystem, where a replica would be lost with "
            "it. Is the backup disk mounted?",
            folder);
    if (g_str_has_prefix(setup->replica, setup_text(setup, "%s/", setup->mountpoint)))
        return problem_set(problem, -EXDEV, "%s is inside the share itself", folder);
    if (access(folder, W_OK))
        return problem_set(problem, -errno, "cannot write in %s: %s", folder, error_text(-errno));
    if (!server_may(setup, "-x", folder))
        return problem_set(problem, -EACCES,
                           "the account " SERVER_ACCOUNT " may not enter %s. Mount the disk below "
                           "/mnt, or open the folder with `chmod o+x`",
                           folder);
    if (path_exists(setup->replica))
        return check_existing_replica(setup, problem);
    if (backing_is_on_fat(setup->replica))
        return problem_set(problem, -EFBIG,
                           "%s is on FAT32, which holds no file of 4 GiB. Format the disk as ext4",
                           folder);
    const uint64_t room = free_bytes_at(setup, folder);
    if (room < setup->size)
        return problem_set(problem, -ENOSPC, "%s has only %s free, less than the share's size",
                           folder, format_size(room).text);
    return 0;
}

/* With a dash, since the snapshotter must also start while the disk is away. */
static const char *opening_for_disk(struct setup *setup)
{
    return setup_text(setup, "[Service]\nReadWritePaths=\"-%s\"\n",
                      folder_of(setup, setup->replica));
}

/* A policy may be left from an earlier volume of this name. */
static bool has_had_a_copy(struct setup *setup)
{
    json_t *status = ask_volume(setup->volume, "status", NULL), *replica;
    size_t i;
    bool found = false;
    json_array_foreach(json_object_get(status, "replicas"), i, replica)
    {
        found |= !strcmp(member_text(replica, "destination"), setup->replica) &&
                 *member_text(replica, "snapshot");
    }
    json_decref(status);
    return found;
}

static bool is_handed_over(struct setup *setup)
{
    return !strcmp(replica_address(setup, policy_replica(setup)), setup->replica) &&
           !reminder_is_set(setup, UNFINISHED) && has_had_a_copy(setup) &&
           (address_is_ssh(setup->replica) ||
            (server_may(setup, "-w", setup->replica) &&
             unit_has_addition(setup, SNAPSHOTTER_UNIT, "replica", opening_for_disk(setup))));
}

static int check_replica(struct setup *setup, struct problem *problem)
{
    if (!setup->replica || is_handed_over(setup))
        return 0;
    return address_is_ssh(setup->replica) ? check_backup_host(setup, problem)
                                          : check_disk(setup, problem);
}

static enum step_state look_at_replica(struct setup *setup, const char **what)
{
    const char *old = replica_address(setup, policy_replica(setup));
    if (!setup->replica)
        return STEP_UNWANTED;
    const bool replaces = *old && strcmp(old, setup->replica) != 0;
    *what = setup_text(setup, "keep a replica at %s%s%s", setup->replica,
                       replaces ? ", in place of " : "", replaces ? old : "");
    return done_if(is_handed_over(setup));
}

/* It may take hours, so it has the terminal for its progress and its complaints. */
static int copy_as_root(const char *const *command, struct problem *problem)
{
    pid_t pid;
    const int error =
        child_start(command, &(struct child_options){.output = CHILD_NULL}, &pid, problem);
    if (error || child_wait(pid, CHILD_FOREVER) == 0)
        return error;
    return problem_set(problem, -EIO, NOT_COPIED);
}

static void pass_on_complaints(int source)
{
    char text[512];
    struct pollfd wanted = {.fd = source, .events = POLLIN};
    for (ssize_t length = 1; length > 0 && !interrupted();)
        if (poll(&wanted, 1, POLL_MS) > 0 && (length = read(source, text, sizeof text)) > 0)
            (void)fwrite(text, 1, (size_t)length, stderr);
}

/* ssh obeys files of that account, which so must get no descriptor of root's terminal. */
static int copy_as_server(const char *const *command, struct problem *problem)
{
    int ends[2];
    pid_t pid;
    if (pipe2(ends, O_CLOEXEC))
        return problem_set(problem, -errno, "cannot make a pipe: %s", error_text(-errno));
    const struct child_options options = {
        .input = CHILD_NULL, .output = CHILD_NULL, .errors = ends[1]};
    const int error = child_start(command, &options, &pid, problem);
    close(ends[1]);
    pass_on_complaints(ends[0]);
    close(ends[0]);
    if (error ||
        (interrupted() ? child_stop(pid, STOP_GRACE_MS) : child_wait(pid, CHILD_FOREVER)) == 0)
        return error;
    return problem_set(problem, -EIO, NOT_COPIED);
}

static void explain_backup_host(struct setup *setup, const char *public_key)
{
    const char *authority = setup->replica + strlen(SSH_SCHEME), *path = strchrnul(authority, '/');
    const char *at = memchr(authority, '@', (size_t)(path - authority));
    const char *user =
        at ? setup_text(setup, "%.*s", (int)(at - authority), authority) : SERVER_ACCOUNT;
    if (!*path || !path[1] || path[1] == '~')
        path = setup_text(setup, "/backup/%s" VOLUME_SUFFIX, setup->name);
    const char *folder = folder_of(setup, path);
    (void)fprintf(stderr,
                  "\nIf the backup host does not know this machine yet, install Redoubt there and "
                  "run, as root:\n\n"
                  "    useradd --create-home %s\n"
                  "    install -d -m 700 -o %s ~%s/.ssh\n"
                  "    test -e %s || install -d -m 700 -o %s %s\n"
                  "    echo 'restrict,command=\"redoubt remote receiver %s --lock 30d "
                  "--keep 90d\" %s' "
                  ">>~%s/.ssh/authorized_keys\n\n",
                  user, user, user, folder, user, folder, path, public_key, user);
}

/* A new host is trusted, since what is sent is encrypted in any case. */
static int copy_over_ssh(struct setup *setup, struct problem *problem)
{
    const char *public_key;
    int error = make_server_ssh_folder(setup, problem)
                    ?: ssh_key_make(setup, SSH_KEY, true, &public_key, problem);
    if (error)
        return error;
    notice("copying to %s, which takes as long as the share is large", setup->replica);
    error = copy_as_server(WORDS(AS_SERVER, own_program(), "replicate", "--only=locked",
                                 "--ssh-option=StrictHostKeyChecking=accept-new",
                                 "--ssh-option=PreferredAuthentications=publickey", setup->volume,
                                 setup->replica),
                           problem);
    if (error && !interrupted())
        explain_backup_host(setup, public_key);
    return error;
}

/* As root, so that the server's account gets the one file, and not the whole folder. */
static int copy_to_disk(struct setup *setup, struct problem *problem)
{
    const char *replica = setup->replica;
    const int error = copy_as_root(
        WORDS(own_program(), "replicate", "--only=locked", setup->volume, replica), problem);
    if (error)
        return error;
    (void)give_to_server(replica, NULL); /* exFAT and NTFS have no owners */
    if (!server_may(setup, "-w", replica))
        return problem_set(problem, -EACCES,
                           "the account " SERVER_ACCOUNT
                           " may not write to %s. Mount its disk with "
                           "the option uid=" SERVER_ACCOUNT,
                           replica);
    return unit_add(setup, SNAPSHOTTER_UNIT, "replica", opening_for_disk(setup), problem);
}

static const char *section_name(struct setup *setup)
{
    if (policy_replica(setup))
        return policy_replica(setup)->name;
    return policy_replica_is_set(&setup->policy.replicas[0]) ? "local" : "";
}

static int hand_over(struct setup *setup, struct problem *problem)
{
    const char *old = replica_address(setup, policy_replica(setup));
    if (strcmp(old, setup->replica) != 0)
        policy_set(setup, replica_section(setup, section_name(setup)), "to", setup->replica);
    const int error =
        policy_reread(setup, problem)
            ?: unit_outdate(setup, SNAPSHOTTER_UNIT, problem)
            ?: put_host_file(setup->policy_file, setup->policy_text, FOR_SERVER, problem)
            ?: unit_bring_up(setup, SNAPSHOTTER_UNIT, problem);
    if (!error && *old && strcmp(old, setup->replica) != 0)
        notice("if the old replica is retired, run `redoubt replicate %s %s --forget`",
               setup->volume, old);
    return error;
}

/* The snapshotter may have only just started. If none comes, the copy will say so. */
static void await_first_snapshot(const struct setup *setup)
{
    for (const uint64_t began = monotonic_ms();
         !interrupted() && monotonic_ms() - began < FIRST_SNAPSHOT_MS; sleep_ms(POLL_MS)) {
        json_t *status = ask_volume(setup->volume, "status", NULL);
        const bool has_one = member_number(status, "snapshots") > 0;
        json_decref(status);
        if (has_one)
            return;
    }
}

static int make_replica(struct setup *setup, struct problem *problem)
{
    await_first_snapshot(setup);
    return reminder_set(setup, UNFINISHED, problem)
               ?: (address_is_ssh(setup->replica) ? copy_over_ssh : copy_to_disk)(setup, problem)
               ?: hand_over(setup, problem)
               ?: reminder_clear(setup, UNFINISHED, problem);
}

const struct setup_step replica_step = {.roles = STORAGE_HOST,
                                        .check = check_replica,
                                        .look = look_at_replica,
                                        .run = make_replica,
                                        .is_aside = true};
