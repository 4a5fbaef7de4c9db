/* SPDX-License-Identifier: BSD-3-Clause */
/* Reports as one RFC 4180 sheet: a line for each row of each table, under all their columns. */
#include "admin/cli/output.h"
#include "bench/command/report.h"
#include "bench/command/writers.h"
#include "common/words.h"

#include <string.h>

/* Spreadsheets run text that starts like a formula, quoted or not, unless an apostrophe leads. */
static void write_text(FILE *out, const char *text)
{
    char first = text[strspn(text, " ")];
    fputs(first && strchr("=+-@\t\r\n", first) ? "\"'" : "\"", out);
    for (; *text; text++) {
        if (*text == '"')
            fputc('"', out);
        fputc((unsigned char)*text < ' ' && !strchr("\t\r\n", *text) ? '?' : *text, out);
    }
    fputc('"', out);
}

static void write_value(FILE *out, const json_t *value)
{
    if (json_is_string(value))
        write_text(out, json_string_value(value));
    else if (json_is_integer(value))
        fprintf(out, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    else if (json_is_real(value))
        fprintf(out, json_real_value(value) >= 1e6 ? "%.0f" : "%.6g", json_real_value(value));
}

static void gather_keys(const json_t *report, struct words *keys)
{
    const json_t *table, *column;
    for (size_t i = 0; (table = json_array_get(json_object_get(report, "tables"), i)); i++) {
        for (size_t j = 0; (column = json_array_get(json_object_get(table, "columns"), j)); j++)
            words_place(keys, member_text(column, "key"));
    }
}

static void write_table(FILE *out, const json_t *report, const json_t *table,
                        const struct words *keys)
{
    const json_t *row;
    for (size_t i = 0; (row = json_array_get(json_object_get(table, "rows"), i)); i++) {
        write_text(out, member_text(report, "benchmark"));
        fputc(',', out);
        write_text(out, member_text(report, "started"));
        fputc(',', out);
        write_text(out, member_text(table, "name"));
        for (size_t j = 0; j < keys->count; j++) {
            fputc(',', out);
            write_value(out, json_object_get(row, keys->list[j]));
        }
        fputs("\r\n", out);
    }
}

void write_csv(FILE *out, const json_t *reports)
{
    struct words keys = {0};
    const json_t *report, *item;
    for (size_t i = 0; (report = json_array_get(reports, i)); i++)
        gather_keys(report, &keys);
    fputs("\"benchmark\",\"started\",\"table\"", out);
    for (size_t i = 0; i < keys.count; i++) {
        fputc(',', out);
        write_text(out, keys.list[i]);
    }
    fputs("\r\n", out);
    for (size_t i = 0; (report = json_array_get(reports, i)); i++) {
        for (size_t j = 0; (item = json_array_get(json_object_get(report, "tables"), j)); j++)
            write_table(out, report, item, &keys);
    }
    words_free(&keys);
}
