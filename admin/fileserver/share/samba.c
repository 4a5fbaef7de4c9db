/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/share/samba.h"

#include "admin/cli/command.h"
#include "admin/fileserver/share/folder_watch.h"
#include "admin/fileserver/share/sections.h"
#include "admin/fileserver/share/smb_conf.h"
#include "admin/fileserver/share/version_view.h"
#include "common/child.h"
#include "common/files.h"
#include "common/heap_text.h"
#include "common/samba_tools.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define CONTROL_LIMIT_MS 60000

void samba_share_free(struct samba_share *share)
{
    text_free(&share->conf);
    text_free(&share->name);
}

/* Samba ignores the case of names. */
static char *folded(const char *name)
{
    char *lower = text_copy(name);
    for (char *c = lower; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    return lower;
}

static char *run_file(const struct samba_share *share, const char *kind)
{
    AUTO_FREE char *name = folded(share->name);
    AUTO_FREE char *key = text_format("%s\n%s", share->conf, name);
    return state_root_path(kind, key);
}

static char *switch_file(const struct samba_share *share)
{
    return run_file(share, "share");
}

static char *history_file(const struct samba_share *share)
{
    return run_file(share, "share-history");
}

static char *own_directory(const struct samba_share *share)
{
    return text_format("%s.redoubt", share->conf);
}

/* Where `redoubt guard` lists the clients that it has banned. */
static char *bans_file(const struct samba_share *share)
{
    AUTO_FREE char *directory = own_directory(share);
    AUTO_FREE char *name = folded(share->name);
    return text_format("%s/%.16s.bans", directory, hash_names("bans", name).text);
}

char *samba_rights_file(const struct samba_share *share, const char *volume)
{
    AUTO_FREE char *directory = own_directory(share);
    return text_format("%s/rights/%.16s", directory, hash_names("rights", volume).text);
}

static int make_own_files(const struct samba_share *share, struct problem *problem)
{
    AUTO_FREE char *directory = own_directory(share);
    AUTO_FREE char *rights = text_format("%s/rights", directory);
    AUTO_FREE char *bans = bans_file(share);
    (void)mkdir(directory, 0755);
    (void)mkdir(rights, 0700);
    int fd = open(bans, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
    if (fd < 0)
        return problem_set(problem, -errno, "cannot create %s: %s", bans, error_text(-errno));
    close(fd);
    return 0;
}

/* testparm does not look, and a missing module makes smbd refuse every connection. */
static int check_modules(const struct share_settings *settings, struct problem *problem)
{
    static const char label[] = "MODULESDIR: ";
    g_auto(GStrv) modules = module_list(settings, "");
    AUTO_FREE char *build = NULL;
    if (child_run(WORDS("smbd", "--build-options"), &(struct child_job){.output = &build}, problem))
        return -ENOENT;
    const char *line = strstr(build, label);
    for (char **module = modules; line && *module; module++) {
        const char *directory = line + sizeof label - 1;
        AUTO_FREE char *path =
            text_format("%.*s/vfs/%s.so", (int)strcspn(directory, "\n"), directory, *module);
        if (access(path, F_OK))
            return problem_set(problem, -ENOENT,
                               "Samba lacks the module %s: install samba-vfs-modules", *module);
    }
    return 0;
}

static int check_paths(const struct samba_share *share, const struct share_settings *settings,
                       struct problem *problem)
{
    AUTO_FREE char *included = switch_file(share);
    const char *paths[] = {settings->path, settings->scanner_socket, share->conf, included};
    for (size_t i = 0; i < sizeof paths / sizeof *paths; i++) {
        const char *fault = paths[i] ? smb_path_fault(paths[i]) : NULL;
        if (fault)
            return problem_set(problem, -EINVAL, "cannot use the path \"%s\": %s. Choose another",
                               paths[i], fault);
    }
    AUTO_FREE char *shared = NULL;
    if (samba_is_offered(share) && !smb_conf_get(share->conf, share->name, "path", &shared, NULL) &&
        strcmp(shared, settings->path) != 0)
        return problem_set(problem, -EEXIST, "[%s] is the share of %s. Choose another --name",
                           share->name, shared);
    return 0;
}

int samba_check_room(const char *conf, const char *name, const char *path, struct problem *problem)
{
    AUTO_FREE char *shared = NULL;
    if (check_modules(&(struct share_settings){.versions_directory = path}, problem))
        return -ENOENT;
    const int error = smb_conf_get(conf, name, "path", &shared, problem);
    if (error)
        return error == -ENOENT ? 0 : error;
    if (smb_conf_has_block(conf, name) && (!*shared || !strcmp(shared, path)))
        return 0;
    return problem_set(problem, -EEXIST,
                       "%s already has a share [%s], of %s. Rename that, or choose another name",
                       conf, name, *shared ? shared : "no folder");
}

struct definition {
    const struct samba_share *share;
    const struct share_settings *settings;
};

static int check_draft(const char *draft, const char *name, const void *context,
                       struct problem *problem)
{
    const struct definition *definition = context;
    AUTO_FREE char *available = NULL;
    int error = section_check(draft, name, definition->settings, problem);
    if (error || samba_is_offered(definition->share))
        return error;
    error = smb_conf_get(draft, name, "available", &available, problem);
    if (error || !strcasecmp(available, "no"))
        return error;
    return problem_set(problem, -EINVAL,
                       "the line `available = yes` after END in section [%s] lets people save "
                       "onto the system's disk while the volume is detached. Take it out",
                       name);
}

int samba_define(const struct samba_share *share, const struct share_settings *settings,
                 struct problem *problem)
{
    AUTO_FREE char *modules = NULL;
    AUTO_FREE char *veto = NULL;
    const int error = check_paths(share, settings, problem)
        ?: check_modules(settings, problem)
        ?: smb_conf_get(share->conf, "global", "vfs objects", &modules, problem)
        ?: smb_conf_get(share->conf, "global", "veto files", &veto, problem)
        ?: make_own_files(share, problem);
    if (error)
        return error;
    AUTO_FREE char *history = history_file(share);
    AUTO_FREE char *offer = switch_file(share);
    AUTO_FREE char *bans = bans_file(share);
    g_autofree char *text = section_of_share(settings, &(struct global_lists){modules, veto},
                                             &(struct section_files){history, offer, bans});
    const struct definition definition = {share, settings};
    return smb_conf_put_share(share->conf, share->name, text,
                              &(struct smb_conf_test){check_draft, &definition}, problem);
}

/* False if smbd is not running, which is no failure. `argument` may be NULL. */
static bool tell_smbd(const struct samba_share *share, const char *message, const char *argument)
{
    return samba_tell(share->conf, message, argument, CONTROL_LIMIT_MS, NULL) == 0;
}

bool samba_is_running(const struct samba_share *share)
{
    return tell_smbd(share, "ping", NULL);
}

/* Leaves `section` NULL if there is to be no history. -EEXIST if its name cannot be had. */
static int compose_history(const struct samba_share *share, char **section, struct problem *problem)
{
    AUTO_FREE char *effective = NULL;
    const int error = smb_conf_get_section(share->conf, share->name, &effective, problem);
    if (error)
        return error;
    AUTO_FREE char *mountpoint = smb_section_value(effective, "shadow:mountpoint");
    AUTO_FREE char *view = mountpoint ? folder_watch_view(mountpoint) : NULL;
    if (!view || access(view, F_OK))
        return 0;

    AUTO_FREE char *name = text_format("%s" HISTORY_SUFFIX, share->name);
    AUTO_FREE char *path = text_format("%s/" VIEW_BY_LOCAL_TIME, view);
    AUTO_FREE char *shared = NULL;
    const char *fault = smb_share_name_fault(name);
    if (!fault && !smb_conf_get(share->conf, name, "path", &shared, NULL) &&
        strcmp(shared, path) != 0)
        fault = "another share has that name";
    if (fault)
        return problem_set(problem, -EEXIST, "the history is not shared as [%s]: %s", name, fault);
    AUTO_FREE char *offer = switch_file(share);
    AUTO_FREE char *bans = bans_file(share);
    *section = section_of_history(share->name, effective, path,
                                  &(struct section_files){.offer = offer, .bans = bans});
    return 0;
}

/* smbd must never read half of it. */
static int write_history(const char *file, const char *section, struct problem *problem)
{
    struct draft draft;
    int error = draft_open(&draft, file, 0644);
    if (!error) {
        (void)fputs(section, draft.out);
        error = draft_commit(&draft, DRAFT_UNSYNCED);
    }
    return error ? problem_set(problem, error, "cannot write %s: %s", file, error_text(error)) : 0;
}

static int read_permissions(const char *conf, const char *name, char **sddl,
                            struct problem *problem)
{
    const int error =
        samba_run(conf, WORDS("sharesec", "--viewsddl", "--", name),
                  &(struct child_job){.timeout_ms = CONTROL_LIMIT_MS, .output = sddl}, problem);
    if (!error)
        g_strchomp(*sddl);
    return error;
}

/*
 * Windows' Share Permissions are not in smb.conf: Samba keeps them by the share's name. They must
 * be set before smbd knows the history, yet a recent sharesec takes only a share that its file
 * defines. So it gets a file of its own.
 */
static int copy_permissions(const struct samba_share *share, struct problem *problem)
{
    AUTO_FREE char *name = text_format("%s" HISTORY_SUFFIX, share->name);
    AUTO_FREE char *history = history_file(share);
    AUTO_FREE char *conf = text_format("%s.%d", history, (int)gettid());
    AUTO_FREE char *text = text_format("include = %s\n[%s]\npath = /\n", share->conf, name);
    AUTO_FREE char *wanted = NULL;
    AUTO_FREE char *present = NULL;
    struct problem cause;
    int error = file_write(conf, text, 0600, &cause)
                    ?: read_permissions(share->conf, share->name, &wanted, &cause)
                    ?: read_permissions(conf, name, &present, &cause);
    if (!error && strcmp(wanted, present) != 0) {
        AUTO_FREE char *setting = text_format("--setsddl=%s", wanted);
        error = samba_run(conf, WORDS("sharesec", setting, "--", name),
                          &(struct child_job){.timeout_ms = CONTROL_LIMIT_MS}, &cause);
    }
    (void)unlink(conf);
    if (!error)
        return 0;
    return problem_set(problem, error,
                       "the history is not shared until [%s] can be given the Share Permissions "
                       "of [%s]: %s",
                       name, share->name, cause.text);
}

/* At any doubt of who may use the share, there is no history. */
static int update_history(const struct samba_share *share, bool *changed, struct problem *problem)
{
    AUTO_FREE char *file = history_file(share);
    AUTO_FREE char *before = NULL;
    g_autofree char *section = NULL;
    int error = compose_history(share, &section, problem);
    if (section && (error = copy_permissions(share, problem)))
        g_free(g_steal_pointer(&section));
    (void)file_read(file, &before, NULL);
    *changed = g_strcmp0(before, section) != 0;
    if (!section)
        (void)unlink(file);
    return section && *changed ? write_history(file, section, problem) : error;
}

int samba_offer(const struct samba_share *share, struct problem *problem)
{
    AUTO_FREE char *file = switch_file(share);
    const int error = file_write(file, "available = yes\n", 0644, problem);
    if (error)
        return error;
    struct problem cause;
    bool changed;
    if (update_history(share, &changed, &cause))
        notice("%s", cause.text);
    tell_smbd(share, "reload-config", NULL);
    return 0;
}

void samba_withdraw(const struct samba_share *share)
{
    AUTO_FREE char *file = switch_file(share);
    AUTO_FREE char *history = history_file(share);
    AUTO_FREE char *history_name = text_format("%s" HISTORY_SUFFIX, share->name);
    const bool had_history = unlink(history) == 0;
    if (unlink(file))
        return;
    tell_smbd(share, "reload-config", NULL);
    tell_smbd(share, "close-share", share->name);
    if (had_history)
        tell_smbd(share, "close-share", history_name);
}

static uint64_t change_time(const char *path)
{
    struct stat status;
    if (stat(path, &status))
        return 0;
    return (uint64_t)status.st_ctim.tv_sec * 1000000000 + (uint64_t)status.st_ctim.tv_nsec;
}

uint64_t samba_settings_stamp(const struct samba_share *share)
{
    AUTO_FREE char *directory = own_directory(share);
    return change_time(share->conf) + change_time(directory);
}

int samba_review(const struct samba_share *share, const struct share_settings *settings,
                 struct problem *problem)
{
    bool changed;
    if (!samba_is_offered(share))
        return 0;
    const int error = update_history(share, &changed, problem);
    if (changed)
        tell_smbd(share, "reload-config", NULL);
    return section_check(share->conf, share->name, settings, problem) ?: error;
}

bool samba_is_offered(const struct samba_share *share)
{
    AUTO_FREE char *file = switch_file(share);
    return access(file, F_OK) == 0;
}
