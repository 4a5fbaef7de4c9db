/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/share/sections.h"

#include "admin/fileserver/share/smb_conf.h"
#include "admin/fileserver/share/version_names.h"
#include "common/child.h"
#include "snapshotter/files/trees/file_changes.h"

#include <errno.h>
#include <string.h>

#define VERSIONS_MODULE "shadow_copy2"

/* An admin who has chosen one of these keeps the data that it holds. */
static const struct {
    const char *ours, *theirs;
} substitutes[] = {
    {"streams_xattr", "streams_depot"},
    {"acl_xattr", "acl_tdb"},
    {"acl_xattr", "nfs4acl_xattr"},
};

static char **split_modules(const char *list)
{
    g_autoptr(GStrvBuilder) modules = g_strv_builder_new();
    g_auto(GStrv) words = g_strsplit_set(list, " \t,;", 0);
    for (char **word = words; *word; word++)
        if (**word)
            g_strv_builder_add(modules, *word);
    return g_strv_builder_end(modules);
}

static bool lists(char *const *modules, const char *module)
{
    return g_strv_contains((const char *const *)modules, module);
}

static const char *or_substitute(const char *module, char *const *chosen)
{
    for (size_t i = 0; i < G_N_ELEMENTS(substitutes); i++)
        if (!strcmp(module, substitutes[i].ours) && lists(chosen, substitutes[i].theirs))
            return substitutes[i].theirs;
    return module;
}

/* Each works through those after it, and only the last knows where an old version lies. */
static char **own_modules(const struct share_settings *settings, char *const *chosen)
{
    g_autoptr(GStrvBuilder) modules = g_strv_builder_new();
    g_strv_builder_add_many(modules, "fruit", or_substitute("streams_xattr", chosen),
                            or_substitute("acl_xattr", chosen), NULL);
    if (settings->scanner_socket)
        g_strv_builder_add(modules, "virusfilter");
    if (settings->versions_directory)
        g_strv_builder_add(modules, VERSIONS_MODULE);
    return g_strv_builder_end(modules);
}

char **module_list(const struct share_settings *settings, const char *global_modules)
{
    g_autoptr(GStrvBuilder) modules = g_strv_builder_new();
    g_auto(GStrv) global = split_modules(global_modules);
    g_auto(GStrv) own = own_modules(settings, global);
    for (char **module = global; *module; module++)
        if (!lists(own, *module))
            g_strv_builder_add(modules, *module);
    g_strv_builder_addv(modules, (const char **)own);
    return g_strv_builder_end(modules);
}

/*
 * acl_xattr turns the first two on by itself, but a reload of the settings can undo that. Macs keep
 * their metadata in a stream, and the ._ files that they have left so far stay within reach.
 */
static void put_windows_and_mac(GString *out)
{
    g_string_append(out, "\tinherit acls = yes\n"
                         "\tdos filemode = yes\n"
                         "\tnt acl support = yes\n"
                         "\tea support = yes\n"
                         "\tfruit:metadata = stream\n"
                         "\tfruit:veto_appledouble = no\n");
}

static void put_previous_versions(GString *out, const struct share_settings *settings)
{
    g_string_append_printf(out,
                           "\tshadow:mountpoint = %s\n"
                           "\tshadow:snapdir = %s\n"
                           "\tshadow:format = %s\n"
                           "\tshadow:localtime = no\n"
                           "\tshadow:sort = desc\n"
                           "\tshadow:fixinodes = yes\n",
                           settings->path, settings->versions_directory, VERSION_GMT_FORMAT);
}

/*
 * By default files of under 10 bytes or over 100 MB go unscanned, and so does every file while
 * clamd is down. The cache would mistake one version of a file for another. Quarantine breaks
 * shadow_copy2, and a false alarm should move nothing.
 */
static void put_antivirus(GString *out, const struct share_settings *settings)
{
    g_string_append_printf(out,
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

static void put_switches(GString *out, const struct section_files *files)
{
    g_string_append_printf(out, "\tavailable = no\n\tinclude = %s\n\tinclude = %s\n", files->offer,
                           files->bans);
}

/* The history comes early, since going back to a section clears its settings with a colon. */
char *section_of_share(const struct share_settings *settings, const struct global_lists *global,
                       const struct section_files *files)
{
    GString *out = g_string_new(NULL);
    g_auto(GStrv) modules = module_list(settings, global->modules);
    g_autofree char *stack = g_strjoinv(" ", modules);
    g_string_append_printf(out, "\tpath = %s\n", settings->path);
    if (settings->versions_directory)
        g_string_append_printf(out, "\tinclude = %s\n", files->history);
    g_string_append_printf(out,
                           "\tread only = no\n\tstrict sync = yes\n"
                           "\tveto files = %s%s" SET_ASIDE_FOLDER "/\n\tvfs objects = %s\n",
                           global->veto, g_str_has_suffix(global->veto, "/") ? "" : "/", stack);
    put_windows_and_mac(out);
    if (settings->versions_directory)
        put_previous_versions(out, settings);
    if (settings->scanner_socket)
        put_antivirus(out, settings);
    g_string_append_printf(out, "\tredoubt:bans = %s\n", files->bans); /* for the guard */
    put_switches(out, files);
    return g_string_free(out, false);
}

static const char *job_of(const char *module)
{
    if (!strcmp(module, VERSIONS_MODULE))
        return "Previous Versions";
    if (!strcmp(module, "virusfilter"))
        return "the antivirus";
    if (!strcmp(module, "fruit"))
        return "support for Macs";
    return strstr(module, "acl") ? "Windows ACLs" : strstr(module, "streams") ? "streams" : module;
}

static int check_modules(const char *name, const char *effective,
                         const struct share_settings *settings, struct problem *problem)
{
    g_auto(GStrv) stacked = split_modules(effective);
    g_auto(GStrv) own = own_modules(settings, stacked);
    g_autoptr(GString) lost = g_string_new(NULL);
    char **rest = stacked;
    for (char **module = own; *module; module++) {
        if (!lists(rest, *module))
            g_string_append_printf(lost, "%s%s", lost->len ? ", " : "", job_of(*module));
        else
            while (strcmp(*rest, *module) != 0)
                rest++;
    }
    if (!lost->len)
        return 0;
    g_auto(GStrv) mended = module_list(settings, effective);
    g_autofree char *stack = g_strjoinv(" ", mended);
    return problem_set(problem, -EINVAL,
                       "the line `vfs objects` after END in section [%s] turns off %s. Make it "
                       "`vfs objects = %s`",
                       name, lost->str, stack);
}

static bool means(const char *value, const char *wanted)
{
    const char *const *same = !strcmp(wanted, "yes")  ? WORDS("yes", "true", "on", "1")
                              : !strcmp(wanted, "no") ? WORDS("no", "false", "off", "0")
                                                      : WORDS(NULL);
    for (; *same; same++)
        if (!strcasecmp(value, *same))
            return true;
    return !strcmp(value, wanted);
}

int section_check(const char *conf, const char *name, const struct share_settings *settings,
                  struct problem *problem)
{
    const char *versions = settings->versions_directory, *scanner = settings->scanner_socket;
    const struct {
        const char *parameter, *value, *job;
    } needs[] = {
        {"path", settings->path, "the volume"},
        {"nt acl support", "yes", "Windows ACLs"},
        {"ea support", "yes", "streams"},
        {"shadow:snapdir", versions, "Previous Versions"},
        {"shadow:mountpoint", versions ? settings->path : NULL, "Previous Versions"},
        {"shadow:format", versions ? VERSION_GMT_FORMAT : NULL, "Previous Versions"},
        {"shadow:localtime", versions ? "no" : NULL, "Previous Versions"},
        {"virusfilter:socket path", scanner, "the antivirus"},
        {"virusfilter:scan on open", scanner ? "yes" : NULL, "the antivirus"},
    };
    AUTO_FREE char *effective = NULL;
    int error = smb_conf_get_section(conf, name, &effective, problem);
    for (size_t i = 0; !error && i < G_N_ELEMENTS(needs); i++) {
        AUTO_FREE char *value = smb_section_value(effective, needs[i].parameter);
        if (value && needs[i].value && !means(value, needs[i].value))
            error = problem_set(problem, -EINVAL,
                                "the line `%s = %s` after END in section [%s] turns off %s. Take "
                                "it out",
                                needs[i].parameter, value, name, needs[i].job);
    }
    /* testparm leaves out what is the same as in [global]. */
    AUTO_FREE char *modules = error ? NULL : smb_section_value(effective, "vfs objects");
    if (!error && !modules)
        error = smb_conf_get(conf, name, "vfs objects", &modules, problem);
    return error ? error : check_modules(name, modules, settings, problem);
}

static bool is_for_the_present(const char *line)
{
    for (const char *const *start = WORDS("\tinclude = ", "\tcopy = ", "\tshadow:"); *start;
         start++)
        if (g_str_has_prefix(line, *start))
            return true;
    return *line != '\t';
}

char *section_of_history(const char *name, const char *effective, const char *path,
                         const struct section_files *files)
{
    GString *out = g_string_new(NULL);
    g_auto(GStrv) lines = g_strsplit(effective, "\n", 0);
    g_string_append_printf(out, "[%s" HISTORY_SUFFIX "]\n", name);
    put_switches(out, files);
    for (char **line = lines; *line; line++) {
        if (is_for_the_present(*line))
            continue;
        g_autoptr(GString) copy = g_string_new(*line);
        if (g_str_has_prefix(*line, "\tvfs objects = "))
            g_string_replace(copy, " " VERSIONS_MODULE, "", 0);
        g_string_append_printf(out, "%s\n", copy->str);
    }
    g_string_append_printf(out,
                           "\tpath = %s\n\tcomment = Earlier versions of %s\n\tread only = yes\n"
                           "\twrite list =\n\tfruit:convert_adouble = no\n"
                           "\tfruit:time machine = no\n[%s]\n",
                           path, name, name);
    return g_string_free(out, false);
}
