/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/remote/s3/s3_account.h"

#include "common/heap_text.h"
#include "common/settings.h"
#include "crypto/secret.h"

#include <arpa/inet.h>
#include <errno.h>
#include <glib.h>
#include <stddef.h>
#include <stdio.h>
#include <unistd.h>

#define FILE_BYTES_MAX ((size_t)64 << 10)
/* Servers and releases of libcurl disagree on how other characters are signed. */
#define NAME_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "._-"

#define FIELD(name) offsetof(struct s3_account, name), sizeof((struct s3_account *)0)->name
static const struct account_setting {
    const char *variable, *key;
    size_t offset, size;
} SETTINGS[] = {
    {"AWS_ACCESS_KEY_ID", "aws-access-key-id", FIELD(key_id)},
    {"AWS_SECRET_ACCESS_KEY", "aws-secret-access-key", FIELD(secret)},
    {"AWS_SESSION_TOKEN", "aws-session-token", FIELD(token)},
    {"AWS_ENDPOINT_URL_S3", "aws-endpoint-url", FIELD(endpoint)},
    {"AWS_ENDPOINT_URL", "endpoint-url", FIELD(endpoint)},
    {"AWS_REGION", "aws-region", FIELD(region)},
    {"AWS_DEFAULT_REGION", "region", FIELD(region)},
};
#define SECRET_SETTINGS 3

static int parse_address(const char *address, struct s3_account *account, struct problem *problem)
{
    const char *path = address + strlen(S3_SCHEME);
    g_auto(GStrv) parts = g_strsplit(path, "/", 0);
    bool valid = *path && *path != '/' && !path[strspn(path, NAME_CHARACTERS "/")] &&
                 strlen(path) < sizeof account->bucket;
    for (size_t i = 0; valid && parts[i]; i++) {
        valid = strcmp(parts[i], ".") != 0 && strcmp(parts[i], "..") != 0;
        if (i && *parts[i]) {
            g_strlcat(account->prefix, parts[i], sizeof account->prefix);
            g_strlcat(account->prefix, "/", sizeof account->prefix);
        }
    }
    if (!valid)
        return problem_set(problem, -EINVAL,
                           "write a bucket as s3://BUCKET/PREFIX, in ASCII letters, digits, '.', "
                           "'_' and '-'. The server's address belongs in AWS_ENDPOINT_URL");
    g_strlcpy(account->bucket, parts[0], sizeof account->bucket);
    return 0;
}

/* The first value for a field stands. False if this one could be none. */
static bool offer(struct s3_account *account, const struct account_setting *setting,
                  const char *value)
{
    char *field = (char *)account + setting->offset;
    if (*field || !value)
        return true;
    if (g_strlcpy(field, value, setting->size) >= setting->size)
        return false;
    for (g_strstrip(field); *field; field++)
        if (!g_ascii_isgraph(*field))
            return false;
    return true;
}

static int read_environment(struct s3_account *account, size_t first, struct problem *problem)
{
    for (size_t i = first; i < G_N_ELEMENTS(SETTINGS); i++)
        if (!offer(account, &SETTINGS[i], getenv(SETTINGS[i].variable)))
            return problem_set(problem, -EINVAL,
                               "%s is too long, or holds a space or a character that is not ASCII",
                               SETTINGS[i].variable);
    return 0;
}

static int read_profile(struct lines *lines, struct s3_account *account, struct problem *problem)
{
    AUTO_FREE char *profile = text_copy(getenv("AWS_PROFILE") ?: "default");
    struct settings_item item;
    bool applies = true;
    int found;
    settings_word(profile);
    while ((found = settings_next(lines, &item, problem)) > 0) {
        if (item.section)
            applies = strcmp(settings_word(*item.section_name ? item.section_name : item.section),
                             profile) == 0;
        for (size_t i = 0; applies && item.key && i < G_N_ELEMENTS(SETTINGS); i++)
            if (strcmp(item.key, SETTINGS[i].key) == 0 &&
                !offer(account, &SETTINGS[i], settings_unwrap(item.value, true)))
                return lines_refuse(lines, problem,
                                    "the value is too long, or holds a space or a character that "
                                    "is not ASCII");
    }
    return found;
}

static int read_credentials(const char *path, struct s3_account *account, struct problem *problem)
{
    char *buffer = secret_alloc(FILE_BYTES_MAX);
    struct lines lines;
    if (!buffer)
        return problem_set(problem, -ENOMEM, "out of memory");
    int error = lines_read(path, buffer, FILE_BYTES_MAX, &lines, problem)
                    ?: read_profile(&lines, account, problem);
    if (!error && lines.exposed)
        error = problem_set(problem, -EACCES, "others can read the credentials in %s: chmod 600 it",
                            path);
    secret_free(buffer);
    return error;
}

/* Half of a key from one place and half from another would only puzzle. */
static int gather_settings(const char *credentials, struct s3_account *account,
                           struct problem *problem)
{
    if (credentials)
        return read_credentials(credentials, account, problem)
                   ?: read_environment(account, SECRET_SETTINGS, problem);
    const int error = read_environment(account, 0, problem);
    if (error || *account->key_id || *account->secret)
        return error;
    const char *named = getenv("AWS_SHARED_CREDENTIALS_FILE");
    AUTO_FREE char *usual = text_format("%s/.aws/credentials", getenv("HOME") ?: "");
    return named || access(usual, F_OK) == 0 ? read_credentials(named ?: usual, account, problem)
                                             : 0;
}

static bool is_loopback(const char *host)
{
    struct in_addr address;
    return strcmp(host, "localhost") == 0 || strcmp(host, "::1") == 0 ||
           (inet_pton(AF_INET, host, &address) == 1 && ntohl(address.s_addr) >> 24 == 127);
}

static int settle_endpoint(struct s3_account *account, bool allow_http, struct problem *problem)
{
    if (!*account->endpoint && !*account->region)
        return problem_set(
            problem, -EINVAL,
            "say where the bucket is: set AWS_ENDPOINT_URL, or for Amazon AWS_REGION");
    if (account->region[strspn(account->region, NAME_CHARACTERS)])
        return problem_set(problem, -EINVAL, "the region must be a name such as eu-central-1");
    AUTO_FREE char *given =
        *account->endpoint ? text_format("%s%s", strstr(account->endpoint, "://") ? "" : "https://",
                                         account->endpoint)
                           : text_format("https://s3.%s.amazonaws.com", account->region);
    g_autoptr(GUri) uri = g_uri_parse(given, G_URI_FLAGS_NONE, NULL);
    const bool plain = uri && strcmp(g_uri_get_scheme(uri), "http") == 0;
    if (!uri || (!plain && strcmp(g_uri_get_scheme(uri), "https") != 0) || strpbrk(given, "@?#") ||
        !g_uri_get_host(uri) || strlen(g_uri_get_path(uri)) > 1)
        return problem_set(problem, -EINVAL,
                           "write the endpoint as https://HOST or https://HOST:PORT, without the "
                           "bucket or a password");
    account->is_loopback = is_loopback(g_uri_get_host(uri));
    if (plain && !account->is_loopback && !allow_http)
        return problem_set(
            problem, -EINVAL,
            "the endpoint is plain HTTP, so anyone on the way could read the key "
            "slots and fake the server's answers: use https://, or give --allow-http");
    given[strlen(given) - strlen(g_uri_get_path(uri))] = '\0';
    g_strlcpy(account->endpoint, given, sizeof account->endpoint);
    if (!*account->region)
        g_strlcpy(account->region, "us-east-1", sizeof account->region);
    return 0;
}

int s3_account_load(const char *address, const char *credentials, bool allow_http,
                    struct s3_account **account, struct problem *problem)
{
    struct s3_account *loaded = secret_alloc(sizeof *loaded);
    if (!loaded)
        return problem_set(problem, -ENOMEM, "out of memory");
    int error =
        parse_address(address, loaded, problem) ?: gather_settings(credentials, loaded, problem);
    if (!error && (!*loaded->key_id || !*loaded->secret))
        error = problem_set(problem, -EINVAL,
                            "the bucket needs credentials: set AWS_ACCESS_KEY_ID and "
                            "AWS_SECRET_ACCESS_KEY, or give --credentials a file with both");
    if (!error)
        error = settle_endpoint(loaded, allow_http, problem);
    if (error)
        secret_free(loaded);
    else
        *account = loaded;
    /* A missing file is not a missing replica. */
    return error ? -EINVAL : 0;
}
