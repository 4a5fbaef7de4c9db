/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/guard/fake_files.h"

#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define PICK(list) ((list)[arc4random_uniform(sizeof(list) / sizeof((list)[0]))])

/* A ledger, in each format: what comes before the rows, around and between cells, and after. */
struct fake_format {
    const char *extension;
    const char *head, *row_start, *between, *row_end, *tail;
};

static const struct fake_format formats[FAKE_FILE_KINDS] = {
    {"csv", "Date,Reference,Item,Amount\r\n", "", ",", "\r\n", ""},
    {"txt", "Date\tReference\tItem\tAmount\r\n", "", "\t", "\r\n", ""},
    {"doc", "{\\rtf1\\ansi\\deff0{\\fonttbl{\\f0 Calibri;}}\r\n", "", "\\tab ", "\\par\r\n", "}"},
    {"xls",
     "<?xml version=\"1.0\"?>\r\n<Workbook xmlns=\"urn:schemas-microsoft-com:office:spreadsheet\" "
     "xmlns:ss=\"urn:schemas-microsoft-com:office:spreadsheet\"><Worksheet ss:Name=\"Ledger\">"
     "<Table>\r\n",
     "<Row><Cell><Data ss:Type=\"String\">", "</Data></Cell><Cell><Data ss:Type=\"String\">",
     "</Data></Cell></Row>\r\n", "</Table></Worksheet></Workbook>\r\n"},
};

static const char *const subjects[] = {"Accounts", "Budget",   "Expenses", "Insurance",
                                       "Invoices", "Payments", "Payroll",  "Tax return"};
static const char *const editions[] = {"", " final", " old", " copy", " Q1", " Q2", " Q3", " Q4"};
static const char *const items[] = {"Rent",    "Electricity", "Cleaning", "Stationery", "Travel",
                                    "Postage", "Training",    "Repairs",  "Telephone",  "Licences"};

static int past_year(void)
{
    time_t now = time(NULL);
    struct tm utc;

    return gmtime_r(&now, &utc)->tm_year + 1900 - 2;
}

void fake_file_name(char *name, size_t size, const char *prefix, unsigned kind)
{
    snprintf(name, size, "%s%s %d%s.%s", prefix, PICK(subjects), past_year(), PICK(editions),
             formats[kind].extension);
}

int fake_file_write(int file, unsigned kind)
{
    const struct fake_format *format = &formats[kind];
    unsigned rows = 280 + arc4random_uniform(100);
    unsigned reference = 10000 + arc4random_uniform(80000);
    int year = past_year();
    int written = dprintf(file, "%s", format->head);

    for (unsigned row = 0; written >= 0 && row < rows; row++) {
        unsigned day = row * 12 * 28 / rows;
        uint32_t dice = arc4random();

        written =
            dprintf(file, "%s%d-%02u-%02u%sINV-%u%s%s%s%u.%02u%s", format->row_start, year,
                    day / 28 + 1, day % 28 + 1, format->between, reference + row, format->between,
                    PICK(items), format->between, dice / 100 % 4000, dice % 100, format->row_end);
    }
    return written < 0 || dprintf(file, "%s", format->tail) < 0 ? -errno : 0;
}
