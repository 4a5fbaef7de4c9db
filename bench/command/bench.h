/* SPDX-License-Identifier: BSD-3-Clause */
/* What every `redoubt bench` subcommand does around its measurements. */
#ifndef REDOUBT_BENCH_COMMAND_BENCH_H
#define REDOUBT_BENCH_COMMAND_BENCH_H

#include "bench/command/publish.h"
#include "bench/command/report.h"
#include "bench/command/scratch.h"
#include "common/child.h"
#include "crypto/cipher.h"

struct bench {
    json_t *report;
    struct scratch scratch;
    struct problem problem;
};

struct benchmark {
    const char *name;  /* "ciphers" */
    const char *title; /* the heading of its report */
    /* Fills bench->report and stops what it started. A negative errno goes with bench->problem. */
    int (*measure)(struct bench *bench, const void *plan);
};

/* --directory. A subcommand takes these, publish_options and TAKES_JSON. */
extern const struct command_option bench_options[];

/*
 * Checks the outputs, catches interrupts, makes the scratch space, measures, removes the scratch
 * space and publishes the report. Returns the exit status.
 */
int bench_run(const struct invocation *invocation, const struct benchmark *benchmark,
              const void *plan);

/* -EINTR after Ctrl-C; else 0, having shown that `step` of `total`, counted from 1, is under way.
 */
int bench_step(struct bench *bench, uint64_t step, uint64_t total, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

/* The parsers below return EXIT_DONE, or EXIT_USAGE after complaining. */

#define BENCH_LIST_MAX 32

/* A list option is an OPTION_TEXT whose items are separated by commas. Repeats are dropped. */
struct number_list {
    uint64_t values[BENCH_LIST_MAX];
    size_t count;
};

struct cipher_list {
    const struct cipher *values[CIPHER_ID_MAX];
    size_t count;
};

struct number_range {
    const char *(*parse)(const char *text, uint64_t *value); /* of a size, or parse_number */
    uint64_t least, most;
    const char *all; /* the list that "all" stands for; may be NULL */
};

/* In rising order. Without the option, `fallback` is parsed; NULL gives an empty list. */
int bench_numbers(const struct invocation *invocation, const char *option, const char *fallback,
                  const struct number_range *range, struct number_list *list);

/* Weak ciphers are accepted, and "all" is every available one. `fallback` is as above. */
int bench_ciphers(const struct invocation *invocation, const char *option, const char *fallback,
                  struct cipher_list *list);
void cipher_list_add(struct cipher_list *list, const struct cipher *cipher); /* unless there */

/* An OPTION_NUMBER, OPTION_SIZE or OPTION_DURATION. `*value` starts as the default. */
int bench_bounded(const struct invocation *invocation, const char *option, uint64_t least,
                  uint64_t most, uint64_t *value);

#endif
