/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A file is first sampled in a way that does not depend on the effort. That settles all that goes
 * by statistics. Then its format is checked, with one of a few fixed allowances, each eight times
 * the one before. A flaw counts at the least depth that shows it, and a file is sound at a depth
 * only if it is at all lesser ones. So two results for the same bytes can always be compared.
 */
#include "snapshotter/files/formats/examine.h"

#include "snapshotter/detect/signatures.h"
#include "snapshotter/files/formats/formats.h"
#include "snapshotter/files/formats/sample.h"

#define FIRST_RUNS 8
#define END_RUNS 2 /* enough where the format has a check */
#define DEPTH_MAX 8
#define NOISE_SIZE_MIN 64

struct examination {
    struct file_probe probe;
    uint8_t head[SAMPLE_RUN_BYTES];
    struct span opening; /* `head` without its padding */
    enum text_encoding encoding;
    struct byte_sample sample;
    uint8_t depth;
    uint64_t spent;
};

static uint64_t effort_at(unsigned depth)
{
    return EXAMINE_EFFORT_MIN << 3 * depth;
}

static uint8_t depth_for(uint64_t effort)
{
    uint8_t depth = 0;

    while (depth < DEPTH_MAX && effort_at(depth + 1) <= effort)
        depth++;
    return depth;
}

static bool is_blank_at(struct file_probe *probe, uint64_t offset)
{
    struct span span = probe_view(probe, offset, SAMPLE_CELL_BYTES);

    return all_zero(span.bytes, span.length);
}

/* Whether the check ran into zeros that go on to the end. Some formats end in zeros anyway. */
static bool ran_into_zeros(struct examination *exam)
{
    uint64_t flaw = exam->probe.last_offset;

    return exam->sample.last == CELL_BLANK &&
           is_blank_at(&exam->probe, flaw + excess(exam->probe.size, flaw) / 2) &&
           is_blank_at(&exam->probe, flaw + SAMPLE_CELL_BYTES);
}

static enum format_finding check_at(struct examination *exam, format_check *check, unsigned depth)
{
    /* The rest of the effort is for the first sample and the lesser depths. */
    probe_restart(&exam->probe, depth == 0 ? effort_at(0) / 2 : effort_at(depth) / 8 * 7);

    enum format_finding finding = check(&exam->probe);

    if (finding == FINDING_BROKEN && ran_into_zeros(exam))
        finding = FINDING_SHORT;
    exam->spent += exam->probe.spent;
    return finding;
}

static bool is_flaw(enum format_finding finding)
{
    return finding == FINDING_SHORT || finding == FINDING_BROKEN;
}

/* Most files pass whole at the first try, and need no other. */
static enum format_finding check_format(struct examination *exam, format_check *check,
                                        uint8_t *depth)
{
    enum format_finding deepest = check_at(exam, check, exam->depth);

    *depth = CONDITION_DEPTH_WHOLE;
    if (deepest == FINDING_FOREIGN || (!is_flaw(deepest) && !exam->probe.partial))
        return deepest;
    for (*depth = 0; *depth < exam->depth; ++*depth) {
        enum format_finding finding = check_at(exam, check, *depth);

        if (is_flaw(finding))
            return finding;
    }
    return deepest;
}

static enum condition_kind kind_of(enum format_finding finding)
{
    static const enum condition_kind kinds[] = {
        [FINDING_SOUND] = CONDITION_VALID,      [FINDING_LOCKED] = CONDITION_LOCKED,
        [FINDING_SHORT] = CONDITION_UNFINISHED, [FINDING_BROKEN] = CONDITION_BROKEN,
        [FINDING_FOREIGN] = CONDITION_PLAIN,
    };

    return kinds[finding];
}

/* RTF is the one kind of text that must not be cut short. */
static bool is_unclosed_rtf(struct file_probe *probe)
{
    return probe_has(probe, 0, "{\\rtf") &&
           !span_find(probe_view(probe, excess(probe->size, 16), 16), "}");
}

/* Text is slow to judge and grows in small steps, so it gets a part of the allowance. */
static enum format_finding check_text(struct file_probe *probe)
{
    enum text_encoding encoding = text_encoding(probe_view(probe, 0, SAMPLE_CELL_BYTES));
    uint64_t runs = probe->allowance / 16 / SAMPLE_RUN_BYTES;

    if (is_unclosed_rtf(probe))
        return FINDING_SHORT;
    if (probe->size <= (uint64_t)FIRST_RUNS * SAMPLE_RUN_BYTES)
        return FINDING_SOUND;

    struct byte_sample sample = sample_range(probe, 0, probe->size, runs, encoding);

    /* A table of all characters can pass for one cell of noise. */
    return sample.cells[CELL_NOISE] + sample.cells[CELL_LACED] > 1 ? FINDING_BROKEN : FINDING_SOUND;
}

static unsigned noisy_cells(const struct byte_sample *sample)
{
    return sample->cells[CELL_NOISE] + sample->cells[CELL_LACED] + sample->cells[CELL_ENCODED];
}

static unsigned dense_cells(const struct byte_sample *sample)
{
    return sample->cells[CELL_NOISE] + sample->cells[CELL_LACED] + sample->cells[CELL_DENSE];
}

static bool is_noise(const struct examination *exam, enum signature signature)
{
    const struct byte_sample *sample = &exam->sample;

    if (exam->probe.size < NOISE_SIZE_MIN)
        return false;
    if (sample->cells[CELL_LACED] * 4 >= sample->total * 3)
        return true;
    if (signature != FORMAT_NONE)
        return false;
    if (sample->first == CELL_ENCODED)
        return noisy_cells(sample) * 2 >= sample->total &&
               memcmp(exam->head, "-----BEGIN ", 11) != 0;
    return sample->first == CELL_NOISE && sample_first_bytes(exam->opening) == LIKE_NOISE;
}

/* Whether all is text, but for zeros where some of it has yet to be written. */
static bool is_text(const struct byte_sample *sample)
{
    return sample->first != CELL_BLANK && dense_cells(sample) == 0 &&
           sample->cells[CELL_BINARY] <= (sample->last == CELL_BLANK) &&
           sample->first != CELL_BINARY;
}

static void judge_text(struct examination *exam, struct condition *condition)
{
    condition->format = ID_TEXT;
    condition->is_text = text_kind_of(exam->opening, exam->encoding);
    if (exam->sample.last == CELL_BLANK) {
        condition->kind = CONDITION_UNFINISHED;
        condition->depth = 0;
    } else {
        condition->kind = kind_of(check_format(exam, check_text, &condition->depth));
    }
}

static void judge_by_sample(struct examination *exam, struct condition *condition)
{
    enum signature signature = signature_of(exam->head);

    if (exam->sample.cells[CELL_BLANK] == exam->sample.total) {
        condition->kind = CONDITION_ZEROED;
    } else if (is_noise(exam, signature)) {
        condition->kind = CONDITION_NOISE;
    } else if (is_text(&exam->sample)) {
        judge_text(exam, condition);
    } else {
        condition->kind = CONDITION_PLAIN;
        /* Noise has a signature of two bytes once in some thousand times. */
        bool known = signature == FORMAT_KNOWN ||
                     (signature == FORMAT_LIKELY && condition->start != START_DENSE);

        condition->format = known ? ID_UNCHECKED : ID_UNKNOWN;
        if (exam->probe.size < NOISE_SIZE_MIN && condition->start == START_DENSE)
            condition->dense_percent = 100;
    }
}

static enum start_kind start_of(const struct examination *exam)
{
    enum sample_cell first = exam->sample.first;
    enum likeness likeness = sample_first_bytes(exam->opening);

    if (first == CELL_BLANK)
        return START_BLANK;
    if (first == CELL_NOISE || first == CELL_DENSE)
        return likeness == UNLIKE_NOISE ? START_ORDERED : START_DENSE;
    return first == CELL_BINARY && likeness == LIKE_NOISE ? START_DENSE : START_ORDERED;
}

/* The place of the highest bit, and the two bits after it. */
static uint8_t rank_of_size(uint64_t size)
{
    unsigned zeros = (unsigned)__builtin_clzll(size);

    return (uint8_t)((63 - zeros) * 4 + (size << zeros >> 61 & 3));
}

/* Gives all but the kind and the format. */
static struct condition take_sample(struct examination *exam, unsigned runs)
{
    const struct byte_sample *sample = &exam->sample;

    probe_restart(&exam->probe, 0);
    exam->sample = sample_range(&exam->probe, 0, exam->probe.size, runs, exam->encoding);
    exam->spent += exam->probe.spent;

    unsigned total = max_u64(sample->total, 1);

    return (struct condition){
        .noise_percent = divide_up(noisy_cells(sample) * 100, total),
        .dense_percent = divide_up(dense_cells(sample) * 100, total),
        .text_percent = (sample->cells[CELL_TEXT] + sample->cells[CELL_ENCODED]) * 100 / total,
        .blank_percent = sample->cells[CELL_BLANK] * 100 / total,
        .start = start_of(exam),
        .size_rank = rank_of_size(exam->probe.size),
        .depth = CONDITION_DEPTH_WHOLE,
    };
}

static struct condition judge(struct examination *exam)
{
    struct condition condition;

    probe_read(&exam->probe, 0, exam->head, sizeof exam->head);
    exam->spent = exam->probe.spent;
    exam->opening = (struct span){exam->head, min_u64(exam->probe.size, sizeof exam->head)};
    exam->encoding = text_encoding(exam->opening);

    struct format format = format_of(exam->head);

    if (format.check) {
        condition = take_sample(exam, END_RUNS);
        condition.format = format.id;

        enum format_finding finding = check_format(exam, format.check, &condition.depth);

        condition.kind = kind_of(finding);
        if (finding != FINDING_FOREIGN)
            return condition;
    }
    condition = take_sample(exam, FIRST_RUNS);
    judge_by_sample(exam, &condition);
    return condition;
}

struct condition examine(const struct specimen *specimen, uint64_t effort, uint64_t *spent)
{
    struct examination exam = {.depth = depth_for(effort)};

    *spent = 0;
    if (specimen->size == 0)
        return (struct condition){.kind = CONDITION_EMPTY};
    if (specimen->size > INT64_MAX || probe_open(&exam.probe, specimen) < 0)
        return (struct condition){.kind = CONDITION_UNREADABLE};

    struct condition condition = judge(&exam);

    probe_close(&exam.probe);
    *spent = exam.spent;
    return exam.probe.failed ? (struct condition){.kind = CONDITION_UNREADABLE} : condition;
}
