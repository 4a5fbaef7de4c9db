/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The recovery key goes to standard output, on the sheet, and to no file: it is for the day that
 * this machine is lost, and should open nothing for one who has only read its logs or backups.
 */
#include "admin/setup/host_files.h"
#include "admin/setup/host_programs.h"
#include "admin/setup/recovery_sheet.h"
#include "admin/setup/step_bucket.h"
#include "admin/setup/step_key.h"
#include "common/heap_text.h"
#include "common/own_program.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool has_recovery_key(struct setup *setup)
{
    const char *printed;
    if (run_program(setup, WORDS(own_program(), "key", "list", "--json", setup->volume), &printed,
                    NULL))
        return false;
    return strstr(printed, "\"recovery\"");
}

/* systemd names its journal by the device and inode of the stream. */
static bool output_reaches_a_person(struct setup *setup)
{
    struct stat output, null;
    if (fstat(STDOUT_FILENO, &output) ||
        (S_ISCHR(output.st_mode) && !stat("/dev/null", &null) && output.st_rdev == null.st_rdev))
        return false;
    return strcmp(getenv("JOURNAL_STREAM") ?: "",
                  setup_text(setup, "%ju:%ju", (uintmax_t)output.st_dev,
                             (uintmax_t)output.st_ino)) != 0;
}

bool recovery_key_is_out(struct setup *setup)
{
    return !reminder_is_set(setup, UNSEEN_KEY) && has_recovery_key(setup);
}

static enum step_state look_at_recovery_key(struct setup *setup, const char **what)
{
    *what = "make a recovery key, to be shown once";
    return done_if(recovery_key_is_out(setup));
}

/* One that was made and never shown keeps its slot: it cannot be told from the admin's own. */
static int make_recovery_key(struct setup *setup, struct problem *problem)
{
    const char *key = NULL;
    if (!output_reaches_a_person(setup))
        return problem_set(problem, -ENOTTY,
                           "the recovery key would go to the journal or to /dev/null, so none was "
                           "made. Run `redoubt setup %s` on a terminal",
                           setup->name);
    const int error = reminder_set(setup, UNSEEN_KEY, problem) ?: reminder_set(setup, UNSENT_KEY, problem)
                          ?: run_program(setup,
                                         WORDS(own_program(), "key", "add", "--recovery",
                                               setup->volume, setup_key_option(setup)),
                                         &key, problem);
    if (!error)
        setup->recovery_key = key;
    return error;
}

const struct setup_step recovery_key_step = {.roles = STORAGE_HOST,
                                             .look = look_at_recovery_key,
                                             .run = make_recovery_key,
                                             .is_aside = true};

void recovery_key_pass_on(struct setup *setup)
{
    const char *replica = replica_address(setup, policy_replica(setup));
    struct problem problem;
    if (!reminder_is_set(setup, UNSENT_KEY))
        return;
    /* A snapshotter begins with a run, and a bucket's may be too long to wait for. */
    if (policy_bucket(setup) && !setup->bucket.has_begun_run &&
        (unit_outdate(setup, SNAPSHOTTER_UNIT, &problem) ||
         unit_bring_up(setup, SNAPSHOTTER_UNIT, &problem)))
        notice("the bucket will get the new keys only with its next copy: %s", problem.text);
    if (*replica && run_program(setup,
                                WORDS(AS_SERVER, own_program(), "replicate", "--only=locked",
                                      setup->volume, replica),
                                NULL, &problem))
        notice("the replica will get the new keys only with its next copy: %s",
               reason_in(&problem));
    else
        (void)reminder_clear(setup, UNSENT_KEY, NULL);
}
