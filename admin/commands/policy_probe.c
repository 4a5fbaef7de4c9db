/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/commands/policy_probe.h"

#include "admin/remote/destination_probe.h"
#include "common/child.h"
#include "common/heap_text.h"
#include "snapshotter/policy/shell_check.h"
#include "volume/location.h"

#include <errno.h>
#include <glib.h>
#include <grp.h>
#include <libgen.h>
#include <pwd.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define LINK_MS 30000

/* As the systemd units have them. */
#define UNIT_POLICIES "/etc/redoubt/"
#define UNIT_VOLUMES "/var/lib/redoubt/"

static void print_remark(const char *text)
{
    notice("%s", text);
}

static int probe_replica(const struct policy_replica *wishes, const char *volume,
                         const char *volume_name, struct problem *problem)
{
    AUTO_FREE char *to = policy_expand(wishes->to, volume_name);
    AUTO_FREE char *credentials = policy_expand(wishes->credentials, volume_name);
    AUTO_FREE char *address = policy_replica_address(wishes, volume_name);
    /* The snapshotter has nobody to ask for a password, or whether a host's key is right. */
    const struct peer_options source = {.address = volume},
                              replica = {.address = to,
                                         .via = *wishes->via ? wishes->via : NULL,
                                         .ssh_options = WORDS("BatchMode=yes", "ConnectTimeout=20"),
                                         .timeout_ms = LINK_MS,
                                         .control.role = ROLE_RECEIVER,
                                         .bucket = {.credentials =
                                                        *wishes->credentials ? credentials : NULL,
                                                    .allow_http = wishes->allow_http}};
    struct replication job = {.replica_address = address,
                              .to_bucket = policy_replica_is_bucket(wishes),
                              .notice = print_remark};

    if (!to || !credentials || !address)
        return problem_set(problem, -ENOMEM, "out of memory");
    if (!replica.via && address_is_mistyped(to))
        return problem_set(problem, -EINVAL, "%s", ADDRESS_ADVICE);

    if (job.to_bucket && !*credentials)
        notice(
            "warning: a service does not have your AWS_ variables. Name a file in `credentials`");

    int error = volume ? peer_open(&source, &job.source, problem) : 0;

    if (!error)
        error = peer_open(&replica, &job.replica, problem) ?: destination_probe(&job, problem);
    (void)peer_close(job.replica, NULL);
    (void)peer_close(job.source, NULL);
    return error;
}

static int probe_history(const char *setting, const char *volume_name, struct problem *problem)
{
    AUTO_FREE char *path = policy_expand(setting, volume_name);

    return path && *path ? writable_check(path, problem) : 0;
}

/* It is replaced each time, which takes its folder. */
static int probe_metrics(const char *setting, const char *volume_name, struct problem *problem)
{
    AUTO_FREE char *path = policy_expand(setting, volume_name);

    if (!path || !*path)
        return 0;
    if (g_file_test(path, G_FILE_TEST_IS_DIR))
        return writable_check(path, problem);

    const char *folder = dirname(path);

    if (access(folder, W_OK | X_OK) == 0)
        return 0;
    return problem_set(problem, -errno, "cannot write in %s: %s", folder, error_text(-errno));
}

static int probe_readable(const char *path, struct problem *problem)
{
    if (!*path || access(path, R_OK) == 0)
        return 0;
    return problem_set(problem, -errno, "cannot read %s: %s", path, error_text(-errno));
}

static bool passes(const char *what, int error, const struct problem *problem)
{
    const struct passwd *user = getpwuid(geteuid());

    if (error)
        notice("%s cannot work for the user %s: %s", what, user ? user->pw_name : "?",
               problem->text);
    return !error;
}

/* `volume` may be NULL. */
static int probe_all(const struct policy *policy, const char *volume)
{
    AUTO_FREE char *name = volume_name_of(volume ? volume : "volume");
    const struct notify_settings *notify = &policy->notify;
    struct problem problem;
    bool ok = true;

    if (!name)
        return fail("out of memory");
    for (unsigned i = 0; i < POLICY_REPLICAS_MAX; i++) {
        const struct policy_replica *replica = &policy->replicas[i];
        AUTO_FREE char *what = text_format("the replica%s%s", i ? " " : "", replica->name);

        if (policy_replica_is_set(replica))
            ok &= passes(what, probe_replica(replica, volume, name, &problem), &problem);
    }
    if (*policy->hook)
        ok &= passes("the hook", shell_check(policy->hook, &problem), &problem);
    ok &= passes("the event history", probe_history(policy->events_file, name, &problem), &problem);
    ok &= passes("the metrics file", probe_metrics(policy->metrics_file, name, &problem), &problem);
    ok &= passes("smtp-password-file", probe_readable(notify->smtp_password_file, &problem),
                 &problem);
    ok &= passes("ca-file", probe_readable(notify->ca_file, &problem), &problem);
    return ok ? EXIT_DONE : EXIT_FAILED;
}

static bool become(const struct passwd *user)
{
    return initgroups(user->pw_name, user->pw_gid) == 0 && setgid(user->pw_gid) == 0 &&
           setuid(user->pw_uid) == 0 && setenv("HOME", user->pw_dir, 1) == 0 &&
           unsetenv("SSH_AUTH_SOCK") == 0;
}

/* The snapshotter runs as the volume's owner, whose rights and SSH key are not root's. */
static int probe_as_owner(const struct policy *policy, const char *volume)
{
    struct stat status;
    const struct passwd *owner =
        geteuid() == 0 && volume && stat(volume, &status) == 0 && status.st_uid != 0
            ? getpwuid(status.st_uid)
            : NULL;

    if (!owner)
        return probe_all(policy, volume);

    const pid_t child = fork();

    if (child == 0)
        _exit(become(owner) ? probe_all(policy, volume)
                            : fail("cannot become %s, who owns %s", owner->pw_name, volume));
    if (child < 0)
        return fail("cannot start a process: %s", error_text(-errno));
    return child_wait(child, CHILD_FOREVER) == 0 ? EXIT_DONE : EXIT_FAILED;
}

/* To be freed; NULL unless the policy is a unit's, and its volume exists. */
static char *volume_of_unit(const char *policy_path)
{
    AUTO_FREE char *path = policy_path ? absolute_path(policy_path) : NULL;

    if (!path || !g_str_has_prefix(path, UNIT_POLICIES) || !g_str_has_suffix(path, ".policy"))
        return NULL;
    *strrchr(path, '.') = '\0';

    char *volume = text_format(UNIT_VOLUMES "%s" VOLUME_SUFFIX, path + strlen(UNIT_POLICIES));

    if (access(volume, F_OK) != 0)
        text_free(&volume);
    return volume;
}

int policy_probe(const struct invocation *invocation, const struct policy *policy)
{
    AUTO_FREE char *of_unit = volume_of_unit(option_text(invocation, "policy"));
    struct words volumes = {0};
    int status = EXIT_DONE;

    (void)fflush(stdout);
    for (size_t i = 0; i < invocation->operand_count; i++)
        if (!g_file_test(invocation->operands[i], G_FILE_TEST_IS_DIR))
            words_add(&volumes, "%s", invocation->operands[i]);
        else
            (void)volumes_in_directory(invocation->operands[i], &volumes, &(struct problem){""});
    if (!volumes.count)
        status = probe_as_owner(policy, of_unit);
    for (size_t i = 0; status == EXIT_DONE && i < volumes.count; i++)
        status = probe_as_owner(policy, volumes.list[i]);
    words_free(&volumes);
    if (status == EXIT_DONE &&
        g_regex_match_simple("(^|[ |;/])(mailx?|sendmail) ", policy->hook, 0, 0))
        notice(
            "warning: under systemd, a hook cannot use mail or sendmail. Set mail under [notify]");
    return status;
}
