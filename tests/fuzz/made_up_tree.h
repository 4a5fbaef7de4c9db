/* SPDX-License-Identifier: BSD-3-Clause */
/* A tree in plain memory that may break every rule of a filesystem. A copy of it is a snapshot. */
#ifndef REDOUBT_TESTS_FUZZ_MADE_UP_TREE_H
#define REDOUBT_TESTS_FUZZ_MADE_UP_TREE_H

#include "snapshotter/files/trees/condition.h"
#include "snapshotter/files/trees/file_tree.h"

#define MADE_UP_NODES 32
#define MADE_UP_LINKS 64

/* Bytes only, so that the input can set any of them. Most are choices from a table. */
struct made_up_node {
    uint8_t type, size, generation, modified, changed, links;
    uint8_t condition, noise;
    uint8_t failing, error;         /* a bit for each call, and what those return */
    uint8_t alias;                  /* added to the id in its status */
    uint8_t restless;               /* its generation changes whenever it is asked for */
    uint8_t parent;                 /* which it claims; 0 if it does not say */
    uint8_t data;                   /* where it has any */
    uint8_t extras;                 /* attributes and streams */
    uint8_t crowd, crowd_extension; /* a folder also holds so many files that are like this node */
    uint8_t depth;                  /* and a chain of 16 times so many folders */
};

struct made_up_link {
    uint8_t folder, node, stem, extension;
    uint8_t lies; /* about being a folder */
};

struct made_up_tree {
    struct file_tree tree;
    struct made_up_node nodes[MADE_UP_NODES];
    struct made_up_link links[MADE_UP_LINKS];
    const char *chain_name; /* of each folder in one; long, so that it soon lies too deep */
    uint32_t asked;
};

void made_up_tree_start(struct made_up_tree *made); /* with an empty root, which is node 1 */
struct condition made_up_condition(struct file_tree *tree, uint64_t id);

#endif
