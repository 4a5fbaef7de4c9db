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
    {"first_seconds", "First", UNIT_SECONDS, false},
    {"mean_seconds", "Mean", UNIT_SECONDS, false},
    {"min_seconds", "Min", UNIT_SECONDS, false},
    {"max_seconds", "Max", UNIT_SECONDS, false},
    {"deviation_seconds", "Std dev", UNIT_SECONDS, false},
    {"median_seconds", "Median", UNIT_SECONDS, true},
    {"throughput", "Throughput", UNIT_BYTES_PER_SECOND, false},
    {"pr", "PR", UNIT_RATIO, false},
    {"median_pr", "PR of medians", UNIT_RATIO, true},
    {"first_pr", "PR of first runs", UNIT_RATIO, true},
    {0},
};

static const struct table_spec cell_table = {
    "cells", "Time to copy each set",
    "A cell is one set of files, written or read. The first run stands apart, and all other "
    "figures are of the later runs. PR is the mean time "
    "divided by the reference's: below 1 is faster.",
    cell_columns};

static const struct column summary_columns[] = {
    {"subject", "Subject", UNIT_TEXT, false},
    {"pr", "PR", UNIT_RATIO, false},
    {"median_pr", "PR of medians", UNIT_RATIO, false},
    {"first_pr", "PR of first runs", UNIT_RATIO, false},
    {"worst_pr", "Worst PR", UNIT_RATIO, false},
    {"worst_cell", "Worst cell", UNIT_TEXT, false},
    {0},
};

static const struct table_spec summary_table = {
    "summary", "All cells together", "The first three ratios are geometric means over the cells.",
    summary_columns};

struct cell_comparison {
    char name[80]; /* two short words and two numbers */
    const struct file_shape *shape;
    enum files_operation operation;
    const double *seconds;
    struct summary later;
    double pr, median_pr, first_pr;
};

static struct cell_comparison compare(const struct files_plan *plan,
                                      const struct files_results *results, size_t subject,
                                      size_t cell)
{
    size_t shape = cell % plan->shape_count;
    struct cell_comparison it = {.shape = &plan->shapes[shape],
                                 .operation = cell / plan->shape_count};
    (void)snprintf(it.name, sizeof it.name, "%s %ju x %s", operation_names[it.operation],
                   (uintmax_t)it.shape->files, format_size(it.shape->file_bytes).text);
    it.seconds = results->times[subject][shape].seconds[it.operation];
    it.later = summarize(it.seconds + 1, plan->runs - 1);

    const double *reference = results->times[0][shape].seconds[it.operation];
    struct summary reference_later = summarize(reference + 1, plan->runs - 1);
    it.pr = it.later.mean / reference_later.mean;
    it.median_pr = it.later.median / reference_later.median;
    it.first_pr = it.seconds[0] / reference[0];
    return it;
}

static void put_cell(json_t *row, const struct cell_comparison *it, const char *subject,
                     size_t runs)
{
    put_text(row, "cell", it->name);
    put_text(row, "operation", operation_names[it->operation]);
    put_text(row, "set", it->shape->name);
    put_count(row, "files", it->shape->files);
    put_count(row, "file_bytes", it->shape->file_bytes);
    put_text(row, "subject", subject);
    put_real(row, "first_seconds", it->seconds[0]);
    put_real(row, "mean_seconds", it->later.mean);
    put_real(row, "min_seconds", it->later.minimum);
    put_real(row, "max_seconds", it->later.maximum);
    put_real(row, "deviation_seconds", it->later.deviation);
    put_real(row, "median_seconds", it->later.median);
    put_real(row, "throughput",
             (double)(it->shape->files * it->shape->file_bytes) / it->later.mean);
    put_real(row, "pr", it->pr);
    put_real(row, "median_pr", it->median_pr);
    put_real(row, "first_pr", it->first_pr);
    put_reals(row, "seconds_by_run", it->seconds, runs);
}

static void report_cells(json_t *report, const struct files_plan *plan,
                         const struct files_results *results)
{
    json_t *table = report_table(report, &cell_table);
    for (size_t cell = 0; cell < FILES_OPERATIONS * plan->shape_count; cell++) {
        for (size_t subject = 0; subject < plan->subject_count; subject++) {
            struct cell_comparison it = compare(plan, results, subject, cell);
            put_cell(report_row(table), &it, files_subject_name(plan, subject), plan->runs);
        }
    }
    report_chart(table, &(struct chart){.kind = CHART_BARS,
                                        .title = "PR: time divided by the reference's",
                                        .label = "cell",
                                        .value = "pr",
                                        .series = "subject"});
    report_chart(table, &(struct chart){.kind = CHART_BARS,
                                        .title = "Mean time, with the fastest and slowest run",
                                        .label = "cell",
                                        .value = "mean_seconds",
                                        .series = "subject",
                                        .low = "min_seconds",
                                        .high = "max_seconds"});
}

static void report_subject(json_t *report, json_t *row, const struct files_plan *plan,
                           const struct files_results *results, size_t subject)
{
    size_t cells = FILES_OPERATIONS * plan->shape_count;
    double pr[CELLS_MAX], median_pr[CELLS_MAX], first_pr[CELLS_MAX];
    struct cell_comparison worst = compare(plan, results, subject, 0);
    for (size_t cell = 0; cell < cells; cell++) {
        struct cell_comparison it = compare(plan, results, subject, cell);
        pr[cell] = it.pr;
        median_pr[cell] = it.median_pr;
        first_pr[cell] = it.first_pr;
        if (it.pr > worst.pr)
            worst = it;
    }

    put_text(row, "subject", files_subject_name(plan, subject));
    put_real(row, "pr", geometric_mean(pr, cells));
    put_real(row, "median_pr", geometric_mean(median_pr, cells));
    put_real(row, "first_pr", geometric_mean(first_pr, cells));
    put_real(row, "worst_pr", worst.pr);
    put_text(row, "worst_cell", worst.name);
    report_conclusion(
        report,
        "Copying took %.2f times as long with \"%s\" as with \"%s\", as the geometric mean "
        "of %zu cells. The worst is \"%s\", at %.2f.",
        geometric_mean(pr, cells), files_subject_name(plan, subject), files_subject_name(plan, 0),
        cells, worst.name, worst.pr);
}

static void describe_samba(json_t *report, const struct files_plan *plan, const char *driver)
{
    json_t *settings = report_settings(report);
    mounted_describe(&plan->mounted, driver, report);
    put_count(settings, "link_bits_per_second", plan->link_rate);
    json_object_set_new(settings, "antivirus", json_boolean(plan->clamd_socket));
    report_method(report,
                  "One smbclient copies the files through a private Samba on loopback, where "
                  "`redoubt share` has shared each without Previous Versions. A write is timed "
                  "until the server's filesystem is synced. A read is timed after detaching and "
                  "attaching again, into files on the scratch disk; the host may still cache the "
                  "image. Then the files are deleted and their space is trimmed.");
    if (plan->link_rate)
        report_method(report,
                      "The link to Samba is shaped to %g Gbit/s for both directions together, "
                      "with packets of 1500 bytes and no added delay.",
                      (double)plan->link_rate / 1e9);
    if (plan->clamd_socket)
        report_method(report, "clamd scans the volumes' files as they are opened, within its own "
                              "size limits. The reference has no antivirus.");
}

static void describe(json_t *report, const struct files_plan *plan, const char *driver)
{
    json_t *settings = report_settings(report);
    put_count(settings, "set_bytes", plan->size);
    put_count(settings, "runs", plan->runs);
    put_text(settings, "reference", files_subject_name(plan, 0));
    report_method(report,
                  "Each set of random files is written and read %ju times. The subjects take "
                  "turns within a run, in an order that rotates. Every file that was read back "
                  "had the SHA-256 of its original; hashing is not timed.",
                  (uintmax_t)plan->runs);
    if (plan->directories)
        report_method(
            report, "Files are copied one by one to a new subdirectory of each directory. A "
                    "write is timed until the filesystem is synced. A read is timed after dropping "
                    "the files from this machine's cache, into files on the scratch disk; a "
                    "server may still cache them.");
    else
        describe_samba(report, plan, driver);
}

void files_report(json_t *report, const struct files_plan *plan,
                  const struct files_results *results)
{
    describe(report, plan, results->driver);
    report_cells(report, plan, results);
    json_t *table = report_table(report, &summary_table);
    report_mark_summary(table);
    for (size_t subject = 1; subject < plan->subject_count; subject++)
        report_subject(report, report_row(table), plan, results, subject);
}
