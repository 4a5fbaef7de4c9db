/* SPDX-License-Identifier: BSD-3-Clause */
/* Reports for a terminal. The method is left to the other formats. */
#include "admin/cli/output.h"
#include "bench/command/report.h"
#include "bench/command/writers.h"
#include "common/words.h"

#include <string.h>

#define WIDTH 96

static void print_paragraph(const char *text)
{
    size_t column = 0;
    while (*(text += strspn(text, " "))) {
        size_t length = strcspn(text, " ");
        if (column) {
            bool fits = column + 1 + length <= WIDTH;
            putchar(fits ? ' ' : '\n');
            column = fits ? column + 1 : 0;
        }
        for (column += length; length--; text++)
            putchar((unsigned char)*text < ' ' || *text == 0x7f ? '?' : *text);
    }
    if (column)
        putchar('\n');
}

static void print_table(const json_t *table)
{
    const json_t *shown[REPORT_SHOWN_COLUMNS_MAX] = {0}, *column, *row;
    struct words headings = {0};
    for (size_t i = 0; (column = json_array_get(json_object_get(table, "columns"), i)); i++) {
        if (member_flag(column, "detail") || headings.count == REPORT_SHOWN_COLUMNS_MAX)
            continue;
        shown[headings.count] = column;
        words_add(&headings, "%s%s", column_unit(column) == UNIT_TEXT ? "" : ">",
                  member_text(column, "heading"));
    }
    if (!headings.count)
        return;
    putchar('\n');
    print_paragraph(member_text(table, "title"));
    struct table *printed = table_new(headings.list);
    for (size_t i = 0; (row = json_array_get(json_object_get(table, "rows"), i)); i++) {
        for (size_t j = 0; j < headings.count; j++)
            table_cell(printed, "%s", format_cell(row, shown[j]).text);
    }
    table_print(printed);
    words_free(&headings);
    print_paragraph(member_text(table, "note"));
}

static void print_report(const json_t *report)
{
    const json_t *item;
    print_paragraph(member_text(report, "title"));
    for (int summaries = 0; summaries <= 1; summaries++) {
        for (size_t i = 0; (item = json_array_get(json_object_get(report, "tables"), i)); i++) {
            if (member_flag(item, "summary") == summaries)
                print_table(item);
        }
    }
    for (size_t i = 0; (item = json_array_get(json_object_get(report, "conclusions"), i)); i++) {
        putchar('\n');
        print_paragraph(json_is_string(item) ? json_string_value(item) : "");
    }
}

void print_text(const json_t *reports)
{
    for (size_t i = 0; i < json_array_size(reports); i++) {
        if (i)
            puts("\n");
        print_report(json_array_get(reports, i));
    }
}
