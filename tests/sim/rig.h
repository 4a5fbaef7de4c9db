/* SPDX-License-Identifier: BSD-3-Clause */
/* The production store on a simulated disk and a simulated clock, with a fixed key. */
#ifndef REDOUBT_TESTS_SIM_RIG_H
#define REDOUBT_TESTS_SIM_RIG_H

#include "common/units.h"
#include "store/api/blocks.h"
#include "store/api/check.h"
#include "tests/sim/disk.h"

#include <stdatomic.h>

#define KIB ((uint64_t)1 << 10)
#define MIB ((uint64_t)1 << 20)

/* Must not move once set up: the volume's callbacks point to it. */
struct rig {
    struct disk *disk;
    struct volume *volume; /* NULL while closed */
    struct volume_options options;
    struct problem problem;

    _Atomic uint64_t elapsed_ms; /* true time, which nothing can set */
    _Atomic int64_t wall_skew_ms;
    uint64_t booted_ms;
    uint64_t boots;

    bool verbose; /* show the store's log */
    atomic_uint log_lines;
};

const struct keyring *rig_keyring(void);

/* A volume of that size with a tiny journal and tiny bitmap pages, for the caller to adjust. */
struct volume_spec rig_spec(uint64_t size);

/* Takes over `disk`, and leaves the volume closed. */
void rig_init(struct rig *rig, struct disk *disk);
/* Formats a new file and opens it, or ends the test. */
void rig_create(struct rig *rig, const struct volume_spec *spec);
void rig_free(struct rig *rig);

int rig_open(struct rig *rig);
int rig_close(struct rig *rig);
/* Both leave the volume closed. A kill keeps unsynced writes in view; a cut also reboots. */
void rig_kill(struct rig *rig);
void rig_cut(struct rig *rig, struct dice *dice);

struct volume_status rig_status(struct rig *rig);
/* None if there is no such version. */
struct version_id rig_find(struct rig *rig, enum version_kind kind, const char *name);
int rig_snapshot(struct rig *rig, const char *name, uint64_t lock_ms, struct version_id *made);
int rig_promote(struct rig *rig, struct version_id snapshot);

/* Does background work until there is none. */
void rig_settle(struct rig *rig);

int rig_audit(struct rig *rig, bool repair, struct bitmap_findings *audit);
bool audit_is_clean(const struct bitmap_findings *audit);
bool rig_audits_clean(struct rig *rig);

/* Has a check read everything. Returns the number of findings, or a negative errno. */
int rig_scrub(struct rig *rig, bool repair);

#endif
