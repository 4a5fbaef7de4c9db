/* SPDX-License-Identifier: BSD-3-Clause */
/* The policy with its mail settings, the snapshotter that follows it, and a test of the two. */
#include "admin/setup/host_files.h"
#include "admin/setup/host_programs.h"
#include "common/child.h"
#include "common/heap_text.h"
#include "common/own_program.h"

#include <errno.h>
#include <string.h>

#define UNTESTED "test-message"

static const char *password_text(struct setup *setup)
{
    return setup_text(setup, "%s\n", setup->smtp_password);
}

static const char *certificates(struct setup *setup)
{
    const char *text;
    (void)read_host_file(setup, setup->ca_file, &text, NULL);
    return text;
}

static bool is_written(struct setup *setup)
{
    return host_file_holds(setup, setup->policy_file, setup->policy_text) &&
           (!setup->smtp_password ||
            host_file_holds(setup, setup_file(setup, "smtp-password"), password_text(setup))) &&
           (!setup->ca_file ||
            host_file_holds(setup, setup_file(setup, "ca.pem"), certificates(setup)));
}

/* Has the program that will send the mail connect and log in, and send nothing. */
static int try_mail_server(struct setup *setup, struct problem *problem)
{
    const struct notify_settings *notify = &setup->policy.notify;
    json_t *job =
        json_pack("{s:s, s:b, s:s, s:s, s:s, s:s, s:s*, s:b}", "route", "mail", "only_log_in", true,
                  "url", notify->smtp, "ca_file", setup->ca_file ?: notify->ca_file, "user",
                  notify->smtp_user, "password_file", notify->smtp_password_file, "password",
                  setup->smtp_password, "tls", notify->smtp_tls);
    AUTO_FREE char *input = job ? json_dumps(job, JSON_COMPACT) : NULL;
    json_decref(job);
    if (!input || (setup->smtp_password && !strstr(input, "\"password\":")))
        return problem_set(problem, -EILSEQ, "its settings or its password are not UTF-8");
    AUTO_FREE char *sender = installed_file(REDOUBT_HELPER_FROM_BINDIR, "redoubt-send", problem);
    const int status =
        sender ? child_run(WORDS(sender), &(struct child_job){.input = input}, problem) : -ENOENT;
    explicit_bzero(input, strlen(input));
    return status ? -EIO : 0;
}

static int check_mail(struct setup *setup, struct problem *problem)
{
    struct problem cause;
    if (!*setup->policy.notify.mail || is_written(setup) || !try_mail_server(setup, &cause))
        return 0;
    return problem_set(problem, -EIO,
                       "cannot send mail through %s: %s. Correct --smtp and its options, or leave "
                       "--mail out and add it later",
                       setup->policy.notify.smtp, reason_in(&cause));
}

static enum step_state look_at_policy(struct setup *setup, const char **what)
{
    const char *mail = setup->policy.notify.mail;
    *what = setup_text(setup, "write the policy %s%s%s", setup->policy_file,
                       *mail ? ", with mail to " : "", mail);
    return done_if(is_written(setup));
}

static int write_policy(struct setup *setup, struct problem *problem)
{
    int error =
        unit_outdate(setup, SNAPSHOTTER_UNIT, problem) ?: reminder_set(setup, UNTESTED, problem);
    if (!error && setup->smtp_password)
        error = put_host_file(setup_file(setup, "smtp-password"), password_text(setup), FOR_SERVER,
                              problem);
    if (!error && setup->ca_file)
        error =
            put_host_file(setup_file(setup, "ca.pem"), certificates(setup), FOR_SERVER, problem);
    return error ?: put_host_file(setup->policy_file, setup->policy_text, FOR_SERVER, problem);
}

const struct setup_step policy_step = {
    .roles = STORAGE_HOST, .check = check_mail, .look = look_at_policy, .run = write_policy};

static enum step_state look_at_snapshotter(struct setup *setup, const char **what)
{
    const enum step_state state =
        unit_look(setup, SNAPSHOTTER_UNIT, "which takes and judges snapshots", what);
    return is_written(setup) ? state : STEP_TO_DO;
}

static int start_snapshotter(struct setup *setup, struct problem *problem)
{
    return unit_bring_up(setup, SNAPSHOTTER_UNIT, problem);
}

const struct setup_step snapshotter_step = {
    .roles = STORAGE_HOST, .look = look_at_snapshotter, .run = start_snapshotter};

static enum step_state look_at_test(struct setup *setup, const char **what)
{
    const char *mail = setup->policy.notify.mail;
    *what = setup_text(setup, "send a test message%s%s", *mail ? " to " : "", mail);
    if (!policy_reaches_somebody(&setup->policy))
        return STEP_UNWANTED;
    return done_if(is_written(setup) && !reminder_is_set(setup, UNTESTED));
}

static int send_test(struct setup *setup, struct problem *problem)
{
    const char *outcomes;
    const int error = run_program(setup, WORDS(own_program(), "notify", "test", setup->volume),
                                  &outcomes, problem);
    if (error && *outcomes)
        return problem_set(problem, error, "%s", outcomes);
    return error ?: reminder_clear(setup, UNTESTED, problem);
}

const struct setup_step test_message_step = {
    .roles = STORAGE_HOST, .look = look_at_test, .run = send_test, .is_aside = true};
