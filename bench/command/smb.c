/* SPDX-License-Identifier: BSD-3-Clause */
#include "bench/command/smb.h"

#include "admin/cli/command.h"
#include "bench/command/bare_disk.h"
#include "bench/command/task.h"
#include "common/child.h"
#include "common/files.h"
#include "common/heap_text.h"
#include "common/own_program.h"
#include "common/units.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define SMB_PORT 445
#define START_LIMIT_MS 120000
#define STOP_GRACE_MS 10000

/*
 * Guests are root, which is safe because only our own smbclient is on the network. The bare disk's
 * share is what an admin would write by hand.
 */
static int write_conf(const struct smb *smb, const struct scratch *scratch, struct problem *problem)
{
    const char *home = smb->directory;
    if (mkdir(home, 0755))
        return problem_set(problem, -errno, "cannot create %s: %s", home, error_text(-errno));
    AUTO_FREE char *text =
        text_format("[global]\n"
                    "private dir = %s\n"
                    "lock directory = %s\n"
                    "state directory = %s\n"
                    "cache directory = %s\n"
                    "pid directory = %s\n"
                    "ncalrpc dir = %s/rpc\n"
                    "log file = %s/log\n"
                    "interfaces = 127.0.0.1\n"
                    "bind interfaces only = yes\n"
                    "smb ports = %d\n"
                    "server role = standalone server\n"
                    "map to guest = bad user\n"
                    "guest account = root\n"
                    "guest ok = yes\n"
                    "load printers = no\n"
                    "disable spoolss = yes\n"
                    "disable netbios = yes\n"
                    "[" BARE_DISK "]\n"
                    "path = %s/" BARE_DISK "\n"
                    "read only = no\n",
                    home, home, home, home, home, home, home, SMB_PORT, scratch->run);
    return file_write(smb->conf, text, 0600, problem);
}

static int listens(void *unused)
{
    (void)unused;
    const struct sockaddr_in address = {.sin_family = AF_INET,
                                        .sin_port = htons(SMB_PORT),
                                        .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return false;
    bool connected = connect(fd, (const struct sockaddr *)&address, sizeof address) == 0;
    close(fd);
    return connected;
}

/* In a session of its own, since smbd signals its whole process group as it stops. */
static int start_smbd(struct smb *smb, struct problem *problem)
{
    static const struct child_goal goal = {.reached = listens,
                                           .poll_ms = 20,
                                           .limit_ms = START_LIMIT_MS,
                                           .interrupted = interrupted,
                                           .ended = "smbd did not start",
                                           .late = "smbd took too long to start"};
    AUTO_FREE char *log = text_format("%s/output", smb->directory);
    AUTO_FREE char *said = NULL;
    int error = child_start_server(WORDS("smbd", "--foreground", "--no-process-group",
                                         "--debug-stdout", "--configfile", smb->conf),
                                   &(struct child_server){.log = log, .logs_output = true},
                                   &smb->pid, problem);
    if (!error)
        error = child_await(&smb->pid, &goal, problem);
    if (error == -ECHILD && file_read(log, &said, NULL) == 0)
        problem_set(problem, error, "%s: %s", goal.ended, said);
    return error;
}

int smb_start(struct smb *smb, const struct scratch *scratch, uint64_t link_rate,
              struct problem *problem)
{
    *smb = (struct smb){.directory = text_format("%s/samba", scratch->run),
                        .conf = text_format("%s/samba/smb.conf", scratch->run)};
    int error = task_require("smbd", "samba", problem);
    if (!error)
        error = task_require("smbclient", "smbclient", problem);
    if (!error)
        error = write_conf(smb, scratch, problem);
    if (!error)
        error = network_open(&smb->network, link_rate, problem);
    if (!error)
        error = network_enter(&smb->network, problem);
    if (error)
        return error;
    error = start_smbd(smb, problem);
    network_leave(&smb->network);
    return error;
}

void smb_stop(struct smb *smb)
{
    if (smb->pid)
        (void)child_stop(smb->pid, STOP_GRACE_MS);
    smb->pid = 0;
    network_close(&smb->network);
    text_free(&smb->directory);
    text_free(&smb->conf);
}

int smb_share(const struct smb *smb, const char *mountpoint, bool versions,
              const char *clamd_socket, struct problem *problem)
{
    struct words argv = {0};
    words_add_all(&argv, WORDS(own_program(), "share", mountpoint, "--smb-conf", smb->conf));
    if (!versions)
        words_add_all(&argv, WORDS("--versions", "0"));
    if (clamd_socket)
        words_add_all(&argv, WORDS("--antivirus", "--clamd-socket", clamd_socket));
    int error = task_chore(argv.list, problem);
    words_free(&argv);
    return error;
}

/* smbclient carries on after a file fails, and may still exit with 0. */
static int check_transfers(const char *output, struct problem *problem)
{
    const char *line = strstr(output, "NT_STATUS_");
    if (!line)
        return 0;
    while (line > output && line[-1] != '\n')
        line--;
    return problem_set(problem, -EIO, "smbclient failed: %.*s", (int)strcspn(line, "\n"), line);
}

int smb_copy(const struct smb *smb, enum smb_direction direction, const char *local,
             const char *share, const char *remote, struct problem *problem)
{
    /* smbclient's commands have no way to quote every name, so it gets a plain one. */
    AUTO_FREE char *alias = text_format("%s/local", smb->directory);
    (void)unlink(alias);
    if (symlink(local, alias))
        return problem_set(problem, -errno, "cannot create %s: %s", alias, error_text(-errno));
    AUTO_FREE char *commands =
        text_format("lcd %s; prompt; %s *", alias, direction == SMB_PUT ? "mput" : "mget");
    AUTO_FREE char *service = text_format("//127.0.0.1/%s", share);
    struct task_output output;
    int error = network_enter(&smb->network, problem);
    if (error)
        return error;
    error = task_workload(WORDS("smbclient", service, "--configfile", smb->conf, "--user", "%",
                                "--debuglevel", "0", "--timeout", "600", "--directory", remote,
                                "--command", commands),
                          &output, problem);
    network_leave(&smb->network);
    return error ? error : check_transfers(output.text, problem);
}
