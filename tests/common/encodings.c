/* SPDX-License-Identifier: BSD-3-Clause */
/* Heap strings, messages that do not fit, and the encodings. */
#include "common/heap_text.h"
#include "common/hex.h"
#include "common/percent.h"
#include "common/problem.h"
#include "common/units.h"
#include "tests/lib/tap.h"

#include <errno.h>
#include <string.h>

static void test_heap_text(void)
{
    AUTO_FREE char *text = text_format("%100000s", "end");
    tap_is(strlen(text), 100000, "a string has no limit");
    text_set(&text, "%s/%s", text + 99997, text + 99999);
    tap_ok(!strcmp(text, "end/d"), "and can be made from its own former text");
    text_free(&text);
    tap_ok(!text, "freeing leaves NULL");
}

static void test_long_problem(void)
{
    struct problem problem;
    AUTO_FREE char *name = text_copy("");
    for (int i = 0; i < 1000; i++)
        text_set(&name, "%sü", name);
    for (int shift = 0; shift < 2; shift++) {
        problem_set(&problem, -EIO, "cannot use %.*s%s%.*s: why", shift, "x", name, shift, "x");
        tap_ok(!strncmp(problem.text, "cannot use ", 11) && strstr(problem.text, ": why"),
               "a long message keeps both ends");
        tap_ok(strstr(problem.text, "ü...ü") != NULL, "and is cut between characters");
    }
    problem_set(&problem, -EIO, "%*s", (int)sizeof problem.text - 1, "x");
    tap_ok(!strstr(problem.text, "..."), "one that just fits is whole");
}

static void test_percent(void)
{
    AUTO_FREE char *text = percent_encode("/a b&ü%41?-._~@");
    tap_ok(!strcmp(text, "/a%20b%26%C3%BC%2541%3F-._~@"), "percent encoding");
    percent_decode(text);
    tap_ok(!strcmp(text, "/a b&ü%41?-._~@"), "is undone, once");
    char odd[] = "%2f%zz%4";
    percent_decode(odd);
    tap_ok(!strcmp(odd, "/%zz%4"), "what is no escape stays");
}

static void test_hex(void)
{
    const uint8_t bytes[] = {0x00, 0x9f, 0xa1};
    uint8_t decoded[sizeof bytes];
    char text[] = "xxxxxxx";
    hex_encode(bytes, sizeof bytes, text);
    tap_ok(!strcmp(text, "009fa1"), "hexadecimal");
    tap_ok(hex_decode(text, decoded, sizeof decoded) && !memcmp(bytes, decoded, sizeof bytes),
           "is undone");
}

int main(void)
{
    test_heap_text();
    test_long_problem();
    test_percent();
    test_hex();
    const struct timespec time = timespec_of_ms(5000000000999);
    tap_ok(time.tv_sec == 5000000000 && time.tv_nsec == 999000000, "milliseconds as a timespec");
    return tap_done();
}
