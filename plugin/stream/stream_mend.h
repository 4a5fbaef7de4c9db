/* SPDX-License-Identifier: BSD-3-Clause */
/* Mends a lost part of a map from a stream of that part. It trusts no sender. */
#ifndef REDOUBT_STREAM_STREAM_MEND_H
#define REDOUBT_STREAM_STREAM_MEND_H

#include "stream/stream.h"
#include "volume/progress.h"

/* Of `part`, only the place counts. Fails as volume_mend_map does, or as reading a stream does. */
int stream_mend(struct volume *volume, struct version_id version, const struct map_part *part,
                const struct stream_source *source, const struct progress *progress,
                struct problem *problem);

#endif
