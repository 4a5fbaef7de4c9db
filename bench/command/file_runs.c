/* SPDX-License-Identifier: BSD-3-Clause */
/* redoubt bench files */
#include "bench/command/file_runs.h"

#include "admin/fileserver/share/clamd_proxy.h"
#include "bench/command/network.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define DEFAULT_RUNS 5
#define DEFAULT_DIRECTORY_RUNS 10
#define DEFAULT_SIZE ((uint64_t)1 << 30)
#define SIZE_LEAST ((uint64_t)8 << 20)
#define SIZE_MOST ((uint64_t)256 << 30)

static const struct command_option options[] = {
    {"size", OPTION_SIZE, "SIZE", "the data in each set of files, from 8M (default: 1G)"},
    {"runs", OPTION_NUMBER, "N", "how many (default: 5; for directories 10, with the first apart)"},
    {"sets", OPTION_TEXT, "NAME,...", "only some of huge, large, medium and small"},
    {"cipher", OPTION_TEXT, "NAME,...|all", "a volume for each (default: that of `create`)"},
    {"antivirus", OPTION_FLAG, NULL, "have clamd scan the volumes' files as they are opened"},
    {"clamd-socket", OPTION_TEXT, "PATH",
     "where clamd listens (default: " DEFAULT_CLAMD_SOCKET ")"},
    {"link", OPTION_TEXT, "RATE", "shape the link to Samba, such as to 1gbit or 10gbit"},
    {0},
};

static size_t shape_named(const char *name, size_t length)
{
    size_t i = 0;
    for (; i < FILE_SHAPES; i++) {
        const char *known = file_shape_at(i, 0).name;
        if (strlen(known) == length && !strncmp(known, name, length))
            break;
    }
    return i;
}

static int choose_shapes(const struct invocation *invocation, struct files_plan *plan)
{
    const char *list = option_text(invocation, "sets");
    bool named[FILE_SHAPES] = {false};
    for (const char *item = list; item;) {
        size_t length = strcspn(item, ","), index = shape_named(item, length);
        if (index == FILE_SHAPES)
            return fail_usage(invocation,
                              "--sets takes huge, large, medium and small, not \"%.*s\"",
                              (int)length, item);
        named[index] = true;
        item = item[length] ? item + length + 1 : NULL;
    }
    uint64_t last_bytes = 0; /* with 16 MiB, the large and medium sets are the same */
    for (size_t i = 0; i < FILE_SHAPES; i++) {
        struct file_shape shape = file_shape_at(i, plan->size);
        if ((list && !named[i]) || shape.file_bytes == last_bytes)
            continue;
        plan->shapes[plan->shape_count++] = shape;
        last_bytes = shape.file_bytes;
    }
    return EXIT_DONE;
}

static int plan_directories(const struct invocation *invocation, struct files_plan *plan)
{
    const char *const *directories = invocation->operands;
    if (invocation->operand_count != 2)
        return fail_usage(invocation, "give two directories to compare, the reference first");
    for (const char *const *name = WORDS("cipher", "antivirus", "clamd-socket", "link",
                                         "filesystem", "reference", "snapshot-every", "tls");
         *name; name++)
        if (option_given(invocation, *name))
            return fail_usage(invocation, "--%s is for scratch volumes, not for directories",
                              *name);
    if (!strcmp(directories[0], directories[1]))
        return fail_usage(invocation, "give two different directories");
    plan->directories = directories;
    plan->subject_count = 2;
    return EXIT_DONE;
}

static int choose_antivirus(const struct invocation *invocation, struct files_plan *plan)
{
    const char *socket = option_text(invocation, "clamd-socket");
    bool wanted = option_given(invocation, "antivirus");
    if (socket && (socket[0] != '/' || !wanted))
        return fail_usage(invocation, "--clamd-socket takes an absolute path, with --antivirus");
    if (!wanted)
        return EXIT_DONE;
    struct stat status;
    plan->clamd_socket = socket ? socket : DEFAULT_CLAMD_SOCKET;
    if (stat(plan->clamd_socket, &status) || !S_ISSOCK(status.st_mode))
        return fail("no clamd listens on %s: start it, or give --clamd-socket", plan->clamd_socket);
    return EXIT_DONE;
}

static int plan_volumes(const struct invocation *invocation, struct files_plan *plan)
{
    const char *link = option_text(invocation, "link");
    const char *fault = link ? parse_link_rate(link, &plan->link_rate) : NULL;
    if (fault)
        return fail_usage(invocation, "--link \"%s\": %s", link, fault);
    int status = bench_ciphers(invocation, "cipher", cipher_default()->name, &plan->ciphers);
    plan->subject_count = 1 + plan->ciphers.count;
    if (!status)
        status = choose_antivirus(invocation, plan);
    return status ? status : mounted_plan_from(invocation, &plan->mounted);
}

static int measure(struct bench *bench, const void *context)
{
    const struct files_plan *plan = context;
    struct files_results results = {.times = calloc(plan->subject_count, sizeof *results.times)};
    if (!results.times)
        return problem_set(&bench->problem, -ENOMEM, "out of memory");
    int error = files_measure(bench, plan, &results);
    if (!error)
        files_report(bench->report, plan, &results);
    free(results.times);
    return error;
}

static int run(struct invocation *invocation)
{
    const bool directories = invocation->operand_count > 0;
    struct files_plan plan = {.size = DEFAULT_SIZE,
                              .runs = directories ? DEFAULT_DIRECTORY_RUNS : DEFAULT_RUNS};
    int status = bench_bounded(invocation, "size", SIZE_LEAST, SIZE_MOST, &plan.size);
    if (!status)
        status = bench_bounded(invocation, "runs", directories ? 2 : 1, FILES_RUNS_MAX, &plan.runs);
    if (!status)
        status = choose_shapes(invocation, &plan);
    if (!status)
        status =
            directories ? plan_directories(invocation, &plan) : plan_volumes(invocation, &plan);
    if (status)
        return status;
    const struct benchmark benchmark = {"files",
                                        plan.directories ? "Copying files to two directories"
                                                         : "Copying files through Samba",
                                        measure};
    return bench_run(invocation, &benchmark, &plan);
}

static const struct command bench_files = {
    .name = "bench files",
    .operands = "[REFERENCE] [OTHER]",
    .group = GROUP_OTHER,
    .summary = "Time copying files through Samba, or to two directories",
    .details =
        "Writes and reads 1 GiB of zip archives as 1 x 1 GiB (huge), 4 x 256 MiB (large), 256 x 4 "
        "MiB (medium) and 2097 x 500 KiB (small), and checks every hash. PR is the time divided by "
        "the reference's: below 1 is faster.\n\n"
        "Without operands it compares a scratch volume under the default policy, attached and "
        "shared, with the bare disk, both through a private Samba. That needs root, and takes "
        "about ten minutes.\n\n"
        "Given two directories, such as mounts of your own servers, it copies straight to a new "
        "subdirectory of each, and touches nothing else there.",
    .example = "redoubt bench files --output files.html\n"
               "redoubt bench files --size 256M --runs 3 --cipher all --link 1gbit\n"
               "redoubt bench files /mnt/old-server /mnt/new-server",
    .takes = TAKES_JSON,
    .options = {options, mounted_options, bench_options, publish_options},
    .run = run,
};
COMMAND(bench_files)
