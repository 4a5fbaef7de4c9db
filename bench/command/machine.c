/* SPDX-License-Identifier: BSD-3-Clause */
#include "bench/command/machine.h"

#include "bench/command/report.h"
#include "common/child.h"
#include "crypto/cipher.h"

#include <gcrypt.h>
#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#define PROGRAM_PATIENCE_MS 10000

/* From the first line of the form `name: value` or `name="value"`. */
static void put_field(json_t *machine, const char *key, const char *path, const char *name)
{
    char line[256];
    FILE *file = fopen(path, "re");
    if (!file)
        return;
    while (fgets(line, sizeof line, file)) {
        if (strncmp(line, name, strlen(name)) != 0)
            continue;
        char *value = line + strlen(name);
        value += strspn(value, " \t:=\"");
        value[strcspn(value, "\"\n")] = '\0';
        put_text(machine, key, value);
        break;
    }
    fclose(file);
}

/* The last word of a program's output. */
static void put_answer(json_t *machine, const char *key, const char *const *argv)
{
    char *output = NULL;
    const struct child_job job = {.timeout_ms = PROGRAM_PATIENCE_MS, .output = &output};
    struct problem ignored;
    if (child_run(argv, &job, &ignored) == 0) {
        char *rest;
        for (char *word = strtok_r(output, " \n", &rest); word; word = strtok_r(NULL, " \n", &rest))
            put_text(machine, key, word);
    }
    free(output);
}

static void put_processor(json_t *machine)
{
    cpu_set_t allowed;
    put_field(machine, "processor", "/proc/cpuinfo", "model name");
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        put_count(machine, "processors", (uint64_t)CPU_COUNT(&allowed));

    json_t *features = json_array();
    char *list = gcry_get_config(0, "hwflist"), *rest;
    /* The first field repeats the question. */
    if (list && strtok_r(list, ":\n", &rest)) {
        for (const char *name; (name = strtok_r(NULL, ":\n", &rest));)
            json_array_append_new(features, json_string(name));
    }
    gcry_free(list);
    json_object_set_new(machine, "crypto_features", features);
}

json_t *machine_describe(const char *directory)
{
    json_t *machine = json_object();
    struct utsname system;
    double load;
    put_processor(machine);
    put_count(machine, "memory_bytes",
              (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE));
    put_field(machine, "system", "/etc/os-release", "PRETTY_NAME");
    if (uname(&system) == 0) {
        put_text(machine, "kernel", system.release);
        put_text(machine, "architecture", system.machine);
    }
    put_answer(machine, "filesystem", WORDS("df", "--output=fstype", directory));
    if (getloadavg(&load, 1) == 1)
        put_real(machine, "load_average", load);
    put_text(machine, "redoubt", PACKAGE_VERSION);
    put_answer(machine, "nbdkit", WORDS("nbdkit", "--version"));
    put_text(machine, "libgcrypt", gcry_check_version(NULL));
    json_object_set_new(machine, "fips_mode", json_boolean(crypto_fips_mode()));
    return machine;
}

double machine_busy_seconds(void)
{
    /* User, nice, system, idle, waiting for I/O, interrupts and soft interrupts. */
    static const bool busy[] = {true, true, true, false, false, true, true};
    char line[256];
    FILE *file = fopen("/proc/stat", "re");
    if (!file)
        return NAN;
    char *rest = fgets(line, sizeof line, file) ? strchr(line, ' ') : NULL;
    (void)fclose(file);
    if (!rest)
        return NAN;
    double ticks = 0;
    for (size_t i = 0; i < sizeof busy / sizeof *busy; i++)
        ticks += busy[i] * strtod(rest, &rest);
    return ticks / (double)sysconf(_SC_CLK_TCK);
}
