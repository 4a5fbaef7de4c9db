/* SPDX-License-Identifier: BSD-3-Clause */
#include "bench/command/advice.h"

#include "bench/command/report.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#define STRENGTH_BITS 256
#define ROUNDS_TO_DECIDE 5 /* one of two equals wins them all once in 32 times */
#define MARGIN 0.05
#define NOISY_SPREAD 0.25

/* From slowest to fastest round, as a share of the median, for the typical entrant. */
static double typical_spread(const struct standings *standings)
{
    double spreads[CIPHER_ID_MAX + 1];
    for (size_t i = 0; i < standings->count; i++) {
        struct summary speed = summarize(standings->list[i].speeds, standings->round_count);
        spreads[i] = (speed.maximum - speed.minimum) / speed.median;
    }
    return standings->round_count > 1 ? summarize(spreads, standings->count).median : NAN;
}

static bool clearly_beats(const struct standings *standings, const struct standing *one,
                          const struct standing *other)
{
    for (unsigned i = 0; i < standings->round_count; i++) {
        if (one->speeds[i] <= other->speeds[i])
            return false;
    }
    return standings->round_count >= ROUNDS_TO_DECIDE &&
           overhead_of(other->speeds, one->speeds, standings->round_count) >=
               fmax(MARGIN, typical_spread(standings) / 2);
}

static bool is_candidate(const struct standings *standings, const struct standing *standing)
{
    const struct cipher *cipher = standing->cipher;
    return cipher && !cipher->weakness && cipher->strength_bits >= STRENGTH_BITS &&
           (!standings->fips_mode || cipher_fips_approved(cipher));
}

static bool has_rivals(const struct standings *standings)
{
    for (size_t i = 0; i < standings->count; i++) {
        if (&standings->list[i] != standings->usual && is_candidate(standings, &standings->list[i]))
            return true;
    }
    return false;
}

static const struct standing *choose(const struct standings *standings)
{
    const struct standing *best = standings->usual;
    for (size_t i = 0; i < standings->count; i++) {
        const struct standing *rival = &standings->list[i];
        if (is_candidate(standings, rival) && clearly_beats(standings, rival, standings->usual) &&
            overhead_of(best->speeds, rival->speeds, standings->round_count) > 0)
            best = rival;
    }
    return best;
}

static json_t *list_ties(const struct standings *standings, const struct standing *chosen)
{
    json_t *names = json_array();
    for (size_t i = 0; i < standings->count; i++) {
        const struct standing *rival = &standings->list[i];
        if (rival != chosen && is_candidate(standings, rival) &&
            !clearly_beats(standings, chosen, rival))
            json_array_append_new(names, json_string(rival->cipher->name));
    }
    return names;
}

static void explain_choice(json_t *report, const struct standings *standings,
                           const struct standing *chosen)
{
    const char *name = chosen->cipher->name;
    if (chosen != standings->usual)
        report_conclusion(
            report,
            "Recommendation: %s. It beat the default, %s, in all %u runs, by %.0f%% at the median. "
            "Use it with `redoubt create --cipher %s`.",
            name, standings->usual->cipher->name, standings->round_count,
            100 * overhead_of(standings->usual->speeds, chosen->speeds, standings->round_count),
            name);
    else if (!has_rivals(standings))
        report_conclusion(
            report, "Recommendation: %s, the default here. No other %d-bit cipher was measured.",
            name, STRENGTH_BITS);
    else if (standings->round_count < ROUNDS_TO_DECIDE)
        report_conclusion(report,
                          "Recommendation: %s, only because it is the default here. It takes "
                          "--runs %d or more to tell a faster cipher from noise.",
                          name, ROUNDS_TO_DECIDE);
    else
        report_conclusion(report,
                          "Recommendation: %s, the default here. No other %d-bit cipher measured "
                          "here was clearly faster.",
                          name, STRENGTH_BITS);
}

struct cipher_comparison {
    char text[160];
};

static struct cipher_comparison compare(const struct standings *standings,
                                        const struct standing *chosen,
                                        const struct standing *reference, const char *name)
{
    struct cipher_comparison comparison;
    double overhead = overhead_of(chosen->speeds, reference->speeds, standings->round_count);
    bool clear =
        clearly_beats(standings, chosen, reference) || clearly_beats(standings, reference, chosen);
    snprintf(comparison.text, sizeof comparison.text, "%.0f%% %s time than %s%s",
             100 * fabs(overhead), overhead < 0 ? "less" : "more", name,
             clear ? "" : " (not a clear difference)");
    return comparison;
}

static void explain_ties(json_t *report, const json_t *ties)
{
    char names[CIPHER_ID_MAX * 32] = "";
    for (size_t i = 0; i < json_array_size(ties); i++)
        snprintf(names + strlen(names), sizeof names - strlen(names), "%s%s", i ? ", " : "",
                 json_string_value(json_array_get(ties, i)));
    if (*names)
        report_conclusion(report, "Too close to it to rank: %s.", names);
}

void advise(json_t *report, const struct standings *standings)
{
    const struct standing *chosen = choose(standings);
    unsigned rounds = standings->round_count;
    double spread = typical_spread(standings);
    json_t *ties = list_ties(standings, chosen);

    explain_choice(report, standings, chosen);
    report_conclusion(
        report, "Over the four jobs it takes %s%s%s.",
        compare(standings, chosen, standings->unencrypted, "an unencrypted export").text,
        standings->none ? ", and " : "",
        standings->none ? compare(standings, chosen, standings->none, "the cipher none").text : "");
    if (rounds >= ROUNDS_TO_DECIDE)
        explain_ties(report, ties);
    if (rounds > 1)
        report_conclusion(
            report, "A cipher's slowest and fastest runs were typically %.0f%% apart.%s",
            100 * spread,
            spread > NOISY_SPREAD
                ? " That is noisy: repeat this when the machine is idle, or with a longer --time."
                : "");
    report_method(report,
                  "A difference is clear if it holds in each of at least %d runs, and the medians "
                  "are apart by %.0f%% and by half the typical gap between slowest and fastest "
                  "run. The recommendation is the default cipher, unless another with a %d-bit key "
                  "is clearly faster overall; then it is the fastest of those. Weak ciphers are "
                  "never candidates, nor in FIPS mode are unapproved ones.",
                  ROUNDS_TO_DECIDE, 100 * MARGIN, STRENGTH_BITS);

    json_t *recommendation = json_pack("{s:s, s:b, s:b, s:o}", "cipher", chosen->cipher->name,
                                       "default", chosen == standings->usual, "enough_runs",
                                       rounds >= ROUNDS_TO_DECIDE, "too_close", ties);
    put_real(recommendation, "spread", spread);
    json_object_set_new(report, "recommendation", recommendation);
}
