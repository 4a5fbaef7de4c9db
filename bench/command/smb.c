/* SPDX-License-Identifier: BSD-3-Clause */
#include "bench/command/smb.h"

#include "admin/cli/command.h"
#include "bench/command/task.h"
#include "common/child.h"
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

/* Guests are root, which is safe because only our own smbclient is on the network. */
static int write_conf(const struct smb *smb, struct problem *problem)
{
    const char *home = smb->directory.text;
    if (mkdir(home, 0755))
        return problem_set(problem, -errno, "cannot create %s: %s", home, error_text(-errno));
    struct path text = path_format("[global]\n"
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
                                   "disable netbios = yes\n",
                                   home, home, home, home, home, home, home, SMB_PORT);
    return write_short_file(smb->conf.text, text.text, 0600, problem);
}

static bool listens(void)
{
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

static int await_smbd(struct smb *smb, const char *log, struct problem *problem)
{
    for (uint64_t deadline = monotonic_ms() + START_LIMIT_MS; !listens();) {
        if (interrupted())
            return problem_set(problem, -EINTR, "interrupted");
        if (child_wait(smb->pid, 20) != -ETIMEDOUT) {
            smb->pid = 0;
            return problem_set(problem, -ECHILD, "smbd did not start: %s",
                               read_short_file(log).text);
        }
        if (monotonic_ms() > deadline)
            return problem_set(problem, -ETIMEDOUT, "smbd took too long to start");
    }
    return 0;
}

/* In a session of its own, since smbd signals its whole process group as it stops. */
static int start_smbd(struct smb *smb, struct problem *problem)
{
    struct path log = path_format("%s/output", smb->directory.text);
    int fd = open(log.text, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (fd < 0)
        return problem_set(problem, -errno, "cannot create %s: %s", log.text, error_text(-errno));
    const struct child_options options = {.input = CHILD_NULL,
                                          .output = fd,
                                          .errors = fd,
                                          .orphan_signal = SIGTERM,
                                          .own_session = true};
    pid_t pid;
    int error = child_start(WORDS("smbd", "--foreground", "--no-process-group", "--debug-stdout",
                                  "--configfile", smb->conf.text),
                            &options, &pid, problem);
    close(fd);
    if (error)
        return error;
    smb->pid = pid;
    return await_smbd(smb, log.text, problem);
}

int smb_start(struct smb *smb, const struct scratch *scratch, uint64_t link_rate,
              struct problem *problem)
{
    *smb = (struct smb){.directory = path_format("%s/samba", scratch->run),
                        .conf = path_format("%s/samba/smb.conf", scratch->run)};
    int error = task_require("smbd", "samba", problem);
    if (!error)
        error = task_require("smbclient", "smbclient", problem);
    if (!error)
        error = write_conf(smb, problem);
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
}

/* No Previous Versions: an unencrypted export has none, and both must get the same settings. */
int smb_share(const struct smb *smb, const char *mountpoint, const char *share,
              const char *clamd_socket, struct problem *problem)
{
    struct words argv = {0};
    words_add_all(&argv, WORDS(own_program(), "share", mountpoint, "--name", share, "--smb-conf",
                               smb->conf.text, "--versions", "0"));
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
    struct path alias = path_format("%s/local", smb->directory.text);
    (void)unlink(alias.text);
    if (symlink(local, alias.text))
        return problem_set(problem, -errno, "cannot create %s: %s", alias.text, error_text(-errno));
    struct path commands =
        path_format("lcd %s; prompt; %s *", alias.text, direction == SMB_PUT ? "mput" : "mget");
    struct task_output output;
    int error = network_enter(&smb->network, problem);
    if (error)
        return error;
    error =
        task_workload(WORDS("smbclient", path_format("//127.0.0.1/%s", share).text, "--configfile",
                            smb->conf.text, "--user", "%", "--debuglevel", "0", "--timeout", "600",
                            "--directory", remote, "--command", commands.text),
                      &output, problem);
    network_leave(&smb->network);
    return error ? error : check_transfers(output.text, problem);
}
