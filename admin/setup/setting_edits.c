/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/setup/setting_edits.h"

#include "common/heap_text.h"
#include "common/settings.h"

#include <errno.h>
#include <glib.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Puts `line` in place of line `number` or after it. With 0, it comes last. */
static const char *with_line(struct setup *setup, const char *text, unsigned number, bool replaces,
                             const char *line)
{
    AUTO_FREE char *copy = text_copy(text);
    AUTO_FREE char *edited = text_copy("");
    struct lines lines = {.rest = copy};
    for (const char *old; (old = lines_next(&lines));) {
        if (lines.number != number || !replaces)
            text_set(&edited, "%s%s\n", edited, old);
        if (lines.number == number)
            text_set(&edited, "%s%s\n", edited, line);
    }
    return number ? setup_text(setup, "%s", edited) : setup_text(setup, "%s%s\n", edited, line);
}

/* As for systemd, the last one counts. Returns its line, or 0. */
static unsigned find_variable(struct setup *setup, const char *name, const char **value)
{
    AUTO_FREE char *copy = text_copy(setup->conf_text);
    struct lines lines = {.rest = copy};
    unsigned found = 0;
    for (char *line; (line = lines_next(&lines));) {
        char *equals = strchr(line, '=');
        if (equals)
            *equals = '\0';
        if (equals && !strcmp(line_trim(line), name)) {
            *value = setup_text(setup, "%s", settings_unwrap(equals + 1, false));
            found = lines.number;
        }
    }
    return found;
}

const char *variable_get(struct setup *setup, const char *name, const char *fallback)
{
    (void)find_variable(setup, name, &fallback);
    return fallback;
}

void variable_set(struct setup *setup, const char *name, const char *value, const char *unit)
{
    const char *old = NULL, *quote = strchr(value, '\\') ? "'" : "";
    const unsigned number = find_variable(setup, name, &old);
    if (old && !strcmp(old, value))
        return;
    setup->conf_text = with_line(setup, setup->conf_text, number, true,
                                 setup_text(setup, "%s=%s%s%s", name, quote, value, quote));
    if (unit)
        (void)words_place(&setup->outdated_units, unit);
}

const char *variable_option(struct setup *setup, const char *name, const char *option)
{
    const size_t length = strlen(option);
    const char *value = NULL;
    char **words = NULL;
    if (!g_shell_parse_argv(variable_get(setup, name, ""), NULL, &words, NULL))
        return NULL;
    for (char **word = words; *word; word++) {
        if (!strcmp(*word, option) && word[1])
            value = setup_text(setup, "%s", word[1]);
        else if (!strncmp(*word, option, length) && (*word)[length] == '=')
            value = setup_text(setup, "%s", *word + length + 1);
    }
    g_strfreev(words);
    return value;
}

void variable_set_options(struct setup *setup, const char *name, const char *replaced,
                          const char *options, const char *unit)
{
    const char *old = variable_get(setup, name, "");
    GRegex *pattern =
        g_regex_new(setup_text(setup, "(^|\\s+)(%s)(?=\\s|$)", replaced), G_REGEX_RAW, 0, NULL);
    char *kept = g_regex_replace_literal(pattern, old, -1, 0, "", 0, NULL);
    g_strstrip(kept);
    if (!strstr(setup_text(setup, "%s ", old), setup_text(setup, "%s ", options)))
        variable_set(setup, name, setup_text(setup, "%s%s%s", options, *kept ? " " : "", kept),
                     unit);
    g_free(kept);
    g_regex_unref(pattern);
}

struct policy_place {
    unsigned header, setting; /* their lines, or 0 */
    bool has_value;
};

static bool is_section(const struct settings_item *item, const char *section)
{
    AUTO_FREE char *header =
        text_format("%s%s%s", item->section, *item->section_name ? " " : "", item->section_name);
    return !strcmp(header, section);
}

static struct policy_place find_setting(const char *text, const char *section, const char *key,
                                        const char *value)
{
    AUTO_FREE char *copy = text_copy(text + (g_str_has_prefix(text, "\ufeff") ? 3 : 0));
    struct lines lines = {.path = "", .rest = copy};
    struct policy_place place = {0};
    struct settings_item item;
    for (bool inside = false; settings_next(&lines, &item, NULL) > 0;) {
        if (item.section && (inside = is_section(&item, section)))
            place.header = lines.number;
        if (inside && item.key && !strcmp(item.key, key)) {
            place.setting = lines.number;
            place.has_value = !strcmp(settings_unwrap(item.value, true), value);
        }
    }
    return place;
}

void policy_set(struct setup *setup, const char *section, const char *key, const char *value)
{
    const struct policy_place place = find_setting(setup->policy_text, section, key, value);
    const char *quote = strpbrk(value, "#;'") ? "\"" : "";
    const char *line = setup_text(setup, "%s = %s%s%s", key, quote, value, quote);
    if (place.has_value)
        return;
    if (!place.header)
        line = setup_text(setup, "\n[%s]\n%s", section, line);
    setup->policy_text =
        with_line(setup, setup->policy_text, place.setting ?: place.header, place.setting, line);
}

int policy_reread(struct setup *setup, struct problem *problem)
{
    const int fd = memfd_create("policy", MFD_CLOEXEC);
    if (fd < 0)
        return problem_set(problem, -errno, "cannot read the policy: %s", error_text(-errno));
    const char *path = setup_text(setup, "/proc/self/fd/%d", fd);
    struct problem cause = {"out of memory"};
    const int error = dprintf(fd, "%s", setup->policy_text) < 0
                          ? -ENOMEM
                          : policy_read(path, &setup->policy, &cause);
    close(fd);
    if (!error)
        return 0;
    const bool named = g_str_has_prefix(cause.text, path);
    return problem_set(problem, error, "%s%s", named ? setup->policy_file : "",
                       cause.text + (named ? strlen(path) : 0));
}
