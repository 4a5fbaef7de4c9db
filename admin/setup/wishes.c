/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/setup/wishes.h"

#include "admin/fileserver/share/smb_conf.h"
#include "admin/setup/host_files.h"
#include "admin/setup/host_programs.h"
#include "admin/setup/setting_edits.h"
#include "common/lines.h"
#include "common/units.h"
#include "store/api/volume.h"
#include "volume/location.h"

#include <errno.h>
#include <glib.h>
#include <grp.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define SHARE_SIZE_MIN ((uint64_t)64 << 20)
#define DEFAULT_GROUP "users"
#define NEW_CONF "# The variables of this volume's units. `redoubt setup` keeps what you add.\n"
#define NEW_POLICY "# What is left out keeps its default: see `man redoubt-policy`.\n"

bool setup_may_ask(const struct invocation *invocation)
{
    return isatty(STDIN_FILENO) && isatty(STDERR_FILENO) && !option_given(invocation, "yes");
}

static int ask(struct setup *setup, const struct wish *wish)
{
    for (char line[PATH_MAX];;) {
        (void)fprintf(stderr, "%s [%s] ", wish->question, wish->fallback ?: "none");
        if (!fgets(line, sizeof line, stdin))
            return fail("no answer, so nothing was changed");
        const char *answer = line_trim(g_strchomp(line));
        if (!*answer || !strcasecmp(answer, "none"))
            answer = wish->fallback;
        const char *fault = answer ? wish->take(setup, wish->option, answer) : NULL;
        if (!fault)
            return EXIT_DONE;
        notice("%s", fault);
    }
}

int wish_take(struct setup *setup, const struct invocation *invocation, const struct wish *wish)
{
    const char *text = option_text(invocation, wish->option);
    if (!text && wish->question && setup_may_ask(invocation))
        return ask(setup, wish);
    const char *fault = text ? wish->take(setup, wish->option, text) : NULL;
    return fault ? fail_usage(invocation, "--%s: %s", wish->option, fault) : EXIT_DONE;
}

static const char *take_size(struct setup *setup, const char *option, const char *text)
{
    (void)option;
    const char *fault = parse_size(text, &setup->size);
    if (!fault && (setup->size < SHARE_SIZE_MIN || setup->size > VOLUME_SIZE_MAX))
        fault = setup_text(setup, "a share has from %s to %s; write a size such as 100G",
                           format_size(SHARE_SIZE_MIN).text, format_size(VOLUME_SIZE_MAX).text);
    return fault;
}

const char *group_name_fault(const char *name)
{
    /* A domain's groups have spaces and backslashes, and exist already. */
    if (getgrnam(name) ? g_regex_match_simple("^[^[:cntrl:]'\"]+$", name, G_REGEX_DOLLAR_ENDONLY, 0)
                       : g_regex_match_simple("^[a-zA-Z_][-\\w]{0,31}$", name,
                                              G_REGEX_RAW | G_REGEX_DOLLAR_ENDONLY, 0))
        return NULL;
    return "name a group that exists, or a new one in plain letters, digits, - and _";
}

static const char *take_group(struct setup *setup, const char *option, const char *text)
{
    (void)option;
    const char *fault = group_name_fault(text);
    if (!fault) {
        variable_set(setup, "GROUP", text, NULL);
        setup->group_given = true;
    }
    return fault;
}

/* The server's account is to own the folder, which must give it nothing but volumes. */
static bool holds_other_things(struct setup *setup, const char *path)
{
    GDir *folder = belongs_to_server(path) ? NULL : g_dir_open(path, 0, NULL);
    const char *name = NULL, *own = setup_text(setup, "%s" VOLUME_SUFFIX, setup->name);
    while (folder && (name = g_dir_read_name(folder)) &&
           (g_str_has_prefix(name, own) || !strcmp(name, "lost+found")))
        ;
    if (folder)
        g_dir_close(folder);
    return name;
}

/* In a folder of its own, since the server writes beside its volume. */
static const char *take_directory(struct setup *setup, const char *option, const char *text)
{
    (void)option;
    char real[PATH_MAX];
    if (!realpath(text, real) || !g_file_test(real, G_FILE_TEST_IS_DIR))
        return "there is no such folder; is its disk mounted?";
    const char *volume =
        setup_text(setup, "%s/redoubt/%s" VOLUME_SUFFIX, real[1] ? real : "", setup->name);
    if (strcmp(volume, setup->volume) != 0 && volume_is_there(setup))
        return setup_text(setup, "the volume is %s already, and setup moves none", setup->volume);
    if (holds_other_things(setup, folder_of(setup, volume)))
        return setup_text(setup,
                          "%s holds other files, and would be given to the server; name "
                          "another folder",
                          folder_of(setup, volume));
    setup->volume = volume;
    variable_set(setup, "VOLUME", volume, SERVER_UNIT);
    return sandbox_path_fault(real);
}

/* It becomes part of the names of units, files, a socket and a share. */
static const char *name_fault(const char *name)
{
    if (g_str_has_suffix(name, VOLUME_SUFFIX) ||
        !g_regex_match_simple("^[a-zA-Z0-9][-.\\w]{0,47}$", name,
                              G_REGEX_RAW | G_REGEX_DOLLAR_ENDONLY, 0))
        return "write a plain name such as office, of up to 48 letters without accents, digits, "
               "- and _";
    return smb_share_name_fault(name);
}

/* What an earlier run left, or an admin who set the units up by hand. */
static int read_earlier(struct setup *setup, struct problem *problem)
{
    const int error = read_host_file(setup, setup_file(setup, "conf"), &setup->conf_text, problem);
    if (!*setup->conf_text)
        setup->conf_text = NEW_CONF;
    const char *name = setup->name;
    setup->volume =
        variable_get(setup, "VOLUME", setup_text(setup, STATE_FOLDER "/%s" VOLUME_SUFFIX, name));
    setup->mountpoint = variable_get(setup, "MOUNTPOINT", setup_text(setup, "/srv/%s", name));
    setup->share_name =
        variable_option(setup, "SHARE_OPTIONS", "--name") ?: basename(setup->mountpoint);
    setup->file_server = variable_get(setup, "FILE_SERVER", NULL);
    setup->listen = variable_option(setup, "SERVE_OPTIONS", "--listen");
    const bool is_remote = variable_get(setup, "URI", NULL) &&
                           (g_str_has_prefix(setup->volume, "ssh://") || !volume_is_there(setup));
    setup->role = is_remote ? FILE_SERVER : BOTH_ROLES;
    return error;
}

static int read_policy(struct setup *setup, struct problem *problem)
{
    if (variable_option(setup, "SERVE_OPTIONS", "--policy"))
        return problem_set(problem, -EINVAL, "in %s, move --policy to SNAPSHOTTER_OPTIONS",
                           setup_file(setup, "conf"));
    const char *named = variable_option(setup, "SNAPSHOTTER_OPTIONS", "--policy");
    setup->policy_file = named && *named == '/' ? named : setup_file(setup, "policy");
    if (setup->policy_file != named)
        variable_set_options(setup, "SNAPSHOTTER_OPTIONS", "--policy[= ]+\\S+",
                             setup_text(setup, "--policy %s", setup->policy_file),
                             SNAPSHOTTER_UNIT);
    const int error = read_host_file(setup, setup->policy_file, &setup->policy_text, problem);
    if (!*setup->policy_text)
        setup->policy_text = NEW_POLICY;
    return error ?: policy_reread(setup, problem);
}

static int take_volume_wishes(struct setup *setup, const struct invocation *invocation)
{
    int status = wish_take(setup, invocation, &(struct wish){"directory", .take = take_directory});
    const bool is_new = !volume_is_there(setup) && !unit_is_enabled(setup, SERVER_UNIT);
    const struct wish wishes[] = {
        {"size", is_new ? "How large is the share to be?" : NULL, "100G", take_size},
        {"group", is_new ? "Which group may use it?" : NULL, DEFAULT_GROUP, take_group},
        {"file-server",
         is_new ? "If another machine is the file server, what is its address?" : NULL, NULL,
         take_file_server},
        {"listen", NULL, NULL, take_listen},
    };
    for (size_t i = 0; !status && i < G_N_ELEMENTS(wishes); i++)
        status = wish_take(setup, invocation, &wishes[i]);
    if (!status && is_new && !setup->size)
        return fail_usage(invocation, "--size is missing: how large is the share to be?");
    if (!status && option_given(invocation, "listen") && !setup->file_server)
        return fail_usage(invocation, "--listen needs --file-server ADDRESS");
    return status;
}

static int take_replica_wishes(struct setup *setup, const struct invocation *invocation)
{
    const struct wish replica = {"replica",
                                 policy_replicates(&setup->policy)
                                     ? NULL
                                     : "Where is the replica to be: a folder on another disk, "
                                       "ssh://USER@HOST or s3://BUCKET/PREFIX?",
                                 NULL, take_replica};
    int status = wish_take(setup, invocation, &replica);
    const char *text, *fault;
    for (size_t i = 1; !status && (text = option_text_at(invocation, "replica", i)); i++)
        if ((fault = take_replica(setup, "replica", text)))
            status = fail_usage(invocation, "--replica: %s", fault);
    return status ?: bucket_wishes_take(setup, invocation);
}

static int gather_for_storage_host(struct setup *setup, const struct invocation *invocation)
{
    struct problem problem;
    if (read_policy(setup, &problem))
        return fail("%s", problem.text);
    const int status = take_volume_wishes(setup, invocation)
                           ?: mail_wishes_take(setup, invocation)
                           ?: take_replica_wishes(setup, invocation)
                           ?: unlock_wishes_take(setup, invocation);
    if (status)
        return status;
    if (policy_reread(setup, &problem) || (setup->file_server && link_plan(setup, &problem)))
        return fail("%s", problem.text);
    /* A mount here would take the volume from the machine that uses it. */
    if (setup->listen || unit_is_enabled(setup, ISCSI_UNIT) || unit_is_active(setup, ISCSI_UNIT))
        setup->role = STORAGE_HOST;
    return EXIT_DONE;
}

static int gather_for_file_server(struct setup *setup, const struct invocation *invocation)
{
    for (const struct command_option *option = invocation->command->options[0]; option->name;
         option++)
        if (option_given(invocation, option->name))
            return fail_usage(invocation,
                              "this is the file server of %s: give --%s on its storage host",
                              setup->name, option->name);
    struct problem problem;
    const char *from = option_text(invocation, "from");
    if (from && setup->role != FILE_SERVER && volume_is_there(setup))
        return fail("this machine holds the volume %s. --from is for the file server",
                    setup->volume);
    setup->role = FILE_SERVER;
    if (from && carry_file_read(setup, from, &problem))
        return fail("%s", problem.text);
    return wish_take(setup, invocation, &(struct wish){"group", .take = take_group});
}

int setup_gather(struct setup *setup, const struct invocation *invocation)
{
    struct problem problem;
    setup->name = invocation->operands[0];
    const char *fault = name_fault(setup->name);
    if (fault)
        return fail_usage(invocation, "cannot call a share \"%s\": %s", setup->name, fault);
    if (read_earlier(setup, &problem))
        return fail("%s", problem.text);
    if (option_given(invocation, "no-guard"))
        variable_set(setup, "GUARD", "no", NULL);
    const int status = setup->role == FILE_SERVER || option_given(invocation, "from")
                           ? gather_for_file_server(setup, invocation)
                           : gather_for_storage_host(setup, invocation);
    const char *socket = variable_option(setup, "SERVE_OPTIONS", "--unix")
                             ?: setup_text(setup, "/run/redoubt/%s/nbd", setup->name);
    setup->uri = variable_get(setup, "URI", setup_text(setup, "nbd+unix:///?socket=%s", socket));
    setup->group = variable_get(setup, "GROUP", DEFAULT_GROUP);
    setup->guarded = strcmp(variable_get(setup, "GUARD", "yes"), "no") != 0;
    return status;
}
