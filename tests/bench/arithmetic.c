/* SPDX-License-Identifier: BSD-3-Clause */
/* The sums behind a benchmark's figures, and the recommendation, on numbers chosen here. */
#include "admin/cli/output.h"
#include "bench/command/advice.h"
#include "bench/command/report.h"
#include "bench/command/traffic.h"
#include "tests/lib/tap.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define USUAL "aes-256-ocb"

static bool near(double got, double wanted, double share)
{
    return fabs(got - wanted) <= share * fabs(wanted);
}

static void test_summaries(void)
{
    struct summary even = summarize((const double[]){9, 2, 4, 4, 4, 5, 7, 5}, 8);
    tap_ok(even.mean == 5 && even.median == 4.5 && even.minimum == 2 && even.maximum == 9,
           "mean, median and extremes of an even count");
    tap_ok(near(even.deviation, sqrt(32.0 / 7), 1e-12), "the deviation is that of a sample");
    tap_ok(summarize((const double[]){3, 100, 1}, 3).median == 3, "the median of an odd count");
    tap_ok(isnan(summarize((const double[]){3}, 1).deviation) && isnan(summarize(NULL, 0).mean),
           "too few values give no figure");
    tap_ok(near(geometric_mean((const double[]){1, 4, 16}, 3), 4, 1e-12), "a geometric mean");
    tap_ok(overhead_of((const double[]){80}, (const double[]){100}, 1) == 0.25,
           "four fifths of the speed is a quarter more time");
}

static void test_histogram(void)
{
    static struct histogram odd, all;
    tap_ok(isnan(histogram_percentile(&all, 50)), "no durations have no median");
    for (int i = 1; i <= 1000; i++)
        histogram_add(i % 2 ? &odd : &all, i * 1e-6);
    histogram_merge(&all, &odd);
    tap_ok(near(histogram_percentile(&all, 50), 500e-6, 0.006) &&
               near(histogram_percentile(&all, 99), 990e-6, 0.006),
           "percentiles of merged histograms are within 1%%");
    histogram_add(&all, 0);
    histogram_add(&all, 1e9);
    tap_ok(histogram_percentile(&all, 0) < 1e-7 && histogram_percentile(&all, 100) > 600,
           "extreme durations land in the outermost buckets");
}

static bool visits_each_place_once(uint64_t count, uint64_t seed)
{
    bool *seen = calloc(count, sizeof *seen), once = seen != NULL;
    for (uint64_t i = 0; once && i < count; i++) {
        uint64_t place = shuffled_place(i, count, seed);
        once = place < count && !seen[place];
        if (once)
            seen[place] = true;
    }
    free(seen);
    return once;
}

static void test_shuffling(void)
{
    bool all = true;
    for (uint64_t count = 1; count <= 300; count++)
        all &= visits_each_place_once(count, count * 7919);
    tap_ok(all && visits_each_place_once(16384, 1), "a shuffle visits each place once");

    unsigned neighbours = 0, first[3] = {0};
    for (uint64_t i = 1; i < 16384; i++)
        neighbours += shuffled_place(i, 16384, 5) == shuffled_place(i - 1, 16384, 5) + 1;
    tap_ok(neighbours < 16, "random requests are not sequential");
    for (uint64_t seed = 0; seed < 300; seed++)
        first[shuffled_place(0, 3, seed * 2654435761U)]++;
    tap_ok(first[0] > 70 && first[1] > 70 && first[2] > 70,
           "each of three servers goes first about as often: %u, %u, %u", first[0], first[1],
           first[2]);
}

static void test_formatting(void)
{
    static const struct {
        double value;
        enum unit unit;
        const char *text;
    } cases[] = {
        {1.5 * 1048576, UNIT_BYTES_PER_SECOND, "1.50 MiB/s"},
        {0.0000456, UNIT_SECONDS, "45.6 us"},
        {0.00099999, UNIT_SECONDS, "1.00 ms"},
        {123.4, UNIT_SECONDS, "123 s"},
        {0.254, UNIT_CHANGE, "+25%"},
        {-0.004, UNIT_CHANGE, "0%"},
        {4096, UNIT_BYTES, "4 KiB"},
        {-1, UNIT_BYTES, "-"},
        {NAN, UNIT_RATIO, "-"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        tap_ok(!strcmp(format_value(cases[i].value, cases[i].unit).text, cases[i].text),
               "%g is shown as %s", cases[i].value, cases[i].text);
}

struct scenario {
    const char *description;
    const char *rival;
    double speeds[5]; /* the default, `none` and the unencrypted export run at 100 */
    const char *wanted;
    unsigned rounds; /* 0 for all five */
    bool fips_mode, noisy;
};

static struct standing *enter(struct standings *standings, const char *name, const double *speeds)
{
    struct standing *standing = &standings->list[standings->count++];
    standing->cipher = name ? cipher_by_name(name) : NULL;
    memcpy(standing->speeds, speeds, 5 * sizeof *speeds);
    return standing;
}

/* ChaCha20 is always a little faster than the default, but not in every round. */
static json_t *advice_for(const struct scenario *scenario)
{
    static const double steady[] = {100, 100, 100, 100, 100}, noisy[] = {70, 130, 100, 90, 110};
    const double *speeds = scenario->noisy ? noisy : steady;
    struct standings standings = {.round_count = scenario->rounds ? scenario->rounds : 5,
                                  .fips_mode = scenario->fips_mode};
    standings.unencrypted = enter(&standings, NULL, speeds);
    standings.none = enter(&standings, "none", speeds);
    standings.usual = enter(&standings, USUAL, speeds);
    enter(&standings, "chacha20-poly1305", (const double[]){110, 110, 99, 110, 110});
    enter(&standings, scenario->rival, scenario->speeds);
    json_t *report = report_new("ciphers", "");
    advise(report, &standings);
    return report;
}

#define DOUBLED .speeds = {200, 200, 200, 200, 200}

static void test_choice(void)
{
    static const struct scenario scenarios[] = {
        {"a clear winner", "aes-256-gcm", {110, 108, 107, 112, 109}, .wanted = "aes-256-gcm"},
        {"one round lost", "aes-256-gcm", {150, 150, 99, 150, 150}, .wanted = USUAL},
        {"a narrow lead", "aes-256-gcm", {103, 103, 103, 103, 103}, .wanted = USUAL},
        {"a lead within the noise", "aes-256-gcm", {77, 143, 110, 99, 121}, USUAL, .noisy = true},
        {"a lead above the noise", "aes-256-gcm", DOUBLED, "aes-256-gcm", .noisy = true},
        {"too few rounds", "aes-256-gcm", DOUBLED, USUAL, .rounds = 4},
        {"a fast legacy cipher", "rc4", DOUBLED, USUAL},
        {"a fast none", "none", DOUBLED, USUAL},
        {"a fast unencrypted export", NULL, DOUBLED, USUAL},
        {"a fast short key", "aes-128-ocb", DOUBLED, USUAL},
        {"unapproved in FIPS mode", "aes-256-gcm-siv", DOUBLED, USUAL, .fips_mode = true},
        {"approved in FIPS mode", "aes-256-xts", DOUBLED, "aes-256-xts", .fips_mode = true},
    };
    for (size_t i = 0; i < sizeof scenarios / sizeof *scenarios; i++) {
        json_t *report = advice_for(&scenarios[i]);
        const char *wanted = scenarios[i].wanted;
        const char *said =
            json_string_value(json_array_get(json_object_get(report, "conclusions"), 0));
        tap_ok(!strcmp(member_text(json_object_get(report, "recommendation"), "cipher"), wanted) &&
                   strstr(said, wanted) == said + strlen("Recommendation: "),
               "%s: %s is recommended", scenarios[i].description, wanted);
        json_decref(report);
    }
}

static void test_candour(bool noisy)
{
    json_t *report = advice_for(
        &(struct scenario){.rival = "serpent-256-ocb", .speeds = {9, 9, 9, 9, 9}, .noisy = noisy});
    char *said = json_dumps(json_object_get(report, "conclusions"), 0);
    tap_ok(strstr(said, "to rank: chacha20-poly1305.") && !strstr(said, "serpent"),
           "a close cipher is named, and a clearly slower one is not");
    tap_ok(strstr(said, "unencrypted export (not a clear difference)"), "a tie is called one");
    tap_is(strstr(said, "That is noisy") != NULL, noisy, "a %s run is told as such",
           noisy ? "noisy" : "steady");
    free(said);
    json_decref(report);
}

int main(void)
{
    tap_require(crypto_init() == 0);
    test_summaries();
    test_histogram();
    test_shuffling();
    test_formatting();
    test_choice();
    test_candour(false);
    test_candour(true);
    return tap_done();
}
