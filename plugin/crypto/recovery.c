/* SPDX-License-Identifier: BSD-3-Clause */
#include "crypto/recovery.h"

#include <string.h>

#define LETTERS RECOVERY_KEY_LETTERS
#define GROUP_LETTERS 8

static const char alphabet[] = RECOVERY_KEY_ALPHABET;

int recovery_key_print(const uint8_t key[RECOVERY_KEY_BYTES], struct passphrase **text)
{
    char printed[LETTERS + LETTERS / GROUP_LETTERS];
    size_t length = 0;
    for (size_t i = 0; i < LETTERS; i++) {
        if (i > 0 && i % GROUP_LETTERS == 0)
            printed[length++] = '-';
        printed[length++] = alphabet[i % 2 ? key[i / 2] & 0xf : key[i / 2] >> 4];
    }
    int error = passphrase_from_bytes(printed, length, text);
    explicit_bzero(printed, sizeof printed);
    return error;
}

bool recovery_key_parse(const struct passphrase *text, uint8_t key[RECOVERY_KEY_BYTES])
{
    size_t letters = 0;
    for (size_t i = 0; i < text->length; i++) {
        /* Word processors turn dashes and spaces into ones from beyond ASCII. */
        int lower = text->bytes[i] | ('a' - 'A');
        if (lower < 'a' || lower > 'z')
            continue;
        const char *digit = strchr(alphabet, lower);
        if (!digit || letters == LETTERS)
            return false;
        uint8_t *byte = &key[letters++ / 2];
        *byte = (uint8_t)(*byte << 4 | (digit - alphabet));
    }
    return letters == LETTERS;
}

/* A sentence has more strays than a slip of the hand makes, and shorter words than a group. */
bool recovery_key_resembles(const struct passphrase *text, struct recovery_likeness *likeness)
{
    size_t strays = 0, spaces = 0;
    *likeness = (struct recovery_likeness){0};
    for (size_t i = 0; i < text->length; i++) {
        const int byte = text->bytes[i], lower = byte | ('a' - 'A');
        spaces += byte == ' ' || byte == '-';
        if ((lower < 'a' || lower > 'z') && (byte < '0' || byte > '9'))
            continue;
        if (!strchr(alphabet, lower) && !strays++)
            likeness->stray_group = likeness->characters / GROUP_LETTERS + 1;
        likeness->characters++;
    }
    return likeness->characters >= LETTERS / 2 && likeness->characters <= 2 * LETTERS &&
           strays <= likeness->characters / (spaces <= GROUP_LETTERS ? 8 : 32);
}
