/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * PDF, read from the front as a reader does that repairs one: writers get offsets and lengths wrong
 * too often to go by those. Between streams there must be no binary data outside strings and
 * comments, streams must unpack, and the file must not end amid its objects.
 */
#include "snapshotter/files/formats/formats.h"

#include <ctype.h>
#include <stdlib.h>

#define TAIL_BYTES 2048
#define WORD_MAX 24

enum filter {
    FILTER_NONE,
    FILTER_NEXT,
    FILTER_FLATE,
    FILTER_JPEG,
    FILTER_OTHER
};

/* What the latest words say of the stream that may follow. */
struct object {
    enum filter filter;
    uint64_t length;
    bool length_is_next;
};

struct pdf {
    struct file_probe *probe;
    uint64_t at;
    struct span ahead; /* the bytes from `at` on, if they are in view */
    struct object object;
    bool encrypted;
    bool linearized; /* so that its first end marker, near the start, is not the last */
    bool ended;      /* no object has begun since the latest end marker */
};

#define END_OF_INPUT (-1)

static int peek(struct pdf *pdf)
{
    if (pdf->ahead.length == 0 && !probe_exhausted(pdf->probe))
        pdf->ahead = probe_next(pdf->probe, pdf->at, pdf->probe->size);
    return pdf->ahead.length ? pdf->ahead.bytes[0] : END_OF_INPUT;
}

static int take(struct pdf *pdf)
{
    int byte = peek(pdf);

    if (byte != END_OF_INPUT) {
        pdf->at++;
        pdf->ahead.bytes++;
        pdf->ahead.length--;
    }
    return byte;
}

/* Also needed after any other use of the probe. */
static void seek(struct pdf *pdf, uint64_t at)
{
    pdf->at = at;
    pdf->ahead.length = 0;
}

static bool is_in_word(int byte)
{
    return byte > ' ' && byte != '/' && byte != '(' && byte != ')' && byte != '<' && byte != '>' &&
           byte != '[' && byte != ']' && byte != '%';
}

static void take_word(struct pdf *pdf, int first, char word[WORD_MAX])
{
    size_t length = 0;

    word[length++] = (char)first;
    while (is_in_word(peek(pdf))) {
        int byte = take(pdf);

        if (length < WORD_MAX - 1)
            word[length++] = (char)byte;
        /* Some writers put no line end after it. */
        if (length == 6 && memcmp(word, "stream", 6) == 0)
            break;
    }
    word[length] = '\0';
}

static void skip_string(struct pdf *pdf)
{
    for (uint64_t open = 1; open > 0;) {
        int byte = take(pdf);

        if (byte == END_OF_INPUT)
            return;
        if (byte == '\\')
            take(pdf);
        open += byte == '(';
        open -= byte == ')';
    }
}

static void skip_comment(struct pdf *pdf)
{
    char word[WORD_MAX];

    if (peek(pdf) == '%') {
        take_word(pdf, take(pdf), word);
        if (strncmp(word, "%EOF", 4) == 0) {
            pdf->ended = !pdf->linearized;
            pdf->linearized = false;
        }
    }
    while (peek(pdf) != END_OF_INPUT && peek(pdf) != '\n' && peek(pdf) != '\r')
        take(pdf);
}

/* Where "endstream" is. Else the end of the file, or of the allowance. */
static uint64_t find_stream_end(struct pdf *pdf, uint64_t start)
{
    static const char keyword[] = "endstream";
    struct file_probe *probe = pdf->probe;
    uint64_t at = start;

    while (!probe_exhausted(probe)) {
        struct span span = probe_next(probe, at, probe->size);

        if (span.length < 2 * sizeof keyword)
            span = probe_view(probe, at, 2 * sizeof keyword);

        const uint8_t *found = span_find(span, keyword);

        if (found)
            return at + (uint64_t)(found - span.bytes);
        if (at + span.length >= probe->size)
            return probe->size;
        at += span.length - sizeof keyword;
    }
    return at;
}

/* Where to look for the end: where it is said to be, if it is there. */
static uint64_t stated_stream_end(struct pdf *pdf, uint64_t start)
{
    uint64_t length = pdf->object.length;

    if (probe_holds(pdf->probe, start, length) &&
        span_find(probe_view(pdf->probe, start + length, 16), "endstream"))
        return start + length;
    return start;
}

/* Leaves `resume` where the search for the end of the stream is to start. */
static enum format_finding check_flate(struct pdf *pdf, uint64_t start, uint64_t *resume)
{
    struct file_probe *probe = pdf->probe;
    struct inflated inflated;
    enum format_finding finding = probe_inflate(probe, start, probe->size, WRAPPING_ZLIB,
                                                probe_share(probe, start), &inflated);
    uint64_t reached = probe->last_offset;

    if (finding == FINDING_SOUND) {
        *resume = inflated.whole ? max_u64(start, inflated.end - 8) : start;
        return finding;
    }

    /* Writers leave out the checksum, the last block or all of it, and readers do not mind. */
    uint64_t end = find_stream_end(pdf, start);

    return end < reached || end <= start + 2 ? FINDING_SOUND : finding;
}

static enum format_finding check_stream(struct pdf *pdf)
{
    while (peek(pdf) == ' ')
        take(pdf);
    if (peek(pdf) == '\r')
        take(pdf);
    if (peek(pdf) == '\n')
        take(pdf);

    uint64_t start = pdf->at;
    uint64_t resume = start;
    enum filter filter = pdf->encrypted ? FILTER_OTHER : pdf->object.filter;
    enum format_finding finding = FINDING_SOUND;

    if (filter == FILTER_FLATE)
        finding = check_flate(pdf, start, &resume);

    if (resume == start)
        resume = stated_stream_end(pdf, start);
    seek(pdf, find_stream_end(pdf, resume));
    pdf->object = (struct object){0};
    /* Readers also put up with a picture that lacks its last marker. */
    if (filter == FILTER_JPEG && !probe_exhausted(pdf->probe) &&
        probe_affords(pdf->probe, start, pdf->at - start) &&
        check_jpeg_in(pdf->probe, start, pdf->at) == FINDING_BROKEN)
        return FINDING_BROKEN;
    return finding;
}

static void note_name(struct pdf *pdf, const char *name)
{
    struct object *object = &pdf->object;

    if (object->filter == FILTER_NEXT)
        object->filter = strcmp(name, "/FlateDecode") == 0 ? FILTER_FLATE
                         : strcmp(name, "/DCTDecode") == 0 ? FILTER_JPEG
                                                           : FILTER_OTHER;
    else if (strcmp(name, "/Filter") == 0)
        object->filter = FILTER_NEXT;
    object->length_is_next = strcmp(name, "/Length") == 0;
    pdf->encrypted |= strcmp(name, "/Encrypt") == 0;
    pdf->linearized |= pdf->at < 1024 && strcmp(name, "/Linearized") == 0;
}

static enum format_finding note_word(struct pdf *pdf, const char *word)
{
    struct object *object = &pdf->object;

    if (object->length_is_next)
        object->length = strtoull(word, NULL, 10);
    object->length_is_next = false;
    if (object->filter == FILTER_NEXT)
        object->filter = FILTER_OTHER;
    if (isdigit((unsigned char)word[0]))
        return FINDING_SOUND;
    if (strcmp(word, "obj") == 0)
        *object = (struct object){0};
    if (strcmp(word, "obj") == 0 || strcmp(word, "endobj") == 0)
        pdf->ended = false;
    return strcmp(word, "stream") == 0 && !pdf->ended ? check_stream(pdf) : FINDING_SOUND;
}

static bool is_binary(int byte)
{
    return byte > '~' || (byte < ' ' && byte != '\0' && !isspace(byte));
}

static enum format_finding check_objects(struct pdf *pdf)
{
    enum format_finding finding = FINDING_SOUND;
    char word[WORD_MAX];

    for (int byte; finding == FINDING_SOUND && (byte = take(pdf)) != END_OF_INPUT;) {
        /* Anything may follow an end marker, and stays there if an update is appended. */
        if (is_binary(byte)) {
            finding = pdf->ended ? FINDING_SOUND : FINDING_BROKEN;
        } else if (byte == '(' && !pdf->ended) {
            skip_string(pdf);
        } else if (byte == '%') {
            skip_comment(pdf);
        } else if (byte == '/') {
            take_word(pdf, byte, word);
            note_name(pdf, word);
        } else if (is_in_word(byte)) {
            take_word(pdf, byte, word);
            finding = note_word(pdf, word);
        }
    }
    return finding;
}

/* The key is named in the last trailer, or in the stream that stands for one. */
static bool is_encrypted(struct file_probe *probe, struct span tail)
{
    const uint8_t *keyword = span_find_last(tail, "startxref");
    char digits[WORD_MAX] = {0};

    if (span_find(tail, "/Encrypt"))
        return true;
    if (!keyword)
        return false;
    keyword += strlen("startxref");
    memcpy(digits, keyword,
           min_u64(sizeof digits - 1, (size_t)(tail.bytes + tail.length - keyword)));
    return span_find(probe_view(probe, strtoull(digits, NULL, 10), TAIL_BYTES), "/Encrypt");
}

/* Finds the last end marker within `reach` of the end. */
static bool find_trailer(struct file_probe *probe, uint64_t reach, uint64_t *end)
{
    uint64_t start = excess(probe->size, reach);
    struct span tail = probe_view(probe, start, reach);
    const uint8_t *marker = span_find_last(tail, "%%EOF");

    if (marker)
        *end = start + (uint64_t)(marker - tail.bytes);
    return marker != NULL;
}

enum format_finding check_pdf(struct file_probe *probe)
{
    struct pdf pdf = {.probe = probe};
    struct span head = probe_view(probe, 0, 64);
    uint64_t end = 0;

    seek(&pdf, (uint64_t)(span_find(head, "%") - head.bytes));

    /* The search is the same at any allowance, so it goes beyond it. */
    bool has_trailer =
        find_trailer(probe, TAIL_BYTES, &end) || find_trailer(probe, PROBE_VIEW_MAX, &end);

    probe->allowance += probe->spent;
    if (has_trailer)
        pdf.encrypted = is_encrypted(
            probe, probe_view(probe, excess(end, TAIL_BYTES), min_u64(end, TAIL_BYTES)));

    enum format_finding finding = check_objects(&pdf);

    if (finding == FINDING_BROKEN)
        return finding;
    if (finding == FINDING_SHORT || !has_trailer)
        return FINDING_SHORT;
    if (pdf.at < probe->size || pdf.ended)
        return FINDING_SOUND;
    return probe->size - end < WORD_MAX ? FINDING_SOUND : FINDING_SHORT;
}
