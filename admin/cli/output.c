/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/cli/output.h"

#include "common/child.h"
#include "common/files.h"
#include "common/heap_text.h"
#include "common/units.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define COLUMNS_MAX 16
#define PROGRESS_DELAY_MS 500
#define PROGRESS_REDRAW_MS 200

void print_json(const json_t *value)
{
    progress_clear();
    json_dumpf(value, stdout, JSON_INDENT(2) | JSON_ENCODE_ANY | JSON_REAL_PRECISION(6));
    putchar('\n');
}

int print_result(const struct invocation *invocation, json_t *result,
                 void (*as_text)(const json_t *result))
{
    progress_clear();
    if (invocation->json)
        print_json(result);
    else
        as_text(result);
    json_decref(result);
    return EXIT_DONE;
}

bool is_confirmed(const char *question)
{
    char answer[16] = "";
    (void)fprintf(stderr, "%s [y/N] ", question);
    if (!fgets(answer, sizeof answer, stdin))
        (void)fputc('\n', stderr);
    answer[strcspn(answer, " \r\n")] = '\0';
    return strcasecmp(answer, "y") == 0 || strcasecmp(answer, "yes") == 0;
}

struct table {
    size_t columns;
    size_t widths[COLUMNS_MAX];
    bool to_right[COLUMNS_MAX];
    struct words cells;
};

struct table *table_new(const char *const *headings)
{
    struct table *table = calloc(1, sizeof *table);
    if (!table || !headings[0])
        abort();
    while (headings[table->columns] && table->columns < COLUMNS_MAX)
        table->columns++;
    for (size_t i = 0; i < table->columns && headings[i]; i++) {
        table->to_right[i] = headings[i][0] == '>';
        table_cell(table, "%s", headings[i] + table->to_right[i]);
    }
    return table;
}

/* In characters of UTF-8. */
static size_t width_of(const char *text)
{
    size_t width = 0;
    for (; *text; text++)
        width += (*text & 0xc0) != 0x80;
    return width;
}

void table_cell(struct table *table, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *text = text_vformat(format, arguments);
    va_end(arguments);
    for (char *letter = text; *letter; letter++) {
        if ((unsigned char)*letter < ' ' || *letter == 0x7f)
            *letter = '?';
    }
    size_t *width = &table->widths[table->cells.count % table->columns];
    if (width_of(text) > *width)
        *width = width_of(text);
    words_add(&table->cells, "%s", text);
}

void table_print(struct table *table)
{
    progress_clear();
    int owed = 0; /* blanks, printed only if something follows them */
    for (size_t i = 0; i < table->cells.count; i++) {
        size_t column = i % table->columns;
        const char *text = table->cells.list[i];
        int padding = (int)(table->widths[column] - width_of(text));
        if (table->to_right[column])
            owed += padding;
        if (*text) {
            printf("%*s%s", owed, "", text);
            owed = 0;
        }
        owed += 2 + (table->to_right[column] ? 0 : padding);
        if (column == table->columns - 1) {
            putchar('\n');
            owed = 0;
        }
    }
    table_free(table);
}

void table_free(struct table *table)
{
    words_free(&table->cells);
    free(table);
}

static struct {
    pthread_mutex_t lock;
    char stage[64];
    uint64_t start_ms, start_done, next_ms;
    bool drawn;
} meter = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* Cut to the terminal's width, since a line that has wrapped cannot be drawn over. */
__attribute__((format(printf, 1, 2))) static void draw_line(const char *format, ...)
{
    struct winsize window;
    char line[256];
    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) != 0) /* not a terminal */
        return;
    const size_t room = window.ws_col && window.ws_col < sizeof line ? window.ws_col : sizeof line;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(line, room, format, arguments);
    va_end(arguments);
    (void)fprintf(stderr, "\r%s\033[K", line);
    meter.drawn = true;
}

static void draw_progress(uint64_t done, uint64_t total, uint64_t elapsed_ms)
{
    double per_ms = (double)(done - meter.start_done) / (double)elapsed_ms;
    char share[64] = "", left[64] = "";
    if (total && total >= done)
        (void)snprintf(share, sizeof share, " of %s (%.0f%%)", format_size(total).text,
                       100 * (double)done / (double)total);
    if (total > done && per_ms >= 1)
        (void)snprintf(left, sizeof left, ", %s left",
                       format_duration((uint64_t)((double)(total - done) / per_ms) + 1000).text);
    draw_line("%s: %s%s, %s/s%s", meter.stage, format_size(done).text, share,
              format_size((uint64_t)(per_ms * 1000)).text, left);
}

void progress_show(const char *stage, uint64_t done, uint64_t total)
{
    uint64_t now = monotonic_ms();
    pthread_mutex_lock(&meter.lock);
    if (!meter.start_ms || done < meter.start_done ||
        strncmp(meter.stage, stage, sizeof meter.stage - 1) != 0) {
        (void)snprintf(meter.stage, sizeof meter.stage, "%s", stage);
        meter.start_ms = now;
        meter.start_done = done;
        meter.next_ms = now + PROGRESS_DELAY_MS;
    } else if (now >= meter.next_ms) {
        meter.next_ms = now + PROGRESS_REDRAW_MS;
        draw_progress(done, total, now - meter.start_ms);
    }
    pthread_mutex_unlock(&meter.lock);
}

static void publish_step(const char *what, unsigned step, unsigned total)
{
    static uint64_t next_ms;
    const char *path = getenv(PROGRESS_VARIABLE);
    struct draft draft;
    if (!path || (total && monotonic_ms() < next_ms) || draft_open(&draft, path, 0600) != 0)
        return;
    next_ms = monotonic_ms() + PROGRESS_REDRAW_MS;
    json_t *progress = json_pack("{s:s, s:I, s:I}", "what", what, "step", (json_int_t)step, "total",
                                 (json_int_t)total);
    json_dumpf(progress, draft.out, 0);
    json_decref(progress);
    (void)draft_commit(&draft, DRAFT_UNSYNCED);
}

void progress_step(const char *what, unsigned step, unsigned total)
{
    pthread_mutex_lock(&meter.lock);
    publish_step(what, step, total);
    if (total)
        draw_line("%s (%u of %u)", what, step, total);
    else
        draw_line("%s", what);
    pthread_mutex_unlock(&meter.lock);
}

void progress_clear(void)
{
    pthread_mutex_lock(&meter.lock);
    if (meter.drawn)
        (void)fputs("\r\033[K", stderr);
    meter.drawn = false;
    meter.start_ms = 0;
    pthread_mutex_unlock(&meter.lock);
}
