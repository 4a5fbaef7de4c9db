/* SPDX-License-Identifier: BSD-3-Clause */
/* Where `redoubt serve` has the key come from: a file, or this machine's bindings. */
#include "admin/binding/binding.h"
#include "admin/cli/session.h"
#include "admin/commands/cmd_serve.h"
#include "common/own_program.h"
#include "control/label.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void pass_as_input(struct serve_plan *plan, int fd)
{
    dup2(fd, STDIN_FILENO);
    close(fd);
    words_add(&plan->plugin_arguments, "key-file=-");
}

/* nbdkit inherits no other descriptor, so a key from the shell's <(...) becomes its input. */
static int pass_key_file(struct serve_plan *plan, const char *file)
{
    if (strncmp(file, "/dev/fd/", 8) != 0 && strncmp(file, "/proc/self/fd/", 14) != 0) {
        words_add(&plan->plugin_arguments, "key-file=%s", file);
        return EXIT_DONE;
    }
    const int fd = open(file, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return fail("cannot read the key file %s: %s", file, error_text(-errno));
    pass_as_input(plan, fd);
    return EXIT_DONE;
}

/* What systemd hands over in place of a key file that is not there. */
static bool is_blank(const char *file)
{
    struct stat status;
    char byte = '\n';
    if (stat(file, &status) || !S_ISREG(status.st_mode) || status.st_size > 1)
        return false;
    const int fd = open(file, O_RDONLY | O_CLOEXEC);
    const bool blank = fd >= 0 && read(fd, &byte, 1) >= 0 && byte == '\n';
    if (fd >= 0)
        close(fd);
    return blank;
}

static bool is_bound_here(const char *volume, struct volume_label *label)
{
    return binding_folder_exists() && label_of_volume(volume, label, NULL) == 0 &&
           !label->replica && binding_any_here(&label->keyslots[0]);
}

/* A read-only server takes no calls, so it cannot be given the key later. */
static int pass_unsealed(struct serve_plan *plan)
{
    struct volume_label label;
    struct problem problem;
    struct passphrase *secret = NULL;
    int ends[2];
    if (plan->directory || !is_bound_here(plan->path, &label))
        return EXIT_DONE;
    if (binding_open(&label.keyslots[0], &secret, &problem)) {
        notice("%s", problem.text);
    } else if (pipe2(ends, O_CLOEXEC) == 0) {
        (void)!write(ends[1], secret->bytes, secret->length);
        close(ends[1]);
        pass_as_input(plan, ends[0]);
    }
    passphrase_free(secret);
    return EXIT_DONE;
}

int serve_key_plan(struct invocation *invocation, struct serve_plan *plan)
{
    const struct key_source source = session_key_source(invocation);
    if (option_given(invocation, "no-key"))
        return EXIT_DONE;
    if (source.file && !(option_given(invocation, "key-optional") && is_blank(source.file)))
        return pass_key_file(plan, source.file);
    if (source.command)
        return EXIT_DONE;
    if (option_given(invocation, "read-only"))
        return pass_unsealed(plan);
    for (size_t i = 0; i < plan->volumes.count; i++) {
        struct volume_label label;
        if (is_bound_here(plan->volumes.list[i], &label))
            words_add(&plan->bound, "%s", plan->volumes.list[i]);
    }
    if (source.file || plan->bound.count == plan->volumes.count)
        words_add(&plan->plugin_arguments, "no-key=true");
    return EXIT_DONE;
}

/* Waits out the first try. A loader that goes on ends with this process. */
static void start_loader(const char *volume)
{
    struct problem problem;
    int ends[2];
    pid_t pid = 0;
    char line[32] = "";
    if (pipe2(ends, O_CLOEXEC))
        return;
    const struct child_options options = {.input = CHILD_NULL,
                                          .output = ends[1],
                                          .environment = WORDS("NOTIFY_SOCKET="),
                                          .orphan_signal = SIGTERM};
    if (child_start(WORDS(own_program(), "key", "load", "--wait", volume), &options, &pid,
                    &problem))
        notice("cannot load the key: %s", problem.text);
    close(ends[1]);
    if (pid && read(ends[0], line, sizeof line) > 0)
        (void)child_wait(pid, 100);
    close(ends[0]);
}

void serve_key_load(const struct serve_plan *plan)
{
    for (size_t i = 0; i < plan->bound.count && !interrupted(); i++)
        start_loader(plan->bound.list[i]);
}
