/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * redoubt serve. The plugin does the serving and reads the key itself. This process
 * builds nbdkit's command line, says how to connect, and tidies up.
 */
#include "admin/commands/cmd_serve.h"

#include "admin/cli/output.h"
#include "admin/cli/session.h"
#include "admin/commands/policy_report.h"
#include "common/bytes.h"
#include "common/own_program.h"
#include "common/units.h"
#include "common/writeback.h"
#include "volume/location.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define RIVAL_PATIENCE_MS 1500
#define THREADS_MAX 64
#define THREADS_USUAL 16
#define THREADS_FOR_ALL_VOLUMES 128
#define STOP_NOTICE_MS 10000

static int find_volumes(const char *operand, struct serve_plan *plan)
{
    struct problem problem;
    struct stat status;
    char *path = absolute_path(operand);
    if (!path)
        return fail("cannot work out the full path of %s", operand);
    plan->path = path;
    plan->directory = stat(path, &status) == 0 && S_ISDIR(status.st_mode);
    for (size_t end = strlen(path); plan->directory && end > 1 && path[end - 1] == '/'; end--)
        path[end - 1] = '\0';
    if (!plan->directory)
        words_add(&plan->volumes, "%s", path);
    else if (volumes_in_directory(path, &plan->volumes, &problem) != 0)
        return fail("%s", problem.text);
    for (size_t i = 0; i < plan->volumes.count; i++) {
        char *name = volume_name_of(plan->volumes.list[i]);
        words_add(&plan->exports, "%s", name ? name : "");
        free(name);
    }
    words_add(&plan->plugin_arguments, "%s=%s", plan->directory ? "dir" : "file", path);
    return EXIT_DONE;
}

/* The plugin would say so too, but a clash of sockets would be reported first. */
static int refuse_rival(const struct serve_plan *plan)
{
    for (uint64_t start = monotonic_ms(); control_is_served(plan->path); sleep_ms(50)) {
        if (monotonic_ms() - start > RIVAL_PATIENCE_MS)
            return fail("%s is already in use by another server, which `redoubt status` names; "
                        "stop that one first, or connect to it",
                        plan->path);
    }
    return EXIT_DONE;
}

static int pass_options(const struct invocation *invocation, struct serve_plan *plan)
{
    const char *cache = option_text(invocation, "cache");
    if (cache && strcmp(cache, "page") != 0 && strcmp(cache, "direct") != 0)
        return fail_usage(invocation, "--cache must be page or direct");
    if (option_given(invocation, "no-key") &&
        (option_given(invocation, "key-file") || option_given(invocation, "key-command")))
        return fail_usage(invocation, "--no-key cannot go with a key");
    const uint64_t threads = option_value(invocation, "threads", 1);
    if (threads < 1 || threads > THREADS_MAX)
        return fail_usage(invocation, "--threads must be from 1 to %d", THREADS_MAX);
    for (const char *const *name = WORDS("cache", "cache-size", "key-command"); *name; name++) {
        if (option_given(invocation, *name))
            words_add(&plan->plugin_arguments, "%s=%s", *name, option_text(invocation, *name));
    }
    for (const char *const *name = WORDS("no-key", "read-only", "discard-journal"); *name; name++) {
        if (option_given(invocation, *name))
            words_add(&plan->plugin_arguments, "%s=true", *name);
    }
    return EXIT_DONE;
}

/* nbdkit keeps a buffer for each thread of each connection, and every volume will have some. */
static void pass_threads(const struct invocation *invocation, struct serve_plan *plan)
{
    const uint64_t share = THREADS_FOR_ALL_VOLUMES / max_u64(plan->volumes.count, 1);
    const uint64_t threads =
        option_value(invocation, "threads", min_u64(max_u64(share, 1), THREADS_USUAL));
    words_add(&plan->server_arguments, "--threads=%u", (unsigned)threads);
}

static int start_nbdkit(const struct serve_plan *plan, int ready_fd, pid_t *pid)
{
    struct problem problem;
    char *plugin = installed_file(REDOUBT_PLUGIN_FROM_BINDIR, "nbdkit-redoubt-plugin.so", &problem);
    if (!plugin)
        return fail("%s", problem.text);
    struct words argv = {0};
    words_add_all(&argv, WORDS("nbdkit", "--foreground"));
    words_add_all(&argv, plan->server_arguments.list);
    words_add_all(&argv, WORDS(plugin, "ready-fd=3"));
    words_add_all(&argv, plan->plugin_arguments.list);
    const struct child_options options = {.extra = ready_fd, .orphan_signal = SIGTERM};
    int error = child_start(argv.list, &options, pid, &problem);
    words_free(&argv);
    free(plugin);
    return error ? fail("%s", problem.text) : EXIT_DONE;
}

/* False if nbdkit has ended, or we are to. */
static bool await_ready(int fd)
{
    struct pollfd ready = {fd, POLLIN, 0};
    while (poll(&ready, 1, 100) <= 0) {
        if (interrupted())
            return false;
    }
    char line;
    return read(fd, &line, 1) == 1;
}

/* Returns whether it is a replica. */
static bool announce_volume(const struct serve_plan *plan, size_t index, bool read_only)
{
    const struct control_options options = {.served_only = !read_only};
    struct control *control = control_new(plan->volumes.list[index], &options);
    json_t *status = NULL;
    const char *name = plan->exports.list[index];
    if (!control || control_call(control, "status", NULL, &status, NULL) != 0) {
        printf("Not serving %s: see the error above.\n", name);
    } else {
        char *uri = serve_uri(plan, name);
        printf("Serving %s (%s%s%s) at %s\n", name, format_size(member_number(status, "size")).text,
               member_flag(status, "replica") ? ", a replica: snapshots only" : "",
               read_only || member_flag(status, "key_loaded") ? "" : ", key not loaded", uri);
        free(uri);
    }
    bool replica = member_flag(status, "replica");
    json_decref(status);
    control_close(control, NULL);
    return replica;
}

static void advise(const struct invocation *invocation, const struct serve_plan *plan, size_t index)
{
    char *uri = serve_uri(plan, plan->exports.list[index]);
    printf("To mount it, run as root (add --mkfs ext4 the first time):\n"
           "  redoubt attach '%s' MOUNTPOINT\n",
           uri);
    free(uri);
    if (!plan->network_uri && !option_given(invocation, "read-only") && !writeback_may_protect())
        puts("This server lacks CAP_SYS_RESOURCE, so a mount on this host can stall when memory\n"
             "is short. Outside a container, root and the systemd unit have it.");
    if (!option_given(invocation, "policy") && !option_given(invocation, "read-only"))
        puts("Without --policy, nothing takes snapshots or watches for ransomware unless\n"
             "`redoubt snapshotter` runs too. `--policy default` does both.");
}

static void advise_on_replica(const struct serve_plan *plan)
{
    struct words export = {0};
    words_add(&export, "%s@SNAPSHOT", plan->exports.list[0]);
    char *uri = serve_uri(plan, export.list[0]);
    printf("To look into one that `redoubt snapshot list` shows, run as root:\n"
           "  redoubt attach '%s' MOUNTPOINT\n"
           "To work on it, `redoubt promote` it first.\n",
           uri);
    free(uri);
    words_free(&export);
}

static void announce(const struct invocation *invocation, const struct serve_plan *plan)
{
    size_t first_primary = SIZE_MAX;
    for (size_t i = 0; i < plan->volumes.count; i++) {
        if (!announce_volume(plan, i, option_given(invocation, "read-only")) && i < first_primary)
            first_primary = i;
    }
    if (first_primary == SIZE_MAX)
        advise_on_replica(plan);
    else
        advise(invocation, plan, first_primary);
    if (plan->psk_file)
        puts("On another machine, tls-psk-file is the path of its own copy of that key.");
    (void)fflush(stdout);
    serve_network_ready(plan);
}

/* Never SIGKILL: the last checkpoint may take a while on a slow disk. */
static int stop_nbdkit(pid_t pid)
{
    kill(pid, SIGTERM);
    int ending = child_wait(pid, STOP_NOTICE_MS);
    if (ending != -ETIMEDOUT)
        return ending;
    notice("still writing to the backing store");
    return child_wait(pid, CHILD_FOREVER);
}

static int supervise(struct invocation *invocation, struct serve_plan *plan, pid_t pid, bool ready)
{
    int status = EXIT_DONE, ending = -ETIMEDOUT;
    if (ready) {
        writeback_shield_from_oom(); /* nbdkit ends if this process does */
        serve_key_load(plan);
        announce(invocation, plan);
        writeback_drop_capability();
        status = serve_policy_start(invocation, plan);
    }
    while (!status && !interrupted() && ending == -ETIMEDOUT)
        ending = child_wait(pid, 200);
    serve_policy_stop(plan);
    if (ending == -ETIMEDOUT)
        ending = stop_nbdkit(pid);
    if (ending > 128 && !(interrupted() && !ready))
        return fail("the server was killed by signal %d; flushed data is safe, and the next start "
                    "recovers",
                    ending - 128);
    /* With clients connected, nbdkit logs as an error that it is stopping. */
    if (ready && !ending)
        notice("the server stopped cleanly");
    return ending && ending <= 128 ? EXIT_FAILED : status;
}

static int serve(struct invocation *invocation, struct serve_plan *plan)
{
    int ends[2];
    pid_t pid = 0;
    catch_interrupts();
    if (pipe2(ends, O_CLOEXEC) != 0) {
        serve_policy_stop(plan);
        return fail("cannot make a pipe: %s", error_text(-errno));
    }
    int status = start_nbdkit(plan, ends[1], &pid);
    close(ends[1]);
    bool ready = !status && await_ready(ends[0]);
    close(ends[0]);
    if (status) {
        serve_policy_stop(plan);
        return status;
    }
    status = supervise(invocation, plan, pid, ready);
    serve_socket_remove(plan);
    return status;
}

static int run_serve(struct invocation *invocation)
{
    if (option_given(invocation, "check"))
        return serve_policy_check(invocation);
    struct serve_plan plan = {0};
    int status = pass_options(invocation, &plan);
    if (!status)
        status = find_volumes(invocation->operands[0], &plan);
    if (!status)
        pass_threads(invocation, &plan);
    if (!status)
        status = serve_network_plan(invocation, &plan);
    if (!status)
        status = refuse_rival(&plan);
    if (!status)
        status = serve_key_plan(invocation, &plan);
    if (!status)
        status = serve_socket_prepare(&plan);
    if (!status)
        status = serve_policy_plan(invocation, &plan);
    if (!status)
        status = serve(invocation, &plan);
    words_free(&plan.volumes);
    words_free(&plan.exports);
    words_free(&plan.bound);
    words_free(&plan.server_arguments);
    words_free(&plan.plugin_arguments);
    free((char *)plan.path);
    free(plan.unix_socket);
    free(plan.network_uri);
    free(plan.psk_file);
    return status;
}

static const struct command_option serve_options[] = {
    {"cache", OPTION_TEXT, "page|direct", "use the host's page cache (default), or bypass it"},
    {"cache-size", OPTION_SIZE, "SIZE", "memory for the metadata of all volumes (default: 256M)"},
    {"threads", OPTION_NUMBER, "COUNT",
     "requests that each connection may have under way, each with a buffer (default: 16, fewer "
     "with over 8 volumes; always 1 before nbdkit 1.34)"},
    {"no-key", OPTION_FLAG, NULL, "start without a key, and wait for `redoubt key load`"},
    {"key-optional", OPTION_FLAG, NULL, "take an empty --key-file for none"},
    {"read-only", OPTION_FLAG, NULL, "never write to the backing store, not even to recover"},
    {"discard-journal", OPTION_FLAG, NULL,
     "open in spite of a damaged journal, giving up the writes that cannot be replayed"},
    {0},
};

static const struct command serve_command = {
    .name = "serve",
    .operands = "VOL|DIR",
    .group = GROUP_VOLUMES,
    .summary = "Serve a volume, or a directory of them, over NBD",
    .details = "It runs in the foreground until SIGTERM or Ctrl-C, and prints how to connect. "
               "Without --unix or --listen it uses a Unix socket in the runtime directory. "
               "office.rdbt is the export office, its snapshots are office@NAME and its clones "
               "office+NAME.",
    .example = "redoubt serve office.rdbt --key-file office.key --policy default\n"
               "redoubt serve /srv/volumes --unix /run/redoubt/all.sock",
    .takes = TAKES_KEY,
    .options = {serve_network_options, serve_policy_options, serve_options},
    .run = run_serve,
};
COMMAND(serve_command)
