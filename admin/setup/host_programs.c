/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/setup/host_programs.h"

#include "admin/setup/host_files.h"
#include "common/child.h"
#include "common/heap_text.h"
#include "common/own_program.h"
#include "control/client.h"

#include <errno.h>
#include <string.h>

int run_program(struct setup *setup, const char *const *argv, const char **output,
                struct problem *problem)
{
    AUTO_FREE char *printed = NULL;
    const int status = child_run(argv, &(struct child_job){.output = &printed}, problem);
    size_t length = printed ? strlen(printed) : 0;
    if (output)
        *output = setup_text(setup, "%.*s", (int)length - (length && printed[length - 1] == '\n'),
                             printed ?: "");
    if (printed)
        explicit_bzero(printed, length);
    if (status > 0 && problem && !strcmp(argv[0], own_program())) {
        const struct problem cause = *problem;
        problem_set(problem, 0, "%s", reason_in(&cause));
    }
    return status > 0 ? -EIO : status;
}

const char *reason_in(const struct problem *problem)
{
    const char *said = strstr(problem->text, " failed with status ");
    said = said ? strstr(said, ": ") : NULL;
    if (!said)
        return problem->text;
    said += 2;
    return strncmp(said, "redoubt", 7) || !strstr(said, ": ") ? said : strstr(said, ": ") + 2;
}

int make_server_ssh_folder(struct setup *setup, struct problem *problem)
{
    const char *folder = SERVER_SSH_FOLDER;
    return run_program(setup, WORDS(AS_SERVER, "mkdir", "-p", "-m700", folder), NULL, problem);
}

/* The public line is derived afresh, since a run may have ended between the two files. */
int ssh_key_make(struct setup *setup, const char *path, bool as_server, const char **public_key,
                 struct problem *problem)
{
    const size_t skipped = as_server ? 0 : sizeof((const char *[]){AS_SERVER}) / sizeof(char *);
    const char *const *make =
        WORDS(AS_SERVER, "ssh-keygen", "-q", "-ted25519", "-N", "", "-f", path);
    const char *const *show = WORDS(AS_SERVER, "ssh-keygen", "-y", "-f", path);
    return (path_exists(path) ? 0 : run_program(setup, make + skipped, NULL, problem))
               ?: run_program(setup, show + skipped, public_key, problem);
}

int need_program(const char *program, const char *package, struct problem *problem)
{
    if (child_installed(program))
        return 0;
    return problem_set(problem, -ENOENT, "%s is not installed: apt install %s", program, package);
}

json_t *ask_volume(const char *path, const char *operation, struct problem *problem)
{
    struct control *control = control_new(path, &(struct control_options){0});
    json_t *result = NULL;
    if (!control)
        problem_set(problem, -ENOMEM, "out of memory");
    else if (control_call(control, operation, NULL, &result, problem)) {
        json_decref(result);
        result = NULL;
    }
    (void)control_close(control, NULL);
    return result;
}

const char *unit_instance(struct setup *setup, const char *unit)
{
    return setup_text(setup, "%s@%s", unit, setup->name);
}

static int systemctl(struct setup *setup, const char *verb, const char *unit,
                     struct problem *problem)
{
    return run_program(setup, WORDS("systemctl", verb, unit_instance(setup, unit)), NULL, problem);
}

bool unit_is_active(struct setup *setup, const char *unit)
{
    return !systemctl(setup, "is-active", unit, NULL);
}

bool unit_is_enabled(struct setup *setup, const char *unit)
{
    return !systemctl(setup, "is-enabled", unit, NULL);
}

int unit_outdate(struct setup *setup, const char *unit, struct problem *problem)
{
    return unit_is_active(setup, unit) ? reminder_set(setup, unit, problem) : 0;
}

static bool awaits_new_settings(struct setup *setup, const char *unit)
{
    for (size_t i = 0; i < setup->outdated_units.count; i++)
        if (!strcmp(setup->outdated_units.list[i], unit))
            return !host_file_holds(setup, setup_file(setup, "conf"), setup->conf_text);
    return false;
}

enum step_state unit_look(struct setup *setup, const char *unit, const char *purpose,
                          const char **what)
{
    *what = setup_text(setup, "run %s, %s", unit_instance(setup, unit), purpose);
    return done_if(!reminder_is_set(setup, unit) && !awaits_new_settings(setup, unit) &&
                   unit_is_enabled(setup, unit) && unit_is_active(setup, unit));
}

/* systemctl says only that it failed. */
static int explain_failure(struct setup *setup, const char *unit, struct problem *problem)
{
    const char *instance = unit_instance(setup, unit), *said = "";
    const char *match = setup_text(setup, "_SYSTEMD_UNIT=%s.service", instance);
    (void)run_program(setup, WORDS("journalctl", "--sync"), NULL, NULL);
    (void)run_program(setup, WORDS("journalctl", "-q", "--since=-1min", "-n1", "-ocat", match),
                      &said, NULL);
    if (!*said)
        return -EIO;
    return problem_set(problem, -EIO, "%s did not start: %s. `journalctl --unit %s` has more",
                       instance, said, instance);
}

/* Enabling also has systemd read the unit's files again. */
int unit_bring_up(struct setup *setup, const char *unit, struct problem *problem)
{
    const int error = systemctl(setup, "enable", unit, problem);
    if (error)
        return error;
    if (systemctl(setup, reminder_is_set(setup, unit) ? "restart" : "start", unit, problem))
        return explain_failure(setup, unit, problem);
    return reminder_clear(setup, unit, problem);
}

static const char *addition_file(struct setup *setup, const char *unit, const char *title)
{
    return setup_text(setup, "/etc/systemd/system/%s.service.d/%s.conf", unit_instance(setup, unit),
                      title);
}

bool unit_has_addition(struct setup *setup, const char *unit, const char *title, const char *text)
{
    return host_file_holds(setup, addition_file(setup, unit, title), text);
}

int unit_add(struct setup *setup, const char *unit, const char *title, const char *text,
             struct problem *problem)
{
    const char *file = addition_file(setup, unit, title);
    if (unit_has_addition(setup, unit, title, text))
        return 0;
    return unit_outdate(setup, unit, problem)
               ?: make_host_folder(folder_of(setup, file), 0755, problem)
               ?: put_host_file(file, text, FOR_ANYONE, problem);
}
