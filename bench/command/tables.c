/* SPDX-License-Identifier: BSD-3-Clause */
#include "bench/command/tables.h"

#include "common/units.h"

#include <math.h>
#include <stdio.h>

#define GIB (1024.0 * 1024 * 1024)

/* clang-format off */
#define OVERHEAD_COLUMNS                                                                           \
    {"overhead_vs_none", "Vs none", UNIT_CHANGE, false},                                           \
    {"overhead_vs_unencrypted", "Vs unencrypted", UNIT_CHANGE, false}
#define JOB_COLUMNS(size_is_detail, connections_is_detail)                                         \
    {"request_bytes", "Request", UNIT_BYTES, size_is_detail},                                      \
    {"connections", "Connections", UNIT_COUNT, connections_is_detail},                             \
    {"depth", "In flight", UNIT_COUNT, true}
/* clang-format on */

/* A set of tables, one for each kind of job in the rounds. */
struct table_layout {
    const char *prefix;  /* of their names */
    const char *heading; /* of their titles */
    const struct column *columns;
    enum chart_kind chart;
    const char *label, *series;
    bool size_varies;
    void (*put_references)(json_t *row, const struct rounds *rounds, size_t index, size_t job);
};

void put_cipher(json_t *row, const struct cipher *cipher)
{
    put_text(row, "cipher", cipher ? cipher->name : UNENCRYPTED);
    json_object_set_new(row, "muted", json_boolean(!cipher || cipher->weakness));
}

void put_outcome(json_t *row, const struct outcome *outcome, unsigned round_count)
{
    struct summary throughput = summarize(outcome->throughput, round_count);
    put_real(row, "throughput", throughput.median);
    put_real(row, "throughput_min", throughput.minimum);
    put_real(row, "throughput_max", throughput.maximum);
    put_reals(row, "throughput_by_run", outcome->throughput, round_count);
    put_real(row, "latency_median_seconds", histogram_percentile(&outcome->latencies, 50));
    put_real(row, "latency_p99_seconds", histogram_percentile(&outcome->latencies, 99));
    put_real(row, "cpu_seconds_per_gib", outcome->cpu_seconds / (outcome->bytes / GIB));
}

void put_overhead(json_t *row, const char *key, const struct outcome *outcome,
                  const struct outcome *reference, unsigned round_count)
{
    put_real(row, key,
             reference ? overhead_of(outcome->throughput, reference->throughput, round_count)
                       : NAN);
}

void chart_throughput(json_t *table, enum chart_kind kind, const char *label, const char *series)
{
    report_chart(table, &(struct chart){kind, "Throughput; higher is better", label, "throughput",
                                        series, "throughput_min", "throughput_max"});
}

/* The number of entrants, if it is not among them. */
static size_t index_of(const struct rounds *rounds, const struct cipher *cipher)
{
    size_t index = 0;
    while (index < rounds->entrant_count && rounds->entrants[index].cipher != cipher)
        index++;
    return index;
}

static void put_baselines(json_t *row, const struct rounds *rounds, size_t index, size_t job)
{
    const struct outcome *outcome = rounds_outcome(rounds, index, job);
    size_t none = index_of(rounds, cipher_by_name("none"));
    put_overhead(row, "overhead_vs_none", outcome,
                 none < rounds->entrant_count ? rounds_outcome(rounds, none, job) : NULL,
                 rounds->round_count);
    put_overhead(row, "overhead_vs_unencrypted", outcome,
                 rounds_outcome(rounds, index_of(rounds, NULL), job), rounds->round_count);
}

static void put_compression(json_t *row, const struct rounds *rounds, size_t index, size_t job)
{
    const struct entrant *entrant = &rounds->entrants[index];
    char label[64];
    snprintf(label, sizeof label, "%s, %s data", entrant_name(entrant),
             payload_name(entrant->payload));
    put_text(row, "label", label);
    json_object_del(row, "muted"); /* here colour tells lz4 from none */
    put_text(row, "data", payload_name(entrant->payload));
    put_text(row, "compression", entrant->lz4 ? "lz4" : "none");
    put_real(row, "stored_ratio", entrant->stored_ratio);
    put_overhead(row, "overhead_vs_uncompressed", rounds_outcome(rounds, index, job),
                 rounds_outcome(rounds, index - entrant->lz4, job), rounds->round_count);
}

static json_t *begin_table(json_t *report, const struct table_layout *layout,
                           const struct traffic *job)
{
    char name[64], title[160], size[64] = "";
    if (!layout->size_varies)
        snprintf(size, sizeof size, " of %s", format_size(job->request_bytes).text);
    snprintf(name, sizeof name, "%s%s", layout->prefix, job_name(job));
    snprintf(title, sizeof title, "%s: %s %s%s, %u in flight per connection", layout->heading,
             job->random ? "random" : "sequential", job->writes ? "writes" : "reads", size,
             job->depth);
    json_t *table = report_table(report, &(struct table_spec){name, title, NULL, layout->columns});
    chart_throughput(table, layout->chart, layout->label, layout->series);
    /* Throughput spans too wide a range there to show the cost at its low end. */
    if (layout->size_varies)
        report_chart(
            table,
            &(struct chart){.kind = CHART_LINES,
                            .title = "Extra time against the unencrypted export; lower is better",
                            .label = layout->label,
                            .value = "overhead_vs_unencrypted",
                            .series = layout->series});
    return table;
}

static void add_tables(json_t *report, const struct rounds *rounds,
                       const struct table_layout *layout)
{
    json_t *table = NULL;
    for (size_t j = 0; j < rounds->job_count; j++) {
        const struct traffic *job = &rounds->jobs[j];
        if (j == 0 || job->writes != job[-1].writes || job->random != job[-1].random)
            table = begin_table(report, layout, job);
        for (size_t i = 0; i < rounds->entrant_count; i++) {
            json_t *row = report_row(table);
            put_cipher(row, rounds->entrants[i].cipher);
            put_count(row, "request_bytes", job->request_bytes);
            put_count(row, "connections", job->connections);
            put_count(row, "depth", job->depth);
            put_outcome(row, rounds_outcome(rounds, i, j), rounds->round_count);
            layout->put_references(row, rounds, i, j);
        }
    }
}

void add_job_tables(json_t *report, const struct rounds *rounds)
{
    static const struct column columns[] = {
        {"cipher", "Cipher", UNIT_TEXT, false},
        JOB_COLUMNS(true, true),
        OUTCOME_COLUMNS,
        OVERHEAD_COLUMNS,
        {0},
    };
    add_tables(report, rounds,
               &(struct table_layout){"", "Through NBD", columns, CHART_BARS, "cipher", NULL, false,
                                      put_baselines});
}

void add_request_size_tables(json_t *report, const struct rounds *rounds)
{
    static const struct column columns[] = {
        JOB_COLUMNS(false, true),
        {"cipher", "Cipher", UNIT_TEXT, false},
        OUTCOME_COLUMNS,
        OVERHEAD_COLUMNS,
        {0},
    };
    add_tables(report, rounds,
               &(struct table_layout){"request-size-", "By request size", columns, CHART_LINES,
                                      "request_bytes", "cipher", true, put_baselines});
}

void add_connections_tables(json_t *report, const struct rounds *rounds)
{
    static const struct column columns[] = {
        JOB_COLUMNS(true, false),
        {"cipher", "Cipher", UNIT_TEXT, false},
        OUTCOME_COLUMNS,
        OVERHEAD_COLUMNS,
        {0},
    };
    add_tables(report, rounds,
               &(struct table_layout){"connections-", "By connections", columns, CHART_LINES,
                                      "connections", "cipher", false, put_baselines});
}

void add_lz4_tables(json_t *report, const struct rounds *rounds)
{
    static const struct column columns[] = {
        {"cipher", "Cipher", UNIT_TEXT, false},
        {"data", "Data", UNIT_TEXT, false},
        {"compression", "Compression", UNIT_TEXT, false},
        {"label", "Volume", UNIT_TEXT, true},
        JOB_COLUMNS(true, true),
        OUTCOME_COLUMNS,
        {"overhead_vs_uncompressed", "Vs uncompressed", UNIT_CHANGE, false},
        {"stored_ratio", "Stored", UNIT_RATIO, false},
        {0},
    };
    add_tables(report, rounds,
               &(struct table_layout){"lz4-", "With lz4", columns, CHART_BARS, "label",
                                      "compression", false, put_compression});
}

static void rank(const struct rounds *rounds, struct standings *standings)
{
    size_t none = index_of(rounds, cipher_by_name("none"));
    standings->count = rounds->entrant_count;
    standings->round_count = rounds->round_count;
    standings->usual = &standings->list[index_of(rounds, cipher_default())];
    standings->none = none < standings->count ? &standings->list[none] : NULL;
    standings->unencrypted = &standings->list[index_of(rounds, NULL)];
    standings->fips_mode = crypto_fips_mode();
    for (size_t i = 0; i < standings->count; i++) {
        standings->list[i].cipher = rounds->entrants[i].cipher;
        for (unsigned round = 0; round < rounds->round_count; round++) {
            double speeds[ROUNDS_JOBS_MAX];
            for (size_t job = 0; job < rounds->job_count; job++)
                speeds[job] = rounds_outcome(rounds, i, job)->throughput[round];
            standings->list[i].speeds[round] = geometric_mean(speeds, rounds->job_count);
        }
    }
}

static const char *remark_on(const struct cipher *cipher)
{
    if (!cipher)
        return "no protection";
    if (cipher == cipher_default())
        return "the default";
    if (cipher->weakness)
        return cipher->strength_bits ? "weak" : "not encrypted";
    return cipher->strength_bits < 256 ? "128-bit key" : "";
}

void add_overall_table(json_t *report, const struct rounds *rounds)
{
    static const struct column columns[] = {
        {"cipher", "Cipher", UNIT_TEXT, false},
        {"throughput", "Throughput", UNIT_BYTES_PER_SECOND, false},
        {"throughput_min", "Slowest run", UNIT_BYTES_PER_SECOND, false},
        {"throughput_max", "Fastest run", UNIT_BYTES_PER_SECOND, false},
        OVERHEAD_COLUMNS,
        {"remark", "Remark", UNIT_TEXT, false},
        {0},
    };
    static const struct table_spec spec = {
        "overall", "Overall: the geometric mean of the four jobs through NBD",
        "\"Vs\" is the extra time for the same work: +25% takes a quarter longer. The cipher none "
        "authenticates without encrypting; unencrypted is nbdkit's file plugin.",
        columns};
    struct standings standings;
    unsigned round_count = rounds->round_count;
    rank(rounds, &standings);
    json_t *table = report_table(report, &spec);
    report_mark_summary(table);
    chart_throughput(table, CHART_BARS, "cipher", NULL);
    for (size_t i = 0; i < standings.count; i++) {
        const double *speeds = standings.list[i].speeds;
        struct summary speed = summarize(speeds, round_count);
        json_t *row = report_row(table);
        put_cipher(row, rounds->entrants[i].cipher);
        put_real(row, "throughput", speed.median);
        put_real(row, "throughput_min", speed.minimum);
        put_real(row, "throughput_max", speed.maximum);
        put_reals(row, "throughput_by_run", speeds, round_count);
        put_real(row, "overhead_vs_none",
                 standings.none ? overhead_of(speeds, standings.none->speeds, round_count) : NAN);
        put_real(row, "overhead_vs_unencrypted",
                 overhead_of(speeds, standings.unencrypted->speeds, round_count));
        put_text(row, "remark", remark_on(standings.list[i].cipher));
    }
    advise(report, &standings);
}
