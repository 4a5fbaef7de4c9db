/* SPDX-License-Identifier: BSD-3-Clause */
/* What the parts of `redoubt bench files` share: its plan, and the times that it takes. */
#ifndef REDOUBT_BENCH_COMMAND_FILE_RUNS_H
#define REDOUBT_BENCH_COMMAND_FILE_RUNS_H

#include "bench/command/bench.h"
#include "bench/command/fileset.h"
#include "bench/command/mounted.h"

#define FILES_RUNS_MAX 100

/* A subject is a new filesystem behind Samba, or a directory. The first is the reference. */
struct files_plan {
    uint64_t size, runs;
    struct file_shape shapes[FILE_SHAPES];
    size_t shape_count;
    size_t subject_count;

    const char *const *directories; /* if not NULL, the rest is unused */
    struct cipher_list ciphers;
    struct mounted_plan mounted;
    uint64_t link_rate;       /* bits per second; 0 for unshaped */
    const char *clamd_socket; /* NULL for no antivirus */
};

enum files_operation {
    FILES_WRITE,
    FILES_READ,
    FILES_OPERATIONS
};

/* Of one subject with one shape. */
struct files_times {
    double seconds[FILES_OPERATIONS][FILES_RUNS_MAX];
    double cpu_seconds[FILES_OPERATIONS][FILES_RUNS_MAX]; /* a write's go on to its last verdict */
    double share_cpu_seconds[FILES_RUNS_MAX];             /* to share it anew before the read */
    uint64_t verdicts;                                    /* of all runs */
};

struct files_results {
    struct files_times (*times)[FILE_SHAPES]; /* by subject */
    struct mounted_site site;                 /* unused for directories */
};

const char *files_subject_name(const struct files_plan *plan, size_t subject);

int files_measure(struct bench *bench, const struct files_plan *plan,
                  struct files_results *results);
void files_report(json_t *report, const struct files_plan *plan,
                  const struct files_results *results);

#endif
