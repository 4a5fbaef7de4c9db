/* SPDX-License-Identifier: BSD-3-Clause */
/* A passphrase is the same however it was saved, and a binary key counts whole. */
#include "crypto/passphrase.h"
#include "tests/lib/tap.h"

#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define COMPOSED "Árvíztűrő tükörfúrógép"
#define DECOMPOSED "A\u0301rvi\u0301ztu\u030bro\u030b tu\u0308ko\u0308rfu\u0301ro\u0301ge\u0301p"
#define MARK "\ufeff"

/* A literal with its length, so that it may hold NULs. */
#define BYTES(literal) literal, sizeof(literal) - 1

/* Frees the passphrase. */
static bool holds(struct passphrase *passphrase, const void *bytes, size_t length, bool binary)
{
    bool same = passphrase && passphrase->binary == binary && passphrase->length == length &&
                memcmp(passphrase->bytes, bytes, length) == 0;
    passphrase_free(passphrase);
    return same;
}

static struct passphrase *parsed(const void *bytes, size_t length)
{
    struct passphrase *passphrase = NULL;
    passphrase_from_bytes(bytes, length, &passphrase);
    return passphrase;
}

static struct passphrase *saved_as(const char *encoding, const char *text)
{
    char file[512];
    char *in = (char *)text, *out = file;
    size_t in_left = strlen(text), out_left = sizeof file;
    iconv_t converter = iconv_open(encoding, "UTF-8");
    tap_require(iconv(converter, &in, &in_left, &out, &out_left) == 0);
    iconv_close(converter);
    return parsed(file, sizeof file - out_left);
}

static void test_saved_forms(const char *encoding, const char *mark)
{
    static const char *const spellings[] = {COMPOSED "🔑", DECOMPOSED "🔑"};
    static const char *const endings[] = {"", "\n", "\r\n", "\r", "\r\n\r\n"};
    unsigned wrong = 0;
    for (size_t i = 0; i < sizeof spellings / sizeof *spellings; i++) {
        for (size_t j = 0; j < sizeof endings / sizeof *endings; j++) {
            char text[128];
            snprintf(text, sizeof text, "%s%s%s", mark, spellings[i], endings[j]);
            wrong += !holds(saved_as(encoding, text), BYTES(COMPOSED "🔑"), false);
        }
    }
    tap_is(wrong, 0, "%s%s, with any line end and either kind of accents", encoding,
           *mark ? " with a byte order mark" : "");
}

static void test_what_counts(void)
{
    tap_ok(holds(parsed(BYTES(" a\tB \n")), BYTES(" a\tB "), false), "spaces, tabs and case count");
    tap_ok(holds(parsed(BYTES("one\r\n\r\ntwo\r\n")), BYTES("one\n\ntwo"), false),
           "every line of a text counts, whatever ends it");
    tap_ok(holds(parsed(BYTES("ﬁ²")), BYTES("ﬁ²"), false), "look-alikes are not folded");
}

static void test_binary(void)
{
    static const struct {
        const char *bytes;
        size_t length;
        const char *what;
    } keys[] = {
        {BYTES("ab\0cd\n"), "a NUL"},
        {BYTES("ab\x01\r\n"), "a control character"},
        {BYTES("\xc1rv\xedz\n"), "a legacy encoding"},
        {BYTES(MARK "\xff\n"), "a mark before invalid UTF-8"},
        {BYTES("\xff\xfek\0\n"), "a mark before an odd number of bytes"},
        {BYTES("\xff\xfe\x00\xd8k\0"), "a lone surrogate"},
        {BYTES("\xff\xfe\0\0\xff\xff\xff\xff"), "a character beyond Unicode"},
        {BYTES("k\0\n\0"), "UTF-16 without a mark"},
    };
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++)
        tap_ok(holds(parsed(keys[i].bytes, keys[i].length), keys[i].bytes, keys[i].length, true),
               "%s makes a key binary, and it counts whole", keys[i].what);
}

static void test_empty(void)
{
    static const char *const empty[] = {"", "\n", "\r\n\r\n", MARK, "\xff\xfe"};
    struct passphrase *passphrase;
    for (size_t i = 0; i < sizeof empty / sizeof *empty; i++)
        tap_is(passphrase_from_bytes(empty[i], strlen(empty[i]), &passphrase), -ENODATA,
               "empty form %zu is refused", i);
}

static bool is_exposed_at(const char *path, mode_t mode)
{
    struct passphrase *passphrase;
    tap_require(chmod(path, mode) == 0 && passphrase_from_file(path, &passphrase) == 0);
    bool exposed = passphrase->exposed;
    passphrase_free(passphrase);
    return exposed;
}

static void test_files(void)
{
    static uint8_t key[100000];
    for (size_t i = 0; i < sizeof key; i++)
        key[i] = (uint8_t)(i % 251);
    const char *path = tap_scratch("key");
    int fd = open(path, O_WRONLY | O_CREAT, 0600);
    tap_require(write(fd, key, sizeof key) == sizeof key && close(fd) == 0);

    struct passphrase *passphrase = NULL;
    passphrase_from_file(path, &passphrase);
    tap_ok(holds(passphrase, key, sizeof key, true), "a long key file is read to its end");
    tap_ok(!is_exposed_at(path, 0600) && is_exposed_at(path, 0640) && is_exposed_at(path, 0604),
           "a key file that others can read is noticed");
    tap_is(passphrase_from_file("/dev/zero", &passphrase), -EFBIG, "an endless file is refused");
    tap_is(passphrase_from_file(tap_scratch("none"), &passphrase), -ENOENT, "so is a missing one");
    tap_is(passphrase_from_file("/", &passphrase), -EISDIR, "and a directory");
}

static void test_commands(void)
{
    struct passphrase *passphrase = NULL;
    int status;
    setenv("REDOUBT_VOLUME", "stale", 1);
    passphrase_from_command("printf '%s\\r\\n' \"$REDOUBT_VOLUME\"", "a 'b' $(c)", &status,
                            &passphrase);
    tap_ok(holds(passphrase, BYTES("a 'b' $(c)"), false),
           "a key command learns the volume, and its output is read like a file");
    tap_ok(passphrase_from_command("echo half; exit 7", NULL, &status, &passphrase) == -ECHILD &&
               status == 7,
           "the output of a failed command is not used");
    tap_is(passphrase_from_command("true", NULL, &status, &passphrase), -ENODATA,
           "a silent command is refused");
    tap_is(passphrase_from_command("yes 2>/dev/null", NULL, &status, &passphrase), -EFBIG,
           "an endless command is cut off");
}

int main(void)
{
    static const char *const marked[] = {"UTF-8", "UTF-16LE", "UTF-16BE", "UTF-32LE", "UTF-32BE"};
    test_saved_forms("UTF-8", "");
    for (size_t i = 0; i < sizeof marked / sizeof *marked; i++)
        test_saved_forms(marked[i], MARK);
    test_what_counts();
    test_binary();
    test_empty();
    test_files();
    test_commands();
    return tap_done();
}
