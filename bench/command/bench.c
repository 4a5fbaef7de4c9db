/* SPDX-License-Identifier: BSD-3-Clause */
#include "bench/command/bench.h"

#include "admin/cli/options.h"
#include "admin/cli/output.h"
#include "bench/command/machine.h"
#include "bench/command/statistics.h"
#include "common/units.h"
#include "volume/cipher_choice.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

const struct command_option bench_options[] = {
    {"directory", OPTION_TEXT, "DIR",
     "where to make the scratch directory: on the disk to be measured (default: $TMPDIR, or "
     "/var/tmp)"},
    {0},
};

static int measure_in_scratch(struct bench *bench, const char *parent,
                              const struct benchmark *benchmark, const void *plan)
{
    int error = scratch_open(&bench->scratch, parent, &bench->problem);
    if (error)
        return error;
    double start = monotonic_seconds();
    json_object_set_new(bench->report, "machine", machine_describe(bench->scratch.data));
    error = benchmark->measure(bench, plan);
    put_real(bench->report, "elapsed_seconds", monotonic_seconds() - start);
    scratch_close(&bench->scratch);
    return error;
}

int bench_run(const struct invocation *invocation, const struct benchmark *benchmark,
              const void *plan)
{
    int status = publish_check(invocation);
    if (status)
        return status;
    catch_interrupts();
    struct bench bench = {.report = report_new(benchmark->name, benchmark->title)};
    json_t *reports = json_pack("[o]", bench.report);
    if (!reports)
        return fail("out of memory");
    if (measure_in_scratch(&bench, option_text(invocation, "directory"), benchmark, plan) == 0)
        status = publish(invocation, reports);
    else
        status = fail("%s", interrupted() ? "interrupted; no report was made" : bench.problem.text);
    json_decref(reports);
    return status;
}

int bench_step(struct bench *bench, uint64_t step, uint64_t total, const char *format, ...)
{
    if (interrupted())
        return problem_set(&bench->problem, -EINTR, "interrupted");
    char what[128];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(what, sizeof what, format, arguments);
    va_end(arguments);
    progress_step(what, (unsigned)step, (unsigned)total);
    return 0;
}

/* Empty items are kept, for their parser to refuse. */
static void split_list(const char *text, struct words *items)
{
    while (text) {
        text += strspn(text, " ");
        size_t length = strcspn(text, ",");
        words_add(items, "%.*s", (int)length, text);
        text = text[length] ? text + length + 1 : NULL;
    }
}

static struct phrase format_count(uint64_t count)
{
    struct phrase phrase;
    snprintf(phrase.text, sizeof phrase.text, "%" PRIu64, count);
    return phrase;
}

static int refuse_range(const struct invocation *invocation, const char *option,
                        struct phrase (*format)(uint64_t), uint64_t least, uint64_t most)
{
    return fail_usage(invocation, "--%s takes %s to %s", option, format(least).text,
                      format(most).text);
}

static bool insert_in_order(struct number_list *list, uint64_t value)
{
    size_t place = 0;
    while (place < list->count && list->values[place] < value)
        place++;
    if (place < list->count && list->values[place] == value)
        return true;
    if (list->count == BENCH_LIST_MAX)
        return false;
    memmove(&list->values[place + 1], &list->values[place], (list->count++ - place) * sizeof value);
    list->values[place] = value;
    return true;
}

static int add_number(const struct invocation *invocation, const char *option, const char *item,
                      const struct number_range *range, struct number_list *list)
{
    uint64_t value;
    const char *fault = range->parse(item, &value);
    if (fault)
        return fail_usage(invocation, "--%s \"%s\": %s", option, item, fault);
    if (value < range->least || value > range->most)
        return refuse_range(invocation, option,
                            range->parse == parse_number ? format_count : format_size, range->least,
                            range->most);
    return insert_in_order(list, value)
               ? EXIT_DONE
               : fail_usage(invocation, "--%s takes at most %d values", option, BENCH_LIST_MAX);
}

int bench_numbers(const struct invocation *invocation, const char *option, const char *fallback,
                  const struct number_range *range, struct number_list *list)
{
    const char *text =
        option_given(invocation, option) ? option_text(invocation, option) : fallback;
    struct words items = {0};
    split_list(text && range->all && strcmp(text, "all") == 0 ? range->all : text, &items);
    int status = EXIT_DONE;
    list->count = 0;
    for (size_t i = 0; !status && i < items.count; i++)
        status = add_number(invocation, option, items.list[i], range, list);
    words_free(&items);
    return status;
}

void cipher_list_add(struct cipher_list *list, const struct cipher *cipher)
{
    for (size_t i = 0; i < list->count; i++) {
        if (list->values[i] == cipher)
            return;
    }
    list->values[list->count++] = cipher;
}

static int add_ciphers(const struct invocation *invocation, const char *name,
                       struct cipher_list *list)
{
    if (strcmp(name, "all") == 0) {
        for (size_t i = 0; i < cipher_count(); i++) {
            if (cipher_available(cipher_at(i)))
                cipher_list_add(list, cipher_at(i));
        }
        return EXIT_DONE;
    }
    const struct cipher *cipher;
    struct problem problem;
    if (cipher_choose(name, true, &cipher, &problem) != 0)
        return fail_usage(invocation, "%s", problem.text);
    cipher_list_add(list, cipher);
    return EXIT_DONE;
}

int bench_ciphers(const struct invocation *invocation, const char *option, const char *fallback,
                  struct cipher_list *list)
{
    struct words items = {0};
    split_list(option_given(invocation, option) ? option_text(invocation, option) : fallback,
               &items);
    int status = EXIT_DONE;
    list->count = 0;
    for (size_t i = 0; !status && i < items.count; i++)
        status = add_ciphers(invocation, items.list[i], list);
    words_free(&items);
    return status;
}

static enum option_kind kind_of(const struct command *command, const char *name)
{
    const struct command_option *option;
    for (size_t i = 0; (option = command_option_at(command, i)); i++) {
        if (strcmp(option->name, name) == 0)
            return option->kind;
    }
    return OPTION_NUMBER;
}

int bench_bounded(const struct invocation *invocation, const char *option, uint64_t least,
                  uint64_t most, uint64_t *value)
{
    *value = option_value(invocation, option, *value);
    if (*value >= least && *value <= most)
        return EXIT_DONE;
    enum option_kind kind = kind_of(invocation->command, option);
    return refuse_range(invocation, option,
                        kind == OPTION_SIZE       ? format_size
                        : kind == OPTION_DURATION ? format_duration
                                                  : format_count,
                        least, most);
}
