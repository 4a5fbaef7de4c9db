/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/guard/identify.h"

#include "common/files.h"
#include "common/heap_text.h"

#include <glib.h>
#include <limits.h>
#include <pwd.h>
#include <stdlib.h>

#define NO_USER ((uid_t)-1)
#define FIELDS_FROM_NAME_TO_BIRTH 20 /* in /proc/PID/stat */

static char *read_about(pid_t pid, const char *what)
{
    AUTO_FREE char *path = text_format("/proc/%d/%s", (int)pid, what);
    char *text = NULL;

    return file_read(path, &text, NULL) == 0 ? text : text_copy("");
}

/* The kernel escapes a line break in the name, so that cannot forge the line with the user. */
static uid_t read_status(pid_t pid, struct actor *actor)
{
    AUTO_FREE char *status = read_about(pid, "status");
    const char *users = strstr(status, "\nUid:\t");

    if (!users || sscanf(status, "Name:\t%15[^\n]", actor->program) != 1)
        return NO_USER;
    users += strlen("\nUid:\t");
    return strtoul(users + strcspn(users, "\t"), NULL, 10); /* the effective one comes second */
}

struct actor identify_process(pid_t pid)
{
    struct actor actor = {0};
    struct passwd entry, *found = NULL;
    char room[4096];
    const uid_t user = read_status(pid, &actor);

    if (user == NO_USER)
        return actor;
    if (getpwuid_r(user, &entry, room, sizeof room, &found) == 0 && found)
        g_strlcpy(actor.account, found->pw_name, sizeof actor.account);
    else
        snprintf(actor.account, sizeof actor.account, "%u", user);
    return actor;
}

bool process_is_roots(pid_t pid)
{
    AUTO_FREE char *status = read_about(pid, "status");

    /* The saved user comes third, and is the only one that smbd never changes. */
    return g_regex_match_simple("\nUid:\t\\d+\t\\d+\t0\t", status, G_REGEX_RAW, 0);
}

uint64_t process_birth(pid_t pid)
{
    AUTO_FREE char *status = read_about(pid, "stat");
    const char *field = strrchr(status, ')');

    for (int i = 0; field && i < FIELDS_FROM_NAME_TO_BIRTH; i++)
        field = strchr(field + 1, ' ');
    return field ? strtoull(field, NULL, 10) : 0;
}

bool process_is_restore(pid_t pid)
{
    static const char command[] = "restore";
    struct actor actor = {0};
    AUTO_FREE char *path = text_format("/proc/%d/cmdline", (int)pid);
    char words[PATH_MAX + sizeof(command)] = "";
    FILE *file = fopen(path, "re");

    if (!file)
        return false;
    (void)!fread(words, 1, sizeof(words) - 2, file);
    fclose(file);
    return strcmp(words + strlen(words) + 1, command) == 0 && read_status(pid, &actor) == 0 &&
           strcmp(actor.program, "redoubt") == 0;
}
