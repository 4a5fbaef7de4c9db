/* SPDX-License-Identifier: BSD-3-Clause */
/* Applies a policy to one volume for as long as a server holds it, and waits while none does. */
#ifndef REDOUBT_SNAPSHOTTER_LOOP_H
#define REDOUBT_SNAPSHOTTER_LOOP_H

#include "snapshotter/policy/policy.h"

struct watcher;

/* `program` is the path of `redoubt`. It and `policy` must outlive the watcher. */
int watcher_start(const char *volume_path, const struct policy *policy, const char *program,
                  struct watcher **started, struct problem *problem);

/* Two steps, so that many can stop at once. */
void watcher_ask_to_stop(struct watcher *watcher);
void watcher_free(struct watcher *watcher);

#endif
