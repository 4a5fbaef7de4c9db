/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/share/samba.h"

#include "admin/fileserver/share/previous_versions.h"
#include "admin/fileserver/share/smb_conf.h"
#include "common/child.h"
#include "common/files.h"
#include "common/heap_text.h"
#include "common/samba_tools.h"
#include "snapshotter/files/trees/file_changes.h"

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

static char *switch_file(const struct samba_share *share)
{
    AUTO_FREE char *name = folded(share->name);
    AUTO_FREE char *key = text_format("%s\n%s", share->conf, name);
    return state_root_path("share", key);
}

/* Where `redoubt guard` lists the clients that it has banned. */
static int make_bans_file(const struct samba_share *share, char **file, struct problem *problem)
{
    AUTO_FREE char *directory = text_format("%s.redoubt", share->conf);
    AUTO_FREE char *name = folded(share->name);
    *file = text_format("%s/%.16s.bans", directory, hash_names("bans", name).text);
    (void)mkdir(directory, 0755);
    int fd = open(*file, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
    if (fd < 0)
        return problem_set(problem, -errno, "cannot create %s: %s", *file, error_text(-errno));
    close(fd);
    return 0;
}

/* testparm does not look, and a missing module makes smbd refuse every connection. */
static int check_module(const char *module, struct problem *problem)
{
    static const char label[] = "MODULESDIR: ";
    char *build = NULL;
    int status =
        child_run(WORDS("smbd", "--build-options"), &(struct child_job){.output = &build}, problem);
    const char *line = status ? NULL : strstr(build, label);
    if (line) {
        line += sizeof label - 1;
        AUTO_FREE char *path =
            text_format("%.*s/vfs/%s.so", (int)strcspn(line, "\n"), line, module);
        if (access(path, F_OK))
            status = problem_set(problem, -ENOENT,
                                 "Samba lacks the module %s: install samba-vfs-modules", module);
    }
    free(build);
    return status ? -ENOENT : 0;
}

static void put_previous_versions(FILE *out, const struct share_settings *settings)
{
    (void)fprintf(out,
                  "\tshadow:mountpoint = %s\n"
                  "\tshadow:snapdir = %s\n"
                  "\tshadow:format = %s\n"
                  "\tshadow:localtime = no\n"
                  "\tshadow:sort = desc\n"
                  "\tshadow:fixinodes = yes\n",
                  settings->path, settings->versions_directory, PREVIOUS_VERSION_FORMAT);
}

/*
 * By default files of under 10 bytes or over 100 MB go unscanned, and so does every file while
 * clamd is down. The cache would mistake one version of a file for another. Quarantine breaks
 * shadow_copy2, and a false alarm should move nothing.
 */
static void put_antivirus(FILE *out, const struct share_settings *settings)
{
    (void)fprintf(out,
                  "\tvirusfilter:scanner = clamav\n"
                  "\tvirusfilter:socket path = %s\n"
                  "\tvirusfilter:scan on open = yes\n"
                  "\tvirusfilter:cache entry limit = 0\n"
                  "\tvirusfilter:min file size = 0\n"
                  "\tvirusfilter:max file size = 0\n"
                  "\tvirusfilter:block access on error = yes\n"
                  "\tvirusfilter:infected file action = nothing\n",
                  settings->scanner_socket);
}

/* Its list is of names between slashes. */
static void put_veto(FILE *out, const char *global_veto)
{
    const size_t length = strlen(global_veto);
    (void)fprintf(out, "\tveto files = %s%s" SET_ASIDE_FOLDER "/\n", global_veto,
                  length && global_veto[length - 1] == '/' ? "" : "/");
}

/* By Samba's own masks, nobody could save over a colleague's file, or into their folder. */
static bool is_for_a_group(const char *path)
{
    struct stat top;
    return stat(path, &top) == 0 && (top.st_mode & S_ISGID) && (top.st_mode & S_IWGRP);
}

/* A share's lists replace the global ones, which therefore have to be repeated. */
static char *render(const struct samba_share *share, const struct share_settings *settings,
                    const char *global_modules, const char *global_veto, const char *bans)
{
    char *text = NULL;
    size_t length;
    FILE *out = open_memstream(&text, &length);
    if (!out)
        return NULL;
    bool add_scanner = settings->scanner_socket && !strstr(global_modules, "virusfilter");
    bool add_versions = settings->versions_directory && !strstr(global_modules, "shadow_copy2");
    (void)fprintf(out, "\tpath = %s\n\tread only = no\n\tstrict sync = yes\n", settings->path);
    if (is_for_a_group(settings->path))
        (void)fputs("\tinherit permissions = yes\n", out);
    put_veto(out, global_veto);
    if (add_scanner || add_versions)
        (void)fprintf(out, "\tvfs objects =%s%s%s%s\n", *global_modules ? " " : "", global_modules,
                      add_scanner ? " virusfilter" : "", add_versions ? " shadow_copy2" : "");
    if (settings->versions_directory)
        put_previous_versions(out, settings);
    if (settings->scanner_socket)
        put_antivirus(out, settings);
    AUTO_FREE char *included = switch_file(share);
    (void)fprintf(out, "\tavailable = no\n\tinclude = %s\n\tinclude = %s\n", included, bans);
    if (fclose(out) == 0)
        return text;
    free(text);
    return NULL;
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
    if (check_module("shadow_copy2", problem))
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

int samba_define(const struct samba_share *share, const struct share_settings *settings,
                 struct problem *problem)
{
    AUTO_FREE char *global_modules = NULL;
    AUTO_FREE char *global_veto = NULL;
    AUTO_FREE char *bans = NULL;
    int error = check_paths(share, settings, problem);
    if (!error && settings->versions_directory)
        error = check_module("shadow_copy2", problem);
    if (!error && settings->scanner_socket)
        error = check_module("virusfilter", problem);
    if (!error)
        error = smb_conf_get(share->conf, "global", "vfs objects", &global_modules, problem);
    if (!error)
        error = smb_conf_get(share->conf, "global", "veto files", &global_veto, problem);
    if (!error)
        error = make_bans_file(share, &bans, problem);
    if (error)
        return error;
    char *text = render(share, settings, global_modules, global_veto, bans);
    if (!text)
        return problem_set(problem, -ENOMEM, "out of memory");
    error = smb_conf_put_share(share->conf, share->name, text, settings->path, problem);
    free(text);
    return error;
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

int samba_offer(const struct samba_share *share, struct problem *problem)
{
    AUTO_FREE char *file = switch_file(share);
    int error = file_write(file, "available = yes\n", 0644, problem);
    if (!error)
        tell_smbd(share, "reload-config", NULL);
    return error;
}

void samba_withdraw(const struct samba_share *share)
{
    AUTO_FREE char *file = switch_file(share);
    if (unlink(file))
        return;
    tell_smbd(share, "reload-config", NULL);
    tell_smbd(share, "close-share", share->name);
}

bool samba_is_offered(const struct samba_share *share)
{
    AUTO_FREE char *file = switch_file(share);
    return access(file, F_OK) == 0;
}
