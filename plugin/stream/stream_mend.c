/* SPDX-License-Identifier: BSD-3-Clause */
#include "stream/stream_mend.h"

#include <errno.h>
#include <stdlib.h>

struct feed {
    struct frame_reader *reader;
    const struct progress *progress;
    uint64_t done_bytes, total_bytes;
    struct problem problem; /* empty unless the stream was at fault */
};

static int next_run(void *context, struct sealed_run *run)
{
    struct feed *feed = context;
    struct frame frame;
    do {
        if (!progress_report(feed->progress, feed->done_bytes, feed->total_bytes))
            return problem_set(&feed->problem, -EINTR, "interrupted");
        const int error = frame_read(feed->reader, &frame, &feed->problem);
        if (error)
            return error;
    } while (frame.type == FRAME_HOLES);
    feed->done_bytes += frame.data_bytes;
    *run = (struct sealed_run){frame.block, frame.seals ? (unsigned)frame.count : 0, frame.seals,
                               frame.data, frame.part};
    return frame.type != FRAME_END;
}

int stream_mend(struct volume *volume, struct version_id version, const struct map_part *part,
                const struct stream_source *source, const struct progress *progress,
                struct problem *problem)
{
    struct stream_header header;
    int error = stream_header_read(source, &header, NULL, problem);
    if (error)
        return error;
    struct feed feed = {
        frame_reader_new(source, &header), progress, 0, header.expected_bytes, {""}};
    if (!feed.reader)
        return problem_set(problem, -ENOMEM, "out of memory");
    error = volume_mend_map(volume, version, part, &(struct mend_source){&feed, next_run}, problem);
    free(feed.reader);
    return feed.problem.text[0] ? problem_set(problem, error, "%s", feed.problem.text) : error;
}
