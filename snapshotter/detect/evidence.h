/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Counts the marks that encryption leaves in the blocks that changed between two snapshots.
 *
 * Filesystems begin a file on a block boundary and pad its last block with zeros. So the changed
 * blocks fall into pieces, each a file or a fragment of one, without any parsing of the filesystem.
 * Dense data that follows a signature is an import. Noise that follows none is the evidence.
 */
#ifndef REDOUBT_SNAPSHOTTER_EVIDENCE_H
#define REDOUBT_SNAPSHOTTER_EVIDENCE_H

#include "snapshotter/detect/reader.h"
#include "volume/diff_sample.h"

struct comparison {
    struct reader before;
    struct reader after;
    const struct sample *changes;
    bool import_under_way; /* `before` was taken in the middle of a large archive or video */
};

/* All counts are of the sample. */
struct evidence {
    uint64_t sampled_bytes;
    uint64_t old_structured_bytes;

    unsigned files_rewritten; /* turned to noise where they lay, to their last byte */
    unsigned blocks_patched;  /* partly as they were, and partly noise */
    unsigned stretches;       /* of noise, laid over the start or the middle of an older file */
    unsigned large_files;     /* larger than the sample, and traced back to no signature */
    unsigned signatures_lost; /* under any unexplained noise */
    unsigned files_unknown;   /* begin as noise, in no known format */
    uint64_t files_unknown_bytes;
    uint64_t noise_bytes;    /* in no known format */
    uint64_t replaced_bytes; /* the part of that which was structured before */
    uint64_t encoded_bytes;  /* the part of that which is spelled as text */

    /* What fragmentation can explain: each known file that breaks off goes on somewhere else. */
    unsigned files_known;
    unsigned files_broken_off;
    unsigned fragments;        /* of noise, with neither a signature nor an end */
    unsigned packed_fragments; /* the same of compressed data, a few of which pass for noise */
    bool noise_imported;       /* a known file that breaks off looks like noise itself */
};

/*
 * With `trace`, noise whose beginning lies outside the sample is followed back to it, which may
 * read a few hundred MiB. Without, such noise counts as unexplained.
 */
int evidence_gather(const struct comparison *comparison, bool trace, struct evidence *evidence,
                    struct problem *problem);

#endif
