/* SPDX-License-Identifier: BSD-3-Clause */
#include "crypto/recovery.h"

#include <string.h>

#define LETTERS (2 * RECOVERY_KEY_BYTES)
#define GROUP_LETTERS 8

static const char alphabet[] = "cbdefghijklnrtuv";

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
