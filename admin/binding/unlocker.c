/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/binding/unlocker.h"

#include "common/child.h"
#include "common/files.h"
#include "common/heap_text.h"
#include "common/hex.h"
#include "common/members.h"
#include "crypto/hash.h"
#include "volume/unlock.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#define SECRET_BYTES ((size_t)32)
#define OUTPUT_MAX ((size_t)16 << 10)
#define PATIENCE_SECONDS "60"
#define STATUS_TIMED_OUT 124
#define CREDENTIAL_NAME "--name=redoubt"

/*
 * In place of none, with which systemd 252 seals what it cannot open again. Only a dynamic launch,
 * such as Intel TXT, can change this register; no update of firmware or kernel does.
 */
#define CONSTANT_PCR "22"

const char *unlocker_name(enum unlocker_kind kind)
{
    return kind == UNLOCKER_TPM2 ? "tpm2" : "tang";
}

const char *tang_url_fault(const char *url)
{
    return g_regex_match_simple("^https?://[-.:\\[\\]\\w]{1,255}(/[-./~%\\w]{0,255})?$", url,
                                G_REGEX_RAW | G_REGEX_DOLLAR_ENDONLY, 0)
               ? NULL
               : "write a tang server's address as http://HOST or http://HOST:PORT";
}

/* clevis would take "any" for leave to trust anybody. */
const char *tang_thumbprint_fault(const char *thumbprint)
{
    return g_regex_match_simple("^([-\\w]{27}|[-\\w]{43})$", thumbprint,
                                G_REGEX_RAW | G_REGEX_DOLLAR_ENDONLY, 0)
               ? NULL
               : "give the 43 characters that `tang-show-keys` prints on the tang server";
}

static void close_pipe(int ends[2])
{
    for (int i = 0; i < 2; i++) {
        if (ends[i] >= 0)
            close(ends[i]);
        ends[i] = -1;
    }
}

/* clevis waits for ever for a server that says nothing. `timeout` ends all of its processes. */
static int run_patiently(const char *const *argv, const struct child_options *options,
                         struct problem *problem)
{
    struct words timed = {0};
    pid_t pid = 0;
    words_add_all(&timed, WORDS("timeout", "--kill-after=5", PATIENCE_SECONDS));
    words_add_all(&timed, argv);
    const int error = child_start(timed.list, options, &pid, problem);
    words_free(&timed);
    const int status = error ?: child_wait(pid, CHILD_FOREVER);
    if (error || !status)
        return error;
    if (status == STATUS_TIMED_OUT)
        return problem_set(problem, -ETIMEDOUT, "no answer in " PATIENCE_SECONDS " seconds");
    char said[300];
    file_last_line(options->errors, said, sizeof said);
    return problem_set(problem, -EIO, "%s says: %s", argv[0], *said ? said : "nothing");
}

static int read_output(int fd, struct passphrase **output, struct problem *problem)
{
    struct passphrase *room = secret_from_bytes(NULL, OUTPUT_MAX);
    const ssize_t got = room ? read(fd, room->bytes, OUTPUT_MAX) : -1;
    const bool taken = got > 0 && (size_t)got < OUTPUT_MAX &&
                       passphrase_from_bytes(room->bytes, (size_t)got, output) == 0;
    passphrase_free(room);
    return taken ? 0 : problem_set(problem, -EPROTO, "its answer is empty or too long");
}

/*
 * Not child_run, since a secret may touch only pipes and secret memory. Input and output each fit
 * in a pipe, so neither side waits for the other.
 */
static int filter(const char *const *argv, const void *input, size_t length,
                  struct passphrase **output, struct problem *problem)
{
    if (!child_installed(argv[0]))
        return problem_set(problem, -ENOPKG, "%s is not installed", argv[0]);
    int in[2] = {-1, -1}, out[2] = {-1, -1}, error = 0;
    const int errors = memfd_create("errors", MFD_CLOEXEC);
    if (errors < 0 || pipe2(in, O_CLOEXEC | O_NONBLOCK) || pipe2(out, O_CLOEXEC | O_NONBLOCK) ||
        write(in[1], input, length) != (ssize_t)length) {
        error = problem_set(problem, -EIO, "cannot feed %s through a pipe", argv[0]);
    } else {
        close(in[1]);
        in[1] = -1;
        const struct child_options options = {.input = in[0],
                                              .output = out[1],
                                              .errors = errors,
                                              .environment = WORDS("SYSTEMD_LOG_TARGET=console"),
                                              .orphan_signal = SIGTERM};
        error = run_patiently(argv, &options, problem) ?: read_output(out[0], output, problem);
    }
    close_pipe(in);
    close_pipe(out);
    if (errors >= 0)
        close(errors);
    return error;
}

static int blame(const struct unlocker *unlocker, int error, struct problem *problem)
{
    if (!error || !problem)
        return error;
    const struct problem cause = *problem;
    if (unlocker->kind == UNLOCKER_TPM2)
        return problem_set(problem, error, "cannot use the TPM (%s)", cause.text);
    return problem_set(problem, error, "cannot use the tang server %s (%s)", unlocker->url,
                       cause.text);
}

/* Without a thumbprint it trusts whoever answers. */
static int seal_to_tang(const struct unlocker *unlocker, const void *input, size_t length,
                        struct passphrase **output, struct problem *problem)
{
    /* tangd knows no path with two slashes in a row. */
    const size_t url_length = strlen(unlocker->url) - g_str_has_suffix(unlocker->url, "/");
    json_t *settings =
        json_pack("{s:s%, s:s*}", "url", unlocker->url, url_length, "thp", unlocker->thumbprint);
    AUTO_FREE char *text = json_dumps(settings, 0);
    json_decref(settings);
    return filter(WORDS("clevis", "encrypt", "tang", text, unlocker->thumbprint ? NULL : "-y"),
                  input, length, output, problem);
}

/* Not with the host key, which lies on the disk that may be stolen. */
static int seal(const struct unlocker *unlocker, const struct passphrase *secret,
                struct passphrase **output, struct problem *problem)
{
    if (unlocker->kind == UNLOCKER_TANG)
        return unlocker->thumbprint
                   ? seal_to_tang(unlocker, secret->bytes, secret->length, output, problem)
                   : problem_set(problem, -EINVAL, "its thumbprint has not been confirmed");
    AUTO_FREE char *pcrs = text_format("--tpm2-pcrs=%s", unlocker->pcrs ?: CONSTANT_PCR);
    return filter(
        WORDS("systemd-creds", "encrypt", "--with-key=tpm2", pcrs, CREDENTIAL_NAME, "-", "-"),
        secret->bytes, secret->length, output, problem);
}

int unlocker_open(const struct unlocker *unlocker, const char *sealed, struct passphrase **secret,
                  struct problem *problem)
{
    const char *const *argv = unlocker->kind == UNLOCKER_TANG
                                  ? WORDS("clevis", "decrypt")
                                  : WORDS("systemd-creds", "decrypt", CREDENTIAL_NAME, "-", "-");
    return blame(unlocker, filter(argv, sealed, strlen(sealed), secret, problem), problem);
}

/* The secret is digits, which no program takes for anything but text. */
static int seal_new_secret(const struct unlocker *unlocker, struct passphrase **secret,
                           struct passphrase **output, struct problem *problem)
{
    uint8_t bytes[SECRET_BYTES] = {0};
    char digits[2 * SECRET_BYTES + 1];
    int error = random_bytes(bytes, sizeof bytes);
    hex_encode(bytes, sizeof bytes, digits);
    error = error ?: passphrase_from_bytes(digits, 2 * SECRET_BYTES, secret);
    explicit_bzero(bytes, sizeof bytes);
    explicit_bzero(digits, sizeof digits);
    if (error)
        return problem_set(problem, error, "cannot make a key: %s", error_text(error));
    return blame(unlocker, seal(unlocker, *secret, output, problem), problem);
}

int unlocker_make(const struct unlocker *unlocker, struct passphrase **secret, char **sealed,
                  struct problem *problem)
{
    struct passphrase *output = NULL, *again = NULL;
    *secret = NULL;
    *sealed = NULL;
    int error = seal_new_secret(unlocker, secret, &output, problem);
    if (output) {
        *sealed = text_format("%.*s", (int)output->length, (const char *)output->bytes);
        error = unlocker_open(unlocker, *sealed, &again, problem);
    }
    if (again && !passphrase_equal(*secret, again))
        error = blame(unlocker, problem_set(problem, -EPROTO, "it gave back another key"), problem);
    passphrase_free(output);
    passphrase_free(again);
    if (error) {
        passphrase_free(*secret);
        *secret = NULL;
        text_free(sealed);
    }
    return error;
}

int unlocker_try(const struct unlocker *unlocker, struct problem *problem)
{
    struct passphrase *secret = NULL, *output = NULL;
    const int error = seal_new_secret(unlocker, &secret, &output, problem);
    passphrase_free(secret);
    passphrase_free(output);
    return error;
}

/* The first part of a compact JWE, in base64url. */
static json_t *header_of(const struct passphrase *jwe)
{
    AUTO_FREE char *text = text_format("%.*s", (int)jwe->length, (const char *)jwe->bytes);
    text_set(&text, "%.*s===", (int)strcspn(text, "."), text);
    g_strdelimit(g_strdelimit(text, "-", '+'), "_", '/');
    gsize length = 0;
    g_base64_decode_inplace(text, &length);
    return json_loadb(text, length, 0, NULL);
}

/* RFC 7638, for the elliptic-curve keys that tang has. */
static char *thumbprint_of(const json_t *key)
{
    AUTO_FREE char *members =
        text_format("{\"crv\":\"%s\",\"kty\":\"EC\",\"x\":\"%s\",\"y\":\"%s\"}",
                    member_text(key, "crv"), member_text(key, "x"), member_text(key, "y"));
    uint8_t digest[HASH_BYTES];
    gsize length = sizeof digest;
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
    g_checksum_update(checksum, (const guchar *)members, -1);
    g_checksum_get_digest(checksum, digest, &length);
    g_autofree char *text = g_base64_encode(digest, length);
    g_strdelimit(g_strdelimit(text, "+", '-'), "/", '_');
    return text_format("%.*s", (int)strcspn(text, "="), text);
}

/* clevis checks the signatures of the server's advertisement, and copies it into what it seals. */
int tang_thumbprint(const char *url, char **thumbprint, struct problem *problem)
{
    const struct unlocker unlocker = {.kind = UNLOCKER_TANG, .url = url};
    struct passphrase *jwe = NULL;
    json_t *keys = NULL;
    *thumbprint = NULL;
    int error = seal_to_tang(&unlocker, "-", 1, &jwe, problem);
    json_t *header = jwe ? header_of(jwe) : NULL;
    (void)json_unpack(header, "{s:{s:{s:{s:o}}}}", "clevis", "tang", "adv", "keys", &keys);
    for (size_t i = 0; !*thumbprint && i < json_array_size(keys); i++)
        if (g_str_has_prefix(member_text(json_array_get(keys, i), "alg"), "ES"))
            *thumbprint = thumbprint_of(json_array_get(keys, i));
    json_decref(header);
    passphrase_free(jwe);
    if (!error && !*thumbprint)
        error = problem_set(problem, -EPROTO, "it shows no signing key");
    return blame(&unlocker, error, problem);
}
