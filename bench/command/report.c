/* SPDX-License-Identifier: BSD-3-Clause */
#include "bench/command/report.h"

#include "admin/cli/output.h"
#include "common/units.h"

#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#define MIB (1024.0 * 1024)
#define VALUE_MAX 1e18

static const char *const unit_names[] = {
    [UNIT_TEXT] = "text",
    [UNIT_COUNT] = "count",
    [UNIT_BYTES] = "bytes",
    [UNIT_BYTES_PER_SECOND] = "bytes_per_second",
    [UNIT_PER_SECOND] = "per_second",
    [UNIT_SECONDS] = "seconds",
    [UNIT_RATIO] = "ratio",
    [UNIT_CHANGE] = "change",
};

/* A path can hold bytes that JSON cannot. */
static json_t *any_string(const char *text)
{
    char *copy = strdup(text);
    for (utf8proc_uint8_t *letter = (utf8proc_uint8_t *)copy; letter && *letter;) {
        utf8proc_int32_t point;
        utf8proc_ssize_t length = utf8proc_iterate(letter, -1, &point);
        if (length > 0)
            letter += length;
        else
            *letter++ = '?';
    }
    json_t *string = json_string(copy);
    free(copy);
    return string;
}

static json_t *any_real(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

void put_text(json_t *object, const char *key, const char *text)
{
    json_object_set_new(object, key, text ? any_string(text) : json_null());
}

void put_real(json_t *object, const char *key, double value)
{
    json_object_set_new(object, key, any_real(value));
}

void put_count(json_t *object, const char *key, uint64_t value)
{
    json_object_set_new(object, key, json_integer((json_int_t)value));
}

void put_reals(json_t *object, const char *key, const double *values, size_t count)
{
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, any_real(values[i]));
    json_object_set_new(object, key, list);
}

json_t *report_new(const char *benchmark, const char *title)
{
    return json_pack("{s:i, s:s, s:s, s:s, s:n, s:{}, s:{}, s:[], s:[], s:[]}", "format",
                     REPORT_FORMAT, "benchmark", benchmark, "title", title, "started",
                     format_time(wall_clock_ms()).text, "elapsed_seconds", "machine", "settings",
                     "method", "tables", "conclusions");
}

static json_t *append_object(json_t *parent, const char *list)
{
    json_t *object = json_object();
    return json_array_append_new(json_object_get(parent, list), object) == 0 ? object : NULL;
}

json_t *report_table(json_t *report, const struct table_spec *spec)
{
    json_t *table = append_object(report, "tables");
    put_text(table, "name", spec->name);
    put_text(table, "title", spec->title);
    put_text(table, "note", spec->note);
    json_object_update_new(
        table, json_pack("{s:b, s:[], s:[], s:[]}", "summary", false, "columns", "charts", "rows"));
    for (const struct column *column = spec->columns; column->key; column++) {
        json_t *entry = append_object(table, "columns");
        put_text(entry, "key", column->key);
        put_text(entry, "heading", column->heading);
        put_text(entry, "unit", unit_names[column->unit]);
        json_object_set_new(entry, "detail", json_boolean(column->detail));
    }
    return table;
}

void report_chart(json_t *table, const struct chart *chart)
{
    json_t *entry = append_object(table, "charts");
    put_text(entry, "kind", chart->kind == CHART_LINES ? "lines" : "bars");
    put_text(entry, "title", chart->title);
    put_text(entry, "label", chart->label);
    put_text(entry, "value", chart->value);
    put_text(entry, "series", chart->series);
    put_text(entry, "low", chart->low);
    put_text(entry, "high", chart->high);
}

void report_mark_summary(json_t *table)
{
    json_object_set_new(table, "summary", json_true());
}

json_t *report_row(json_t *table)
{
    return append_object(table, "rows");
}

json_t *report_settings(json_t *report)
{
    return json_object_get(report, "settings");
}

__attribute__((format(printf, 2, 0))) static void add_paragraph(json_t *list, const char *format,
                                                                va_list arguments)
{
    char *text;
    if (vasprintf(&text, format, arguments) < 0)
        return;
    json_array_append_new(list, any_string(text));
    free(text);
}

void report_method(json_t *report, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add_paragraph(json_object_get(report, "method"), format, arguments);
    va_end(arguments);
}

void report_conclusion(json_t *report, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add_paragraph(json_object_get(report, "conclusions"), format, arguments);
    va_end(arguments);
}

enum unit column_unit(const json_t *column)
{
    for (size_t i = 0; i < sizeof unit_names / sizeof *unit_names; i++) {
        if (strcmp(member_text(column, "unit"), unit_names[i]) == 0)
            return (enum unit)i;
    }
    return UNIT_TEXT;
}

const json_t *table_column(const json_t *table, const char *key)
{
    const json_t *column;
    for (size_t i = 0; (column = json_array_get(json_object_get(table, "columns"), i)); i++) {
        if (strcmp(member_text(column, "key"), key) == 0)
            return column;
    }
    return NULL;
}

double member_real(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_number(value) && fabs(json_number_value(value)) < VALUE_MAX
               ? json_number_value(value)
               : NAN;
}

/* At least three significant digits, and no exponent. */
static struct cell with_suffix(double value, const char *suffix)
{
    struct cell cell;
    double size = fabs(value);
    int decimals = size >= 99.95 || size == 0 ? 0 : size >= 9.995 ? 1 : size >= 0.9995 ? 2 : 3;
    snprintf(cell.text, sizeof cell.text, "%.*f%s", decimals, value, suffix);
    return cell;
}

static struct cell format_seconds(double seconds)
{
    if (seconds >= 0.9995 || seconds <= 0)
        return with_suffix(seconds, " s");
    return seconds >= 0.9995e-3 ? with_suffix(seconds * 1e3, " ms")
                                : with_suffix(seconds * 1e6, " us");
}

struct cell format_value(double value, enum unit unit)
{
    struct cell cell = {"-"};
    if (!(fabs(value) < VALUE_MAX))
        return cell;
    switch (unit) {
    case UNIT_BYTES_PER_SECOND:
        return with_suffix(value / MIB, " MiB/s");
    case UNIT_PER_SECOND:
        return with_suffix(value, "/s");
    case UNIT_SECONDS:
        return format_seconds(value);
    case UNIT_BYTES:
        if (value >= 0)
            snprintf(cell.text, sizeof cell.text, "%s", format_size((uint64_t)value).text);
        return cell;
    case UNIT_RATIO:
        snprintf(cell.text, sizeof cell.text, "%.2f", value);
        return cell;
    case UNIT_CHANGE:
        snprintf(cell.text, sizeof cell.text, fabs(value) <= 0.005 ? "0%%" : "%+.0f%%",
                 value * 100);
        return cell;
    default:
        if (value != floor(value))
            return with_suffix(value, "");
        snprintf(cell.text, sizeof cell.text, "%.0f", value);
        return cell;
    }
}

struct cell format_cell(const json_t *row, const json_t *column)
{
    const char *key = member_text(column, "key"), *text = member_text(row, key);
    if (!json_is_string(json_object_get(row, key)))
        return format_value(member_real(row, key), column_unit(column));
    struct cell cell;
    size_t length = strnlen(text, sizeof cell.text - 1);
    while ((text[length] & 0xc0) == 0x80) /* never cut a character */
        length--;
    snprintf(cell.text, sizeof cell.text, "%.*s", (int)length, text);
    return cell;
}
