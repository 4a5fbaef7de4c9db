/* SPDX-License-Identifier: BSD-3-Clause */
/* redoubt bench clients. A subject is a kind of disk; the first is the reference. */
#include "bench/command/bench.h"
#include "bench/command/dbench.h"
#include "bench/command/machine.h"
#include "bench/command/mounted.h"
#include "bench/command/statistics.h"
#include "bench/command/task.h"
#include "common/bytes.h"
#include "common/heap_text.h"
#include "common/units.h"

#include <errno.h>
#include <stdlib.h>

#define DEFAULT_CLIENTS "1,10,30,60"
#define CLIENTS_MOST 500
#define DEFAULT_RUNS 3
#define RUNS_MOST 20
#define DEFAULT_SECONDS_LEAST 10
#define TIME_LEAST_MS 2000 /* in less, dbench takes no sample */
#define TIME_MOST_MS 3600000
#define DEFAULT_KEEP_MS 600000 /* of the default policy's fastest schedule */
#define GIB ((double)(1 << 30))

static const struct command_option options[] = {
    {"clients", OPTION_TEXT, "N,...", "how many at once (default: " DEFAULT_CLIENTS ")"},
    {"cipher", OPTION_TEXT, "NAME,...|all",
     "a volume for each (default: that of `create`, and none)"},
    {"time", OPTION_DURATION, "TIME",
     "of a run, in whole seconds from 2s (default: 1s per client, at least 10s)"},
    {"runs", OPTION_NUMBER, "N", "how many to take the median of (default: 3)"},
    {0},
};

struct clients_plan {
    struct number_list clients;
    struct cipher_list ciphers;
    struct mounted_plan mounted;
    uint64_t seconds; /* 0 for the default */
    uint64_t runs;
};

/* Of one subject under one number of clients, by run. */
struct samples {
    double throughput[RUNS_MOST], response[RUNS_MOST], slowest[RUNS_MOST];
    double cpu_per_gib[RUNS_MOST];
    uint64_t verdicts, alarms; /* of all runs */
};

struct clients_subject {
    const char *name;
    struct samples loads[BENCH_LIST_MAX];
};

static const struct column columns[] = {
    {"clients", "Clients", UNIT_COUNT, false},
    {"cipher", "Cipher", UNIT_TEXT, false},
    {"throughput", "Throughput", UNIT_BYTES_PER_SECOND, false},
    {"min_throughput", "Lowest throughput", UNIT_BYTES_PER_SECOND, true},
    {"max_throughput", "Highest throughput", UNIT_BYTES_PER_SECOND, true},
    {"throughput_change", "Change", UNIT_CHANGE, false},
    {"response_seconds", "Response", UNIT_SECONDS, false},
    {"response_change", "Change", UNIT_CHANGE, false},
    {"slowest_seconds", "Slowest", UNIT_SECONDS, false},
    {"cpu_seconds_per_gib", "CPU/GiB", UNIT_SECONDS, false},
    {"verdicts", "Verdicts", UNIT_COUNT, true},
    {"alarms", "Runs with an alarm", UNIT_COUNT, true},
    {"run_seconds", "Length of a run", UNIT_SECONDS, true},
    {0},
};

static const struct table_spec load_table = {
    "loads", "Throughput and response time",
    "Medians of the runs. Each change is from the reference with as many clients. "
    "Response is the mean time of an operation, and Slowest the longest of any run.",
    columns};

static size_t subject_count(const struct clients_plan *plan)
{
    return 1 + plan->ciphers.count;
}

/*
 * Each client first writes its files, which is no office load. That has to fit in dbench's warm-up,
 * which is always a fifth of the run.
 */
static uint64_t run_seconds(const struct clients_plan *plan, size_t load)
{
    uint64_t clients = plan->clients.values[load];
    if (plan->seconds)
        return plan->seconds;
    return clients > DEFAULT_SECONDS_LEAST ? clients : DEFAULT_SECONDS_LEAST;
}

static const struct cipher *cipher_of(const struct clients_plan *plan, size_t subject)
{
    return subject ? plan->ciphers.values[subject - 1] : NULL;
}

/* At worst, each snapshot that is kept holds all files once more. */
static struct server_spec subject_spec(const struct clients_plan *plan, size_t subject, size_t load)
{
    const uint64_t bytes = plan->clients.values[load] * DBENCH_BYTES_PER_CLIENT;
    const uint64_t every_ms = plan->mounted.snapshot_every_ms;
    const uint64_t kept_ms =
        min_u64(run_seconds(plan, load) * 1200, every_ms ? 2 * every_ms : DEFAULT_KEEP_MS);
    const uint64_t snapshots = kept_ms / mounted_period_ms(&plan->mounted) + 2;
    return mounted_spec(cipher_of(plan, subject), bytes, snapshots * bytes);
}

static int run_load(const struct clients_plan *plan, const struct mounted *mounted, size_t load,
                    size_t run, struct samples *samples, struct problem *problem)
{
    const uint64_t clients = plan->clients.values[load];
    struct dbench_result result = {0};
    const double busy = machine_busy_seconds(), began = monotonic_seconds();
    int error = dbench_run(mounted->mountpoint, clients, run_seconds(plan, load), &result, problem);
    const double processors = (machine_busy_seconds() - busy) / (monotonic_seconds() - began);
    samples->throughput[run] = result.throughput;
    samples->response[run] = result.response_seconds;
    samples->slowest[run] = result.slowest_seconds;
    samples->cpu_per_gib[run] = processors / (result.throughput / GIB);
    return error;
}

static int take_turn(struct bench *bench, const struct clients_plan *plan,
                     struct mounted_site *site, size_t subject, size_t load, size_t run,
                     struct samples *samples)
{
    struct problem *problem = &bench->problem;
    struct mounted mounted;
    struct protection_tally tally = {0};
    int error = mounted_open(&mounted, site, subject_spec(plan, subject, load), problem);
    if (!error)
        error = sync_filesystem(bench->scratch.data, problem);
    if (!error)
        error = run_load(plan, &mounted, load, run, samples, problem);
    if (!error)
        error = sync_filesystem(mounted.mountpoint, problem);
    if (!error)
        error = mounted_settle(&mounted, problem);
    if (!error)
        error = mounted_count(&mounted, &tally, problem);
    if (error)
        mounted_blame(&mounted, error, problem);
    mounted_close(&mounted);
    samples->verdicts += tally.verdicts;
    samples->alarms += tally.alarm;
    return error;
}

static int play(struct bench *bench, const struct clients_plan *plan, struct mounted_site *site,
                struct clients_subject *subjects)
{
    size_t count = subject_count(plan), turns = plan->clients.count * plan->runs * count;
    int error = 0;
    for (size_t turn = 0; turn < turns && !error; turn++) {
        size_t round = turn / count, load = round / plan->runs, run = round % plan->runs;
        size_t index = (round + turn) % count;
        error = bench_step(bench, turn, turns, "%ju clients, run %zu, %s",
                           (uintmax_t)plan->clients.values[load], run + 1, subjects[index].name);
        if (!error)
            error = take_turn(bench, plan, site, index, load, run, &subjects[index].loads[load]);
    }
    return error;
}

static json_t *put_load(json_t *table, const struct clients_plan *plan,
                        const struct clients_subject *subjects, size_t index, size_t load)
{
    const struct samples *own = &subjects[index].loads[load], *reference = &subjects->loads[load];
    struct summary throughput = summarize(own->throughput, plan->runs);
    double response = summarize(own->response, plan->runs).median;
    json_t *row = report_row(table);
    put_count(row, "clients", plan->clients.values[load]);
    put_text(row, "cipher", subjects[index].name);
    put_real(row, "throughput", throughput.median);
    put_real(row, "min_throughput", throughput.minimum);
    put_real(row, "max_throughput", throughput.maximum);
    put_real(row, "throughput_change",
             throughput.median / summarize(reference->throughput, plan->runs).median - 1);
    put_real(row, "response_seconds", response);
    put_real(row, "response_change",
             response / summarize(reference->response, plan->runs).median - 1);
    put_real(row, "slowest_seconds", summarize(own->slowest, plan->runs).maximum);
    put_real(row, "cpu_seconds_per_gib", summarize(own->cpu_per_gib, plan->runs).median);
    put_count(row, "verdicts", own->verdicts);
    put_count(row, "alarms", own->alarms);
    put_count(row, "run_seconds", run_seconds(plan, load));
    put_reals(row, "throughput_by_run", own->throughput, plan->runs);
    put_reals(row, "response_seconds_by_run", own->response, plan->runs);
    return row;
}

static void report_loads(json_t *report, const struct clients_plan *plan,
                         const struct clients_subject *subjects)
{
    json_t *table = report_table(report, &load_table);
    for (size_t load = 0; load < plan->clients.count; load++) {
        uint64_t clients = plan->clients.values[load];
        for (size_t i = 0; i < subject_count(plan); i++) {
            const json_t *row = put_load(table, plan, subjects, i, load);
            if (subjects[i].loads[load].alarms)
                report_conclusion(report,
                                  "The load of %ju clients raised the alarm on \"%s\". Its figures "
                                  "include the work that an alarm causes.",
                                  (uintmax_t)clients, subjects[i].name);
            if (i && load == plan->clients.count - 1)
                report_conclusion(
                    report,
                    "With %ju client%s, the cipher \"%s\" changes throughput by %s and response "
                    "time by %s.",
                    (uintmax_t)clients, clients == 1 ? "" : "s", subjects[i].name,
                    format_value(member_real(row, "throughput_change"), UNIT_CHANGE).text,
                    format_value(member_real(row, "response_change"), UNIT_CHANGE).text);
        }
    }
    report_chart(table, &(struct chart){.kind = CHART_LINES,
                                        .title = "Throughput by number of clients",
                                        .label = "clients",
                                        .value = "throughput",
                                        .series = "cipher"});
    report_chart(table, &(struct chart){.kind = CHART_LINES,
                                        .title = "Response time by number of clients",
                                        .label = "clients",
                                        .value = "response_seconds",
                                        .series = "cipher"});
}

static void describe(json_t *report, const struct clients_plan *plan,
                     const struct mounted_site *site)
{
    put_count(report_settings(report), "runs", plan->runs);
    report_method(report,
                  "dbench replays, for each client, the file operations that Samba makes under "
                  "NetBench, without Samba or a network. A run lasts %s, after a fifth as long "
                  "to warm up, on a newly mounted, empty filesystem. The subjects take turns, in "
                  "an order that rotates. Most operations end in the page cache, so flushes "
                  "decide the result.",
                  plan->seconds ? format_duration(plan->seconds * 1000).text
                                : "a second per client and at least ten");
    mounted_describe(site, report);
}

static int measure(struct bench *bench, const void *context)
{
    const struct clients_plan *plan = context;
    struct clients_subject *subjects = calloc(subject_count(plan), sizeof *subjects);
    if (!subjects)
        return problem_set(&bench->problem, -ENOMEM, "out of memory");
    for (size_t i = 0; i < subject_count(plan); i++)
        subjects[i].name = mounted_name(&plan->mounted, cipher_of(plan, i));
    const struct server_spec largest = subject_spec(plan, 1, plan->clients.count - 1);
    struct mounted_site site = {0};
    int error = task_require("dbench", "dbench", &bench->problem);
    if (!error)
        error = scratch_require_space(bench->scratch.data, server_space(&largest), &bench->problem);
    if (!error)
        error = mounted_site_open(&site, &plan->mounted, &bench->scratch, &bench->problem);
    if (!error)
        error = play(bench, plan, &site, subjects);
    if (!error) {
        describe(bench->report, plan, &site);
        report_loads(bench->report, plan, subjects);
    }
    mounted_site_close(&site);
    free(subjects);
    return error;
}

static int choose_time(const struct invocation *invocation, struct clients_plan *plan)
{
    if (!option_given(invocation, "time"))
        return EXIT_DONE;
    uint64_t ms = 0;
    int status = bench_bounded(invocation, "time", TIME_LEAST_MS, TIME_MOST_MS, &ms);
    plan->seconds = ms / 1000;
    return status || ms % 1000 == 0 ? status : fail_usage(invocation, "--time takes whole seconds");
}

static int run(struct invocation *invocation)
{
    static const struct number_range clients = {parse_number, 1, CLIENTS_MOST, NULL};
    static const struct benchmark benchmark = {"clients", "Many clients at once", measure};
    struct clients_plan plan = {.runs = DEFAULT_RUNS};
    AUTO_FREE char *usual_ciphers = text_format("none,%s", cipher_default()->name);
    int status = bench_numbers(invocation, "clients", DEFAULT_CLIENTS, &clients, &plan.clients);
    if (!status)
        status = bench_ciphers(invocation, "cipher", usual_ciphers, &plan.ciphers);
    if (!status)
        status = bench_bounded(invocation, "runs", 1, RUNS_MOST, &plan.runs);
    if (!status)
        status = choose_time(invocation, &plan);
    if (!status)
        status = mounted_plan_from(invocation, &plan.mounted);
    return status ? status : bench_run(invocation, &benchmark, &plan);
}

static const struct command bench_clients = {
    .name = "bench clients",
    .operands = "",
    .group = GROUP_OTHER,
    .summary = "Measure what each cipher costs under many office clients",
    .details = "Runs dbench's NetBench-style load on attached scratch volumes under the default "
               "policy and on the bare disk, and gives the change in throughput and response time. "
               "Needs root, and takes about twenty-five minutes.",
    .example = "redoubt bench clients --output clients.html\n"
               "redoubt bench clients --clients 60 --cipher all --runs 1",
    .takes = TAKES_JSON,
    .options = {options, mounted_options, bench_options, publish_options},
    .run = run,
};
COMMAND(bench_clients)
