/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Horizontal positions are percentages, and labels hang outside the SVG in its parent's padding.
 * So a chart fits any width without a script, and its text keeps its size.
 */
#include "bench/command/chart.h"

#include "admin/cli/output.h"
#include "bench/command/report.h"
#include "common/markup.h"
#include "common/words.h"

#include <math.h>
#include <string.h>

#define COLOURS 8
#define GREY 6
#define BAR_PITCH 22
#define LETTER_WIDTH 7
#define LABEL_LETTERS_MAX 22
#define PLOT_HEIGHT 220
#define GRID_STEPS 5
#define AXIS_LABELS_MAX 8
#define SMALLEST_RANGE 1e-9
#define VALUE_WIDTH 80
#define FILE_WIDTH 720
#define FILE_MARGIN 16
#define FILE_TITLE_HEIGHT 28

static const char *const colours[COLOURS] = {"#4e95d0", "#e69f00", "#1fa87f", "#cc79a7",
                                             "#d55e00", "#8f7fdc", "#9da4ad", "#9bab2e"};

/* Without CSS variables, which many viewers of SVG files lack. */
static const char marks_style[] =
    "text{fill:currentColor;font-size:12px}text.end{text-anchor:end}"
    "text.middle{text-anchor:middle}text.group{font-weight:600}"
    "rect,circle{stroke-width:0}line{stroke-width:2}.dashed line{stroke-dasharray:5 4}"
    "line.grid,line.axis,line.one,line.whisker{stroke:currentColor;stroke-width:1}"
    "line.grid{opacity:.15}line.axis{opacity:.7}line.one{stroke-dasharray:3 3}"
    "line.range{opacity:.3;stroke-width:5}";

static const char figure_style[] =
    "figure{margin:1rem 0 1.5rem}figcaption{color:var(--soft);font-size:.85rem;margin:0 0 .8rem}"
    "svg{display:block;width:100%;overflow:visible}"
    ".legend{display:flex;flex-wrap:wrap;gap:.2rem 1rem;font-size:.8rem;margin-top:.5rem}"
    ".legend i{display:inline-block;width:1.2rem;margin-right:.4rem;vertical-align:middle;"
    "border-top:3px solid;border-color:inherit}.legend .dashed i{border-top-style:dotted}"
    "@media(max-width:40rem){text.minor{display:none}}";

/* A file has its own background, since the page around it may not follow the same scheme. */
static const char file_style[] =
    "svg{color:#1c2128;font-family:sans-serif}.paper{fill:#fff}text.title{font-size:14px}"
    "@media(prefers-color-scheme:dark){svg{color:#e3e8ee}.paper{fill:#101419}}";

struct plot {
    FILE *out;
    const json_t *chart, *rows;
    const json_t *label_column, *series_column; /* the second may be NULL */
    enum unit unit;
    struct words labels, series; /* each once, in the order of the rows */
    double least, most;          /* of the value axis, which always takes in 0 */
};

struct point {
    struct cell label, series;
    double value, low, high;
    bool muted;
};

/* False for a row that cannot be drawn. */
static bool read_point(const struct plot *plot, size_t index, struct point *point)
{
    const json_t *row = json_array_get(plot->rows, index);
    *point = (struct point){.label = format_cell(row, plot->label_column),
                            .value = member_real(row, member_text(plot->chart, "value")),
                            .low = member_real(row, member_text(plot->chart, "low")),
                            .high = member_real(row, member_text(plot->chart, "high")),
                            .muted = member_flag(row, "muted")};
    if (plot->series_column)
        point->series = format_cell(row, plot->series_column);
    return !isnan(point->value);
}

static void survey(struct plot *plot)
{
    struct point point;
    plot->most = plot->unit == UNIT_RATIO ? 1 : 0;
    for (size_t i = 0; i < json_array_size(plot->rows); i++) {
        if (!read_point(plot, i, &point))
            continue;
        words_place(&plot->labels, point.label.text);
        words_place(&plot->series, point.series.text);
        plot->least = fmin(plot->least, fmin(point.value, fmin(point.low, point.high)));
        plot->most = fmax(plot->most, fmax(point.value, fmax(point.low, point.high)));
    }
    if (plot->most - plot->least < SMALLEST_RANGE)
        plot->most = plot->least + 1;
}

static double share(const struct plot *plot, double value)
{
    return (value - plot->least) / (plot->most - plot->least);
}

static void draw_line(FILE *out, const char *kind, double x1, double y1, double x2, double y2)
{
    fprintf(out, "<line class=\"%s\" x1=\"%.2f%%\" y1=\"%.1f\" x2=\"%.2f%%\" y2=\"%.1f\"/>", kind,
            100 * x1, y1, 100 * x2, y2);
}

/* `shift` is in pixels. */
static void draw_text(FILE *out, const char *kind, double x, int shift, double y, const char *text)
{
    char opening[128];
    snprintf(opening, sizeof opening,
             "text class=\"%s\" x=\"%.2f%%\" dx=\"%d\" y=\"%.1f\" dy=\"4\"", kind, 100 * x, shift,
             y);
    markup_element(out, opening, text);
}

static void write_tooltip(const struct plot *plot, const struct point *point)
{
    fputs("<title>", plot->out);
    markup_text(plot->out, point->label.text);
    fputs(plot->series_column ? ", " : "", plot->out);
    markup_text(plot->out, point->series.text);
    fprintf(plot->out, ": %s", format_value(point->value, plot->unit).text);
    if (point->low < point->high)
        fprintf(plot->out, " (%s to %s)", format_value(point->low, plot->unit).text,
                format_value(point->high, plot->unit).text);
    fputs("</title>", plot->out);
}

static void open_svg(const struct plot *plot, int left, int right, size_t height)
{
    fprintf(plot->out,
            "<div style=\"padding:0 %dpx 0 %dpx\"><svg height=\"%zu\" role=\"img\" aria-label=\"",
            right, left, height);
    markup_text(plot->out, member_text(plot->chart, "title"));
    fputs("\">\n", plot->out);
}

/* The end of a long label, which is where two paths differ. */
static struct cell shortened(const char *text)
{
    struct cell cell;
    size_t length = strlen(text);
    const char *tail = length > LABEL_LETTERS_MAX ? text + length - LABEL_LETTERS_MAX + 2 : text;
    while ((*tail & 0xc0) == 0x80)
        tail++;
    snprintf(cell.text, sizeof cell.text, "%s%s", tail > text ? "…" : "", tail);
    return cell;
}

static void draw_bar(struct plot *plot, const struct point *point, double y)
{
    FILE *out = plot->out;
    double zero = share(plot, 0), end = share(plot, point->value);
    draw_text(out, "end", 0, -8, y,
              shortened(plot->series_column ? point->series.text : point->label.text).text);
    draw_line(out, "grid", 0, y, 1, y);
    fprintf(out, "<rect class=\"c%zu\" x=\"%.2f%%\" y=\"%.1f\" width=\"%.2f%%\" height=\"14\">",
            point->muted ? GREY : words_place(&plot->series, point->series.text) % COLOURS,
            100 * fmin(zero, end), y - 7, 100 * fabs(end - zero));
    write_tooltip(plot, point);
    fputs("</rect>", out);
    draw_line(out, "axis", zero, y - BAR_PITCH / 2.0, zero, y + BAR_PITCH / 2.0);
    if (plot->unit == UNIT_RATIO)
        draw_line(out, "one", share(plot, 1), y - BAR_PITCH / 2.0, share(plot, 1),
                  y + BAR_PITCH / 2.0);
    if (point->low < point->high) {
        double low = share(plot, point->low), high = share(plot, point->high);
        draw_line(out, "whisker", low, y, high, y);
        draw_line(out, "whisker", low, y - 3, low, y + 3);
        draw_line(out, "whisker", high, y - 3, high, y + 3);
    }
    draw_text(out, "end", 1, VALUE_WIDTH - 2, y, format_value(point->value, plot->unit).text);
    fputc('\n', out);
}

static int bar_labels_width(const struct plot *plot)
{
    const struct words *beside = plot->series_column ? &plot->series : &plot->labels;
    size_t letters = 0;
    for (size_t i = 0; i < beside->count; i++)
        letters = (size_t)fmax((double)letters, (double)strlen(shortened(beside->list[i]).text));
    return (int)letters * LETTER_WIDTH + 12;
}

static size_t bars_height(const struct plot *plot)
{
    size_t lines = plot->series_column ? plot->labels.count : 0;
    struct point point;
    for (size_t i = 0; i < json_array_size(plot->rows); i++)
        lines += read_point(plot, i, &point);
    return lines * BAR_PITCH;
}

static void draw_bars(struct plot *plot)
{
    struct point point;
    int left = bar_labels_width(plot);
    double y = -BAR_PITCH / 2.0;
    for (size_t group = 0; group < plot->labels.count; group++) {
        if (plot->series_column)
            draw_text(plot->out, "group", 0, -left, y += BAR_PITCH, plot->labels.list[group]);
        for (size_t i = 0; i < json_array_size(plot->rows); i++) {
            if (read_point(plot, i, &point) &&
                strcmp(point.label.text, plot->labels.list[group]) == 0)
                draw_bar(plot, &point, y += BAR_PITCH);
        }
    }
}

/* 1, 2 or 5 times a power of ten, in the unit that is shown. */
static double grid_step(const struct plot *plot)
{
    double scale = plot->unit == UNIT_BYTES_PER_SECOND ? 1 << 20 : 1;
    double rough = (plot->most - plot->least) / scale / GRID_STEPS;
    if (plot->unit == UNIT_CHANGE)
        rough = fmax(rough, 0.01);
    double power = pow(10, floor(log10(rough))), digit = rough / power;
    return scale * power * (digit <= 1 ? 1 : digit <= 2 ? 2 : digit <= 5 ? 5 : 10);
}

static double height_of(const struct plot *plot, double value)
{
    return 8 + PLOT_HEIGHT * (1 - share(plot, value));
}

static double place_of(const struct plot *plot, size_t label)
{
    return ((double)label + 0.5) / (double)plot->labels.count;
}

static void draw_axes(struct plot *plot)
{
    double step = grid_step(plot);
    int first = (int)floor(plot->least / step), last = (int)ceil(plot->most / step);
    plot->least = first * step;
    plot->most = last * step;
    for (int i = first; i <= last; i++) {
        double y = height_of(plot, i * step);
        draw_line(plot->out, i ? "grid" : "axis", 0, y, 1, y);
        draw_text(plot->out, "end", 0, -8, y, format_value(i * step, plot->unit).text);
    }
    if (plot->unit == UNIT_RATIO)
        draw_line(plot->out, "one", 0, height_of(plot, 1), 1, height_of(plot, 1));
    size_t stride = (plot->labels.count + AXIS_LABELS_MAX - 1) / AXIS_LABELS_MAX;
    for (size_t i = 0; i < plot->labels.count; i += stride) {
        bool minor = i / stride % 2 && plot->labels.count > AXIS_LABELS_MAX / 2 + 1;
        draw_text(plot->out, minor ? "middle minor" : "middle", place_of(plot, i), 0,
                  PLOT_HEIGHT + 24, shortened(plot->labels.list[i]).text);
    }
    draw_text(plot->out, "middle", 0.5, 0, PLOT_HEIGHT + 42,
              member_text(plot->label_column, "heading"));
}

static void open_series(FILE *out, const char *tag, size_t index)
{
    fprintf(out, "\n<%s class=\"c%zu%s\">", tag, index % COLOURS,
            index / COLOURS % 2 ? " dashed" : "");
}

static void draw_series(struct plot *plot, size_t index)
{
    FILE *out = plot->out;
    struct point point;
    double last_x = NAN, last_y = NAN;
    open_series(out, "g", index);
    for (size_t i = 0; i < json_array_size(plot->rows); i++) {
        if (!read_point(plot, i, &point) ||
            strcmp(point.series.text, plot->series.list[index]) != 0)
            continue;
        double x = place_of(plot, words_place(&plot->labels, point.label.text));
        double y = height_of(plot, point.value);
        if (!isnan(last_x))
            draw_line(out, "series", last_x, last_y, x, y);
        if (point.low < point.high)
            draw_line(out, "range", x, height_of(plot, point.low), x, height_of(plot, point.high));
        fprintf(out, "<circle cx=\"%.2f%%\" cy=\"%.1f\" r=\"3.5\">", 100 * x, y);
        write_tooltip(plot, &point);
        fputs("</circle>", out);
        last_x = x;
        last_y = y;
    }
    fputs("</g>", out);
}

static void draw_lines(struct plot *plot)
{
    open_svg(plot, VALUE_WIDTH, 4, PLOT_HEIGHT + 52);
    draw_axes(plot);
    for (size_t i = 0; i < plot->series.count; i++)
        draw_series(plot, i);
    fputs("</svg></div><div class=\"legend\">", plot->out);
    for (size_t i = 0; plot->series_column && i < plot->series.count; i++) {
        open_series(plot->out, "span", i);
        fputs("<i></i>", plot->out);
        markup_text(plot->out, plot->series.list[i]);
        fputs("</span>", plot->out);
    }
    fputs("</div>", plot->out);
}

static struct plot plot_new(FILE *out, const json_t *table, const json_t *chart)
{
    struct plot plot = {.out = out,
                        .chart = chart,
                        .rows = json_object_get(table, "rows"),
                        .label_column = table_column(table, member_text(chart, "label")),
                        .series_column = table_column(table, member_text(chart, "series")),
                        .unit = column_unit(table_column(table, member_text(chart, "value")))};
    survey(&plot);
    return plot;
}

static void plot_free(struct plot *plot)
{
    words_free(&plot->labels);
    words_free(&plot->series);
}

static bool has_lines(const json_t *chart)
{
    return strcmp(member_text(chart, "kind"), "lines") == 0;
}

static void write_style(FILE *out, const char *surroundings)
{
    fprintf(out, "%s%s", surroundings, marks_style);
    for (size_t i = 0; i < COLOURS; i++)
        fprintf(out, ".c%zu{fill:%s;stroke:%s;border-color:%s}", i, colours[i], colours[i],
                colours[i]);
}

void write_chart_style(FILE *out)
{
    write_style(out, figure_style);
}

void write_chart(FILE *out, const json_t *table, const json_t *chart)
{
    struct plot plot = plot_new(out, table, chart);
    if (plot.labels.count) {
        fputs("<figure>", out);
        markup_element(out, "figcaption", member_text(chart, "title"));
        if (has_lines(chart)) {
            draw_lines(&plot);
        } else {
            open_svg(&plot, bar_labels_width(&plot), VALUE_WIDTH, bars_height(&plot));
            draw_bars(&plot);
            fputs("</svg></div>", out);
        }
        fputs("</figure>\n", out);
    }
    plot_free(&plot);
}

/* An inner SVG stands in for the padding of a page. */
static void draw_file(struct plot *plot)
{
    FILE *out = plot->out;
    const char *title = member_text(plot->chart, "title");
    int left = FILE_MARGIN + bar_labels_width(plot), top = FILE_MARGIN + FILE_TITLE_HEIGHT;
    size_t height = (size_t)top + bars_height(plot) + FILE_MARGIN;
    fprintf(out,
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%zu\" "
            "viewBox=\"0 0 %d %zu\" role=\"img\">\n",
            FILE_WIDTH, height, FILE_WIDTH, height);
    markup_element(out, "title", title);
    fputs("\n<style>", out);
    write_style(out, file_style);
    fputs("</style>\n<rect class=\"paper\" width=\"100%\" height=\"100%\" rx=\"8\"/>\n", out);
    draw_text(out, "group title", 0, FILE_MARGIN, FILE_MARGIN + 8, title);
    fprintf(out,
            "\n<svg x=\"%d\" y=\"%d\" width=\"%d\" height=\"%zu\" style=\"overflow:visible\">\n",
            left, top, FILE_WIDTH - left - VALUE_WIDTH - FILE_MARGIN, bars_height(plot));
    draw_bars(plot);
    fputs("</svg></svg>\n", out);
}

bool write_chart_file(FILE *out, const json_t *table, const json_t *chart)
{
    struct plot plot = plot_new(out, table, chart);
    bool drawable = plot.labels.count && !has_lines(chart);
    if (drawable)
        draw_file(&plot);
    plot_free(&plot);
    return drawable;
}
