/* SPDX-License-Identifier: BSD-3-Clause */
/* Prints the first chart of a table in a saved report as an SVG file, such as the README's. */
#include "admin/cli/output.h"
#include "bench/command/chart.h"

#include <err.h>
#include <string.h>

static bool draw(const json_t *report, const char *name)
{
    const json_t *table;
    for (size_t i = 0; (table = json_array_get(json_object_get(report, "tables"), i)); i++) {
        if (strcmp(member_text(table, "name"), name) == 0)
            return write_chart_file(stdout, table,
                                    json_array_get(json_object_get(table, "charts"), 0));
    }
    return false;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "usage: draw_chart REPORT.json TABLE");
    json_error_t fault;
    json_t *report = json_load_file(argv[1], 0, &fault);
    if (!report)
        errx(1, "%s: %s", argv[1], fault.text);
    bool drawn = draw(report, argv[2]);
    json_decref(report);
    if (!drawn)
        errx(1, "%s has no table named %s with a bar chart; see its \"tables\"", argv[1], argv[2]);
    if (fflush(stdout) != 0)
        err(1, "cannot write the chart");
    return 0;
}
