/* SPDX-License-Identifier: BSD-3-Clause */
/* What the helper can be asked. Each gets a request's arguments, and fills its result. */
#ifndef REDOUBT_SNAPSHOTTER_FILES_HELPER_OPERATIONS_H
#define REDOUBT_SNAPSHOTTER_FILES_HELPER_OPERATIONS_H

#include "common/problem.h"
#include "snapshotter/files/trees/file_tree.h"

#include <jansson.h>

struct task {
    const json_t *arguments;
    json_t *result;
    int input;
    struct problem *problem;
};

/* {snapshot, path}: an item for each entry of a folder, or for the one file. */
int run_list(struct task *task);
/* {old, new}: an item for each change. */
int run_changes(struct task *task);
/* {snapshots, pattern}: an item for each path that ever matched. */
int run_find(struct task *task);
/* {snapshots, path}: an item for each version. */
int run_history(struct task *task);
/* {snapshot, path, tar}: output. Items name what could not be read. */
int run_get(struct task *task);
/* {snapshot, seed}: the item {opened}, and then {file, whole, valid} or {unreadable} for each. */
int run_spot_check(struct task *task);

/* One ledger lasts from call to call. {snapshot, first, effort, coarse, prepare} */
int run_step(struct task *task);
/* {deletions, at_rest, forget} */
int run_weigh(struct task *task);
/* {deletions}: an item for each damaged file. With {snapshots}, also a tar of the good versions. */
int run_report(struct task *task);

/* {type, size, modified, mode, uid, gid} */
json_t *describe_status(const struct file_status *status);
/* By the arguments `skip` and `limit`, which may be absent. */
bool is_on_page(const struct task *task, uint64_t index);
const char *type_name(uint32_t mode);

#endif
