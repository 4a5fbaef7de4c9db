/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/guard/guarded_share.h"

#include "common/heap_text.h"
#include "common/samba_tools.h"

#include <errno.h>
#include <glib.h>
#include <sys/stat.h>

#define TESTPARM_TIME_MS 30000

static bool is_same_file(const char *a, const char *b)
{
    struct stat first, second;

    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

/* To be freed. NULL if the section does not have it. */
static char *setting(const char *section, const char *name)
{
    AUTO_FREE char *start = text_format("\n\t%s = ", name);
    const char *value = strstr(section, start);

    if (!value)
        return NULL;
    value += strlen(start);
    return text_format("%.*s", (int)strcspn(value, "\n"), value);
}

static void copy_setting(const char *section, const char *name, char *to, size_t size)
{
    AUTO_FREE char *value = setting(section, name);

    if (value)
        g_strlcpy(to, value, size);
}

/* testparm shows a section's last include, which is X.bans.0.0.0.0 once the guard has run. */
static bool cut_after_suffix(char *include)
{
    char *suffix = strstr(basename(include), BANS_SUFFIX);
    char *end = suffix ? suffix + strlen(BANS_SUFFIX) : NULL;

    if (!end || (*end != '\0' && *end != '.'))
        return false;
    *end = '\0';
    return true;
}

static bool has_other_hook(const char *section)
{
    AUTO_FREE char *hook = setting(section, "root preexec");

    return hook && *hook && !strstr(hook, HOOK_NAME);
}

/* testparm leaves out of a section what is the same as in [global]. */
static bool runs_our_hook(const char *global, const char *section)
{
    char closes[8] = "";
    AUTO_FREE char *hook = setting(section, "root preexec");

    copy_setting(global, "root preexec close", closes, sizeof closes);
    copy_setting(section, "root preexec close", closes, sizeof closes);
    return hook && strstr(hook, HOOK_NAME) && g_ascii_strcasecmp(closes, "yes") == 0;
}

static bool take_section(struct guarded_share *share, const char *global, const char *section,
                         const char *directory)
{
    AUTO_FREE char *path = setting(section, "path");
    char *named =
        setting(section, "redoubt:bans"); /* by `share`, where other includes may follow */
    AUTO_FREE char *include = named ?: setting(section, "include");

    if (!path || !include || !cut_after_suffix(include) || !is_same_file(path, directory))
        return false;
    g_strlcpy(share->bans_file, include, sizeof share->bans_file);
    copy_setting(global, "state directory", share->state_folder, sizeof share->state_folder);
    copy_setting(global, "guest account", share->guest, sizeof share->guest);
    copy_setting(global, "force user", share->forced, sizeof share->forced);
    copy_setting(section, "force user", share->forced, sizeof share->forced);
    share->has_other_hook = has_other_hook(global) || has_other_hook(section);
    share->runs_our_hook = runs_our_hook(global, section);
    share->overrides_hosts =
        named && (strstr(section, "\n\thosts allow =") || strstr(section, "\n\thosts deny ="));
    return true;
}

int guarded_share_find(struct guarded_share *share, const char *directory, struct problem *problem)
{
    AUTO_FREE char *settings = NULL;
    const int error = samba_run(
        share->configuration, WORDS("testparm", "-s", "-v"),
        &(struct child_job){.timeout_ms = TESTPARM_TIME_MS, .output = &settings}, problem);

    if (error)
        return error;

    g_auto(GStrv) sections = g_strsplit(settings, "\n[", -1);
    const char *global = "";

    for (char **section = sections; *section; section++)
        if (g_str_has_prefix(*section, "global]"))
            global = *section;
        else if (take_section(share, global, *section, directory))
            return 0;
    return problem_set(problem, -ENOENT,
                       "no Samba share of %s has a file for bans. Make the share with "
                       "`redoubt share`, or end its section with a line such as "
                       "`include = /etc/samba/office.bans`",
                       directory);
}

bool guarded_share_lends_account(const struct guarded_share *share, const char *account)
{
    return share->forced[0] || g_ascii_strcasecmp(account, share->guest) == 0;
}

bool guarded_share_holds_no_ban(const struct guarded_share *share)
{
    return !share->runs_our_hook && share->overrides_hosts;
}

const char *guarded_share_fault(const struct guarded_share *share)
{
    if (guarded_share_holds_no_ban(share))
        return "no ban holds, because smb.conf gives the share its own `root preexec` settings "
               "and `hosts allow` or `hosts deny`. Use `preexec` instead, or move the hosts to "
               "[global]";
    return share->runs_our_hook ? NULL
                                : "accounts cannot be banned, because smb.conf gives the share its "
                                  "own `root preexec` settings. Use `preexec` instead";
}
