/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The crash simulator. An episode makes a volume, and perhaps a replica, then alternates between
 * bursts of random operations and restarts, and holds every answer against the model. One seed
 * decides all of it. The first disagreement ends the process, naming that seed.
 */
#ifndef REDOUBT_TESTS_SIM_SIM_H
#define REDOUBT_TESTS_SIM_SIM_H

#include "store/api/transfer.h"
#include "tests/sim/model.h"
#include "tests/sim/rig.h"

#define STRETCH_BLOCKS_MAX 320U
#define SIM_REQUEST_BYTES (STRETCH_BLOCKS_MAX * BLOCK_BYTES)

/* What a run has exercised. The test fails if any of these never happened. */
enum event {
    EVENT_CUT,
    EVENT_CUT_IN_RECOVERY,
    EVENT_KILL,
    EVENT_CLEAN_STOP,
    EVENT_FAILED_IO,
    EVENT_READ_ONLY,
    EVENT_STALL,
    EVENT_SHORTAGE,
    EVENT_START_LOST,
    EVENT_FAR_MOVE,
    EVENT_NO_SPACE,
    EVENT_WRITE,
    EVENT_WRITE_LOST,
    EVENT_CHANGE_LOST,
    EVENT_CHANGE_SURVIVED,
    EVENT_OVERLAP,
    EVENT_SNAPSHOT,
    EVENT_DELETE,
    EVENT_DELETE_REFUSED,
    EVENT_ROLLBACK,
    EVENT_CLONE,
    EVENT_RESIZE,
    EVENT_RESEAL,
    EVENT_CHECK,
    EVENT_PUNCH,
    EVENT_RECEIVE,
    EVENT_RECEIVE_RESUMED,
    EVENT_FAILOVER,
    EVENT_ROTATION,
    EVENT_KINDS,
};

struct tally {
    uint64_t events[EVENT_KINDS];
    uint64_t fingerprint; /* of all disk traffic: equal for equal seeds */
};

/* A block that is being read, and that may be overwritten meanwhile. */
struct rug {
    struct model_version *head; /* NULL for none */
    struct value *block;
    uint64_t offset;
};

/* One machine. */
struct site {
    struct sim *sim;
    const char *name;
    struct rig rig;
    struct model model;
    /* The catalog as it is if a change that was cut short did happen after all. */
    struct model alternative;
    bool undecided;
    struct rug rug;
    uint64_t far_page;    /* at the last start */
    bool start_unread;    /* at the last start, one near copy was torn and the other unreadable */
    bool base_in_doubt;   /* a snapshot was deleted while another had partly arrived */
    bool cramped;         /* -ENOSPC is a fair answer */
    uint64_t faults_seen; /* injected faults that have had their chance to fail a call */
};

struct sim {
    uint64_t seed;
    bool verbose;
    struct dice dice;
    struct tally *tally;
    struct terrain terrain;
    struct site sites[2];
    unsigned site_count;
    unsigned versions_max;
    unsigned names_used;
    unsigned overlap_odds; /* one in this many pauses of the disk is filled with other work */
    bool may_overlap;
    bool rotates;
    uint32_t epoch; /* the last that was tried */
};

struct operation {
    void (*run)(struct site *site);
    unsigned weight;
};

/* episode.c */
void sim_run_episode(uint64_t seed, bool verbose, struct tally *tally);

/* site.c */
void site_trace(const struct site *site, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void site_fail(const struct site *site, const char *format, ...)
    __attribute__((format(printf, 2, 3), noreturn));

static inline struct dice *site_dice(const struct site *site)
{
    return &site->sim->dice;
}

static inline void site_count(const struct site *site, enum event event)
{
    site->sim->tally->events[event]++;
}

/* The power is off, or the volume has turned read-only: only a restart helps. */
bool site_has_failed(struct site *site);
/* That, or a checkpoint waits for room, which leaves a change just as undecided. */
bool site_is_down(struct site *site);

/* An injected fault has struck during this operation, and excuses its failure. */
bool site_was_struck(struct site *site);

/* Whether a call succeeded. Ends the run if it failed and no injected fault explains that. */
bool site_accept(struct site *site, int result, const char *call);
/* The same for a call that may also be refused for lack of space. */
bool site_accept_or_full(struct site *site, int result, const char *call);

/* A change of the catalog: edit the draft, make the call, then hand over its result. */
struct model *site_draft(struct site *site);
bool site_conclude(struct site *site, int result, const char *call);

/* Opens the volume, through any number of cuts, and checks everything. */
void site_start(struct site *site);
/* The same, after stopping it one way or another. */
void site_restart(struct site *site);
/* The same for a volume that takes no other call than the one that closes it. */
void site_close_and_start(struct site *site);

/* A random version of one of the kinds, given as a mask of 1 << kind; NULL if there is none. */
struct model_version *site_pick(struct site *site, unsigned kinds);
#define SNAPSHOTS (1U << VERSION_SNAPSHOT)
#define BALLAST 1U
#define CLONES (1U << VERSION_CLONE)
#define HEADS (1U << VERSION_HEAD | CLONES)

/* overwriting.c */
/* After a power cut: wipes what lies in fixed places at the start, if the far copy can stand in. */
void site_overwrite_start(struct site *site);
/* After a recovery: there is one far superblock, and no other with older key slots. */
void check_far_copies(struct site *site);

/* ops_keys.c */
void sim_make_keys(void);
/* The key that an admin would get from the disk as it is. */
const struct keyring *site_keyring(struct site *site);
void site_primary_keys(struct site *site, uint8_t stamp, struct primary_keys *keys);

/* overlap.c */
void site_enable_overlap(struct site *site);

/* check.c. These expect a disk with no fault armed. */
/* NULL if the volume's catalog is the model's, which then learns the ids; else what differs. */
const char *check_catalog(struct site *site, struct model *model);
/* Contents and space. A block may show one of its fallbacks, which the model then adopts. */
void check_recovered(struct site *site);
void check_contents(struct site *site, const struct model_version *version);

/* The operations, each list ending in a null entry. */
extern const struct operation block_operations[];
extern const struct operation history_operations[];
extern const struct operation upkeep_operations[];
extern const struct operation replica_operations[];
extern const struct operation rotation_operations[];

void sim_write(struct site *site);
void sim_rewrite_block(struct site *site, const struct rug *rug);
void sim_pass_time(struct site *site);
void sim_new_name(struct site *site, char name[MODEL_NAME_BYTES]);
bool sim_delete(struct site *site, const struct model_version *version);

#endif
