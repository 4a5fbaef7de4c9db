/* SPDX-License-Identifier: BSD-3-Clause */
/* The machine itself: systemd, the account and folders, and the variables of the units. */
#include "admin/setup/host_files.h"
#include "admin/setup/host_programs.h"

#include <errno.h>
#include <pwd.h>

static int check_systemd(struct setup *setup, struct problem *problem)
{
    if (!path_exists("/run/systemd/system"))
        return problem_set(problem, -ENOSYS,
                           "systemd does not run this machine, and setup works through it. Without "
                           "it, use `redoubt create`, `serve`, `attach` and `share`");
    if (run_program(setup, WORDS("systemctl", "cat", SERVER_UNIT "@.service"), NULL, NULL))
        return problem_set(problem, -ENOENT,
                           "systemd does not know Redoubt's units. Install its package, or run "
                           "`make install` and `systemctl daemon-reload`");
    return 0;
}

static enum step_state look_at_folders(struct setup *setup, const char **what)
{
    const bool stores = setup->role & STORAGE_HOST;
    *what = stores ? "make the account " SERVER_ACCOUNT ", " SETTINGS_FOLDER " and " STATE_FOLDER
                   : "make " SETTINGS_FOLDER;
    return done_if(path_exists(SETTINGS_FOLDER) && (!stores || belongs_to_server(STATE_FOLDER)));
}

static int make_folders(struct setup *setup, struct problem *problem)
{
    int error = make_host_folder(SETTINGS_FOLDER, 0755, problem);
    if (error || !(setup->role & STORAGE_HOST))
        return error;
    if (!getpwnam(SERVER_ACCOUNT))
        error = run_program(setup, WORDS("systemd-sysusers", "redoubt.conf"), NULL, problem);
    return error
               ?: make_host_folder(STATE_FOLDER, 0700, problem)
               ?: give_to_server(STATE_FOLDER "/", problem);
}

const struct setup_step folders_step = {
    .roles = BOTH_ROLES, .check = check_systemd, .look = look_at_folders, .run = make_folders};

static enum step_state look_at_settings(struct setup *setup, const char **what)
{
    const char *file = setup_file(setup, "conf");
    *what = setup_text(setup, "write the units' settings to %s", file);
    return done_if(host_file_holds(setup, file, setup->conf_text));
}

static int write_settings(struct setup *setup, struct problem *problem)
{
    int error = 0;
    for (size_t i = 0; !error && i < setup->outdated_units.count; i++)
        error = unit_outdate(setup, setup->outdated_units.list[i], problem);
    return error ?: put_host_file(setup_file(setup, "conf"), setup->conf_text, FOR_ROOT, problem);
}

const struct setup_step settings_step = {
    .roles = BOTH_ROLES, .look = look_at_settings, .run = write_settings};
