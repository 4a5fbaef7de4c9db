/* SPDX-License-Identifier: BSD-3-Clause */
#include "crypto/free_memory.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The two versions of cgroups. Page cache is not counted as used, since it gives way. */
static const struct hierarchy {
    const char *marker; /* precedes the group's path in /proc/self/cgroup */
    const char *mount;
    const char *limit_file;
    const char *used_field; /* of memory.stat */
} hierarchies[] = {
    {"::", "/sys/fs/cgroup", "memory.max", "anon "},
    {":memory:", "/sys/fs/cgroup/memory", "memory.limit_in_bytes", "total_rss "},
};

static FILE *open_in(const char *directory, const char *name)
{
    char path[PATH_MAX];
    int length = snprintf(path, sizeof path, "%s/%s", directory, name);
    return length > 0 && (size_t)length < sizeof path ? fopen(path, "re") : NULL;
}

/* The number after `field` on the first line that starts with it; false if there is none. */
static bool read_number(const char *directory, const char *name, const char *field, uint64_t *value)
{
    FILE *file = open_in(directory, name);
    if (!file)
        return false;

    char line[256];
    bool found = false;
    while (!found && fgets(line, sizeof line, file))
        found = strncmp(line, field, strlen(field)) == 0;
    (void)fclose(file);
    if (!found)
        return false;

    char *end;
    *value = strtoull(line + strlen(field), &end, 10);
    return end != line + strlen(field);
}

static uint64_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static uint64_t free_on_machine(const char *root)
{
    uint64_t memory_kib;
    uint64_t swap_kib;
    if (!read_number(root, "proc/meminfo", "MemAvailable:", &memory_kib) ||
        !read_number(root, "proc/meminfo", "SwapFree:", &swap_kib))
        return UINT64_MAX;
    return (memory_kib + swap_kib) << 10;
}

static uint64_t free_in_group(const struct hierarchy *hierarchy, const char *directory)
{
    uint64_t limit;
    uint64_t used = 0;
    if (!read_number(directory, hierarchy->limit_file, "", &limit))
        return UINT64_MAX;
    read_number(directory, "memory.stat", hierarchy->used_field, &used);
    return limit - least(used, limit);
}

/* A limit on any ancestor binds the group too. */
static uint64_t free_in_ancestors(const char *root, const struct hierarchy *hierarchy,
                                  const char *group)
{
    char directory[PATH_MAX];
    int length = snprintf(directory, sizeof directory, "%s%s%s", root, hierarchy->mount, group);
    if (length < 0 || (size_t)length >= sizeof directory)
        return UINT64_MAX;

    char *below_mount = directory + strlen(root) + strlen(hierarchy->mount);
    uint64_t bytes = free_in_group(hierarchy, directory);
    for (char *slash = strrchr(below_mount, '/'); slash; slash = strrchr(below_mount, '/')) {
        *slash = '\0';
        bytes = least(bytes, free_in_group(hierarchy, directory));
    }
    return bytes;
}

uint64_t free_memory(const char *root)
{
    uint64_t bytes = free_on_machine(root);
    FILE *groups = open_in(root, "proc/self/cgroup");
    if (!groups)
        return bytes;

    char line[PATH_MAX];
    while (fgets(line, sizeof line, groups)) {
        line[strcspn(line, "\n")] = '\0';
        const char *after_id = line + strspn(line, "0123456789");
        for (size_t i = 0; i < sizeof hierarchies / sizeof *hierarchies; i++) {
            const struct hierarchy *hierarchy = &hierarchies[i];
            size_t length = strlen(hierarchy->marker);
            if (strncmp(after_id, hierarchy->marker, length) == 0)
                bytes = least(bytes, free_in_ancestors(root, hierarchy, after_id + length));
        }
    }
    (void)fclose(groups);
    return bytes;
}
