/* SPDX-License-Identifier: BSD-3-Clause */
#include "stream/snapshot_verify.h"

#include "common/bytes.h"
#include "store/api/blocks.h"
#include "volume/diff.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#define READ_BYTES ((uint64_t)1 << 20)

struct verification {
    struct volume *volume;
    struct version_info snapshot;
    const struct progress *progress;
    uint64_t done_bytes;
    struct diff diff;
    uint8_t plain[READ_BYTES];
};

static int damaged(const struct verification *job, uint64_t offset, uint64_t length,
                   struct problem *problem)
{
    return problem_set(problem, -EBADMSG,
                       "snapshot '%s' is damaged or was altered within the %" PRIu64
                       " bytes at offset %" PRIu64
                       "; run `redoubt scrub` with the key to see which snapshots are whole",
                       job->snapshot.record.name, length, offset);
}

static int unfinished(const struct verification *job, int error, struct problem *problem)
{
    return problem_set(problem, error, "snapshot '%s' could not be verified: %s",
                       job->snapshot.record.name, error_text(error));
}

static int verify_extent(struct verification *job, const struct changed_extent *extent,
                         struct problem *problem)
{
    int error = -EIO;
    if (extent->change != CHANGE_UNREADABLE)
        error =
            volume_read(job->volume, job->snapshot.id, job->plain, extent->length, extent->offset);
    if (error == -EIO)
        return damaged(job, extent->offset, extent->length, problem);
    job->done_bytes += extent->length;
    if (!error && !progress_report(job->progress, job->done_bytes, job->snapshot.mapped_bytes))
        error = -EINTR;
    return error ? unfinished(job, error, problem) : 0;
}

static int verify_blocks(struct verification *job, struct version_id snapshot,
                         struct problem *problem)
{
    int error = version_describe(job->volume, snapshot, &job->snapshot);
    if (!error)
        error = diff_begin(&job->diff, job->volume, (struct version_id){0}, snapshot, 0);
    if (error)
        return unfinished(job, error, problem);
    job->diff.longest = READ_BYTES;

    struct changed_extent extent;
    int more;
    while ((more = diff_next(&job->diff, &extent)) > 0) {
        error = verify_extent(job, &extent, problem);
        if (error)
            return error;
    }
    return more < 0 ? unfinished(job, more, problem) : 0;
}

int snapshot_verify(struct volume *volume, struct version_id snapshot,
                    const struct progress *progress, struct problem *problem)
{
    int error = snapshot_authenticate(volume, snapshot, problem);
    if (error)
        return error;

    struct verification *job = calloc(1, sizeof *job);
    if (!job)
        return problem_set(problem, -ENOMEM, "there is not enough memory to verify a snapshot");
    job->volume = volume;
    job->progress = progress;
    error = verify_blocks(job, snapshot, problem);
    explicit_bzero(job->plain, sizeof job->plain);
    free(job);
    return error;
}
