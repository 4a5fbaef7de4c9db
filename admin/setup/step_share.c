/* SPDX-License-Identifier: BSD-3-Clause */
/* Samba, the share, and the guard with its decoys. */
#include "admin/fileserver/share/samba.h"
#include "admin/setup/host_programs.h"
#include "admin/setup/setting_edits.h"
#include "common/own_program.h"

static int check_samba(struct setup *setup, struct problem *problem)
{
    const char *conf = variable_option(setup, "SHARE_OPTIONS", "--smb-conf") ?: SAMBA_DEFAULT_CONF;
    return need_program("smbd", "samba samba-vfs-modules", problem)
               ?: samba_check_room(conf, setup->share_name, setup->mountpoint, problem);
}

/* A domain controller runs its own smbd. */
static enum step_state look_at_samba(struct setup *setup, const char **what)
{
    *what = "run Samba";
    return done_if(
        !run_program(setup, WORDS("systemctl", "is-active", "smbd", "samba-ad-dc"), NULL, NULL));
}

static int start_samba(struct setup *setup, struct problem *problem)
{
    return run_program(setup, WORDS("systemctl", "enable", "--now", "smbd"), NULL, problem);
}

const struct setup_step samba_step = {
    .roles = FILE_SERVER, .check = check_samba, .look = look_at_samba, .run = start_samba};

static enum step_state look_at_share(struct setup *setup, const char **what)
{
    return unit_look(setup, SHARE_UNIT,
                     setup_text(setup, "which shares it as [%s]", setup->share_name), what);
}

static int start_share(struct setup *setup, struct problem *problem)
{
    return unit_bring_up(setup, SHARE_UNIT, problem);
}

const struct setup_step share_step = {
    .roles = FILE_SERVER, .look = look_at_share, .run = start_share};

static int check_guard(struct setup *setup, struct problem *problem)
{
    if (setup->role != FILE_SERVER || !setup->guarded)
        return 0;
    return need_program("ssh", "openssh-client", problem);
}

static enum step_state look_at_guard(struct setup *setup, const char **what)
{
    /* A file server that was set up by hand may have no way to raise an alarm. */
    if (setup->guarded && setup->role == FILE_SERVER && !variable_get(setup, "VOLUME", NULL))
        return STEP_UNWANTED;
    if (setup->guarded)
        return unit_look(setup, GUARD_UNIT, "which bans a client that attacks", what);
    *what = "stop the guard, and remove its decoy files";
    return unit_is_enabled(setup, GUARD_UNIT) ? STEP_TO_DO : STEP_UNWANTED;
}

static int start_or_end_guard(struct setup *setup, struct problem *problem)
{
    const char *unit = unit_instance(setup, GUARD_UNIT);
    if (setup->guarded)
        return unit_bring_up(setup, GUARD_UNIT, problem);
    return run_program(setup, WORDS("systemctl", "stop", unit), NULL, problem)
               ?: run_program(setup, WORDS(own_program(), "guard", "remove", setup->mountpoint),
                              NULL, problem)
               ?: run_program(setup, WORDS("systemctl", "disable", unit), NULL, problem);
}

const struct setup_step guard_step = {.roles = FILE_SERVER,
                                      .check = check_guard,
                                      .look = look_at_guard,
                                      .run = start_or_end_guard,
                                      .is_aside = true};
