/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A benchmark's result, held as the JSON that docs/reference/bench.md describes. It says how to
 * show itself, so the other formats need to know no benchmark, and can be made from a saved file.
 */
#ifndef REDOUBT_BENCH_COMMAND_REPORT_H
#define REDOUBT_BENCH_COMMAND_REPORT_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#define REPORT_FORMAT 1
#define REPORT_SHOWN_COLUMNS_MAX 16 /* of a table, not counting details */

/* Values are stored in these units, and scaled only for people. */
enum unit {
    UNIT_TEXT,
    UNIT_COUNT,
    UNIT_BYTES,
    UNIT_BYTES_PER_SECOND,
    UNIT_PER_SECOND,
    UNIT_SECONDS,
    UNIT_RATIO,  /* 1.25, shown as it is */
    UNIT_CHANGE, /* 0.25, shown as +25% */
};

struct column {
    const char *key; /* in JSON and CSV; a key has the same unit in every table */
    const char *heading;
    enum unit unit;
    bool detail; /* in JSON and CSV only */
};

enum chart_kind {
    CHART_BARS,  /* a bar a row; with a series, grouped by label */
    CHART_LINES, /* a line a series, over evenly spaced labels in the order of the rows */
};

/* All but the title are keys of columns. The last three may be NULL. */
struct chart {
    enum chart_kind kind;
    const char *title;
    const char *label, *value;
    const char *series;
    const char *low, *high; /* drawn as a whisker */
};

/* `columns` ends with an entry that has no key. */
struct table_spec {
    const char *name; /* for scripts */
    const char *title;
    const char *note; /* how to read it; may be NULL */
    const struct column *columns;
};

json_t *report_new(const char *benchmark, const char *title);

/* Returns the table, which the report owns. Everything is copied. */
json_t *report_table(json_t *report, const struct table_spec *spec);
void report_chart(json_t *table, const struct chart *chart); /* a ratio's has a line at 1 */
void report_mark_summary(json_t *table);                     /* shown next to the conclusions */

/* Returns a new, empty row. A cell left unset shows as a dash. "muted": true greys its bar. */
json_t *report_row(json_t *table);

/* For rows and other objects. Text need not be UTF-8; NaN and infinity become null. */
void put_text(json_t *object, const char *key, const char *text);
void put_real(json_t *object, const char *key, double value);
void put_count(json_t *object, const char *key, uint64_t value);
void put_reals(json_t *object, const char *key, const double *values, size_t count); /* no column */

/* The object for the options that shaped the run: texts, numbers, flags and arrays of them. */
json_t *report_settings(json_t *report);

/* Each adds a paragraph. Conclusions end the text, and open the HTML. */
void report_method(json_t *report, const char *format, ...) __attribute__((format(printf, 2, 3)));
void report_conclusion(json_t *report, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* For those who show a report. */

enum unit column_unit(const json_t *column);
const json_t *table_column(const json_t *table, const char *key); /* NULL if there is none */
double member_real(const json_t *object, const char *key);        /* NaN if there is none */

struct cell {
    char text[256];
};

struct cell format_value(double value, enum unit unit);
struct cell format_cell(const json_t *row, const json_t *column);

#endif
