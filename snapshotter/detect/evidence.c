/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/detect/evidence.h"

#include "common/bytes.h"
#include "snapshotter/detect/entropy.h"
#include "snapshotter/detect/signatures.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define TRACE_BYTES_EACH ((uint64_t)64 << 20)
#define TRACE_BYTES_TOTAL ((uint64_t)256 << 20)
#define POOLED_SKEW_MAX 4.5

/* Neighbouring changed blocks that seem to belong to one file. */
struct piece {
    unsigned blocks;
    bool known;           /* it began with a signature */
    bool start_unseen;    /* it began before the sample did */
    bool traced_headless; /* and there, where a file begins, it has no signature */
    bool begins_as_noise;
    bool began_structured; /* its first block, before the change */
    unsigned signatures_lost;
    unsigned noise, encoded, packed, plain; /* blocks */
    unsigned replaced;                      /* blocks of noise that were structured */
    double skew;                            /* summed over the blocks of noise */
    struct entropy last_before, last_after;
};

struct scan {
    const struct comparison *comparison;
    struct evidence *evidence;
    struct problem *problem;
    struct piece piece;
    uint64_t trace_budget;
    uint8_t before[READER_BYTES_MAX];
    uint8_t after[READER_BYTES_MAX];
};

static bool ends_file(struct entropy entropy)
{
    return entropy.length > 0 && entropy.length < BLOCK_BYTES;
}

/*
 * Single blocks of compressed data often pass for noise; many together rarely do. A header and a
 * footer with the attacker's key may be anything. Base64 after text is an attachment.
 */
static bool is_ciphertext(const struct piece *piece)
{
    if (piece->noise == 0 || piece->skew / sqrt(piece->noise) > POOLED_SKEW_MAX ||
        piece->packed > (piece->noise > 3) + 1 + piece->noise / 100 ||
        piece->plain > 2 + piece->noise / 4)
        return false;
    return piece->begins_as_noise || (piece->encoded == 0 && piece->noise >= 4);
}

/* An unrelated file that takes a deleted one's place ends at the same byte once in 4096 times. */
static bool was_rewritten(const struct piece *piece)
{
    return ends_file(piece->last_after) && piece->last_before.length == piece->last_after.length &&
           entropy_is_structured(piece->last_before) && entropy_is_noise(piece->last_after);
}

/* A fragment of an import fills a deleted file's place to the brim, and these do not. */
static bool covers_older_file(const struct piece *piece)
{
    return piece->begins_as_noise && piece->began_structured && !was_rewritten(piece) &&
           (ends_file(piece->last_before) == ends_file(piece->last_after) || piece->encoded > 0);
}

static void count_known(struct evidence *evidence, const struct piece *piece, bool cut)
{
    bool dense = piece->noise + piece->packed > piece->plain;

    evidence->files_known += !piece->start_unseen;
    if (ends_file(piece->last_after) || !dense)
        return;
    evidence->files_broken_off += !cut;
    if (piece->noise > piece->blocks / 2)
        evidence->noise_imported = true;
}

static void count_unknown(struct evidence *evidence, const struct piece *piece, bool cut)
{
    bool ciphertext = is_ciphertext(piece);
    bool whole = !piece->start_unseen && !cut;

    if (ciphertext) {
        evidence->noise_bytes += piece->noise * BLOCK_BYTES;
        evidence->replaced_bytes += piece->replaced * BLOCK_BYTES;
        evidence->encoded_bytes += piece->encoded * BLOCK_BYTES;
        evidence->signatures_lost += piece->signatures_lost;
        evidence->large_files += piece->traced_headless;
        evidence->stretches += whole && covers_older_file(piece);
    }
    if (whole && ends_file(piece->last_after) && (ciphertext || piece->begins_as_noise)) {
        evidence->files_unknown++;
        evidence->files_unknown_bytes += piece->blocks * BLOCK_BYTES;
    } else if (whole && ciphertext) {
        evidence->fragments++;
    } else if (whole && !ends_file(piece->last_after)) {
        evidence->packed_fragments += piece->packed > piece->plain;
    }
}

/* `cut`: the file is not known to break off here. */
static void close_piece(struct scan *scan, bool cut)
{
    struct piece *piece = &scan->piece;

    if (piece->blocks > 0) {
        scan->evidence->files_rewritten += was_rewritten(piece);
        (piece->known ? count_known : count_unknown)(scan->evidence, piece, cut);
    }
    *piece = (struct piece){0};
}

static void extend_piece(struct piece *piece, struct entropy before, struct entropy after)
{
    if (entropy_is_noise(after)) {
        piece->noise++;
        piece->encoded += after.kind == ENTROPY_ENCODED;
        piece->replaced += entropy_is_structured(before);
        piece->skew += after.skew;
    }
    piece->packed += after.kind == ENTROPY_PACKED || after.kind == ENTROPY_JPEG;
    piece->plain += after.kind == ENTROPY_PLAIN;
    piece->last_before = before;
    piece->last_after = after;
    piece->blocks++;
}

static void scan_block(struct scan *scan, const uint8_t *old_block, const uint8_t *new_block)
{
    struct piece *piece = &scan->piece;

    if (memcmp(old_block, new_block, BLOCK_BYTES) == 0 || entropy_length(new_block) == 0) {
        close_piece(scan, piece->known);
        return;
    }

    struct entropy before = entropy_of_block(old_block);
    struct entropy after = entropy_of_block(new_block);
    enum signature format = signature_of(new_block);
    bool had_signature = signature_of(old_block) == FORMAT_KNOWN;

    if (format == FORMAT_KNOWN) {
        piece->last_after.length = min_u64(piece->last_after.length, BLOCK_BYTES - 1);
        close_piece(scan, false); /* a file that filled its last block has ended all the same */
    }
    if (piece->blocks == 0) {
        piece->known |= format != FORMAT_NONE;
        piece->begins_as_noise = entropy_is_noise(after);
        piece->began_structured = had_signature || entropy_is_structured(before);
    }
    piece->signatures_lost += had_signature && entropy_is_noise(after);
    extend_piece(piece, before, after);
    if (entropy_is_structured(before))
        scan->evidence->old_structured_bytes += BLOCK_BYTES;
    scan->evidence->blocks_patched += entropy_partly_scrambled(old_block, new_block);
    if (ends_file(after))
        close_piece(scan, false);
}

/* A change that starts on top of an older file's signature starts where a file does. */
static int trace_reached_edge(struct scan *scan, uint64_t offset)
{
    const struct reader *reader = &scan->comparison->before;
    int error = reader->read(reader->context, scan->before, BLOCK_BYTES, offset, scan->problem);

    scan->piece.traced_headless = !error && signature_of(scan->before) == FORMAT_KNOWN;
    return error;
}

/* Walks back to the start of the file in which the extent begins, to see if its format is known. */
static int trace_start(struct scan *scan, const struct sampled_extent *extent)
{
    const struct reader *reader = &scan->comparison->after;
    uint64_t limit = min_u64(extent->lead, min_u64(TRACE_BYTES_EACH, scan->trace_budget));
    enum signature nearest = FORMAT_NONE;

    for (uint64_t done = 0; done < limit;) {
        size_t length = min_u64(limit - done, READER_BYTES_MAX);

        done += length;
        scan->trace_budget -= length;

        int error = reader->read(reader->context, scan->after, length, extent->offset - done,
                                 scan->problem);

        if (error)
            return error;
        for (; length > 0; length -= BLOCK_BYTES) {
            const uint8_t *block = scan->after + length - BLOCK_BYTES;
            bool other_file = entropy_length(block) < BLOCK_BYTES;

            if (!other_file)
                nearest = signature_of(block);
            if (other_file || nearest == FORMAT_KNOWN) {
                scan->piece.known = nearest != FORMAT_NONE;
                scan->piece.traced_headless = nearest == FORMAT_NONE;
                return 0;
            }
        }
    }
    return limit > 0 && limit == extent->lead ? trace_reached_edge(scan, extent->offset - limit)
                                              : 0;
}

static int scan_extent(struct scan *scan, const struct sampled_extent *extent)
{
    const struct reader *before = &scan->comparison->before;
    const struct reader *after = &scan->comparison->after;
    int error = trace_start(scan, extent);

    scan->piece.start_unseen = extent->lead > 0;
    for (uint64_t done = 0; !error && done < extent->length; done += READER_BYTES_MAX) {
        size_t length = min_u64(extent->length - done, READER_BYTES_MAX);
        uint64_t offset = extent->offset + done;

        error = before->read(before->context, scan->before, length, offset, scan->problem);
        if (!error)
            error = after->read(after->context, scan->after, length, offset, scan->problem);
        for (size_t at = 0; !error && at < length; at += BLOCK_BYTES)
            scan_block(scan, scan->before + at, scan->after + at);
    }
    close_piece(scan, extent->cut);
    scan->evidence->sampled_bytes += extent->length;
    return error;
}

int evidence_gather(const struct comparison *comparison, bool trace, struct evidence *evidence,
                    struct problem *problem)
{
    struct scan *scan = calloc(1, sizeof(*scan));
    int error = 0;

    if (!scan)
        return problem_set(problem, -ENOMEM, "out of memory while comparing snapshots");
    *evidence = (struct evidence){0};
    scan->comparison = comparison;
    scan->evidence = evidence;
    scan->problem = problem;
    scan->trace_budget = trace ? TRACE_BYTES_TOTAL : 0;
    for (size_t i = 0; !error && i < comparison->changes->count; i++)
        error = scan_extent(scan, &comparison->changes->extents[i]);
    free(scan);
    return error;
}
