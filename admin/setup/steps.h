/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Setup is a list of steps, each of which looks at the machine itself to know whether it is done.
 * So a run can be repeated, and goes on from wherever another was cut off.
 */
#ifndef REDOUBT_ADMIN_SETUP_STEPS_H
#define REDOUBT_ADMIN_SETUP_STEPS_H

#include "admin/setup/setup.h"

enum step_state {
    STEP_UNWANTED,
    STEP_DONE,
    STEP_TO_DO,
};

struct setup_step {
    enum machine_role roles; /* it is taken on a machine that has one of these */
    /* Finds what would make it fail or do harm, before any step has run. May be NULL. */
    int (*check)(struct setup *setup, struct problem *problem);
    /* Changes nothing. Unless the step is unwanted, `what` says what it brings about. */
    enum step_state (*look)(struct setup *setup, const char **what);
    int (*run)(struct setup *setup, struct problem *problem);
    bool is_aside; /* the later steps do not need it, and go on if it fails */
};

static inline enum step_state done_if(bool done)
{
    return done ? STEP_DONE : STEP_TO_DO;
}

extern const struct setup_step folders_step, key_step, volume_step, link_keys_step,
    carried_keys_step, settings_step, policy_step, server_step, snapshotter_step, filesystem_step,
    attachment_step, group_step, samba_step, share_step, guard_step, test_message_step,
    recovery_key_step, replica_step, bucket_step, carry_file_step, unlock_step;

#endif
