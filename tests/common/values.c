/* SPDX-License-Identifier: BSD-3-Clause */
/* Sizes, durations, suggestions and child programs. */
#include "common/child.h"
#include "common/nearest.h"
#include "common/units.h"
#include "tests/lib/tap.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct reading {
    const char *text;
    uint64_t value;
};

static void test_parser(const char *(*parse)(const char *, uint64_t *), const struct reading *good,
                        const char *const *bad)
{
    uint64_t value;
    for (; good->text; good++)
        tap_ok(!parse(good->text, &value) && value == good->value, "reads \"%s\"", good->text);
    for (; *bad; bad++)
        tap_ok(parse(*bad, &value) != NULL, "refuses \"%s\"", *bad);
}

/* What could be read in two ways is refused, and its nearest clear neighbours are not. */
static void test_ambiguous(void)
{
    test_parser(parse_size,
                (const struct reading[]){{"0", 0},
                                         {"100B", 100},
                                         {"0.125K", 128},
                                         {"1.25K", 1280},
                                         {"1000.000K", 1024000},
                                         {"1Gb", 1 << 30},
                                         {NULL, 0}},
                WORDS("100", "4095", "1.000", "1.000G", "999.500M", "1 000G", "1'000G"));
    test_parser(parse_small_size, (const struct reading[]){{"512", 512}, {NULL, 0}},
                WORDS("1.024"));
    test_parser(parse_rate,
                (const struct reading[]){{"10M", 10 << 20},
                                         {"10m", 10 << 20},
                                         {"10MB", 10 << 20},
                                         {"10MiB", 10 << 20},
                                         {"100b", 100},
                                         {NULL, 0}},
                WORDS("10Mb", "10mb", "10 Kb", "1Gib", "10Mbit", "10Mbps", "100"));
    test_parser(parse_duration,
                (const struct reading[]){{"6m", 360000},
                                         {"6MIN", 360000},
                                         {"1H30M", 5400000},
                                         {"1m30s", 90000},
                                         {"2.500s", 2500},
                                         {"1D", 86400000},
                                         {NULL, 0}},
                WORDS("6M", "6 M", "90M", "1y6m", "1Y6M", "6m15d", "6mo", "1.825d", "1,5h"));
    test_parser(parse_long_duration,
                (const struct reading[]){{"6min", 360000},
                                         {"60m", 3600000},
                                         {"1m30s", 90000},
                                         {"0h6m", 360000},
                                         {"5s", 5000},
                                         {"0", 0},
                                         {NULL, 0}},
                WORDS("6m", "1m", "59 m", "1.5m", "6M"));
    test_parser(parse_number, (const struct reading[]){{"010", 10}, {NULL, 0}},
                WORDS("1.000", "1,000", "1 000", "1k"));
}

static void test_units(void)
{
    static const struct reading sizes[] = {
        {"4096", 4096},         {"1.5T", 3ULL << 39},       {"100GiB", 100ULL << 30},
        {"100g", 100ULL << 30}, {" 100 GB ", 100ULL << 30}, {".5k", 512},
        {"0.0001K", 1},         {"7E", 7ULL << 60},         {NULL, 0},
    };
    static const struct reading durations[] = {
        {"0.01s", 10},           {"90m", 5400000}, {"2w", 1209600000}, {"1h30m", 5400000},
        {"30 Days", 2592000000}, {"250ms", 250},   {"0", 0},           {NULL, 0},
    };
    test_parser(parse_size, sizes,
                WORDS("", "G", "-1G", "1.5", "1,5G", "1Q", "1G2", "0x10", "1e3", "8E",
                      "18446744073709551617"));
    test_parser(parse_duration, durations,
                WORDS("", "30", "1h30", "-1d", "1 month", "1d!", "999999999999y"));
    test_ambiguous();
    tap_ok(!strcmp(format_size(3ULL << 29).text, "1.5 GiB") &&
               !strcmp(format_size(1023).text, "1023 B") &&
               !strcmp(format_size(UINT64_MAX).text, "16 EiB"),
           "shows sizes");
    tap_ok(!strcmp(format_duration(2591999990).text, "30d") &&
               !strcmp(format_duration(5400000).text, "1h 30m") &&
               !strcmp(format_duration(10).text, "0.01s"),
           "shows durations");
}

static const char *suggest(const char *word)
{
    struct nearest nearest = {.word = word};
    for (const char *const *name = WORDS("scrub", "serve", "status", "rollback"); *name; name++)
        nearest_offer(&nearest, *name);
    return nearest.best ? nearest.best : "";
}

static void test_children(void)
{
    struct problem problem;
    char *output = NULL;
    const char *hostile = "$(id); 'a' \"b\" *";
    struct child_job job = {.output = &output};
    tap_ok(child_run(WORDS("printf", "%s", hostile), &job, &problem) == 0 &&
               !strcmp(output, hostile),
           "an argument reaches the program untouched");
    free(output);

    job.input = "in";
    job.environment = WORDS("HOME=elsewhere");
    tap_ok(child_run(WORDS("sh", "-c", "cat; printf $HOME; echo why >&2; exit 7"), &job,
                     &problem) == 7 &&
               !strcmp(output, "inelsewhere") && strstr(problem.text, "status 7: why"),
           "input, environment, output, status and errors all pass");
    free(output);

    int ours = fcntl(STDIN_FILENO, F_DUPFD, 99);
    tap_ok(ours == 99 && child_run(WORDS("test", "-e", "/proc/self/fd/99"), NULL, &problem) == 1,
           "other descriptors are not inherited");
    close(ours);
    tap_ok(child_run(WORDS("sleep", "600"), &(struct child_job){.timeout_ms = 50}, &problem) ==
               -ETIMEDOUT,
           "a program that takes too long is stopped");
    tap_ok(child_run(WORDS("no-such-program"), NULL, &problem) == -ENOENT &&
               strstr(problem.text, "not installed"),
           "a missing program is named");
}

int main(void)
{
    test_units();
    tap_ok(!strcmp(suggest("stauts"), "status") && !strcmp(suggest("roll"), "rollback") &&
               !strcmp(suggest("SERVE"), "serve") && !*suggest("format"),
           "suggests only what is close");
    test_children();
    return tap_done();
}
