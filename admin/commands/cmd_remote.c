/* SPDX-License-Identifier: BSD-3-Clause */
/* The far end of a link, as an SSH forced command or on a serial line. */
#include "admin/cli/replica_options.h"
#include "admin/remote/link_server.h"

#include <fcntl.h>
#include <termios.h>
#include <unistd.h>

#define TEST_ALLOWANCE_BYTES ((uint64_t)128 << 20)

/* What answering does to standard input and output, which others may share. */
struct line_state {
    int flags[2];
    bool terminal;
    struct termios modes;
};

static void take_line(struct line_state *saved)
{
    saved->flags[0] = fcntl(STDIN_FILENO, F_GETFL);
    saved->flags[1] = fcntl(STDOUT_FILENO, F_GETFL);
    saved->terminal = tcgetattr(STDIN_FILENO, &saved->modes) == 0;
    if (saved->terminal) {
        struct termios raw = saved->modes;
        cfmakeraw(&raw);
        (void)tcsetattr(STDIN_FILENO, TCSANOW, &raw);
    }
}

static void restore_line(const struct line_state *saved)
{
    if (saved->terminal)
        (void)tcsetattr(STDIN_FILENO, TCSANOW, &saved->modes);
    (void)fcntl(STDIN_FILENO, F_SETFL, saved->flags[0]);
    (void)fcntl(STDOUT_FILENO, F_SETFL, saved->flags[1]);
}

static int answer(struct invocation *invocation, enum role role, struct terms terms)
{
    /* Raw mode would leave a person who typed this no way out. */
    if (isatty(STDERR_FILENO) && tcgetsid(STDIN_FILENO) >= 0)
        return fail_usage(invocation, "this answers another Redoubt, not a person: run it as an "
                                      "SSH forced command, or with a link as its input and output");
    uint64_t timeout_ms = option_value(invocation, "timeout", 0);
    const struct link_server_options options = {
        .input = STDIN_FILENO,
        .output = STDOUT_FILENO,
        .path = invocation->operands[0],
        .role = role,
        .terms = terms,
        .timeout_ms = timeout_ms ? timeout_ms : LINK_TIMEOUT_DEFAULT_MS,
        .stay = option_given(invocation, "stay"),
        .interrupted = interrupted,
    };
    struct line_state line;
    struct problem problem;
    catch_interrupts();
    take_line(&line);
    int error = link_serve(&options, &problem);
    restore_line(&line);
    return error ? fail_with(error, &problem) : EXIT_DONE;
}

static int run_receiver(struct invocation *invocation)
{
    struct terms terms = terms_from_options(invocation);
    terms.max_lag_ms = max_lag_from_options(invocation);
    terms.grant_ms = option_value(invocation, "grant-lock", 0);
    terms.allow_read = option_given(invocation, "allow-read");
    terms.test_bytes = option_value(invocation, "test-allowance", TEST_ALLOWANCE_BYTES);
    return answer(invocation, ROLE_RECEIVER, terms);
}

static int run_sender(struct invocation *invocation)
{
    const char *name = option_text(invocation, "name");
    return answer(invocation, ROLE_SENDER, (struct terms){.puller = name ? name : "puller"});
}

static int run_fileserver(struct invocation *invocation)
{
    return answer(invocation, ROLE_FILESERVER, (struct terms){0});
}

static const struct command_option line_options[] = {
    {"stay", OPTION_FLAG, NULL, "wait for the next caller, as on a serial line"},
    {"timeout", OPTION_DURATION, "TIME", "give up on a stream that stalls this long (default: 5m)"},
    {0},
};

static const struct command_option receiver_options[] = {
    {"grant-lock", OPTION_LONG_DURATION, "TIME",
     "let the sender lock a snapshot until this long after it arrived"},
    {"max-lag", OPTION_DURATION, "TIME",
     "warn here after this long without a run (default: the sender's, up to 8d)"},
    {"allow-read", OPTION_FLAG, NULL, "let the sender read back, to verify and to repair"},
    {"test-allowance", OPTION_SIZE, "SIZE",
     "what restore tests may read of the newest snapshot in a day (default: 128M)"},
    {0},
};

static const struct command_option sender_options[] = {
    {"name", OPTION_TEXT, "NAME", "of the backup host, if several pull: each has its own hold"},
    {0},
};

static const struct command receiver_command = {
    .name = "remote receiver",
    .operands = "VOL",
    .group = GROUP_REPLICAS,
    .summary = "let the far end of a link add snapshots to a replica",
    .details = "For an SSH forced command, or the far end of --via. The caller can append within "
               "the replica's capacity. Locks and retention are set here, and it cannot change "
               "them. The replica remembers them.",
    .example = "redoubt remote receiver /backup/office.rdbt --capacity 2T --keep 1y",
    .options = {terms_options, receiver_options, line_options},
    .run = run_receiver,
};
COMMAND(receiver_command)

static const struct command sender_command = {
    .name = "remote sender",
    .operands = "VOL",
    .group = GROUP_REPLICAS,
    .summary = "let the far end of a link pull snapshots",
    .details = "For an SSH forced command, or the far end of --via. The caller can read "
               "ciphertext, and hold two snapshots at most.",
    .example = "redoubt remote sender /srv/office.rdbt",
    .options = {sender_options, line_options},
    .run = run_sender,
};
COMMAND(sender_command)

static const struct command fileserver_command = {
    .name = "remote fileserver",
    .operands = "VOL",
    .group = GROUP_FILE_SERVER,
    .summary = "let a file server raise alarms and ask for snapshots",
    .details = "For an SSH forced command, or the far end of --via. The caller can alter and "
               "remove no snapshot. The volume must be served.",
    .example = "redoubt remote fileserver /srv/office.rdbt",
    .options = {line_options},
    .run = run_fileserver,
};
COMMAND(fileserver_command)
