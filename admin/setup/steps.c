/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/setup/steps.h"

#include "admin/setup/recovery_sheet.h"

#include <stdio.h>

/*
 * The sheet is shown as soon as the recovery key is made, and no other key goes before then. The
 * replica comes after that, so that it never has the slot of setup's own key.
 */
static const struct setup_step *const steps[] = {&folders_step,      &key_step,
                                                 &volume_step,       &link_keys_step,
                                                 &carried_keys_step, &settings_step,
                                                 &policy_step,       &server_step,
                                                 &snapshotter_step,  &filesystem_step,
                                                 &attachment_step,   &group_step,
                                                 &samba_step,        &share_step,
                                                 &guard_step,        &carry_file_step,
                                                 &test_message_step, &recovery_key_step,
                                                 &unlock_step,       &replica_step,
                                                 &bucket_step,       NULL};

static enum step_state look_at(const struct setup_step *step, struct setup *setup,
                               const char **what)
{
    return step->roles & setup->role ? step->look(setup, what) : STEP_UNWANTED;
}

int setup_check(struct setup *setup)
{
    int status = EXIT_DONE;
    struct problem problem;
    for (const struct setup_step *const *step = steps; *step; step++)
        if (((*step)->roles & setup->role) && (*step)->check && (*step)->check(setup, &problem))
            status = fail("%s", problem.text);
    return status;
}

unsigned setup_print_plan(struct setup *setup)
{
    unsigned left = 0;
    for (const struct setup_step *const *step = steps; *step; step++) {
        const char *what = NULL;
        const enum step_state state = look_at(*step, setup, &what);
        if (state != STEP_UNWANTED)
            printf("%-13s %s\n", state == STEP_DONE ? "already done" : "would do", what);
        left += state == STEP_TO_DO;
    }
    (void)fflush(stdout);
    return left;
}

/* Standard output is kept for the sheet, so that it can go to a printer. */
static bool take(const struct setup_step *step, struct setup *setup)
{
    const char *what = NULL;
    struct problem problem;
    const enum step_state state = look_at(step, setup, &what);
    if (state == STEP_UNWANTED)
        return true;
    const int error = state == STEP_TO_DO ? step->run(setup, &problem) : 0;
    (void)fprintf(stderr, "%-13s %s\n",
                  error                ? "FAILED"
                  : state == STEP_DONE ? "already done"
                                       : "done",
                  what);
    if (error)
        fail("%s", problem.text);
    return !error;
}

int setup_perform(struct setup *setup)
{
    const struct setup_step *const *step = steps;
    bool whole = true;
    for (; *step && !interrupted(); step++) {
        const bool taken = take(*step, setup);
        whole &= taken;
        if (*step == &recovery_key_step)
            whole &= recovery_sheet_show(setup) == EXIT_DONE;
        if (!taken && !(*step)->is_aside)
            break;
    }
    if (!*step)
        recovery_key_pass_on(setup);
    if (*step || !whole)
        return fail("setup is not complete. What is done stays, and the same command goes on from "
                    "there");
    advise_next_steps(setup);
    return EXIT_DONE;
}
