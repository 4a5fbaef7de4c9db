/* SPDX-License-Identifier: BSD-3-Clause */
/* What one side of a replication has, checked and bounded, and which of it the other has too. */
#ifndef REDOUBT_ADMIN_REMOTE_INVENTORY_H
#define REDOUBT_ADMIN_REMOTE_INVENTORY_H

#include "admin/remote/peer.h"
#include "ops/replication.h"

struct listed {
    char name[VERSION_NAME_MAX + 1];
    char fingerprint[2 * FINGERPRINT_BYTES + 1];
    uint32_t parent; /* the place of its nearest ancestor, from 1 and below its own; or 0 */
    int64_t wall_ms;
    uint64_t size;
    bool locked;
    bool common;
    bool wanted;
};

struct inventory {
    json_t *summary;          /* the result of replica.list */
    struct listed *snapshots; /* oldest first */
    size_t count, room;
    bool malformed;
};

/* Start it as {0}, and free it whatever the result. It may be loaded again. */
int inventory_load(struct peer *peer, struct inventory *inventory, struct problem *problem);
/* The same for the newest few, or with 0 for all. An earlier release lists all in any case. */
int inventory_load_newest(struct peer *peer, unsigned count, struct inventory *inventory,
                          struct problem *problem);
/* The same for at least those snapshots that could be in `other` too. */
int inventory_load_to_match(struct peer *peer, const struct inventory *other,
                            struct inventory *inventory, struct problem *problem);
bool inventory_is_partial(const struct inventory *inventory);
void inventory_free(struct inventory *inventory);

/* Sets `common` on each of its snapshots. */
int inventory_compare(struct inventory *inventory, const struct inventory *other,
                      struct problem *problem);

/* Each is NULL if there is none. */
struct listed *inventory_by_name(const struct inventory *inventory, const char *name);
struct listed *inventory_by_typed_name(const struct inventory *inventory, const char *name);
struct listed *inventory_by_fingerprint(const struct inventory *inventory, const char *fingerprint);
struct listed *inventory_parent(const struct inventory *inventory, const struct listed *snapshot);
struct listed *inventory_last_common(const struct inventory *inventory);

const char *inventory_text(const struct inventory *inventory, const char *key); /* or "" */

#endif
