/* SPDX-License-Identifier: BSD-3-Clause */
/* redoubt setup */
#include "admin/cli/output.h"
#include "admin/setup/wishes.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define LOCK_FILE "/run/redoubt-setup.lock"

static int carry_out(struct setup *setup, const struct invocation *invocation)
{
    const bool is_dry = option_given(invocation, "dry-run");
    /* Paths are absolute by now, and the server's account may be unable to enter this folder. */
    if (chdir("/"))
        return fail("cannot enter /: %s", error_text(-errno));
    const int status = setup_check(setup);
    if (is_dry)
        (void)setup_print_plan(setup);
    if (status)
        return fail("nothing was changed");
    if (is_dry)
        return EXIT_DONE;
    if (setup_may_ask(invocation) && isatty(STDOUT_FILENO) && setup_print_plan(setup) > 0 &&
        !is_confirmed("Go ahead?"))
        return fail("nothing was changed");
    catch_interrupts();
    return setup_perform(setup);
}

static int run(struct invocation *invocation)
{
    if (geteuid() != 0)
        return fail("setup needs root; run it with sudo");
    umask(022);
    const int lock = open(LOCK_FILE, O_RDONLY | O_CREAT | O_CLOEXEC, 0600);
    struct setup setup = {0};
    int status = EXIT_DONE;
    if (lock < 0)
        return fail("cannot open " LOCK_FILE ": %s", error_text(-errno));
    if (flock(lock, LOCK_EX | LOCK_NB))
        status = fail("another `redoubt setup` is running; let it finish first");
    if (!status)
        status = setup_gather(&setup, invocation) ?: carry_out(&setup, invocation);
    setup_free(&setup);
    close(lock);
    return status;
}

/* A separate file server refuses these. */
static const struct command_option storage_options[] = {
    {"size", OPTION_SIZE, "SIZE", "of a new share, such as 100G"},
    {"directory", OPTION_TEXT, "DIR", "keep the volume in DIR/redoubt (default: /var/lib)"},
    {"mail", OPTION_TEXT, "ADDRESS", "who gets the alarms; commas between several"},
    {"smtp", OPTION_TEXT, "HOST:PORT", "the mail server, or its URL (default: localhost)"},
    {"smtp-user", OPTION_TEXT, "NAME", "the account that logs in to it"},
    {"smtp-password-file", OPTION_TEXT, "FILE",
     "copy its password from FILE, or - for standard input"},
    {"smtp-tls", OPTION_TEXT, "yes|no", "no for a relay that has no TLS and wants no login"},
    {"mail-from", OPTION_TEXT, "ADDRESS", "the sender (default: that account, or redoubt@HOST)"},
    {"ca-file", OPTION_TEXT, "FILE", "the mail server's private certificate authority"},
    {"replica", OPTION_TEXTS, "DEST",
     "a folder or file on another disk, or ssh://USER@HOST; also s3://BUCKET/PREFIX"},
    {"credentials", OPTION_TEXT, "FILE",
     "copy the bucket's login from FILE, or - for standard input (default: the AWS_ variables)"},
    {"allow-http", OPTION_FLAG, NULL, "accept plain HTTP to a bucket on another machine"},
    {"unlock", OPTION_TEXT, "HOW",
     "what opens the volume at boot: tpm2, a tang server's URL, passphrase or key-file (default: "
     "tpm2, if there is one)"},
    {"thumbprint", OPTION_TEXT, "TEXT", "what `tang-show-keys` prints on that server"},
    {"key-file", OPTION_TEXT, "FILE", "a key of the volume, which is not copied"},
    {"file-server", OPTION_TEXT, "ADDRESS", "only store here, and let that machine share"},
    {"listen", OPTION_TEXT, "HOST:PORT", "where it reaches this one (default: by the route to it)"},
    {0},
};

static const struct command_option general_options[] = {
    {"group", OPTION_TEXT, "GROUP",
     "whose members use the share; made if need be (default: users)"},
    {"from", OPTION_TEXT, "FILE", "on a separate file server, the file from the storage host"},
    {"no-guard", OPTION_FLAG, NULL, "do without decoy files and bans"},
    {"dry-run", OPTION_FLAG, NULL, "check, show the plan, and change nothing"},
    {"yes", OPTION_FLAG, NULL, "ask nothing, even on a terminal"},
    {0},
};

static const struct command setup_command = {
    .name = "setup",
    .operands = "NAME",
    .group = GROUP_VOLUMES,
    .summary = "Set up a protected share, from its key to its replica",
    .details =
        "Makes an encrypted volume, starts the services, and shares /srv/NAME through Samba. It "
        "checks first, never overwrites data, and on a terminal asks for what it was not "
        "told. It ends with a recovery sheet on standard output, to be printed.\n\n"
        "Run it again to finish after an interruption, or to add mail or a replica. Needs "
        "root and systemd.",
    .example = "redoubt setup office --size 100G --mail admin@example.org --replica /mnt/usb\n"
               "redoubt setup office --replica s3://backups/office --credentials login\n"
               "redoubt setup office --size 100G --file-server 192.0.2.10\n"
               "redoubt setup office --from office.fileserver",
    .options = {storage_options, general_options},
    .run = run,
};
COMMAND(setup_command)
