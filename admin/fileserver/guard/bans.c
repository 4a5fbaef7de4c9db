/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/guard/bans.h"

#include "common/files.h"
#include "common/samba_tools.h"
#include "common/units.h"
#include "volume/describe.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define SUFFIX ".bans"
#define PER_CLIENT ".%I"
#define TOOL_TIME_MS 30000
#define BAN_PATH_BYTES (PATH_MAX + INET6_ADDRSTRLEN + 8)

bool address_normalise(const char *text, char address[INET6_ADDRSTRLEN])
{
    struct in6_addr binary;

    if (inet_pton(AF_INET, text, &binary) == 1)
        return inet_ntop(AF_INET, &binary, address, INET6_ADDRSTRLEN) != NULL;
    if (inet_pton(AF_INET6, text, &binary) != 1)
        return false;
    if (IN6_IS_ADDR_V4MAPPED(&binary))
        return inet_ntop(AF_INET, &binary.s6_addr[12], address, INET6_ADDRSTRLEN) != NULL;
    return inet_ntop(AF_INET6, &binary, address, INET6_ADDRSTRLEN) != NULL;
}

static bool is_same_file(const char *a, const char *b)
{
    struct stat first, second;

    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

/* testparm shows a section's last include, which is X.bans.0.0.0.0 once the guard has run. */
static bool cut_after_stem(char *include)
{
    char *suffix = strstr(basename(include), SUFFIX);

    if (!suffix || (suffix[strlen(SUFFIX)] != '\0' && suffix[strlen(SUFFIX)] != '.'))
        return false;
    *suffix = '\0';
    return true;
}

static bool search_sections(char *settings, const char *directory, struct bans *bans)
{
    const char *path = NULL;
    const char *stem = NULL;
    char *rest = NULL;

    for (char *line = strtok_r(settings, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        if (*line == '[')
            path = stem = NULL;
        else if (strncmp(line, "\tpath = ", 8) == 0)
            path = line + 8;
        else if (strncmp(line, "\tinclude = ", 11) == 0 && cut_after_stem(line))
            stem = line + 11;
        if (path && stem && is_same_file(path, directory)) {
            snprintf(bans->file, sizeof(bans->file), "%s" SUFFIX, stem);
            return true;
        }
    }
    return false;
}

int bans_find(struct bans *bans, const char *directory, struct problem *problem)
{
    char *settings = NULL;
    int error =
        samba_run(bans->configuration, WORDS("testparm", "-s"),
                  &(struct child_job){.timeout_ms = TOOL_TIME_MS, .output = &settings}, problem);

    if (!error && !search_sections(settings, directory, bans))
        error = problem_set(problem, -ENOENT,
                            "no Samba share of %s has a file for bans. Make the share with "
                            "`redoubt share`, or end its section with a line such as "
                            "`include = /etc/samba/office.bans`",
                            directory);
    free(settings);
    return error;
}

/* smbd must never read half of one. */
static int write_settings(const char *path, const char *comment, const char *settings,
                          struct problem *problem)
{
    struct draft draft;
    int error = draft_open(&draft, path, 0644);

    if (!error) {
        fprintf(draft.out, "# %s\n%s\n", comment, settings);
        error = draft_commit(&draft, DRAFT_DURABLE);
    }
    return error ? problem_set(problem, error, "cannot write %s: %s", path, error_text(error)) : 0;
}

static int tell_smbd(const struct bans *bans, const char *message, const char *argument,
                     struct problem *problem)
{
    return samba_tell(bans->configuration, message, argument, TOOL_TIME_MS, problem);
}

int bans_prepare(const struct bans *bans, struct problem *problem)
{
    char include[BAN_PATH_BYTES];

    snprintf(include, sizeof(include), "include = %s%s", bans->file, PER_CLIENT);

    int error = write_settings(bans->file, "Written by `redoubt guard`.", include, problem);

    if (!error)
        tell_smbd(bans, "reload-config", NULL, NULL); /* one that is not running reads it later */
    return error;
}

int bans_add(const struct bans *bans, const char *address, const char *reason,
             struct problem *problem)
{
    char path[BAN_PATH_BYTES];
    char comment[600];

    snprintf(path, sizeof(path), "%s.%s", bans->file, address);
    snprintf(comment, sizeof(comment), "%s", reason);
    for (char *at = comment; (at = strpbrk(at, "\r\n\\")) != NULL;)
        *at = '/';

    int error = write_settings(path, comment, "hosts allow =\nhosts deny = ALL", problem);

    if (!error)
        error = tell_smbd(bans, "reload-config", NULL, problem);
    return error ? error : tell_smbd(bans, "kill-client-ip", address, problem);
}

int bans_lift(const struct bans *bans, const char *address, struct problem *problem)
{
    char path[BAN_PATH_BYTES];

    snprintf(path, sizeof(path), "%s.%s", bans->file, address);
    if (unlink(path) == 0) {
        /* A connection that has read the ban would keep it. */
        tell_smbd(bans, "kill-client-ip", address, NULL);
        return 0;
    }
    if (errno == ENOENT)
        return problem_set(problem, -ENOENT, "%s is not banned; `redoubt guard bans` lists who is",
                           address);
    return problem_set(problem, -errno, "cannot remove %s: %s", path, error_text(-errno));
}

static json_t *describe_ban(const struct bans *bans, const char *address)
{
    char path[BAN_PATH_BYTES];
    char comment[608] = "";
    struct stat status = {0};

    snprintf(path, sizeof(path), "%s.%s", bans->file, address);

    FILE *file = fopen(path, "re");

    if (file && fstat(fileno(file), &status) == 0 && fgets(comment, sizeof(comment), file))
        comment[strcspn(comment, "\n")] = '\0';
    if (file)
        fclose(file);
    return json_pack("{s:s, s:s, s:o}", "address", address, "time",
                     format_time((int64_t)status.st_mtime * 1000).text, "reason",
                     describe_text(comment + strspn(comment, "# ")));
}

json_t *bans_list(const struct bans *bans)
{
    const char *name = basename(bans->file);
    size_t length = strlen(name);
    char folder[PATH_MAX + 1];
    char address[INET6_ADDRSTRLEN];
    json_t *list = json_array();

    snprintf(folder, sizeof(folder), "%.*s.", (int)(name - bans->file), bans->file);

    DIR *listing = opendir(folder);

    for (const struct dirent *entry; listing && (entry = readdir(listing)) != NULL;)
        if (strncmp(entry->d_name, name, length) == 0 && entry->d_name[length] == '.' &&
            address_normalise(entry->d_name + length + 1, address))
            json_array_append_new(list, describe_ban(bans, address));
    if (listing)
        closedir(listing);
    return list;
}
