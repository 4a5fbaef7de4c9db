/* SPDX-License-Identifier: BSD-3-Clause */
/* The tables, charts and method of `redoubt bench files`. A cell is an operation on a set. */
#include "bench/command/file_runs.h"
#include "bench/command/statistics.h"
#include "common/units.h"

#include <stdio.h>

#define CELLS_MAX (FILES_OPERATIONS * FILE_SHAPES)

static const char *const operation_names[FILES_OPERATIONS] = {"write", "read"};

static const struct column cell_columns[] = {
    {"cell", "Cell", UNIT_TEXT, false},
    {"operation", "Operation", UNIT_TEXT, true},
    {"set", "Set", UNIT_TEXT, true},
    {"files", "Files", UNIT_COUNT, true},
    {"file_bytes", "File size", UNIT_BYTES, true},
    {"subject", "Subject", UNIT_TEXT, false},
    {"median_seconds", "Median", UNIT_SECONDS, false},
    {"min_seconds", "Min", UNIT_SECONDS, false},
    {"max_seconds", "Max", UNIT_SECONDS, false},
    {"first_seconds", "First", UNIT_SECONDS, true},
    {"mean_seconds", "Mean", UNIT_SECONDS, true},
    {"deviation_seconds", "Std dev", UNIT_SECONDS, true},
    {"cpu_seconds", "Processor", UNIT_SECONDS, false},
    {"share_cpu_seconds", "Processor for sharing", UNIT_SECONDS, true},
    {"verdicts", "Verdicts", UNIT_COUNT, true},
    {"throughput", "Throughput", UNIT_BYTES_PER_SECOND, false},
    {"median_pr", "PR", UNIT_RATIO, false},
    {"pr", "PR of means", UNIT_RATIO, true},
    {"first_pr", "PR of first runs", UNIT_RATIO, true},
    {0},
};

static const struct table_spec cell_table = {
    "cells", "Time to copy each set",
    "A cell is one set of files, written or read. Processor is the median time that all of this "
    "machine's were busy. PR is the median time divided by the reference's: below 1 is faster.",
    cell_columns};

static const struct column ratio_columns[] = {
    {"cell", "Cell", UNIT_TEXT, false},
    {"subject", "Subject", UNIT_TEXT, false},
    {"median_pr", "PR", UNIT_RATIO, false},
    {"min_pr", "Least", UNIT_RATIO, false},
    {"max_pr", "Most", UNIT_RATIO, false},
    {"cpu_pr", "Processor", UNIT_RATIO, false},
    {0},
};

static const struct table_spec ratio_table = {
    "ratios", "Each cell against the reference",
    "Medians divided by the reference's. The least and the most are those of single runs.",
    ratio_columns};

static const struct column summary_columns[] = {
    {"subject", "Subject", UNIT_TEXT, false},
    {"median_pr", "PR", UNIT_RATIO, false},
    {"cpu_pr", "Processor", UNIT_RATIO, false},
    {"worst_median_pr", "Worst PR", UNIT_RATIO, false},
    {"worst_median_cell", "Worst cell", UNIT_TEXT, false},
    {"pr", "PR of means", UNIT_RATIO, true},
    {"first_pr", "PR of first runs", UNIT_RATIO, true},
    {"worst_pr", "Worst PR of means", UNIT_RATIO, true},
    {"worst_cell", "Worst cell by means", UNIT_TEXT, true},
    {0},
};

static const struct table_spec summary_table = {
    "summary", "All cells together", "The first two ratios are geometric means over the cells.",
    summary_columns};

struct cell_comparison {
    char name[80]; /* two short words and two numbers */
    const struct file_shape *shape;
    enum files_operation operation;
    const struct files_times *times;
    struct summary seconds, pr_by_run;
    double cpu_seconds;
    double pr, median_pr, first_pr, cpu_pr;
};

/* Every turn through Samba is on a new disk. In a directory, only the first is unlike the others.
 */
static struct summary summarize_runs(const struct files_plan *plan, const double *by_run)
{
    const size_t apart = plan->directories ? 1 : 0;
    return summarize(by_run + apart, plan->runs - apart);
}

static struct cell_comparison compare(const struct files_plan *plan,
                                      const struct files_results *results, size_t subject,
                                      size_t cell)
{
    size_t shape = cell % plan->shape_count;
    const struct files_times *reference = &results->times[0][shape];
    struct cell_comparison it = {.shape = &plan->shapes[shape],
                                 .operation = cell / plan->shape_count,
                                 .times = &results->times[subject][shape]};
    (void)snprintf(it.name, sizeof it.name, "%s %ju x %s", operation_names[it.operation],
                   (uintmax_t)it.shape->files, format_size(it.shape->file_bytes).text);
    it.seconds = summarize_runs(plan, it.times->seconds[it.operation]);
    it.cpu_seconds = summarize_runs(plan, it.times->cpu_seconds[it.operation]).median;

    double pr_by_run[FILES_RUNS_MAX] = {0};
    for (size_t run = 0; run < plan->runs; run++)
        pr_by_run[run] =
            it.times->seconds[it.operation][run] / reference->seconds[it.operation][run];
    struct summary reference_seconds = summarize_runs(plan, reference->seconds[it.operation]);
    it.pr_by_run = summarize_runs(plan, pr_by_run);
    it.pr = it.seconds.mean / reference_seconds.mean;
    it.median_pr = it.seconds.median / reference_seconds.median;
    it.first_pr = pr_by_run[0];
    it.cpu_pr = it.cpu_seconds / summarize_runs(plan, reference->cpu_seconds[it.operation]).median;
    return it;
}

static void put_cell(json_t *row, const struct files_plan *plan, const struct cell_comparison *it,
                     size_t subject)
{
    const struct files_times *times = it->times;
    put_text(row, "cell", it->name);
    put_text(row, "operation", operation_names[it->operation]);
    put_text(row, "set", it->shape->name);
    put_count(row, "files", it->shape->files);
    put_count(row, "file_bytes", it->shape->file_bytes);
    put_text(row, "subject", files_subject_name(plan, subject));
    put_real(row, "first_seconds", times->seconds[it->operation][0]);
    put_real(row, "mean_seconds", it->seconds.mean);
    put_real(row, "min_seconds", it->seconds.minimum);
    put_real(row, "max_seconds", it->seconds.maximum);
    put_real(row, "deviation_seconds", it->seconds.deviation);
    put_real(row, "median_seconds", it->seconds.median);
    put_real(row, "cpu_seconds", it->cpu_seconds);
    put_real(row, "throughput",
             (double)(it->shape->files * it->shape->file_bytes) / it->seconds.mean);
    put_real(row, "pr", it->pr);
    put_real(row, "median_pr", it->median_pr);
    put_real(row, "first_pr", it->first_pr);
    put_reals(row, "seconds_by_run", times->seconds[it->operation], plan->runs);
    put_reals(row, "cpu_seconds_by_run", times->cpu_seconds[it->operation], plan->runs);
    if (subject && !plan->directories && it->operation == FILES_WRITE) {
        put_real(row, "share_cpu_seconds", summarize_runs(plan, times->share_cpu_seconds).median);
        put_count(row, "verdicts", times->verdicts);
    }
}

static void report_cells(json_t *report, const struct files_plan *plan,
                         const struct files_results *results)
{
    json_t *table = report_table(report, &cell_table);
    for (size_t cell = 0; cell < FILES_OPERATIONS * plan->shape_count; cell++) {
        for (size_t subject = 0; subject < plan->subject_count; subject++) {
            struct cell_comparison it = compare(plan, results, subject, cell);
            put_cell(report_row(table), plan, &it, subject);
        }
    }
    report_chart(table, &(struct chart){.kind = CHART_BARS,
                                        .title = "Median time, with the fastest and slowest run",
                                        .label = "cell",
                                        .value = "median_seconds",
                                        .series = "subject",
                                        .low = "min_seconds",
                                        .high = "max_seconds"});
}

static void report_ratios(json_t *report, const struct files_plan *plan,
                          const struct files_results *results)
{
    json_t *table = report_table(report, &ratio_table);
    for (size_t cell = 0; cell < FILES_OPERATIONS * plan->shape_count; cell++) {
        for (size_t subject = 1; subject < plan->subject_count; subject++) {
            struct cell_comparison it = compare(plan, results, subject, cell);
            json_t *row = report_row(table);
            put_text(row, "cell", it.name);
            put_text(row, "subject", files_subject_name(plan, subject));
            put_real(row, "median_pr", it.median_pr);
            put_real(row, "min_pr", it.pr_by_run.minimum);
            put_real(row, "max_pr", it.pr_by_run.maximum);
            put_real(row, "cpu_pr", it.cpu_pr);
        }
    }
    const char *title =
        plan->mounted.bare_reference
            ? "Time through Samba as a multiple of the bare disk's (dashed); shorter is faster"
            : "Time as a multiple of the reference's; shorter is faster";
    report_chart(table, &(struct chart){.kind = CHART_BARS,
                                        .title = title,
                                        .label = "cell",
                                        .value = "median_pr",
                                        .series = plan->subject_count > 2 ? "subject" : NULL,
                                        .low = "min_pr",
                                        .high = "max_pr"});
}

static void report_subject(json_t *report, json_t *row, const struct files_plan *plan,
                           const struct files_results *results, size_t subject)
{
    size_t cells = FILES_OPERATIONS * plan->shape_count;
    double pr[CELLS_MAX], median_pr[CELLS_MAX], first_pr[CELLS_MAX], cpu_pr[CELLS_MAX];
    struct cell_comparison worst = compare(plan, results, subject, 0), worst_mean = worst;
    for (size_t cell = 0; cell < cells; cell++) {
        struct cell_comparison it = compare(plan, results, subject, cell);
        pr[cell] = it.pr;
        median_pr[cell] = it.median_pr;
        first_pr[cell] = it.first_pr;
        cpu_pr[cell] = it.cpu_pr;
        if (it.median_pr > worst.median_pr)
            worst = it;
        if (it.pr > worst_mean.pr)
            worst_mean = it;
    }

    put_text(row, "subject", files_subject_name(plan, subject));
    put_real(row, "median_pr", geometric_mean(median_pr, cells));
    put_real(row, "cpu_pr", geometric_mean(cpu_pr, cells));
    put_real(row, "worst_median_pr", worst.median_pr);
    put_text(row, "worst_median_cell", worst.name);
    put_real(row, "pr", geometric_mean(pr, cells));
    put_real(row, "first_pr", geometric_mean(first_pr, cells));
    put_real(row, "worst_pr", worst_mean.pr);
    put_text(row, "worst_cell", worst_mean.name);
    report_conclusion(
        report,
        "Copying took %.2f times as long with \"%s\" as with \"%s\", as the geometric mean "
        "of %zu cells. The worst is \"%s\", at %.2f.",
        geometric_mean(median_pr, cells), files_subject_name(plan, subject),
        files_subject_name(plan, 0), cells, worst.name, worst.median_pr);
}

static void describe_samba(json_t *report, const struct files_plan *plan,
                           const struct mounted_site *site)
{
    json_t *settings = report_settings(report);
    mounted_describe(site, report);
    put_count(settings, "link_bits_per_second", plan->link_rate);
    json_object_set_new(settings, "antivirus", json_boolean(plan->clamd_socket));
    report_method(report,
                  "One smbclient copies the files through a private Samba on loopback, where "
                  "`redoubt share` shares each volume with its Previous Versions. A write "
                  "is timed until the server's filesystem is "
                  "synced. Its processor time runs on until all of it is in a snapshot with a "
                  "verdict. No alarm was raised. A read is timed after mounting anew and dropping "
                  "the image from the host's cache, into files on the scratch disk.");
    if (plan->link_rate)
        report_method(report,
                      "The link to Samba is shaped to %g Gbit/s for both directions together, "
                      "with packets of 1500 bytes and no added delay.",
                      (double)plan->link_rate / 1e9);
    if (plan->clamd_socket)
        report_method(report, "clamd scans the volumes' files as they are opened, within its own "
                              "size limits. The reference has no antivirus.");
}

static void describe(json_t *report, const struct files_plan *plan, const struct mounted_site *site)
{
    json_t *settings = report_settings(report);
    put_count(settings, "set_bytes", plan->size);
    put_count(settings, "runs", plan->runs);
    put_text(settings, "reference", files_subject_name(plan, 0));
    report_method(report,
                  "Each set of zip archives is written and read %ju times. The subjects take "
                  "turns within a run, in an order that rotates. Every file that was read back "
                  "had the SHA-256 of its original; hashing is not timed.",
                  (uintmax_t)plan->runs);
    if (plan->directories)
        report_method(
            report,
            "Files are copied one by one to a new subdirectory of each directory. A "
            "write is timed until the filesystem is synced. A read is timed after dropping "
            "the files from this machine's cache, into files on the scratch disk; a "
            "server may still cache them. The first run is left out of all figures but its own.");
    else
        describe_samba(report, plan, site);
}

void files_report(json_t *report, const struct files_plan *plan,
                  const struct files_results *results)
{
    describe(report, plan, &results->site);
    report_cells(report, plan, results);
    report_ratios(report, plan, results);
    json_t *table = report_table(report, &summary_table);
    report_mark_summary(table);
    for (size_t subject = 1; subject < plan->subject_count; subject++)
        report_subject(report, report_row(table), plan, results, subject);
}
