/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A check reads everything that a volume references, from the disk, each shared block once, while
 * clients go on. It holds the heads still under hidden snapshots and pauses deletion. If a writer
 * needs that space first, the check gives way and its calls fail with -ECANCELED. They fail
 * with -ELOOP where trees refer to the same nodes over and over, as only forged ones do.
 */
#ifndef REDOUBT_STORE_API_CHECK_H
#define REDOUBT_STORE_API_CHECK_H

#include "store/api/versions.h"

struct store_check;

enum finding_kind {
    FINDING_BLOCK,      /* a data block */
    FINDING_MAP,        /* a map node, and with it every block below */
    FINDING_CATALOG,    /* a page of the catalog */
    FINDING_BITMAP,     /* a page of the bitmap */
    FINDING_SUPERBLOCK, /* one of its copies */
    FINDING_RECORD,     /* a snapshot whose own MAC fails */
};

struct finding {
    enum finding_kind kind;
    bool lost;               /* no good copy is left */
    bool repaired;           /* from the other copy */
    uint64_t backing_offset; /* where the bad bytes are */
    /* For blocks, map nodes and records: the oldest version affected, and the range in it. */
    struct version_id version;
    uint64_t offset, length;
    uint64_t birth;
    unsigned level;
};

struct check_visitor {
    void *context;
    void (*found)(void *context, const struct finding *finding);
    /* Called often, with the bytes read since the last call. False stops the walk: -EINTR. */
    bool (*progress)(void *context, uint64_t bytes);
};

struct bitmap_findings {
    uint64_t leaked_bytes;   /* marked used, but nothing refers to them */
    uint64_t unmarked_bytes; /* referred to, but marked free */
    uint64_t doubled_bytes;  /* referred to twice */
    bool complete;           /* every node was readable, so `leaked_bytes` is known */
    bool repaired;           /* the bitmap was corrected */
};

/*
 * How far store_check_verify has come: through the snapshots by age, then through each head. It
 * keeps its meaning whatever becomes of the volume. All zeros is the start.
 */
struct check_position {
    uint64_t head; /* a serial; 0 while among the snapshots */
    uint64_t generation, serial;
    uint64_t block;
};

/* One at a time: -EBUSY. */
int store_check_begin(struct volume *volume, struct store_check **begun, struct problem *problem);
void store_check_end(struct store_check *check);

/*
 * Checks both copies of all metadata and every block's checksum, and with the key its tag. With
 * `repair`, a bad copy is overwritten from the good one, which needs a writable `io` but no key.
 */
int store_check_verify(struct store_check *check, bool repair, const struct check_visitor *visitor);

struct check_position store_check_reached(const struct store_check *check);
/* Lets store_check_verify pass over what an earlier check had checked. It may repeat some of that.
 */
void store_check_resume(struct store_check *check, const struct check_position *position);

/* Whether `version` shows the very block or node that a finding is about. */
bool store_check_affects(struct store_check *check, const struct finding *finding,
                         struct version_id version);

/*
 * Compares the bitmap with the trees, reading metadata only. With `repair`, on a writable volume,
 * it corrects the bitmap. `visitor` may be NULL; only its `progress` is called.
 */
int store_check_bitmap(struct store_check *check, bool repair, const struct check_visitor *visitor,
                       struct bitmap_findings *result);

/* Notes in the volume's status that a scrub has ended, and how much damage it left. */
int volume_note_scrub(struct volume *volume, uint64_t damage_count, struct problem *problem);

#endif
