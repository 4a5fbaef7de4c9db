/* SPDX-License-Identifier: BSD-3-Clause */
/* Files of CHAP secrets as people save them, and secrets that look like syntax. */
#include "admin/fileserver/iscsi/chap.h"

#include "common/words.h"
#include "crypto/secret.h"
#include "tests/lib/tap.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define SECRET "s3cret,chars=16"
#define TARGET "target-user = box\ntarget-secret = the-target-s-own\n"

static struct problem problem;
static char notices[1024];

static int file_with(const char *bytes, size_t length)
{
    int fd = memfd_create("chap", 0);
    if (fd < 0 || fchmod(fd, 0600) || write(fd, bytes, length) != (ssize_t)length)
        abort();
    return fd;
}

/* NULL if it is refused. */
static struct chap *read_bytes(const char *bytes, size_t length)
{
    int file = file_with(bytes, length), log = file_with("", 0), errors = dup(STDERR_FILENO);
    char path[32];
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    struct chap *chap;
    dup2(log, STDERR_FILENO);
    (void)chap_read(path, &chap, &problem);
    dup2(errors, STDERR_FILENO);
    memset(notices, 0, sizeof notices);
    if (pread(log, notices, sizeof notices - 1, 0) < 0)
        abort();
    close(file);
    close(log);
    close(errors);
    return chap;
}

static bool gives_secret(const char *text, const char *secret)
{
    struct chap *chap = read_bytes(text, strlen(text));
    bool right = chap && !strcmp(chap->initiator.user, "win") &&
                 !strcmp(chap->initiator.secret, secret) && !strcmp(chap->target.user, "box") &&
                 !strcmp(chap->target.secret, "the-target-s-own");
    secret_free(chap);
    return right;
}

static void test_forms(void)
{
    static const char *const forms[][2] = {
        {"a clean file", "user = win\nsecret = " SECRET "\n" TARGET},
        {"a byte order mark", "\ufeffuser = win\nsecret = " SECRET "\n" TARGET},
        {"CRLF", TARGET "user = win\r\nsecret = " SECRET "\r\n"},
        {"CR", TARGET "user = win\rsecret = " SECRET "\r"},
        {"no final newline", TARGET "user=win\nsecret=" SECRET},
        {"colons", "user: win\nsecret : " SECRET "\n" TARGET},
        {"indented lines", "  user\t= win \n\n\t secret = " SECRET " \t\n" TARGET},
        {"no-break spaces", "user\u00a0=\u00a0win\nsecret =\u00a0" SECRET "\u00a0\n" TARGET},
        {"comments", "# B\xfcro\n; secret = old\nuser = win\n  #\nsecret = " SECRET "\n" TARGET},
        {"a header", "[CHAP] ; ours\nuser = win\nsecret = " SECRET "\n" TARGET},
        {"keys in other spellings", "User = win\nSECRET = " SECRET "\nTarget_User = box\n"
                                    "target secret = the-target-s-own\n"},
    };
    for (size_t i = 0; i < sizeof forms / sizeof *forms; i++)
        tap_ok(gives_secret(forms[i][1], SECRET) && !*notices, "reads %s", forms[i][0]);
}

static void test_secrets(const char *const *secrets, bool noticed)
{
    for (size_t i = 0; secrets[i]; i++) {
        char text[256];
        (void)snprintf(text, sizeof text, "user = win\nsecret = %s\n" TARGET, secrets[i]);
        tap_ok(gives_secret(text, secrets[i]) && !strstr(notices, "s3cret") &&
                   noticed == (strstr(notices, "line 2: all that follows") != NULL),
               "secret %zu counts as written, %s", i, noticed ? "with a notice" : "quietly");
    }
}

static void refuses(const char *bytes, size_t length, const char *cause)
{
    struct chap *chap = read_bytes(bytes, length ? length : strlen(bytes));
    tap_ok(!chap && strstr(problem.text, cause) && !strstr(problem.text, "s3cret"), "refuses: %s",
           cause);
    secret_free(chap);
}

int main(void)
{
    test_forms();
    test_secrets(WORDS("#s3cret;a=b:c", ";s3cret#[abc]", "=s3cret\"ab'cd", "\"s3cret\"abcd\"",
                       "s3cret  \u00a0ab\u00e0", "s3cret-B\xfcro-1", "s3cret-e\u0301-123"),
                 false);
    test_secrets(WORDS("\"s3cret-abcd\"", "'s3cret-abcd'", "s3cret ; abcd", "s3cret # abcd"), true);
    refuses("\xff\xfeu\0s\0", 6, "UTF-16");
    refuses("user = win\ns3cret-alone\n", 0, "line 2: expected key = value");
    refuses("user = win\r\n\r\ns3cretInBase64==\r\n", 0, "line 3: write user, secret");
    refuses("user = a\nUSER = b\n", 0, "line 2: that key has been given already");
    refuses("[s3cret]\n", 0, "line 1: this file needs no section");
    return tap_done();
}
