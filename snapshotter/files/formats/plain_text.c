/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/files/formats/plain_text.h"

#include <ctype.h>

#define BYTES_PER_STRAY 100 /* one byte of noise in ten is a control character */
#define OPENING_MAX 4096
#define TABLE_ROWS 8

static bool is_control(unsigned character)
{
    /* Bell to carriage return, the end of a DOS file, and escape. */
    const uint32_t usual = 0x7f << 7 | 1 << 0x1a | 1 << 0x1b;

    return character < ' ' && !(usual >> character & 1);
}

static unsigned unit_at(const uint8_t *at, enum text_encoding encoding)
{
    if (encoding == ENCODING_BYTES)
        return *at;
    return encoding == ENCODING_UTF16_LE ? get_le16(at) : get_be16(at);
}

static size_t strays_in_bytes(struct span span)
{
    size_t strays = 0;

    for (size_t i = 0; i < span.length; i++)
        strays += is_control(span.bytes[i]);
    return strays;
}

/* Controls, halves of surrogate pairs, and characters for private use. */
static size_t strays_in_utf16(struct span span, enum text_encoding encoding)
{
    size_t strays = 0;
    bool after_high = false;

    for (size_t i = 0; i + 2 <= span.length; i += 2) {
        unsigned unit = unit_at(span.bytes + i, encoding);
        bool low = unit >> 10 == 0xdc00 >> 10;

        strays +=
            is_control(unit) || (unit >= 0xe000 && unit < 0xf900) || (i > 0 && low != after_high);
        after_high = unit >> 10 == 0xd800 >> 10;
    }
    return strays;
}

bool text_is_readable(struct span span, enum text_encoding encoding)
{
    size_t strays =
        encoding == ENCODING_BYTES ? strays_in_bytes(span) : strays_in_utf16(span, encoding);

    return strays <= span.length / BYTES_PER_STRAY;
}

/* Such text has few spaces. ASCII read as UTF-16 gives the same characters, but no high bits. */
static bool is_east_asian(struct span span, enum text_encoding encoding)
{
    size_t units = span.length / 2;
    size_t fitting = 0;
    size_t high = 0;

    for (size_t i = 0; i < units; i++) {
        unsigned unit = unit_at(span.bytes + 2 * i, encoding);
        unsigned page = unit >> 8;

        fitting += page == 0 || page == 0x20 || page == 0x30 || page == 0xff ||
                   (page >= 0x4e && page <= 0x9f) || (page >= 0xac && page <= 0xd7);
        high += unit >> 7 & 1;
    }
    return fitting == units && high * 8 >= units && !text_is_readable(span, ENCODING_BYTES);
}

enum text_encoding text_encoding(struct span head)
{
    size_t length = min_u64(head.length, 512);
    size_t ascii[2] = {0};

    if (length >= 2 && get_le16(head.bytes) == 0xfeff)
        return ENCODING_UTF16_LE;
    if (length >= 2 && get_be16(head.bytes) == 0xfeff)
        return ENCODING_UTF16_BE;
    /* With no mark, spaces and line ends give it away. */
    for (size_t i = 0; i + 2 <= length; i += 2)
        for (size_t side = 0; side < 2; side++)
            ascii[side] += head.bytes[i + !side] == 0 && head.bytes[i + side] != 0;
    if (max_u64(ascii[0], ascii[1]) * 32 > length)
        return ascii[0] > ascii[1] ? ENCODING_UTF16_LE : ENCODING_UTF16_BE;
    head.length = length;
    if (is_east_asian(head, ENCODING_UTF16_LE))
        return ENCODING_UTF16_LE;
    return is_east_asian(head, ENCODING_UTF16_BE) ? ENCODING_UTF16_BE : ENCODING_BYTES;
}

/* The ASCII in `head`, in lower case, from its first visible character. */
static void take_opening(struct span head, enum text_encoding encoding, char opening[OPENING_MAX])
{
    size_t step = encoding == ENCODING_BYTES ? 1 : 2;
    size_t length = 0;

    for (size_t i = 0; i + step <= head.length && length < OPENING_MAX - 1; i += step) {
        unsigned unit = unit_at(head.bytes + i, encoding);

        if (unit < 0x80 && unit > (length ? 0 : ' '))
            opening[length++] = (char)tolower((int)unit);
    }
    opening[length] = '\0';
}

static bool is_markup(const char *opening)
{
    static const char *const starts[] = {
        "<", "{", "%!", "-----begin ", "id;p", "begin:v", "from ", "/* xpm",
    };

    for (size_t i = 0; i < sizeof starts / sizeof *starts; i++)
        if (strncmp(opening, starts[i], strlen(starts[i])) == 0)
            return true;
    return strstr(opening, "mime-version:") || strstr(opening, "\nreceived:");
}

/* Whether the first rows all have the same number of fields, and more than one. */
static bool is_table(const char *opening, char separator)
{
    unsigned rows = 0;
    unsigned expected = 0;
    unsigned separators = 0;
    bool quoted = false;

    for (const char *at = opening; *at && rows < TABLE_ROWS; at++) {
        quoted ^= *at == '"';
        separators += !quoted && *at == separator;
        if (quoted || *at != '\n')
            continue;
        if (separators == 0 || (rows > 0 && separators != expected))
            return false;
        expected = separators;
        separators = 0;
        rows++;
    }
    return rows >= 2;
}

/* Ransom notes also come as HTML and RTF. */
static bool demands_ransom(const char *opening)
{
    return (strstr(opening, "encrypted") || strstr(opening, "decrypt")) &&
           (strstr(opening, "bitcoin") || strstr(opening, ".onion") || strstr(opening, "ransom"));
}

enum text_kind text_kind_of(struct span head, enum text_encoding encoding)
{
    char opening[OPENING_MAX];

    take_opening(head, encoding, opening);

    bool structured = is_markup(opening) || is_table(opening, ',') || is_table(opening, ';') ||
                      is_table(opening, '\t');

    return structured && !demands_ransom(opening) ? TEXT_STRUCTURED : TEXT_PROSE;
}
