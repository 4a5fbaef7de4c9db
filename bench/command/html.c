/* SPDX-License-Identifier: BSD-3-Clause */
/* Reports as one page that runs no script and fetches nothing. */
#include "admin/cli/output.h"
#include "bench/command/chart.h"
#include "bench/command/report.h"
#include "bench/command/writers.h"
#include "common/markup.h"

#include <ctype.h>
#include <string.h>

#define SHORT_TEXT_MAX 24

static const char page_style[] =
    ":root{color-scheme:light dark;--ink:#1c2128;--soft:#59636e;--rule:#d9dee4;--tint:#f0f6fc;"
    "--paper:#fff}"
    "@media screen and (prefers-color-scheme:dark){:root{--ink:#e3e8ee;--soft:#9ba5b0;"
    "--rule:#363d46;--tint:#18222f;--paper:#101419}}"
    "body{font:16px/1.5 system-ui,sans-serif;color:var(--ink);background:var(--paper);"
    "max-width:58rem;margin:0 auto;padding:1.5rem 1rem 4rem;overflow-wrap:anywhere}"
    "h1{font-size:1rem;color:var(--soft);margin:0}"
    "h2{font-size:1.8rem;line-height:1.2;margin:.6rem 0 .2rem}"
    "h3{font-size:1.1rem;line-height:1.3;margin:2.5rem 0 .4rem;break-after:avoid}"
    "article+article{margin-top:4rem;padding-top:2rem;border-top:2px solid var(--ink)}"
    "a{color:inherit}nav{font-size:.9rem;margin:.5rem 0 2rem}nav a{display:block}"
    ".soft{color:var(--soft);font-size:.9rem;margin:.2rem 0}"
    ".findings{background:var(--tint);border-left:4px solid #4e95d0;padding:.1rem 1rem;"
    "margin:1.2rem 0}.findings p{margin:.7rem 0}.findings p:first-child{font-weight:600}"
    "code{font-size:.9em}time{white-space:nowrap}figure{break-inside:avoid}"
    /* A shadow at the edge of a table that scrolls, which the first layer covers at its end. */
    ".sheet{overflow-x:auto;background:linear-gradient(var(--paper) 0 0) right/14px 100% no-repeat "
    "local,linear-gradient(to left,#8888,#8880) right/12px 100% no-repeat}"
    "@media print{.sheet{overflow:visible;background:none}table{font-size:8pt}}"
    "table{border-collapse:collapse;width:100%;font-size:.85rem;font-variant-numeric:tabular-nums}"
    "th,td{padding:.25rem .6rem;border-bottom:1px solid var(--rule);text-align:left;"
    "white-space:nowrap}th{border-color:var(--soft)}.number{text-align:right}"
    "td.long{white-space:normal;min-width:8rem}"
    "tr>:first-child{padding-left:0}tbody tr:hover{background:var(--tint)}"
    "dl{display:grid;grid-template-columns:minmax(7rem,1fr) 3fr;gap:.2rem 1rem;font-size:.9rem}"
    "dt{color:var(--soft)}dd{margin:0}";

/* Long text may wrap, or a path would push the figures out of sight. */
static void write_cell(FILE *out, const char *text, bool is_text)
{
    if (!is_text)
        markup_element(out, "td class=\"number\"", text);
    else
        markup_element(out, strlen(text) > SHORT_TEXT_MAX ? "td class=\"long\"" : "td", text);
}

/* Without a row, the headings. */
static void write_cells(FILE *out, const json_t *table, const json_t *row)
{
    const json_t *column;
    fputs("<tr>", out);
    for (size_t i = 0; (column = json_array_get(json_object_get(table, "columns"), i)); i++) {
        bool is_text = column_unit(column) == UNIT_TEXT;
        if (member_flag(column, "detail"))
            continue;
        if (row)
            write_cell(out, format_cell(row, column).text, is_text);
        else
            markup_element(out, is_text ? "th" : "th class=\"number\"",
                           member_text(column, "heading"));
    }
    fputs("</tr>\n", out);
}

static void write_table(FILE *out, const json_t *table)
{
    const json_t *item;
    fputs("<section>", out);
    markup_element(out, "h3", member_text(table, "title"));
    if (*member_text(table, "note"))
        markup_element(out, "p class=\"soft\"", member_text(table, "note"));
    for (size_t i = 0; (item = json_array_get(json_object_get(table, "charts"), i)); i++)
        write_chart(out, table, item);
    fputs("<div class=\"sheet\"><table><thead>", out);
    write_cells(out, table, NULL);
    fputs("</thead><tbody>", out);
    for (size_t i = 0; (item = json_array_get(json_object_get(table, "rows"), i)); i++)
        write_cells(out, table, item);
    fputs("</tbody></table></div></section>\n", out);
}

/* Cuts "_bytes" or "_seconds" from the key, since the value will show its unit. */
static enum unit take_unit(char *key)
{
    char *last = strrchr(key, '_');
    enum unit unit = !last                       ? UNIT_COUNT
                     : !strcmp(last, "_bytes")   ? UNIT_BYTES
                     : !strcmp(last, "_seconds") ? UNIT_SECONDS
                                                 : UNIT_COUNT;
    if (unit != UNIT_COUNT)
        *last = '\0';
    return unit;
}

static void write_scalar(FILE *out, const json_t *value, enum unit unit)
{
    if (json_is_string(value))
        markup_text(out, json_string_value(value));
    else if (json_is_boolean(value))
        fputs(json_is_true(value) ? "yes" : "no", out);
    else
        fputs(json_is_number(value) ? format_value(json_number_value(value), unit).text : "-", out);
}

static void write_fact(FILE *out, const char *key, const json_t *value)
{
    char name[64];
    snprintf(name, sizeof name, "%s", key);
    enum unit unit = take_unit(name);
    for (char *letter = name; *letter; letter++) {
        if (*letter == '_' || !isascii(*letter))
            *letter = ' ';
    }
    markup_element(out, "dt", name);
    fputs("<dd>", out);
    if (!json_is_array(value))
        write_scalar(out, value, unit);
    for (size_t i = 0; i < json_array_size(value); i++) {
        fputs(i ? ", " : "", out);
        write_scalar(out, json_array_get(value, i), unit);
    }
    fputs("</dd>\n", out);
}

static void write_facts(FILE *out, const char *heading, json_t *facts)
{
    markup_element(out, "h3", heading);
    fputs("<dl>", out);
    for (void *place = json_object_iter(facts); place; place = json_object_iter_next(facts, place))
        write_fact(out, json_object_iter_key(place), json_object_iter_value(place));
    fputs("</dl>\n", out);
}

static void write_paragraphs(FILE *out, const json_t *paragraphs)
{
    const json_t *paragraph;
    for (size_t i = 0; (paragraph = json_array_get(paragraphs, i)); i++) {
        if (json_is_string(paragraph))
            markup_paragraph(out, json_string_value(paragraph));
    }
}

static void write_origin(FILE *out, const json_t *report)
{
    const char *processor = member_text(json_object_get(report, "machine"), "processor");
    markup_text(out, member_text(report, "started"));
    fputs(*processor ? " on " : "", out);
    markup_text(out, processor);
}

static void write_report(FILE *out, const json_t *report, size_t number)
{
    const json_t *table, *conclusions = json_object_get(report, "conclusions");
    fprintf(out, "<article id=\"report-%zu\">", number);
    markup_element(out, "h2", member_text(report, "title"));
    fputs("<p class=\"soft\">", out);
    write_origin(out, report);
    fprintf(out, "; took %s</p>\n",
            format_value(member_real(report, "elapsed_seconds"), UNIT_SECONDS).text);
    if (json_array_size(conclusions)) {
        fputs("<div class=\"findings\">", out);
        write_paragraphs(out, conclusions);
        fputs("</div>\n", out);
    }
    for (int summaries = 1; summaries >= 0; summaries--) {
        for (size_t i = 0; (table = json_array_get(json_object_get(report, "tables"), i)); i++) {
            if (member_flag(table, "summary") == summaries)
                write_table(out, table);
        }
    }
    markup_element(out, "h3", "Method");
    write_paragraphs(out, json_object_get(report, "method"));
    write_facts(out, "Settings", json_object_get(report, "settings"));
    write_facts(out, "Machine", json_object_get(report, "machine"));
    fputs("</article>\n", out);
}

static void write_contents(FILE *out, const json_t *reports)
{
    const json_t *report;
    fputs("<nav>", out);
    for (size_t i = 0; (report = json_array_get(reports, i)); i++) {
        fprintf(out, "<a href=\"#report-%zu\">", i + 1);
        markup_text(out, member_text(report, "title"));
        fputs(", ", out);
        markup_element(out, "time", member_text(report, "started"));
        fputs("</a>", out);
    }
    fputs("</nav>\n", out);
}

void write_html(FILE *out, const json_t *reports)
{
    markup_head(out, "Redoubt benchmark");
    fprintf(out, "<style>%s", page_style);
    write_chart_style(out);
    fputs("</style></head>\n<body><h1>Redoubt benchmark</h1>\n", out);
    if (json_array_size(reports) > 1)
        write_contents(out, reports);
    for (size_t i = 0; i < json_array_size(reports); i++)
        write_report(out, json_array_get(reports, i), i + 1);
    fputs("</body></html>\n", out);
}
