/* SPDX-License-Identifier: BSD-3-Clause */
#include "bench/command/cipher_speed.h"

#include "bench/command/tables.h"
#include "crypto/seal.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define BLOCK SEAL_MAX_LENGTH
#define BATCH 16 /* blocks between looks at the clock, which would slow the fastest ciphers */

enum timed_direction {
    SEALING,
    OPENING,
    DIRECTIONS,
};

struct workbench {
    struct sealer *sealer;
    struct seal seals[BATCH];
    uint8_t nonce[SEAL_NONCE_BYTES];
    const uint8_t *plain;
    _Alignas(64) uint8_t sealed[BATCH][BLOCK];
    uint8_t opened[BATCH][BLOCK];
    struct outcome outcomes[CIPHER_ID_MAX][DIRECTIONS];
};

static double thread_cpu_seconds(void)
{
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (double)used.tv_sec + (double)used.tv_nsec / 1e9;
}

static int seal_block(struct workbench *work, const struct cipher *cipher, size_t block)
{
    struct seal *seal = &work->seals[block];
    *seal = (struct seal){.cipher = cipher->id, .length = BLOCK};
    seal_next_nonce(work->nonce);
    memcpy(seal->nonce, work->nonce, sizeof seal->nonce);
    return sealer_seal(work->sealer, seal, block, work->plain + block * BLOCK, work->sealed[block]);
}

static int run_batch(struct workbench *work, const struct cipher *cipher,
                     enum timed_direction direction)
{
    int error = 0;
    for (size_t i = 0; !error && i < BATCH; i++)
        error = direction == SEALING ? seal_block(work, cipher, i)
                                     : sealer_open(work->sealer, &work->seals[i], i,
                                                   work->sealed[i], work->opened[i]);
    return error;
}

static int time_batches(struct workbench *work, const struct cipher *cipher,
                        enum timed_direction direction, double seconds, struct outcome *outcome,
                        unsigned round)
{
    int error = run_batch(work, cipher, direction); /* sets up the key, off the clock */
    double cpu_before = thread_cpu_seconds(), start = monotonic_seconds(), now = start, bytes = 0;
    while (!error && now - start < seconds && !interrupted()) {
        double before = now;
        error = run_batch(work, cipher, direction);
        now = monotonic_seconds();
        histogram_add(&outcome->latencies, (now - before) / BATCH);
        bytes += BATCH * BLOCK;
    }
    double cpu_seconds = thread_cpu_seconds() - cpu_before;
    outcome->cpu_seconds += cpu_seconds;
    outcome->bytes += bytes;
    outcome->throughput[round] = bytes / cpu_seconds;
    return error;
}

static int take_turn(struct workbench *work, const struct cipher *cipher, double seconds,
                     struct outcome *outcomes, unsigned round, struct problem *problem)
{
    int error = time_batches(work, cipher, SEALING, seconds, &outcomes[SEALING], round);
    if (!error)
        error = time_batches(work, cipher, OPENING, seconds, &outcomes[OPENING], round);
    if (!error && memcmp(work->opened, work->plain, sizeof work->opened) != 0)
        error = -EBADMSG;
    return error ? problem_set(problem, error, "%s does not work on this machine: %s", cipher->name,
                               error_text(error))
                 : 0;
}

static void add_table(json_t *report, const struct workbench *work,
                      const struct cipher_list *ciphers, enum timed_direction direction,
                      unsigned rounds)
{
    static const struct column columns[] = {
        {"cipher", "Cipher", UNIT_TEXT, false},
        OUTCOME_COLUMNS,
        {"overhead_vs_none", "Vs none", UNIT_CHANGE, false},
        {0},
    };
    static const struct table_spec specs[] = {
        [SEALING] = {"alone-seal", "Alone: encrypting 4 KiB blocks on one core", NULL, columns},
        [OPENING] = {"alone-open", "Alone: decrypting 4 KiB blocks on one core", NULL, columns},
    };
    json_t *table = report_table(report, &specs[direction]);
    chart_throughput(table, CHART_BARS, "cipher", NULL);
    const struct outcome *none =
        ciphers->values[0] == cipher_by_name("none") ? &work->outcomes[0][direction] : NULL;
    for (size_t i = 0; i < ciphers->count; i++) {
        const struct outcome *outcome = &work->outcomes[i][direction];
        json_t *row = report_row(table);
        put_cipher(row, ciphers->values[i]);
        put_outcome(row, outcome, rounds);
        put_overhead(row, "overhead_vs_none", outcome, none, rounds);
    }
}

static int play(struct bench *bench, struct workbench *work, const struct cipher_list *ciphers,
                unsigned rounds, double seconds)
{
    int error = 0;
    for (size_t step = 0; !error && step < rounds * ciphers->count; step++) {
        unsigned round = step / ciphers->count;
        size_t index = shuffled_place(step % ciphers->count, ciphers->count, round);
        const struct cipher *cipher = ciphers->values[index];
        error = bench_step(bench, step + 1, rounds * ciphers->count, "Alone: %s", cipher->name);
        if (!error)
            error = take_turn(work, cipher, seconds, work->outcomes[index], round, &bench->problem);
    }
    if (error)
        return error;
    add_table(bench->report, work, ciphers, SEALING, rounds);
    add_table(bench->report, work, ciphers, OPENING, rounds);
    report_method(bench->report,
                  "Alone, one thread encrypts or decrypts the same %d blocks for %s a run, with "
                  "the code that volumes use: authentication is included, and when encrypting a "
                  "checksum too. Throughput there is per second of the thread's processor time, "
                  "and latency is a block's share of the time for all %d. The cipher none still "
                  "computes a GMAC, so a fast cipher can beat it.",
                  BATCH, format_value(seconds, UNIT_SECONDS).text, BATCH);
    return 0;
}

int measure_cipher_speed(struct bench *bench, const struct cipher_list *ciphers, unsigned rounds,
                         double seconds)
{
    struct keyring *keyring = NULL;
    struct workbench *work = aligned_alloc(_Alignof(struct workbench), sizeof *work);
    if (!work)
        return problem_set(&bench->problem, -ENOMEM, "out of memory");
    memset(work, 0, sizeof *work);
    work->plain = payload_at(PAYLOAD_RANDOM, 0);
    int error = keyring_generate(&keyring);
    if (!error)
        error = sealer_new(keyring, &work->sealer);
    if (error)
        problem_set(&bench->problem, error, "cannot make a key: %s", error_text(error));
    else
        error = play(bench, work, ciphers, rounds, seconds);
    sealer_free(work->sealer);
    keyring_free(keyring);
    free(work);
    return error;
}
