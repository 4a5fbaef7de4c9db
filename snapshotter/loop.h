/* SPDX-License-Identifier: BSD-3-Clause */
/* Applies a policy to one volume for as long as a server holds it, and waits while none does. */
#ifndef REDOUBT_SNAPSHOTTER_LOOP_H
#define REDOUBT_SNAPSHOTTER_LOOP_H

#include "snapshotter/policy/policy.h"

struct policy_loop;

/* `program` is the path of `redoubt`. It and `policy` must outlive the watcher. */
int policy_loop_start(const char *volume_path, const struct policy *policy, const char *program,
                      struct policy_loop **started, struct problem *problem);

/* Call it a few times a second. It tells of a server that stays away, even a frozen one. */
void policy_loop_tick(struct policy_loop *loop);

/* Two steps, so that many can stop at once. */
void policy_loop_ask_to_stop(struct policy_loop *loop);
void policy_loop_free(struct policy_loop *loop);

/* Before it stops: tells its routes if the next policy lacks one of them. */
void policy_loop_hand_over(struct policy_loop *loop, const struct policy *next);

#endif
