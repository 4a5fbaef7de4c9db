/* SPDX-License-Identifier: BSD-3-Clause */
/* redoubt report. */
#include "admin/cli/session.h"
#include "admin/evidence/report_page.h"
#include "common/bytes.h"
#include "common/files.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define PERIOD_MS (90 * DAY_MS)

/* Only 2031-04-05, since 5/4/2031 can be read in two ways. */
static bool take_day(const struct invocation *invocation, const char *option, uint64_t *day)
{
    const char *text = option_text(invocation, option);
    struct tm fields = {0};
    if (!text)
        return true;
    const char *end = strptime(text, "%Y-%m-%d", &fields);
    const int day_of_month = fields.tm_mday;
    const time_t seconds = end && !*end ? timegm(&fields) : -1;
    *day = (uint64_t)seconds / (DAY_MS / 1000);
    return seconds >= 0 && fields.tm_mday == day_of_month;
}

static const char *choose_period(const struct invocation *invocation, uint64_t *first,
                                 uint64_t *last)
{
    const uint64_t today = (uint64_t)wall_clock_ms() / DAY_MS;
    const uint64_t days = divide_up(option_value(invocation, "period", PERIOD_MS), DAY_MS);
    *last = today;
    if (!take_day(invocation, "from", first) || !take_day(invocation, "to", last))
        return "write a date as year, month and day: 2031-04-05";
    if (option_value(invocation, "period", PERIOD_MS) < DAY_MS)
        return "--period is at least a day; for three months write 90d";
    if (option_given(invocation, "period") && option_given(invocation, "from"))
        return "give either --from or --period";
    *last = min_u64(*last, today);
    if (!option_given(invocation, "from"))
        *first = excess(*last + 1, days);
    return *first > *last ? "--from must not be after --to, or after today" : NULL;
}

/* An earlier report may be replaced. A slip of the hand must not cost a volume or a key. */
static bool may_replace(const char *path)
{
    struct stat status;
    char start[2048] = "";
    if (lstat(path, &status) != 0)
        return true;
    const int file = S_ISREG(status.st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (file < 0)
        return false;
    const ssize_t length = read(file, start, sizeof start - 1);
    close(file);
    return length == 0 || strstr(start, REPORT_MARK);
}

static int write_report(const char *path, const struct dossier *dossier)
{
    struct answers answers;
    struct draft draft;
    answers_find(dossier, &answers);
    if (strcmp(path, "-") == 0) {
        report_page_write(stdout, dossier, &answers);
        return EXIT_DONE;
    }
    int error = draft_open(&draft, path, DRAFT_USUAL_MODE);
    if (!error) {
        report_page_write(draft.out, dossier, &answers);
        error = draft_commit(&draft, DRAFT_DURABLE);
    }
    if (error)
        return fail("cannot write %s: %s", path, error_text(error));
    printf("Wrote %s. Its verdict: %s.\n", path, answers.verdict);
    return EXIT_DONE;
}

static int run(struct invocation *invocation)
{
    const char *path = option_text(invocation, "output");
    uint64_t first_day = 0, last_day = 0;
    const char *fault = path && *path ? choose_period(invocation, &first_day, &last_day)
                                      : "say where the page is to go: --output FILE.html";
    if (fault || !path)
        return fail_usage(invocation, "%s", fault);
    if (strcmp(path, "-") != 0 && !may_replace(path))
        return fail("%s exists and is no earlier report; choose another name", path);

    struct dossier dossier;
    struct problem problem;
    const int status =
        dossier_load(session_control(invocation), first_day, last_day, &dossier, &problem) == 0
            ? write_report(path, &dossier)
            : fail("%s", problem.text);
    dossier_free(&dossier);
    return status;
}

static const struct command_option options[] = {
    {"output", OPTION_TEXT, "FILE", "the page to write, or - for standard output"},
    {"period", OPTION_LONG_DURATION, "TIME", "how far to look back (default: 90d)"},
    {"from", OPTION_TEXT, "DATE", "or the first day, as 2031-01-01"},
    {"to", OPTION_TEXT, "DATE", "the last day (default: today)"},
    {0},
};

static const struct command report_command = {
    .name = "report",
    .operands = "VOL",
    .group = GROUP_RANSOMWARE,
    .summary = "write a page about the protection, for an auditor or insurer",
    .details = "One HTML file with a verdict, the locked snapshots, the replicas and their age, "
               "restore tests, alarms, and whether the log is intact. It needs no key, and works "
               "on a replica too. The exit status does not depend on the verdict.",
    .example = "redoubt report office.rdbt --output report.html\n"
               "redoubt report office.rdbt --output 2031.html --from 2031-01-01 --to 2031-12-31",
    .options = {options},
    .run = run,
};
COMMAND(report_command)
