/* SPDX-License-Identifier: BSD-3-Clause */
/* redoubt share */
#include "admin/fileserver/attach/daemon.h"
#include "admin/fileserver/share/clamd_proxy.h"
#include "admin/fileserver/share/folder_watch.h"
#include "admin/fileserver/share/previous_versions.h"
#include "admin/fileserver/share/sharing.h"
#include "admin/fileserver/share/smb_conf.h"
#include "admin/fileserver/share/version_view.h"
#include "common/heap_text.h"
#include "common/systemd_notify.h"
#include "common/units.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define DEFAULT_VERSIONS 20
#define DEFAULT_INTERVAL_MS 30000
#define REVIEW_MS 60000 /* for files that smb.conf includes */
#define SCANNER_START_MS 30000
#define MIN_INTERVAL_MS 100
#define FRESH_ROOT_LINKS 3 /* no folder but lost+found */

static const struct command_option options[] = {
    {"name", OPTION_TEXT, "NAME", "the share's name (the last part of MOUNTPOINT)"},
    {"smb-conf", OPTION_TEXT, "FILE", "Samba's settings (" SAMBA_DEFAULT_CONF ")"},
    {"versions", OPTION_NUMBER, "COUNT", "snapshots to keep mounted as Previous Versions (20)"},
    {"interval", OPTION_DURATION, "TIME", "how often to look for new and pruned snapshots (30s)"},
    {"antivirus", OPTION_FLAG, NULL, "have clamd scan each file as it is opened"},
    {"clamd-socket", OPTION_TEXT, "PATH", "where clamd listens (" DEFAULT_CLAMD_SOCKET ")"},
    {"foreground", OPTION_FLAG, NULL, "stay, and share only until stopped"},
    {"remove", OPTION_FLAG, NULL, "stop sharing, and take the share out of smb.conf"},
    {0},
};

struct share_follower {
    struct attachment attachment;
    struct samba_share share;
    struct previous_versions *versions; /* NULL for none */
    struct clamd_proxy_plan scanner;    /* without a socket if there is no antivirus */
    struct share_settings settings;
    struct watch_plan watch;
    uint64_t interval_ms;
    bool server_absent, watch_failed;
    uint64_t settings_stamp, reviewed_ms;
    struct problem complaint; /* the last one about Samba's settings */
};

/* Returns how many versions are mounted. Complains once for each outage. */
static int catch_up(struct share_follower *follower)
{
    struct problem problem;
    int mounted = follower->versions ? previous_versions_update(follower->versions, &problem) : 0;
    if (mounted < 0 && !follower->server_absent)
        notice("Previous Versions stay as they are until the server answers: %s", problem.text);
    follower->server_absent = mounted < 0;
    return mounted < 0 ? 0 : mounted;
}

static void withdraw(struct share_follower *follower)
{
    samba_withdraw(&follower->share);
    folder_watch_stop(&follower->attachment);
    previous_versions_clear(follower->attachment.mountpoint);
}

static void review_settings(struct share_follower *follower)
{
    const uint64_t stamp = samba_settings_stamp(&follower->share);
    if (stamp == follower->settings_stamp && monotonic_ms() - follower->reviewed_ms < REVIEW_MS)
        return;
    follower->settings_stamp = stamp;
    follower->reviewed_ms = monotonic_ms();
    struct problem problem;
    if (!samba_review(&follower->share, &follower->settings, &problem))
        problem.text[0] = '\0';
    else if (strcmp(problem.text, follower->complaint.text) != 0)
        notice("%s", problem.text);
    follower->complaint = problem;
}

static void keep_watch_running(struct share_follower *follower)
{
    struct problem problem;
    const bool was_ready = folder_watch_is_ready(&follower->attachment);
    const bool failed = folder_watch_start(&follower->attachment, &follower->watch, &problem) != 0;
    if (failed && !follower->watch_failed)
        notice("%s", problem.text);
    follower->watch_failed = failed;
    if (!was_ready && !failed)
        follower->settings_stamp = 0; /* the history may have gone with the view */
}

/* Works without the attachment's lock, so that detach can take that and then stop us. */
static void follow(struct share_follower *follower)
{
    attachment_unlock(&follower->attachment);
    uint64_t updated = monotonic_ms();
    while (!interrupted() && attachment_is_mounted(&follower->attachment)) {
        keep_watch_running(follower);
        review_settings(follower);
        if (monotonic_ms() - updated >= follower->interval_ms) {
            (void)catch_up(follower);
            updated = monotonic_ms();
        } else {
            sleep_ms(follower->interval_ms < 1000 ? follower->interval_ms : 1000);
        }
    }
    withdraw(follower);
}

static void start_scanner(const struct share_follower *follower)
{
    struct problem problem;
    if (follower->scanner.socket && clamd_proxy_start(&follower->scanner, &problem))
        notice("%s", problem.text);
}

static int await_scanner(const struct share_follower *follower, struct problem *problem)
{
    const char *socket = follower->scanner.socket;
    for (uint64_t began = monotonic_ms(); socket && access(socket, F_OK); sleep_ms(5))
        if (monotonic_ms() - began > SCANNER_START_MS)
            return problem_set(problem, -ETIMEDOUT, "nothing came to listen on %s", socket);
    return 0;
}

static void warn_of_obstacles(const struct share_follower *follower, bool foreground)
{
    const char *mountpoint = follower->attachment.mountpoint;
    struct stat top;
    if (stat(mountpoint, &top) == 0 && top.st_uid == 0 && top.st_nlink <= FRESH_ROOT_LINKS &&
        !(top.st_mode & (S_IWGRP | S_IWOTH)))
        notice("only root can write to %s so far. Give it to your users' group with chgrp and "
               "`chmod 2770`",
               mountpoint);
    /* As a service it may well start before Samba. */
    if (!foreground && !samba_is_running(&follower->share))
        notice("smbd does not answer, so nobody can connect yet. Start it: systemctl start smbd");
}

static int start_following(struct share_follower *follower, bool foreground, int mounted)
{
    struct problem problem;
    if (folder_watch_start(&follower->attachment, &follower->watch, &problem)) {
        withdraw(follower);
        return fail("%s", problem.text);
    }
    follower->settings_stamp = samba_settings_stamp(&follower->share);
    follower->reviewed_ms = monotonic_ms();
    (void)fflush(NULL);
    pid_t pid = foreground ? getpid() : fork();
    if (pid == 0) {
        attachment_unlock(&follower->attachment);
        daemon_leave_terminal(&follower->attachment.state);
        start_scanner(follower);
        follow(follower);
        return EXIT_DONE;
    }
    if (foreground)
        start_scanner(follower);
    int error = pid < 0 ? problem_set(&problem, -errno, "cannot fork: %s", error_text(-errno))
                        : sharing_record(&follower->attachment, &follower->share, pid, &problem);
    if (!error)
        error = await_scanner(follower, &problem);
    if (!error)
        error = samba_offer(&follower->share, &problem);
    if (error) {
        if (!foreground)
            (void)child_stop(pid, follower->interval_ms);
        withdraw(follower);
        return fail("%s", problem.text);
    }
    printf("Sharing %s as [%s], with %d previous version%s.\n", follower->attachment.mountpoint,
           follower->share.name, mounted, mounted == 1 ? "" : "s");
    (void)fflush(stdout);
    warn_of_obstacles(follower, foreground);
    if (foreground) {
        notify_ready();
        follow(follower);
    }
    return EXIT_DONE;
}

static void plan_scanner(const struct invocation *invocation, struct share_follower *follower,
                         const char *socket, const char *versions_directory)
{
    const char *clamd = option_text(invocation, "clamd-socket") ?: DEFAULT_CLAMD_SOCKET;
    follower->scanner = (struct clamd_proxy_plan){.socket = socket,
                                                  .clamd_socket = clamd,
                                                  .mountpoint = follower->attachment.mountpoint,
                                                  .versions_directory = versions_directory};
    if (access(clamd, F_OK))
        notice("no file of the share will open until clamd listens on %s", clamd);
}

static int start_sharing(struct invocation *invocation, struct share_follower *follower)
{
    const struct attachment *attachment = &follower->attachment;
    const char *mountpoint = attachment->mountpoint;
    if (!attachment_is_mounted(attachment))
        return fail("%s is no longer mounted: detach it and attach it again", mountpoint);

    size_t limit = option_value(invocation, "versions", DEFAULT_VERSIONS);
    AUTO_FREE char *view = folder_watch_view(mountpoint);
    AUTO_FREE char *versions_directory = text_format("%s/" VIEW_BY_GMT, view);
    AUTO_FREE char *rights_file =
        samba_rights_file(&follower->share, attachment_identity(attachment).volume);
    AUTO_FREE char *scanner_socket = state_path(&attachment->state, "scanner");
    if (option_given(invocation, "antivirus"))
        plan_scanner(invocation, follower, scanner_socket, versions_directory);
    follower->settings = (struct share_settings){mountpoint, limit ? versions_directory : NULL,
                                                 follower->scanner.socket};
    follower->watch = (struct watch_plan){rights_file, limit != 0};
    struct problem problem;
    if (samba_define(&follower->share, &follower->settings, &problem))
        return fail("%s", problem.text);

    catch_interrupts();
    sharing_stop(attachment);
    state_forget(&attachment->state, "scanner");
    if (limit && !(follower->versions = previous_versions_new(attachment, limit)))
        return fail("out of memory");
    int status =
        start_following(follower, option_given(invocation, "foreground"), catch_up(follower));
    previous_versions_free(follower->versions);
    return status;
}

static int remove_share(struct share_follower *follower, bool attached)
{
    struct problem problem;
    struct samba_share running = {0};
    const struct samba_share *share = &follower->share;
    if (attached && sharing_recorded(&follower->attachment, &running) &&
        !strcasecmp(running.name, share->name))
        sharing_stop(&follower->attachment);
    samba_share_free(&running);
    if (samba_is_offered(share))
        return fail("[%s] is the share of another mount point: give that one", share->name);
    if (smb_conf_remove_share(share->conf, share->name, &problem))
        return fail("%s", problem.text);
    return EXIT_DONE;
}

/* What is not given is as it was last time, or else the default. */
static int identify_share(struct invocation *invocation, struct share_follower *follower,
                          bool attached)
{
    struct samba_share *share = &follower->share;
    const char *name = option_text(invocation, "name"), *conf = option_text(invocation, "smb-conf");
    if (!attached || !sharing_recorded(&follower->attachment, share)) {
        text_set(&share->name, "%s", basename(follower->attachment.mountpoint));
        text_set(&share->conf, SAMBA_DEFAULT_CONF);
    }

    name = name ? name : share->name;
    const char *fault = smb_share_name_fault(name);
    if (fault)
        return fail_usage(invocation, "cannot call a share \"%s\": %s. Give another with --name",
                          name, fault);
    conf = conf ? conf : share->conf;
    char *real_conf = realpath(conf, NULL);
    if (!real_conf)
        return fail("cannot read %s: %s. Install Samba, or give --smb-conf", conf,
                    error_text(-errno));
    const struct samba_share chosen = {real_conf, smb_conf_share_spelling(real_conf, name)};
    samba_share_free(share);
    *share = chosen;
    return EXIT_DONE;
}

static int check_options(struct invocation *invocation)
{
    const char *socket = option_text(invocation, "clamd-socket");
    if (option_value(invocation, "versions", 0) > PREVIOUS_VERSIONS_MAX)
        return fail_usage(invocation, "--versions is at most %d", PREVIOUS_VERSIONS_MAX);
    if (option_value(invocation, "interval", MIN_INTERVAL_MS) < MIN_INTERVAL_MS)
        return fail_usage(invocation, "--interval is at least 0.1s");
    if (socket && (socket[0] != '/' || !option_given(invocation, "antivirus")))
        return fail_usage(invocation, "--clamd-socket takes an absolute path, with --antivirus");
    return geteuid() ? fail("share needs root; run it with sudo") : EXIT_DONE;
}

static int run(struct invocation *invocation)
{
    int status = check_options(invocation);
    if (status)
        return status;
    struct share_follower follower = {
        .interval_ms = option_value(invocation, "interval", DEFAULT_INTERVAL_MS)};
    struct problem problem;
    bool removing = option_given(invocation, "remove");
    bool attached = !attachment_open(invocation->operands[0], &follower.attachment, &problem);
    status = attached || removing ? identify_share(invocation, &follower, attached)
                                  : fail("%s", problem.text);
    if (!status)
        status =
            removing ? remove_share(&follower, attached) : start_sharing(invocation, &follower);
    attachment_close(&follower.attachment);
    samba_share_free(&follower.share);
    return status;
}

static const struct command share = {
    .name = "share",
    .operands = "MOUNTPOINT",
    .group = GROUP_FILE_SERVER,
    .summary = "Share an attached volume through Samba, with Previous Versions",
    .details = "Adds a section to smb.conf, checked by testparm, and changes nothing else there. A "
               "background process then keeps recent snapshots, and some from each hour, day, week "
               "and month, mounted as Previous Versions until the volume is detached. They "
               "are also the folders of the read-only share NAME-history. With "
               "--antivirus, a file that clamd rejects or cannot scan does not open.",
    .example = "redoubt share /srv/office\n"
               "redoubt share /srv/office --name Office --antivirus",
    .options = {options},
    .run = run,
};
COMMAND(share)
