/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/files/validate.h"

#include "common/members.h"
#include "common/words.h"
#include "snapshotter/files/checker.h"
#include "snapshotter/files/contents.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#define CHECK_TIME_MS ((uint64_t)12 * 3600 * 1000)
#define E2FSCK_UNCORRECTED 4
#define NTFS_PROBE_HIBERNATED 14
#define NTFS_PROBE_UNCLEAN 15

typedef int check_function(struct checker *checker, struct validation *validation,
                           struct problem *problem);

static void conclude(struct validation *validation, enum snapshot_validation result,
                     const char *detail)
{
    validation->result = result;
    snprintf(validation->detail, sizeof(validation->detail), "%.*s",
             (int)sizeof(validation->detail) - 1, detail);
}

static int check_ext(struct checker *checker, struct validation *validation,
                     struct problem *problem)
{
    int status = checker_run(checker, WORDS("e2fsck", "-p", "-E", "journal_only"), problem);

    if (status >= E2FSCK_UNCORRECTED) {
        conclude(validation, VALIDATION_FAILED, "e2fsck cannot open it or replay its journal");
        return 0;
    }
    if (status >= 0)
        status = checker_run(checker, WORDS("e2fsck", "-f", "-n"), problem);
    if (status < 0)
        return status;
    if (status == 0)
        conclude(validation, VALIDATION_PASSED, "the journal replays and e2fsck finds no error");
    else
        conclude(validation, VALIDATION_FAILED, "e2fsck finds errors after replaying the journal");
    return 0;
}

static int check_xfs(struct checker *checker, struct validation *validation,
                     struct problem *problem)
{
    int status = checker_run(checker, WORDS("xfs_repair", "-n", "-f"), problem);

    if (status < 0)
        return status;
    if (status == 0)
        conclude(validation, VALIDATION_PASSED, "xfs_repair finds no error");
    else if (strstr(checker->output, "metadata changes in a log"))
        conclude(validation, VALIDATION_INCONCLUSIVE,
                 "this XFS was mounted, and only the kernel can replay its log");
    else
        conclude(validation, VALIDATION_FAILED, "xfs_repair finds errors");
    return 0;
}

/* Until its log is replayed, an NTFS in use may look damaged and not be. */
static int judge_ntfs_errors(struct checker *checker, struct validation *validation,
                             struct problem *problem)
{
    int status = checker_run(checker, WORDS("ntfs-3g.probe", "--readwrite"), problem);

    if (status < 0)
        return status;
    if (status == NTFS_PROBE_HIBERNATED || status == NTFS_PROBE_UNCLEAN)
        conclude(validation, VALIDATION_INCONCLUSIVE,
                 "this NTFS was in use, and only Windows can replay its log");
    else if (strstr(checker->output, "$MFTMirr does not match $MFT"))
        conclude(validation, VALIDATION_INCONCLUSIVE,
                 "this NTFS's file table differs from its mirror, as it may while in use");
    else
        conclude(validation, VALIDATION_FAILED, "ntfsresize finds errors");
    return 0;
}

/* The options get it past a pending chkdsk and past bad sectors that were noted on another disk. */
static int check_ntfs(struct checker *checker, struct validation *validation,
                      struct problem *problem)
{
    int status = checker_run(
        checker, WORDS("ntfsresize", "--info", "--force", "--bad-sectors", "--no-progress-bar"),
        problem);

    if (status < 0)
        return status;
    /* It says this after its check, and may then fail because it could not shrink the volume. */
    if (status != 0 && !strstr(checker->output, "\nSpace in use"))
        return judge_ntfs_errors(checker, validation, problem);
    conclude(validation, VALIDATION_PASSED,
             "ntfsresize reads every file record and accounts for every cluster");
    return 0;
}

static check_function *check_for(enum content content)
{
    switch (content) {
    case CONTENT_EXT:
        return check_ext;
    case CONTENT_XFS:
        return check_xfs;
    case CONTENT_NTFS:
        return check_ntfs;
    default:
        return NULL;
    }
}

static int check_part(const struct contents *contents, struct partition part,
                      struct validation *validation, struct problem *problem)
{
    uint64_t host_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * getpagesize();
    struct checker checker = {.memory_bytes = host_bytes / 2,
                              .limit_ms = CHECK_TIME_MS,
                              .cancelled = contents->cancelled};
    int error = disk_file_open(&contents->reader, part, host_bytes / 4, &checker.disk, problem);

    if (error)
        return error;
    error = check_for(part.content)(&checker, validation, problem);
    disk_file_close(checker.disk);
    /* Another try would end the same way. */
    if (error == -ENOMEM)
        conclude(validation, VALIDATION_INCONCLUSIVE, problem->text);
    return error == -ENOMEM ? 0 : error;
}

/* The largest part speaks for the snapshot, unless another fails. */
static int check_parts(const struct contents *contents, struct validation *validation,
                       struct problem *problem)
{
    struct partitions partitions;
    int error = partitions_probe(&contents->reader, &partitions, problem);

    conclude(validation, VALIDATION_INCONCLUSIVE,
             "it holds none of ext2, ext3, ext4, XFS and NTFS, which are what can be checked");
    for (unsigned i = 0; !error && i < partitions.count; i++) {
        struct validation found = {0};

        if (!check_for(partitions.parts[i].content))
            continue;
        error = check_part(contents, partitions.parts[i], &found, problem);
        if (i == 0 || found.result == VALIDATION_FAILED)
            *validation = found;
    }
    return error;
}

/* Comparing a snapshot with itself costs nothing, and gives its size. */
static int open_snapshot(struct contents *contents, struct control *control, const char *name,
                         struct problem *problem)
{
    json_t *reply = NULL;
    json_t *arguments = json_pack("{s:s, s:s}", "old", name, "new", name);
    int error = arguments ? control_call(control, "watch.sample", arguments, &reply, problem)
                          : problem_set(problem, -EINVAL, "a snapshot's name must be UTF-8");

    if (!error)
        error = contents_open(contents, control, name,
                              member_number(json_object_get(reply, "new"), "size"), problem);
    json_decref(reply);
    return error;
}

int validate_snapshot(struct control *control, const char *name, bool (*cancelled)(void),
                      struct validation *validation, struct problem *problem)
{
    struct contents contents = {0};
    int error = open_snapshot(&contents, control, name, problem);

    contents.cancelled = cancelled;
    if (!error)
        error = check_parts(&contents, validation, problem);
    contents_close(&contents);
    if (error)
        return error;
    return control_call(control, "watch.note",
                        json_pack("{s:s, s:i}", "name", name, "validation", validation->result),
                        NULL, problem);
}
