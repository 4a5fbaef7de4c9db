/* SPDX-License-Identifier: BSD-3-Clause */
/* redoubt bench report: shows saved results again. They may come from anywhere. */
#include "admin/cli/output.h"
#include "bench/command/publish.h"
#include "bench/command/report.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

/* Above what any benchmark makes, and low enough to keep every writer quick. */
#define FILE_BYTES_MAX ((size_t)16 << 20)
#define REPORTS_MAX 64
#define TABLES_MAX 64
#define COLUMNS_MAX 32
#define CHARTS_MAX 8
#define ROWS_MAX 2048

struct source {
    FILE *file;
    size_t bytes;
    int error;
};

static size_t read_some(void *buffer, size_t length, void *context)
{
    struct source *source = context;
    size_t got = fread(buffer, 1, length, source->file);
    source->bytes += got;
    if (ferror(source->file))
        source->error = -errno;
    else if (source->bytes > FILE_BYTES_MAX)
        source->error = -EFBIG;
    return source->error ? (size_t)-1 : got;
}

static bool holds_list(const json_t *object, const char *key, size_t most)
{
    const json_t *list = json_object_get(object, key);
    return json_is_array(list) && json_array_size(list) <= most;
}

static bool is_report(const json_t *report)
{
    const json_t *table;
    for (size_t i = 0; (table = json_array_get(json_object_get(report, "tables"), i)); i++) {
        if (!holds_list(table, "columns", COLUMNS_MAX) ||
            !holds_list(table, "charts", CHARTS_MAX) || !holds_list(table, "rows", ROWS_MAX))
            return false;
    }
    return member_number(report, "format") == REPORT_FORMAT && *member_text(report, "benchmark") &&
           holds_list(report, "tables", TABLES_MAX);
}

static int refuse(const char *path, const char *reason)
{
    return fail("%s is not a result of `redoubt bench`: %s. Save one with --output NAME.json", path,
                reason);
}

static int accept_report(const char *path, json_t *report, json_t *reports)
{
    if (json_integer_value(json_object_get(report, "format")) > REPORT_FORMAT)
        return fail("%s comes from a newer Redoubt; show it with that version", path);
    if (!is_report(report))
        return refuse(path, "it lacks a part of one, or has too many");
    if (json_array_size(reports) == REPORTS_MAX)
        return fail("one report takes at most %d results; give fewer", REPORTS_MAX);
    return json_array_append(reports, report) == 0 ? EXIT_DONE : fail("out of memory");
}

static int load(const char *path, json_t *reports)
{
    struct source source = {.file = strcmp(path, "-") == 0 ? stdin : fopen(path, "re")};
    if (!source.file)
        return fail("cannot read %s: %s", path, error_text(-errno));
    json_error_t fault;
    json_t *loaded = json_load_callback(read_some, &source, 0, &fault);
    if (source.file != stdin)
        fclose(source.file);

    int status = EXIT_DONE;
    if (source.error)
        status = fail("cannot read %s: %s", path, error_text(source.error));
    else if (!loaded)
        status = refuse(path, fault.text);
    else if (!json_array_size(loaded))
        status = accept_report(path, loaded, reports);
    for (size_t i = 0; !status && i < json_array_size(loaded); i++)
        status = accept_report(path, json_array_get(loaded, i), reports);
    json_decref(loaded);
    return status;
}

static int run_report(struct invocation *invocation)
{
    json_t *reports = json_array();
    int status = publish_check(invocation);
    for (size_t i = 0; !status && i < invocation->operand_count; i++)
        status = load(invocation->operands[i], reports);
    if (!status)
        status = publish(invocation, reports);
    json_decref(reports);
    return status;
}

static const struct command report_command = {
    .name = "bench report",
    .operands = "RESULT...",
    .group = GROUP_OTHER,
    .summary = "Make one report from saved benchmark results",
    .details = "Each RESULT is the JSON of an earlier `redoubt bench`, from this machine or "
               "another, or - for standard input. Nothing is measured.",
    .example = "redoubt bench report ciphers.json files.json --output report.html",
    .takes = TAKES_JSON,
    .options = {publish_options},
    .run = run_report,
};
COMMAND(report_command)
