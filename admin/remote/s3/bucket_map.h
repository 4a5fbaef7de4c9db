/* SPDX-License-Identifier: BSD-3-Clause */
/* The nodes of a snapshot's map in a bucket. Whatever is read is checked against its digest. */
#ifndef REDOUBT_ADMIN_REMOTE_S3_BUCKET_MAP_H
#define REDOUBT_ADMIN_REMOTE_S3_BUCKET_MAP_H

#include "admin/remote/s3/pack.h"
#include "store/api/transfer.h"

#define LEAF_NODE_BYTES (LEAF_BLOCKS * (SEAL_BYTES + PLACE_BYTES))

struct bucket_ref {
    uint8_t digest[HASH_BYTES]; /* zeros for an empty subtree */
    struct pack_place place;
};

struct bucket_node {
    uint8_t bytes[LEAF_NODE_BYTES];
};

bool bucket_ref_is_empty(const struct bucket_ref *ref);
size_t bucket_node_bytes(unsigned level);
void bucket_node_digest(const struct bucket_node *node, unsigned level, uint8_t out[HASH_BYTES]);

/* Which entry of a node at `level` leads to the block. */
unsigned bucket_node_entry(unsigned level, uint64_t block);

struct bucket_ref bucket_node_child(const struct bucket_node *node, unsigned entry);
void bucket_node_set_child(struct bucket_node *node, unsigned entry, const struct bucket_ref *ref);
struct pack_place bucket_leaf_get(const struct bucket_node *leaf, unsigned entry,
                                  struct seal *seal);
void bucket_leaf_set(struct bucket_node *leaf, unsigned entry, const struct seal *seal,
                     struct pack_place place);

/* Reads nodes of one level together. Those that are not `sound` are zeros. Thread-safe. */
int bucket_nodes_read(struct pack_reader *packs, unsigned level, const struct bucket_ref *refs,
                      size_t count, struct bucket_node *nodes, bool *sound,
                      struct problem *problem);

/* A cache of nodes, for one thread. Its calls give -EBADMSG for a node that is lost. */
struct bucket_map;

struct bucket_map *bucket_map_new(struct pack_reader *packs);
void bucket_map_free(struct bucket_map *map); /* takes NULL */

int bucket_map_read(struct bucket_map *map, const struct bucket_ref *ref, unsigned level,
                    struct bucket_node *node, struct problem *problem);

/* The child towards `block` of a node at `level`. Reads ahead once blocks are asked for in order.
 */
int bucket_map_step(struct bucket_map *map, const struct bucket_node *parent, unsigned level,
                    uint64_t block, struct bucket_node *child, struct problem *problem);

/* The node of that level towards `block`, and if `ref` is not NULL what points to it. */
int bucket_map_find(struct bucket_map *map, const struct bucket_ref *top, unsigned level,
                    uint64_t block, struct bucket_ref *ref, struct bucket_node *node,
                    struct problem *problem);

#endif
