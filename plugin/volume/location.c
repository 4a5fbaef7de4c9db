/* SPDX-License-Identifier: BSD-3-Clause */
#include "volume/location.h"

#include "common/heap_text.h"
#include "common/name.h"
#include "crypto/hash.h"
#include "volume/backing.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

char *absolute_path(const char *path)
{
    if (path[0] == '/' || backing_image(path))
        return strdup(path);
    char *here = getcwd(NULL, 0), *whole = NULL;
    if (!here || asprintf(&whole, "%s/%s", here, path) < 0)
        whole = NULL;
    free(here);
    return whole;
}

/* The length of a file name without its suffix. */
static size_t stem_length(const char *name)
{
    size_t length = strlen(name), suffix = strlen(VOLUME_SUFFIX);
    return length > suffix && strcmp(name + length - suffix, VOLUME_SUFFIX) == 0 ? length - suffix
                                                                                 : length;
}

static const char *file_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

char *volume_name_of(const char *path)
{
    return strndup(file_name(path), stem_length(file_name(path)));
}

int volume_name_check(const char *path, struct problem *problem)
{
    if (strpbrk(file_name(path), "@+"))
        return problem_set(problem, -EINVAL,
                           "the name %s holds @ or +, which mark snapshots and clones in export "
                           "names; use another name, or a symbolic link that has one",
                           file_name(path));
    return 0;
}

static int find_spelling(const char *directory, const char *name, char spelling[NAME_MAX + 1])
{
    DIR *entries = opendir(directory);
    if (!entries)
        return -ENOENT;
    struct name_search search = {.wanted = name};
    for (const struct dirent *entry; (entry = readdir(entries));)
        if (name_offer(&search, entry->d_name))
            (void)snprintf(spelling, NAME_MAX + 1, "%s", entry->d_name);
    closedir(entries);
    return name_search_result(&search);
}

int volume_path_find(const char *path, struct words *found, struct problem *problem)
{
    const char *name = file_name(path);
    int prefix = (int)(name - path);
    char directory[PATH_MAX], spelling[NAME_MAX + 1];
    (void)snprintf(directory, sizeof directory, "%.*s.", prefix, path);
    struct stat status;
    bool as_given = backing_image(path) || lstat(path, &status) == 0;
    int error = as_given ? 0 : find_spelling(directory, name, spelling);
    if (error == -ENOTUNIQ)
        return problem_set(
            problem, error,
            "several files are called %s, with accents that are encoded in different "
            "ways; copy the name from `ls`, or rename one",
            path);
    words_add(found, "%.*s%s", prefix, path, as_given || error ? name : spelling);
    return 0;
}

static int is_volume_entry(const struct dirent *entry)
{
    return entry->d_name[0] != '.' && entry->d_name[stem_length(entry->d_name)] != '\0';
}

int volumes_in_directory(const char *directory, struct words *paths, struct problem *problem)
{
    struct dirent **entries;
    int count = scandir(directory, &entries, is_volume_entry, alphasort);
    if (count < 0) {
        int error = -errno;
        return problem_set(problem, error, "cannot read the directory %s: %s", directory,
                           error_text(error));
    }
    for (int i = 0; i < count; i++) {
        if (count <= DIRECTORY_VOLUMES_MAX)
            words_add(paths, "%s/%s", directory, entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    if (count > DIRECTORY_VOLUMES_MAX)
        return problem_set(problem, -E2BIG,
                           "%s holds %d volumes and one server takes %d; split the directory",
                           directory, count, DIRECTORY_VOLUMES_MAX);
    if (count == 0)
        return problem_set(problem, -ENOENT,
                           "%s holds no volume; `redoubt create` makes one, whose name must end in "
                           "%s to be found",
                           directory, VOLUME_SUFFIX);
    return 0;
}

char *label_for_command(const char *command)
{
    static const char own[] = "redoubt remote receiver ";
    const size_t program = strcspn(command, " \t=");
    if (strncmp(command, own, strlen(own)) == 0)
        return text_format("via %s", command);
    return text_format("via %.*s, %08x", (int)program, command,
                       hash_checksum(command, strlen(command)));
}
