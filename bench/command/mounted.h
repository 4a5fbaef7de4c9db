/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A new filesystem for one turn of one subject: on the bare disk, or on an export that `redoubt
 * attach` mounts. Nothing of it, process or file, outlasts the turn.
 */
#ifndef REDOUBT_BENCH_COMMAND_MOUNTED_H
#define REDOUBT_BENCH_COMMAND_MOUNTED_H

#include "admin/cli/command.h"
#include "bench/command/bare_disk.h"
#include "bench/command/protection.h"
#include "bench/command/report.h"

/* What the subcommands that use this module let the user choose. */
struct mounted_plan {
    const struct filesystem *filesystem;
    uint64_t snapshot_every_ms; /* 0 for the default policy */
    bool bare_reference;        /* or else the unencrypted export */
    bool tls;
};

/* What all turns share. */
struct mounted_site {
    const struct mounted_plan *plan;
    const struct scratch *scratch;
    struct network storage; /* where the servers run, with TLS */
    const char *driver;     /* "nbd" or "fuse", once something has been attached */
    bool by_blocks;         /* how the last volume was judged */
};

struct mounted {
    struct mounted_site *site;
    const char *name;
    bool is_volume;
    struct bench_server server; /* one of these two is all zeros */
    struct bare_disk disk;
    char *mountpoint;
    bool formatted, attached;
    pid_t janitor; /* which detaches it if we are killed; 0 unless it runs */
};

/* Reading these returns an exit status, and asks for root. */
extern const struct command_option mounted_options[];
int mounted_plan_from(const struct invocation *invocation, struct mounted_plan *plan);

const char *mounted_name(const struct mounted_plan *plan, const struct cipher *cipher);
uint64_t mounted_period_ms(const struct mounted_plan *plan); /* between snapshots */

/* Adds the settings and paragraphs on the method. */
void mounted_describe(const struct mounted_site *site, json_t *report);

/* For `bytes` of files, and `history` that only snapshots hold. NULL stands for the reference. */
struct server_spec mounted_spec(const struct cipher *cipher, uint64_t bytes, uint64_t history);

/* Call it once, before starting anything that is to see the mounts. Close it even if it fails. */
int mounted_site_open(struct mounted_site *site, const struct mounted_plan *plan,
                      const struct scratch *scratch, struct problem *problem);
void mounted_site_close(struct mounted_site *site);

/* Serves, formats and mounts it. Close it even after a failure; all zeros may be closed too. */
int mounted_open(struct mounted *mounted, struct mounted_site *site, struct server_spec spec,
                 struct problem *problem);
void mounted_close(struct mounted *mounted);

/* So that the filesystem has nothing cached. It ends a share that `redoubt share` made. */
int mounted_remount(struct mounted *mounted, struct problem *problem);
/* Drops its image from the host's cache. */
int mounted_evict(const struct mounted *mounted, struct problem *problem);

/* As in protection.h. For a reference they do nothing. */
int mounted_settle(const struct mounted *mounted, struct problem *problem);
/* Fails if there is no verdict, or if it went by blocks where it should have gone by files. */
int mounted_count(const struct mounted *mounted, struct protection_tally *tally,
                  struct problem *problem);

/* Says whose turn `problem` arose in, and why the server ended if it has. Returns `error`. */
int mounted_blame(const struct mounted *mounted, int error, struct problem *problem);

/* Returns once the filesystem that holds `directory` has everything on its disk. */
int sync_filesystem(const char *directory, struct problem *problem);

#endif
