/* SPDX-License-Identifier: BSD-3-Clause */
/* redoubt bench keys. It times the very commands that an admin would run. */
#include "admin/cli/output.h"
#include "bench/command/bench.h"
#include "bench/command/scratch_server.h"
#include "bench/command/traffic.h"
#include "common/own_program.h"
#include "common/units.h"
#include "crypto/kdf.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

#define ROUNDS_DEFAULT 5
#define VOLUME_BYTES ((uint64_t)16 << 20)

enum step {
    UNLOAD,
    LOAD,
    UNLOAD_AFTER_WRITES,
    LOAD_CHEAPEST_SLOT,
    STEPS,
};

static const struct {
    const char *name, *label, *verb;
    bool cheapest_slot;
} steps[STEPS] = {
    [UNLOAD] = {"unload", "Unload", "unload", false},
    [LOAD] = {"load", "Load", "load", false},
    [UNLOAD_AFTER_WRITES] = {"unload-after-writes", "Unload after writes", "unload", true},
    [LOAD_CHEAPEST_SLOT] = {"load-cheapest-slot", "Load, cheapest slot", "load", true},
};

struct keys_plan {
    uint64_t round_count;
    struct words slot_options;
};

struct trial {
    struct bench *bench;
    struct bench_server chosen, cheapest;
    double seconds[STEPS][ROUNDS_MAX];
};

/* `reply` gets what the command printed. */
static int run_key_command(struct bench *bench, const struct bench_server *server, const char *verb,
                           json_t **reply)
{
    char *output = NULL;
    int status = child_run(WORDS(own_program(), "key", verb, server->image, "--key-file",
                                 bench->scratch.key, "--json"),
                           &(struct child_job){.output = &output}, &bench->problem);
    *reply = status == 0 ? json_loads(output, 0, NULL) : NULL;
    free(output);
    return status > 0 ? -EIO : status;
}

/* One pass of writes that nothing flushes, or one read of what they wrote. */
static int use_volume(const struct bench_server *server, bool writes, struct problem *problem)
{
    const struct traffic traffic = {.writes = writes,
                                    .skips_flush = true,
                                    .request_bytes = 1 << 20,
                                    .connections = 1,
                                    .depth = 1};
    struct traffic_source source;
    struct traffic_result ignored;
    int error = traffic_connect(&source, server->uri, 1, PAYLOAD_RANDOM, problem);
    if (!error)
        error = traffic_run(&source, &traffic, writes ? INFINITY : 0, &ignored, NULL, problem);
    traffic_close(&source);
    return error ? server_blame(server, error, problem) : 0;
}

static int time_step(struct trial *trial, enum step step, unsigned round)
{
    struct problem *problem = &trial->bench->problem;
    const struct bench_server *server =
        steps[step].cheapest_slot ? &trial->cheapest : &trial->chosen;
    int error = step == UNLOAD_AFTER_WRITES ? use_volume(server, true, problem) : 0;
    if (error)
        return error;
    json_t *reply;
    double start = monotonic_seconds();
    error = run_key_command(trial->bench, server, steps[step].verb, &reply);
    trial->seconds[step][round] = monotonic_seconds() - start;
    if (!error && !member_flag(reply, "changed"))
        error = problem_set(problem, -EIO, "`redoubt key %s` did nothing", steps[step].verb);
    json_decref(reply);
    return !error && step == LOAD_CHEAPEST_SLOT ? use_volume(server, false, problem) : error;
}

static int describe_slot(struct trial *trial, unsigned rounds)
{
    json_t *slots, *report = trial->bench->report, *settings = report_settings(report);
    int error = run_key_command(trial->bench, &trial->chosen, "list", &slots);
    put_count(settings, "runs", rounds);
    put_count(settings, "volume_bytes", VOLUME_BYTES);
    put_count(settings, "kdf_memory_bytes",
              member_number(json_array_get(slots, 0), "memory_bytes"));
    put_count(settings, "kdf_passes", member_number(json_array_get(slots, 0), "passes"));
    json_decref(slots);
    report_method(report,
                  "Each time is that of a whole `redoubt key load` or `redoubt key unload`, from "
                  "start to exit, on a served scratch volume. The four steps follow each other in "
                  "every run. The key is the same size whatever the cipher.");
    report_method(
        report,
        "Loading opens a key slot with Argon2id, and the server then opens the volume again. A "
        "second volume has the cheapest slot there is, which leaves only the rest. It is also "
        "unloaded with %s of unflushed writes, which unloading must first make durable.",
        format_size(VOLUME_BYTES).text);
    return error;
}

static void add_table(const struct trial *trial, unsigned rounds)
{
    static const struct column columns[] = {
        {"step", "Name", UNIT_TEXT, true},
        {"label", "Step", UNIT_TEXT, false},
        {"median_seconds", "Median", UNIT_SECONDS, false},
        {"min_seconds", "Minimum", UNIT_SECONDS, false},
        {"max_seconds", "Maximum", UNIT_SECONDS, false},
        {0},
    };
    static const enum step order[] = {LOAD, LOAD_CHEAPEST_SLOT, UNLOAD, UNLOAD_AFTER_WRITES};
    json_t *report = trial->bench->report;
    json_t *table =
        report_table(report, &(struct table_spec){"keys", "On a running server", NULL, columns});
    report_chart(table, &(struct chart){CHART_BARS, "Time; lower is better", "label",
                                        "median_seconds", NULL, "min_seconds", "max_seconds"});
    struct cell medians[STEPS];
    for (const enum step *step = order; step < order + STEPS; step++) {
        struct summary time = summarize(trial->seconds[*step], rounds);
        json_t *row = report_row(table);
        put_text(row, "step", steps[*step].name);
        put_text(row, "label", steps[*step].label);
        put_real(row, "median_seconds", time.median);
        put_real(row, "min_seconds", time.minimum);
        put_real(row, "max_seconds", time.maximum);
        put_reals(row, "seconds_by_run", trial->seconds[*step], rounds);
        medians[*step] = format_value(time.median, UNIT_SECONDS);
    }
    report_conclusion(report, "Loading a key takes %s, and unloading it %s.", medians[LOAD].text,
                      medians[UNLOAD].text);
    report_conclusion(report,
                      "With the cheapest key slot, loading takes %s. A slot's own time is spent on "
                      "purpose: every guess at a passphrase costs as much.",
                      medians[LOAD_CHEAPEST_SLOT].text);
}

static int start_servers(struct trial *trial, const struct keys_plan *plan)
{
    struct bench *bench = trial->bench;
    struct server_spec spec = {.cipher = cipher_default(), .size = VOLUME_BYTES};
    int error =
        scratch_require_space(bench->scratch.data, 2 * server_space(&spec), &bench->problem);
    if (!error)
        error = bench_step(bench, 0, 0, "Making key slots");
    if (!error)
        error = server_start(&trial->cheapest, &bench->scratch, &spec, &bench->problem);
    spec.key_slot_options = plan->slot_options.list ? plan->slot_options.list : WORDS(NULL);
    return error ? error : server_start(&trial->chosen, &bench->scratch, &spec, &bench->problem);
}

static int measure(struct bench *bench, const void *context)
{
    const struct keys_plan *plan = context;
    struct trial trial = {.bench = bench};
    int error = start_servers(&trial, plan);
    if (!error)
        error = describe_slot(&trial, plan->round_count);
    for (unsigned i = 0; !error && i < plan->round_count * STEPS; i++) {
        error = bench_step(bench, i + 1, plan->round_count * STEPS, "%s", steps[i % STEPS].label);
        if (!error)
            error = time_step(&trial, i % STEPS, i / STEPS);
    }
    server_stop(&trial.chosen);
    server_stop(&trial.cheapest);
    if (!error)
        add_table(&trial, plan->round_count);
    return error;
}

static int run_keys(struct invocation *invocation)
{
    static const struct benchmark benchmark = {"keys", "Time to load and unload a key", measure};
    struct keys_plan plan = {.round_count = ROUNDS_DEFAULT};
    uint64_t memory = KDF_MEMORY_MIN, time_ms = 1;
    if (bench_bounded(invocation, "runs", 1, ROUNDS_MAX, &plan.round_count) ||
        bench_bounded(invocation, "kdf-memory", KDF_MEMORY_MIN, KDF_MEMORY_MAX, &memory) ||
        bench_bounded(invocation, "kdf-time", 1, KDF_TIME_MAX_MS, &time_ms))
        return EXIT_USAGE;
    for (const char *const *name = WORDS("kdf-memory", "kdf-time"); *name; name++) {
        if (option_given(invocation, *name))
            words_add(&plan.slot_options, "--%s=%s", *name, option_text(invocation, *name));
    }
    int status = bench_run(invocation, &benchmark, &plan);
    words_free(&plan.slot_options);
    return status;
}

static const struct command_option keys_options[] = {
    {"runs", OPTION_NUMBER, "N", "how often to repeat each step (default: 5)"},
    {"kdf-memory", OPTION_SIZE, "SIZE", "the key slot's memory, as for `redoubt create`"},
    {"kdf-time", OPTION_DURATION, "TIME", "the key slot's time, likewise"},
    {0},
};

static const struct command keys_command = {
    .name = "bench keys",
    .operands = "",
    .group = GROUP_OTHER,
    .summary = "Measure the time to load and unload a key",
    .details = "Times `redoubt key load` and `redoubt key unload` on served scratch volumes. It "
               "needs no privilege, and takes about 10 seconds.",
    .example = "redoubt bench keys\nredoubt bench keys --kdf-memory 1G --kdf-time 3s",
    .takes = TAKES_JSON,
    .options = {keys_options, bench_options, publish_options},
    .run = run_keys,
};
COMMAND(keys_command)
