/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * redoubt-files reads the filesystems in snapshots, and the files in them, for `redoubt` and the
 * snapshotter. All of that may be an attacker's, so it shuts itself in before it reads a byte.
 */
#include "common/files.h"
#include "common/heap_text.h"
#include "common/hex.h"
#include "common/members.h"
#include "snapshotter/files/confine.h"
#include "snapshotter/files/formats/examine.h"
#include "snapshotter/files/helper/operations.h"
#include "snapshotter/files/helper/parent.h"

#include <errno.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* With the code that it runs and the hints for a million files, that stays under 512 MiB. */
#define WORKING_BYTES ((uint64_t)480 << 20)

static ssize_t read_input(void *context, void *buffer, size_t length, uint64_t offset)
{
    const ssize_t got = pread(((const struct task *)context)->input, buffer, length, (off_t)offset);
    return got < 0 ? -errno : got;
}

static int run_examine(struct task *task)
{
    const struct specimen specimen = {task, read_input, member_number(task->arguments, "size")};
    uint64_t spent = 0;
    const struct condition condition =
        examine(&specimen, member_number(task->arguments, "effort"), &spent);
    json_object_set_new(task->result, "condition", hex_string(&condition, sizeof condition));
    json_object_set_new(task->result, "spent", json_integer((json_int_t)spent));
    return 0;
}

static const struct {
    const char *name;
    int (*run)(struct task *task);
} operations[] = {
    {"changes", run_changes}, {"examine", run_examine},
    {"find", run_find},       {"get", run_get},
    {"history", run_history}, {"list", run_list},
    {"report", run_report},   {"step", run_step},
    {"weigh", run_weigh},     {"spot_check", run_spot_check},
};

static int run(const char *name, struct task *task)
{
    for (size_t i = 0; i < sizeof operations / sizeof *operations; i++)
        if (strcmp(name, operations[i].name) == 0)
            return operations[i].run(task);
    return problem_set(task->problem, -ENOSYS,
                       HELPER_PROGRAM " is not of this command's version; install Redoubt again");
}

/* The environment could hold a secret, and stays readable after clearenv. */
static void wipe_environment(void)
{
    for (char **variable = environ; *variable; variable++)
        explicit_bzero(*variable, strlen(*variable));
    clearenv();
}

/* The limit is on addresses. Libraries and hints take over 100 MiB of those, and little memory. */
static uint64_t mapped_bytes(void)
{
    AUTO_FREE char *pages = NULL;
    return file_read("/proc/self/statm", &pages, NULL) == 0
               ? strtoull(pages, NULL, 10) * (uint64_t)getpagesize()
               : 0;
}

int main(void)
{
    struct problem problem, refusal;
    wipe_environment();
    (void)setlocale(LC_CTYPE, "C.UTF-8"); /* for the names in a tar */
    json_object_seed(0);                  /* opens /dev/urandom */
    parent_meet();
    const int unconfined = confine_self(mapped_bytes() + WORKING_BYTES, &refusal);
    for (;;) {
        struct task task = {.result = json_object(), .problem = unconfined ? &refusal : &problem};
        json_t *request = parent_next_request(&task.input);
        task.arguments = json_object_get(request, "arguments");
        const int error = unconfined ? -ECHILD : run(member_text(request, "operation"), &task);
        parent_answer(error, task.result, task.problem);
        if (task.input >= 0)
            close(task.input);
        json_decref(request);
    }
}
