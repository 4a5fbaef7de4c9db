/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/detect/assess.h"

#include "snapshotter/detect/partitions.h"

#include <stdarg.h>
#include <stdio.h>

/* docs/reference/detection.md explains these. Shares are of the older snapshot's data. */
#define DAMAGED_PLACES_MIN 4
#define UNKNOWN_FILES_MIN 6
#define UNKNOWN_FILES_SHARE 0.01
#define UNKNOWN_FILES_ANY_SHARE 200
#define REPLACED_SHARE 0.03
#define NOISE_SHARE 0.06
#define NOISE_BYTES_MIN (256.0 * 1024)
#define NOISE_WORTH_TRACING (32.0 * 1024 * 1024)
#define NOTHING_TO_LOSE ((uint64_t)128 << 10)

/* The evidence that is left when fragmentation has explained what it can. */
struct findings {
    double scale; /* from the sample to the whole change */
    unsigned places;
    unsigned files;
    double files_share, replaced_share, noise_share;
    bool by_places, by_files, by_width;
};

static unsigned less(unsigned count, unsigned explained)
{
    return count > explained ? count - explained : 0;
}

static struct findings weigh(const struct comparison *comparison, const struct evidence *evidence)
{
    struct findings found = {.scale = 1};
    bool importing = comparison->import_under_way || evidence->noise_imported;
    /* Twice, because a sample can hold the end of a file and miss its beginning. */
    unsigned explained = 2 * evidence->files_broken_off + importing;
    /* An import leaves fragments of every shape, and an attack nearly all of this one. */
    unsigned rivals = evidence->packed_fragments + (importing ? evidence->fragments * 3 / 4 : 0);
    unsigned stretches = evidence->stretches > rivals ? evidence->stretches : 0;

    if (evidence->sampled_bytes > 0)
        found.scale = (double)comparison->changes->written_bytes / (double)evidence->sampled_bytes;
    found.places = evidence->blocks_patched + evidence->files_rewritten +
                   less(stretches + (importing ? 0 : evidence->large_files), explained);
    found.by_places = found.places >= DAMAGED_PLACES_MIN;
    if (comparison->before.data_bytes < NOTHING_TO_LOSE)
        return found;

    double share_per_byte = found.scale / (double)comparison->before.data_bytes;

    found.files = less(evidence->files_unknown, explained);
    found.files_share = (double)evidence->files_unknown_bytes * share_per_byte;
    found.by_files =
        found.files >= UNKNOWN_FILES_MIN && (found.files_share >= UNKNOWN_FILES_SHARE ||
                                             found.files * found.scale >= UNKNOWN_FILES_ANY_SHARE);
    if (importing || (double)evidence->noise_bytes * found.scale < NOISE_BYTES_MIN)
        return found;
    found.replaced_share = (double)evidence->replaced_bytes * share_per_byte;
    found.noise_share = (double)evidence->noise_bytes * share_per_byte;
    found.by_width = found.replaced_share >= REPLACED_SHARE || found.noise_share >= NOISE_SHARE;
    return found;
}

__attribute__((format(printf, 2, 3))) static void give_reason(struct assessment *assessment,
                                                              const char *format, ...)
{
    va_list arguments;

    if (assessment->reason_count == REASONS_MAX)
        return;
    va_start(arguments, format);
    (void)vsnprintf(assessment->reasons[assessment->reason_count++], REASON_BYTES, format,
                    arguments);
    va_end(arguments);
}

static double mebibytes(uint64_t bytes, double scale)
{
    return (double)bytes * scale / (1 << 20);
}

static void explain_suspicion(struct assessment *assessment, const struct findings *found)
{
    const struct evidence *evidence = &assessment->evidence;
    const char *about = found->scale > 1 ? "about " : "";

    if (found->by_places)
        give_reason(assessment,
                    "existing files were overwritten with random-looking data in %s%u places",
                    found->scale > 1 ? "at least " : "", found->places);
    if (found->by_files)
        give_reason(assessment, "%s%.0f files now hold random-looking data in no known format",
                    about, found->files * found->scale);
    if (found->replaced_share >= REPLACED_SHARE)
        give_reason(assessment,
                    "%.1f MiB of structured data, %.0f%% of the volume's, was replaced by "
                    "random-looking data",
                    mebibytes(evidence->replaced_bytes, found->scale), found->replaced_share * 100);
    else if (found->noise_share >= NOISE_SHARE)
        give_reason(assessment,
                    "%.1f MiB of random-looking data in no known format appeared, as much as "
                    "%.0f%% of the volume's data",
                    mebibytes(evidence->noise_bytes, found->scale), found->noise_share * 100);
    if (evidence->signatures_lost > 0)
        give_reason(assessment, "file signatures were destroyed: %s%.0f", about,
                    evidence->signatures_lost * found->scale);
    if (evidence->encoded_bytes > evidence->noise_bytes / 2)
        give_reason(assessment,
                    "the random-looking data is spelled as text, such as base64 or hex");
}

static void explain_calm(struct assessment *assessment, const struct findings *found)
{
    const struct evidence *evidence = &assessment->evidence;

    if (evidence->sampled_bytes == 0)
        give_reason(assessment, "no data was written");
    else if (assessment->traces)
        give_reason(assessment, "some random-looking data in no known format appeared, but too "
                                "little to suggest an attack");
    else
        give_reason(assessment, "%.1f MiB was written, with no sign of encryption",
                    mebibytes(evidence->sampled_bytes, found->scale));
}

/*
 * The older snapshot decides, so that turning a readable volume into an encrypted one is an attack
 * like any other. Headerless encryption is known by there having been nothing readable to replace.
 */
static int check_blindness(const struct comparison *comparison, struct assessment *assessment,
                           struct problem *problem)
{
    bool was_blank = comparison->before.data_bytes < NOTHING_TO_LOSE;
    struct partitions partitions;
    int error = partitions_probe(was_blank ? &comparison->after : &comparison->before, &partitions,
                                 problem);

    if (error)
        return error;

    enum content content = partitions.parts[0].content;

    assessment->blind =
        content == CONTENT_ENCRYPTED ||
        (content == CONTENT_NOISE && assessment->evidence.old_structured_bytes == 0 &&
         assessment->evidence.signatures_lost == 0);
    if (assessment->blind)
        give_reason(assessment, "detection is blind: the client encrypts this volume, so all of it "
                                "looks random. Snapshots, locks and decoys still protect it");
    return 0;
}

int assess(const struct comparison *comparison, struct assessment *assessment,
           struct problem *problem)
{
    struct evidence *evidence = &assessment->evidence;

    *assessment = (struct assessment){0};

    int error = evidence_gather(comparison, false, evidence, problem);

    if (!error)
        error = check_blindness(comparison, assessment, problem);
    if (error || assessment->blind)
        return error;

    struct findings found = weigh(comparison, evidence);

    bool much_noise =
        found.noise_share > 0 && (double)evidence->noise_bytes * found.scale >= NOISE_WORTH_TRACING;

    /* Tracing is dear, so it is kept for a verdict that it could change. */
    if ((found.by_width || much_noise) && !found.by_places && !found.by_files && found.scale > 1) {
        error = evidence_gather(comparison, true, evidence, problem);
        if (error)
            return error;
        found = weigh(comparison, evidence);
    }
    assessment->suspect = found.by_places || found.by_files || found.by_width;
    assessment->traces = found.places > 0 || found.files > 0 || found.noise_share > 0;
    assessment->import_under_way =
        evidence->noise_imported || (comparison->import_under_way && evidence->noise_bytes > 0);
    (assessment->suspect ? explain_suspicion : explain_calm)(assessment, &found);
    return 0;
}
