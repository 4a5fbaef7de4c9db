/* SPDX-License-Identifier: BSD-3-Clause */
/* redoubt bench ciphers: its options, and the rounds that they ask for. */
#include "bench/command/cipher_speed.h"
#include "bench/command/tables.h"
#include "common/units.h"

#include <stdlib.h>

#define KIB 1024U
#define MIB (1024U * KIB)
#define SECTOR 512

#define ROUNDS_DEFAULT 5
#define TIME_DEFAULT_MS 100
#define TIME_MAX_MS 60000
#define ALONE_SHARE 0.2 /* of --time: memory needs less to settle than a server does */
#define SIZE_DEFAULT (64 * MIB)
#define SWEEP_SIZE_DEFAULT (256 * MIB) /* fewer volumes, and more bytes in flight */
#define SIZE_MAX_BYTES ((uint64_t)1 << 40)
#define SWEEP_DEPTH 8
#define CONNECTIONS_DEPTH 4

struct ciphers_plan {
    struct cipher_list compared, swept;
    struct number_list request_sizes, connections;
    bool lz4;
    uint64_t round_count, time_ms, size, sweep_size;
};

struct experiment {
    const char *title;
    void (*prepare)(const struct ciphers_plan *plan,
                    struct rounds *rounds); /* may give it no job */
    void (*add_tables)(json_t *report, const struct rounds *rounds);
};

static const struct traffic usual_jobs[] = {
    {.request_bytes = MIB, .connections = 1, .depth = 8},
    {.random = true, .request_bytes = 4 * KIB, .connections = 1, .depth = 16},
    {.writes = true, .request_bytes = MIB, .connections = 1, .depth = 8},
    {.writes = true, .random = true, .request_bytes = 4 * KIB, .connections = 1, .depth = 16},
};
#define USUAL_JOBS (sizeof usual_jobs / sizeof *usual_jobs)

static void enter(struct rounds *rounds, struct entrant entrant)
{
    rounds->entrants[rounds->entrant_count++] = entrant;
}

static struct traffic *add_job(struct rounds *rounds, struct traffic job)
{
    rounds->jobs[rounds->job_count] = job;
    return &rounds->jobs[rounds->job_count++];
}

/* FIPS mode can rule it out. */
static struct cipher_list with_none_first(const struct cipher_list *ciphers)
{
    struct cipher_list all = {0};
    if (cipher_available(cipher_by_name("none")))
        cipher_list_add(&all, cipher_by_name("none"));
    for (size_t i = 0; i < ciphers->count; i++)
        cipher_list_add(&all, ciphers->values[i]);
    return all;
}

static void enter_with_baselines(struct rounds *rounds, const struct cipher_list *ciphers)
{
    const struct cipher_list all = with_none_first(ciphers);
    enter(rounds, (struct entrant){0});
    for (size_t i = 0; i < all.count; i++)
        enter(rounds, (struct entrant){.cipher = all.values[i]});
}

static void prepare_request_sizes(const struct ciphers_plan *plan, struct rounds *rounds)
{
    enter_with_baselines(rounds, &plan->swept);
    for (int writes = 0; writes <= 1; writes++) {
        for (size_t i = 0; i < plan->request_sizes.count; i++)
            add_job(rounds, (struct traffic){.writes = writes,
                                             .random = true,
                                             .request_bytes = plan->request_sizes.values[i],
                                             .connections = 1,
                                             .depth = SWEEP_DEPTH});
    }
}

static void prepare_connections(const struct ciphers_plan *plan, struct rounds *rounds)
{
    enter_with_baselines(rounds, &plan->swept);
    for (size_t kind = 0; kind < USUAL_JOBS; kind++) {
        for (size_t i = 0; i < plan->connections.count; i++) {
            struct traffic *job = add_job(rounds, usual_jobs[kind]);
            job->connections = plan->connections.values[i];
            job->depth = CONNECTIONS_DEPTH;
        }
    }
}

static void prepare_lz4(const struct ciphers_plan *plan, struct rounds *rounds)
{
    for (size_t i = 0; i < plan->swept.count; i++) {
        for (enum payload payload = 0; payload < PAYLOAD_KINDS; payload++) {
            for (int lz4 = 0; lz4 <= 1; lz4++)
                enter(rounds, (struct entrant){
                                  .cipher = plan->swept.values[i], .lz4 = lz4, .payload = payload});
        }
    }
    for (size_t kind = 0; plan->lz4 && kind < USUAL_JOBS; kind++) {
        if (!usual_jobs[kind].random)
            add_job(rounds, usual_jobs[kind]);
    }
}

static void prepare_comparison(const struct ciphers_plan *plan, struct rounds *rounds)
{
    rounds->size = plan->size;
    enter_with_baselines(rounds, &plan->compared);
    for (size_t kind = 0; kind < USUAL_JOBS; kind++)
        add_job(rounds, usual_jobs[kind]);
}

static void add_comparison_tables(json_t *report, const struct rounds *rounds)
{
    add_job_tables(report, rounds);
    add_overall_table(report, rounds);
}

static const struct experiment experiments[] = {
    {"Ciphers", prepare_comparison, add_comparison_tables},
    {"Request sizes", prepare_request_sizes, add_request_size_tables},
    {"Connections", prepare_connections, add_connections_tables},
    {"Compression", prepare_lz4, add_lz4_tables},
};
#define EXPERIMENTS (sizeof experiments / sizeof *experiments)

/* Returns the most space that one of them needs. */
static uint64_t prepare(const struct ciphers_plan *plan, struct rounds all_rounds[EXPERIMENTS])
{
    uint64_t most = 0;
    for (size_t i = 0; i < EXPERIMENTS; i++) {
        all_rounds[i] = (struct rounds){.title = experiments[i].title,
                                        .size = plan->sweep_size,
                                        .round_count = plan->round_count,
                                        .seconds = (double)plan->time_ms / 1000};
        experiments[i].prepare(plan, &all_rounds[i]);
        if (all_rounds[i].job_count && rounds_space(&all_rounds[i]) > most)
            most = rounds_space(&all_rounds[i]);
    }
    return most;
}

static void describe(json_t *report, const struct ciphers_plan *plan)
{
    json_t *settings = report_settings(report);
    put_count(settings, "runs", plan->round_count);
    put_real(settings, "run_seconds", (double)plan->time_ms / 1000);
    put_count(settings, "volume_bytes", plan->size);
    if (plan->request_sizes.count || plan->connections.count || plan->lz4)
        put_count(settings, "sweep_volume_bytes", plan->sweep_size);
    report_method(
        report,
        "Each cipher has a scratch volume under a `redoubt serve` of its own, filled with random "
        "data and reached over a Unix socket. The unencrypted export is nbdkit's file plugin on a "
        "plain file in the same directory, so a difference from it is that of the whole server, "
        "snapshots and tuning included. Client and servers share this machine's processors.");
    report_method(
        report,
        "The servers take turns: each does one run of a job, in a new random order, before any "
        "does the next. A run sends requests for %s. Writes stop early once they have covered the "
        "volume, and are timed through a final flush. Reads come from the host's page cache where "
        "memory allows, so they show the cipher's cost with no disk to hide it.",
        format_value((double)plan->time_ms / 1000, UNIT_SECONDS).text);
    report_method(
        report, "Throughput is the median of the runs; whiskers run from the slowest to the "
                "fastest. Latency is the median and 99th percentile of all requests, from sending "
                "to answer, so it includes waiting behind the others in flight. CPU is the "
                "server's user and system time, without the client and the kernel's write-back "
                "threads. Overhead is the reference's throughput divided by the row's, minus one.");
    if (plan->lz4)
        report_method(
            report,
            "The text for lz4 is generated: lines of recurring words and random numbers. Stored is "
            "the space that blocks take, divided by their size. Real files will differ.");
}

static int measure(struct bench *bench, const void *context)
{
    const struct ciphers_plan *plan = context;
    const struct cipher_list ciphers = with_none_first(&plan->compared);
    struct rounds all_rounds[EXPERIMENTS];
    int error =
        scratch_require_space(bench->scratch.data, prepare(plan, all_rounds), &bench->problem);
    describe(bench->report, plan);
    if (!error)
        error = measure_cipher_speed(bench, &ciphers, plan->round_count,
                                     all_rounds->seconds * ALONE_SHARE);
    for (size_t i = 0; !error && i < EXPERIMENTS; i++) {
        if (!all_rounds[i].job_count)
            continue;
        error = rounds_run(bench, &all_rounds[i]);
        if (!error)
            experiments[i].add_tables(bench->report, &all_rounds[i]);
        free(all_rounds[i].outcomes);
    }
    return error;
}

static int read_sweeps(const struct invocation *invocation, struct ciphers_plan *plan)
{
    static const struct number_range sizes = {parse_small_size, SECTOR, REQUEST_BYTES_MAX,
                                              "512,4K,16K,64K,256K,1M,4M"};
    static const struct number_range connections = {parse_number, 1, CONNECTIONS_MAX, "1,2,4,8,16"};
    plan->lz4 = option_given(invocation, "lz4");
    if (bench_numbers(invocation, "request-size", NULL, &sizes, &plan->request_sizes) ||
        bench_numbers(invocation, "connections", NULL, &connections, &plan->connections))
        return EXIT_USAGE;
    for (size_t i = 0; i < plan->request_sizes.count; i++) {
        if (plan->request_sizes.values[i] % SECTOR)
            return fail_usage(invocation, "--request-size takes multiples of %d bytes", SECTOR);
    }
    return EXIT_DONE;
}

static int run_ciphers(struct invocation *invocation)
{
    static const struct benchmark benchmark = {"ciphers", "What each cipher costs", measure};
    struct ciphers_plan plan = {
        .round_count = ROUNDS_DEFAULT, .time_ms = TIME_DEFAULT_MS, .size = SIZE_DEFAULT};
    if (bench_ciphers(invocation, "cipher", "all", &plan.compared) ||
        bench_ciphers(invocation, "cipher", cipher_default()->name, &plan.swept) ||
        bench_bounded(invocation, "runs", 1, ROUNDS_MAX, &plan.round_count) ||
        bench_bounded(invocation, "time", 1, TIME_MAX_MS, &plan.time_ms) ||
        bench_bounded(invocation, "size", REQUEST_BYTES_MAX, SIZE_MAX_BYTES, &plan.size) ||
        read_sweeps(invocation, &plan))
        return EXIT_USAGE;
    plan.size -= plan.size % MIB;
    plan.sweep_size = option_given(invocation, "size") ? plan.size : SWEEP_SIZE_DEFAULT;
    cipher_list_add(&plan.compared, cipher_default());
    return bench_run(invocation, &benchmark, &plan);
}

static const struct command_option ciphers_options[] = {
    {"cipher", OPTION_TEXT, "NAME,...",
     "the ciphers to measure, beside none and the default (default: all, and in sweeps only the "
     "default)"},
    {"request-size", OPTION_TEXT, "SIZE,...|all", "also sweep the size of requests, 512 to 4M"},
    {"connections", OPTION_TEXT, "N,...|all", "also sweep the number of connections, 1 to 16"},
    {"lz4", OPTION_FLAG, NULL, "also measure compression, on text and on random data"},
    {"runs", OPTION_NUMBER, "N", "how often each cipher does each job (default: 5)"},
    {"time", OPTION_DURATION, "TIME", "the length of a run (default: 0.1s)"},
    {"size", OPTION_SIZE, "SIZE", "of each scratch volume (default: 64M, and 256M in sweeps)"},
    {0},
};

static const struct command ciphers_command = {
    .name = "bench ciphers",
    .operands = "",
    .group = GROUP_OTHER,
    .summary = "Measure what each cipher costs, and recommend one",
    .details = "Times each cipher alone, and then through NBD beside the cipher none and an "
               "unencrypted export. It uses scratch volumes only, needs no privilege, and takes "
               "about a minute and up to 4 GiB of disk. Run it while the machine is idle.",
    .example = "redoubt bench ciphers --directory /srv/volumes --output ciphers.html\nredoubt "
               "bench ciphers --cipher aes-256-gcm --request-size all --lz4",
    .takes = TAKES_JSON,
    .options = {ciphers_options, bench_options, publish_options},
    .run = run_ciphers,
};
COMMAND(ciphers_command)
