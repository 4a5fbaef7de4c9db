/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A scrub takes a check of the volume and turns its findings into a report of bounded size:
 * neighbouring findings become one range, and each range names the versions that show it.
 */
#ifndef REDOUBT_VOLUME_SCRUB_H
#define REDOUBT_VOLUME_SCRUB_H

#include "volume/bookmark.h"
#include "volume/progress.h"

#define SCRUB_RANGES_MAX 256U
#define SCRUB_RANGE_VERSIONS_MAX 16U
#define SCRUB_VERSIONS_MAX 1024U

struct damaged_range {
    struct finding finding; /* the first in it, with the length of the whole range */
    uint32_t version_count; /* of those that show any part of it */
    struct version_id versions[SCRUB_RANGE_VERSIONS_MAX]; /* the first of them, oldest first */
};

struct scrub_request {
    bool repair;        /* mend what has a second copy, and correct the bitmap */
    const char *resume; /* the bookmark of a scrub that was stopped, or NULL */
    const struct progress *verifying, *auditing; /* may be NULL */
};

struct scrub_report {
    /* Set even if it fails; empty if there is nothing to go on from. Never past lasting damage. */
    struct bookmark_text bookmark;
    uint64_t bytes_read;
    bool tags_checked; /* the key was there */

    /* Blocks and pages found bad. Each is counted in one of these. */
    uint64_t lost;       /* no good copy is left */
    uint64_t repaired;   /* from the other copy */
    uint64_t unrepaired; /* a good copy is left, but the bad one is still bad */
    struct bitmap_findings audit;

    /* When there are more than fit, ranges with a loss are listed in preference to others. */
    uint64_t range_count;
    uint32_t listed_ranges;
    struct damaged_range ranges[SCRUB_RANGES_MAX];

    /* Those that have lost anything, in a listed range or not. */
    uint32_t damaged_version_count;
    struct version_id damaged_versions[SCRUB_VERSIONS_MAX];
};

/*
 * Checks the whole volume while clients go on. Damage is no failure: it returns 0, and the report
 * says what was found.
 */
int scrub_run(struct volume *volume, const struct scrub_request *request,
              struct scrub_report *report, struct problem *problem);

/* Whether it found damage, repaired or not. A leak alone wastes space but harms nothing. */
bool scrub_found_damage(const struct scrub_report *report);

#endif
