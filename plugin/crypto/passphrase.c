/* SPDX-License-Identifier: BSD-3-Clause */
/* The rule that tells text from binary, and the one form that all text is brought to. */
#include "crypto/passphrase.h"

#include "crypto/secret.h"

#include <errno.h>
#include <string.h>
#include <utf8proc.h>

#define NFC (UTF8PROC_STABLE | UTF8PROC_COMPOSE)
#define NOT_A_CHARACTER (-1)
#define BYTE_ORDER_MARK 0xfeff
#define DELETE 0x7f

#define HIGH_SURROGATE 0xd800
#define LOW_SURROGATE 0xdc00
#define SURROGATE_BITS 10
#define FIRST_SUPPLEMENTARY 0x10000

struct text_reader {
    const uint8_t *next;
    const uint8_t *end;
    size_t unit_bytes;
    bool big_endian;
};

static int32_t read_unit(struct text_reader *reader)
{
    size_t width = reader->unit_bytes;
    if ((size_t)(reader->end - reader->next) < width)
        return NOT_A_CHARACTER;
    uint32_t unit = 0;
    for (size_t i = 0; i < width; i++)
        unit = unit << 8 | reader->next[reader->big_endian ? i : width - 1 - i];
    reader->next += width;
    return unit <= INT32_MAX ? (int32_t)unit : NOT_A_CHARACTER;
}

static bool is_surrogate(int32_t unit, int32_t first)
{
    return unit >= first && unit < first + (1 << SURROGATE_BITS);
}

static int32_t read_character(struct text_reader *reader)
{
    int32_t character;
    if (reader->unit_bytes == 1) {
        utf8proc_ssize_t used =
            utf8proc_iterate(reader->next, reader->end - reader->next, &character);
        if (used <= 0)
            return NOT_A_CHARACTER;
        reader->next += used;
        return character;
    }

    character = read_unit(reader);
    if (reader->unit_bytes == 2 && is_surrogate(character, HIGH_SURROGATE)) {
        int32_t low = read_unit(reader);
        if (!is_surrogate(low, LOW_SURROGATE))
            return NOT_A_CHARACTER;
        return FIRST_SUPPLEMENTARY + ((character - HIGH_SURROGATE) << SURROGATE_BITS) +
               (low - LOW_SURROGATE);
    }
    return character >= 0 && utf8proc_codepoint_valid(character) ? character : NOT_A_CHARACTER;
}

/* A reader placed after the byte order mark. The widest go first: UTF-32's starts as UTF-16's. */
static struct text_reader start_reading(const uint8_t *bytes, size_t length)
{
    for (size_t unit_bytes = 4; unit_bytes > 0; unit_bytes /= 2) {
        for (int big_endian = 0; big_endian <= 1; big_endian++) {
            struct text_reader reader = {bytes, bytes + length, unit_bytes, big_endian};
            if (read_character(&reader) == BYTE_ORDER_MARK)
                return reader;
        }
    }
    return (struct text_reader){bytes, bytes + length, 1, false};
}

static bool belongs_in_text(int32_t character)
{
    return (character >= ' ' && character != DELETE) || character == '\t' || character == '\r' ||
           character == '\n';
}

/* Writes UTF-8, with LF between lines and none at the end. False if the input is not text. */
static bool decode_text(struct text_reader reader, uint8_t *text, size_t *length)
{
    size_t used = 0;
    for (int32_t previous = 0; reader.next < reader.end;) {
        int32_t character = read_character(&reader);
        if (!belongs_in_text(character))
            return false;
        if (character != '\n' || previous != '\r')
            used += (size_t)utf8proc_encode_char(character == '\r' ? '\n' : character, text + used);
        previous = character;
    }
    while (used > 0 && text[used - 1] == '\n')
        used--;
    *length = used;
    return true;
}

static int keep(const void *bytes, size_t length, bool binary, struct passphrase **passphrase)
{
    struct passphrase *kept = secret_alloc(sizeof *kept + length);
    if (!kept)
        return -ENOMEM;
    kept->binary = binary;
    kept->length = length;
    memcpy(kept->bytes, bytes, length);
    *passphrase = kept;
    return 0;
}

/* The two halves of utf8proc_NFC, which itself would leave a copy on the heap. */
static int keep_composed(const uint8_t *text, size_t length, struct passphrase **passphrase)
{
    if (length == 0)
        return -ENODATA;
    utf8proc_ssize_t count = utf8proc_decompose(text, (utf8proc_ssize_t)length, NULL, 0, NFC);
    if (count < 0)
        return -EILSEQ;
    int32_t *characters = secret_alloc(((size_t)count + 1) * sizeof *characters);
    if (!characters)
        return -ENOMEM;

    utf8proc_decompose(text, (utf8proc_ssize_t)length, characters, count, NFC);
    utf8proc_ssize_t composed = utf8proc_reencode(characters, count, NFC);
    int error = composed < 0 ? -EILSEQ : keep(characters, (size_t)composed, false, passphrase);
    secret_free(characters);
    return error;
}

int passphrase_from_bytes(const void *bytes, size_t length, struct passphrase **passphrase)
{
    if (length == 0)
        return -ENODATA;
    if (length > PASSPHRASE_MAX_BYTES)
        return -EFBIG;

    /* Two bytes of UTF-16 become at most three. */
    uint8_t *text = secret_alloc(length + length / 2);
    if (!text)
        return -ENOMEM;
    size_t text_length;
    int error = decode_text(start_reading(bytes, length), text, &text_length)
                    ? keep_composed(text, text_length, passphrase)
                    : keep(bytes, length, true, passphrase);
    secret_free(text);
    secret_wipe_traces();
    return error;
}

bool passphrase_equal(const struct passphrase *a, const struct passphrase *b)
{
    return a->length == b->length && secret_equal(a->bytes, b->bytes, a->length);
}

void passphrase_free(struct passphrase *passphrase)
{
    secret_free(passphrase);
}
