/* SPDX-License-Identifier: BSD-3-Clause */
/* A scratch export with a filesystem, mounted by `redoubt attach` whichever server has it. */
#ifndef REDOUBT_BENCH_COMMAND_MOUNTED_H
#define REDOUBT_BENCH_COMMAND_MOUNTED_H

#include "admin/cli/command.h"
#include "admin/fileserver/attach/filesystem.h"
#include "bench/command/report.h"
#include "bench/command/scratch_server.h"

/* What the subcommands that use this module let the user choose. */
struct mounted_plan {
    const struct filesystem *filesystem;
    uint64_t snapshot_every_ms; /* 0 for no snapshots */
};

struct mounted {
    struct bench_server server;
    char *mountpoint;
    const struct filesystem *to_make; /* at the next attach; then NULL */
    bool attached;
    pid_t janitor;      /* which detaches it if we are killed; 0 unless it runs */
    const char *driver; /* "nbd" or "fuse", once it has been attached */

    char *policy;      /* NULL if it gets no snapshots */
    pid_t snapshotter; /* 0 unless it runs */
};

/* --filesystem and --snapshot-every. Reading them returns an exit status, and asks for root. */
extern const struct command_option mounted_options[];
int mounted_plan_from(const struct invocation *invocation, struct mounted_plan *plan);

/* Adds the settings and a paragraph on the method. */
void mounted_describe(const struct mounted_plan *plan, const char *driver, json_t *report);

/* A server whose filesystem will hold at most `bytes` of files at a time. */
struct server_spec mounted_spec(const struct mounted_plan *plan, const struct cipher *cipher,
                                uint64_t bytes);

/* Call it once, before starting anything that is to see the mounts. */
int mounted_isolate(struct problem *problem);

/* Starts the server. Closing undoes everything below too, and takes one that is all zeros. */
int mounted_open(struct mounted *mounted, const struct scratch *scratch,
                 const struct mounted_plan *plan, const struct server_spec *spec,
                 struct problem *problem);
void mounted_close(struct mounted *mounted);

int mounted_attach(struct mounted *mounted, struct problem *problem);
int mounted_detach(struct mounted *mounted, struct problem *problem);

/* Removes a directory and trims its space now, so that no later measurement pays for that. */
int mounted_discard(const struct mounted *mounted, const char *directory, struct problem *problem);

/*
 * Snapshots are taken and pruned only between these two, so their cost falls on no other subject.
 * Both do nothing for the unencrypted export, or if the plan has no snapshots. Stopping fails if
 * the snapshotter did.
 */
int mounted_start_snapshots(struct mounted *mounted, struct problem *problem);
int mounted_stop_snapshots(struct mounted *mounted, struct problem *problem);

/* Says whose turn `problem` arose in, and why the server ended if it has. Returns `error`. */
int mounted_blame(const struct mounted *mounted, int error, struct problem *problem);

/* Returns once the filesystem that holds `directory` has everything on its disk. */
int sync_filesystem(const char *directory, struct problem *problem);

#endif
