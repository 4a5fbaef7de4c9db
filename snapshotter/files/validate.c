/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/files/validate.h"

#include "common/child.h"
#include "common/members.h"
#include "snapshotter/files/disk_file.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CLONE_PREFIX "redoubt-validation-"
#define UNUSED_ID 65533 /* reserved; not nobody, whose other processes could read the disk */
#define CHECK_TIME_MS ((uint64_t)12 * 3600 * 1000)
#define SANDBOX_DISK "/disk"
#define E2FSCK_UNCORRECTED 4

/* One run of a checker. */
struct filesystem_check {
    const struct disk_file *disk;
    struct problem *problem;
    char *output; /* both its streams */
};

/*
 * Root has another user to become. Anyone else probably owns the volume too, so the checker is
 * shut in with the system's programs and the disk, out of reach of the volume and its socket.
 */
static void add_confinement(struct words *argv, const char *disk)
{
    if (geteuid() == 0) {
        words_add_all(argv, WORDS("setpriv", "--reuid=65533", "--regid=65533", "--clear-groups",
                                  "--no-new-privs", "--inh-caps=-all", "--pdeathsig=KILL"));
        return;
    }
    words_add_all(argv, WORDS("bwrap", "--unshare-all", "--die-with-parent", "--new-session",
                              "--dev", "/dev", "--bind", disk, SANDBOX_DISK));
    for (const char *const *path = WORDS("/usr", "/bin", "/sbin", "/lib", "/lib64"); *path; path++)
        words_add_all(argv, WORDS("--ro-bind-try", *path, *path));
}

/*
 * Returns the checker's exit status. The shell only joins the two streams, and prints a mark that
 * tells the checker's failures from the confinement's.
 */
static int run_checker(struct filesystem_check *check, const char *const *command)
{
    const char *disk = disk_file_path(check->disk);
    struct child_job job = {.timeout_ms = CHECK_TIME_MS, .output = &check->output};
    struct words argv = {0};

    if (!child_installed(command[0]))
        return problem_set(check->problem, -ENOENT, "%s is not installed", command[0]);
    free(check->output);
    add_confinement(&argv, disk);
    words_add_all(&argv, WORDS("env", "-i", "PATH=/usr/sbin:/usr/bin:/sbin:/bin", "sh", "-c",
                               "printf +; exec \"$@\" 2>&1", "sh"));
    words_add_all(&argv, command);
    words_add(&argv, "%s", geteuid() == 0 ? disk : SANDBOX_DISK);

    int status = child_run(argv.list, &job, check->problem);

    words_free(&argv);
    if (status >= 0 && check->output[0] != '+')
        return -EPERM;
    return status < 126 ? status : -ECANCELED;
}

static void conclude(struct validation *validation, enum snapshot_validation result,
                     const char *detail)
{
    validation->result = result;
    snprintf(validation->detail, sizeof(validation->detail), "%s", detail);
}

static int check_ext(struct filesystem_check *check, struct validation *validation)
{
    int status = run_checker(check, WORDS("e2fsck", "-p", "-E", "journal_only"));

    if (status >= E2FSCK_UNCORRECTED) {
        conclude(validation, VALIDATION_FAILED, "e2fsck cannot open it or replay its journal");
        return 0;
    }
    if (status >= 0)
        status = run_checker(check, WORDS("e2fsck", "-f", "-n"));
    if (status < 0)
        return status;
    if (status == 0)
        conclude(validation, VALIDATION_PASSED, "the journal replays and e2fsck finds no error");
    else
        conclude(validation, VALIDATION_FAILED, "e2fsck finds errors after replaying the journal");
    return 0;
}

static int check_xfs(struct filesystem_check *check, struct validation *validation)
{
    int status = run_checker(check, WORDS("xfs_repair", "-n", "-f"));

    if (status < 0)
        return status;
    if (status == 0)
        conclude(validation, VALIDATION_PASSED, "xfs_repair finds no error");
    else if (strstr(check->output, "metadata changes in a log"))
        conclude(validation, VALIDATION_INCONCLUSIVE,
                 "this XFS was mounted, and only the kernel can replay its log");
    else
        conclude(validation, VALIDATION_FAILED, "xfs_repair finds errors");
    return 0;
}

static int check_part(struct contents *clone, struct partition part, struct validation *validation,
                      struct problem *problem)
{
    struct disk_file *disk;
    int error = disk_file_open(clone, part, geteuid() == 0 ? UNUSED_ID : geteuid(), &disk, problem);

    if (error)
        return error;

    struct filesystem_check check = {.disk = disk, .problem = problem};

    error = (part.content == CONTENT_EXT ? check_ext : check_xfs)(&check, validation);
    free(check.output);

    int disk_error = disk_file_close(disk, problem);

    return disk_error ? disk_error : error;
}

/* The largest part speaks for the snapshot, unless another fails. */
static int check_parts(struct contents *clone, struct validation *validation,
                       struct problem *problem)
{
    struct partitions partitions;
    int error = partitions_probe(&clone->reader, &partitions, problem);

    conclude(validation, VALIDATION_INCONCLUSIVE,
             "it holds neither ext2, ext3, ext4 nor XFS, which are what can be checked");
    for (unsigned i = 0; !error && i < partitions.count; i++) {
        struct validation found = {0};

        if (partitions.parts[i].content != CONTENT_EXT &&
            partitions.parts[i].content != CONTENT_XFS)
            continue;
        error = check_part(clone, partitions.parts[i], &found, problem);
        if (i == 0 || found.result == VALIDATION_FAILED)
            *validation = found;
    }
    return error;
}

static int delete_clone(struct control *control, const char *name, struct problem *problem)
{
    return control_call(control, "clone.delete", json_pack("{s:s}", "name", name), NULL, problem);
}

/* A validation that was killed leaves its clone, which would hold space for ever. */
static void delete_abandoned_clones(struct control *control)
{
    struct problem ignored;
    json_t *reply = NULL;
    json_t *clone;
    size_t index;

    control_call(control, "clone.list", NULL, &reply, &ignored);
    json_array_foreach(json_object_get(reply, "items"), index, clone)
    {
        const char *name = member_text(clone, "name");
        char *end;

        if (strncmp(name, CLONE_PREFIX, strlen(CLONE_PREFIX)) != 0)
            continue;

        pid_t owner = (pid_t)strtol(name + strlen(CLONE_PREFIX), &end, 10);

        if (!*end && owner > 0 && (owner == getpid() || (kill(owner, 0) != 0 && errno == ESRCH)))
            delete_clone(control, name, &ignored);
    }
    json_decref(reply);
}

int validate_snapshot(struct control *control, const char *name, bool (*cancelled)(void),
                      struct validation *validation, struct problem *problem)
{
    char clone_name[48];
    struct contents clone;
    struct problem ignored;
    json_t *made = NULL;

    snprintf(clone_name, sizeof(clone_name), CLONE_PREFIX "%d", (int)getpid());
    delete_abandoned_clones(control);

    int error =
        control_call(control, "clone.create",
                     json_pack("{s:s, s:s}", "snapshot", name, "name", clone_name), &made, problem);

    if (error)
        return error;
    error = contents_open(&clone, control, clone_name, true, member_number(made, "size"), problem);
    json_decref(made);
    clone.cancelled = cancelled;
    if (!error)
        error = check_parts(&clone, validation, problem);
    contents_close(&clone);
    if (!error)
        error = control_call(
            control, "watch.note",
            json_pack("{s:s, s:i}", "name", name, "validation", validation->result), NULL, problem);

    int deletion_error = delete_clone(control, clone_name, error ? &ignored : problem);

    return error ? error : deletion_error;
}
