/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/notify/sender/mail.h"

#include "common/heap_text.h"
#include "common/lines.h"
#include "common/members.h"

#include <err.h>
#include <glib.h>
#include <string.h>

#define PASSWORD_BYTES_MAX 4096
#define ENCODED_WORD_LETTERS 11 /* of up to four bytes, so that a word stays within 75 */

static struct curl_slist *headers, *recipients;
static curl_mime *body;

static void add_header(const char *name, const char *value)
{
    AUTO_FREE char *line = text_format("%s: %s", name, value);

    headers = curl_slist_append(headers, line);
}

/* Anything but plain words goes as RFC 2047 has it, and so can neither end nor add a header. */
static char *header_text(const char *text)
{
    if (g_regex_match_simple("^[ -<>-~]*$", text, G_REGEX_DOLLAR_ENDONLY, 0))
        return text_copy(text);

    char *encoded = text_copy("");

    for (const char *end = text; *text; text = end) {
        for (int letters = 0; *end && letters < ENCODED_WORD_LETTERS; letters++)
            end = g_utf8_next_char(end);

        char *word = g_base64_encode((const guchar *)text, end - text);

        text_set(&encoded, "%s%s=?UTF-8?B?%s?=", encoded, *encoded ? " " : "", word);
        g_free(word);
    }
    return encoded;
}

static void add_date(const json_t *event)
{
    GDateTime *time = g_date_time_new_from_iso8601(member_text(event, "time"), NULL);
    char *date = time ? g_date_time_format(time, "%a, %d %b %Y %T +0000") : NULL;

    if (date)
        add_header("Date", date);
    g_free(date);
    if (time)
        g_date_time_unref(time);
}

static void compose(CURL *curl, const json_t *event, const char *from, const char *to)
{
    const char *kind = member_text(event, "event"), *volume = member_text(event, "volume");
    const char *host = member_text(event, "host");
    AUTO_FREE char *subject = text_format("Redoubt: %s on %s (%s)", kind, volume, host);
    AUTO_FREE char *safe_subject = header_text(subject);
    AUTO_FREE char *id =
        text_format("<%s.%x@redoubt.invalid>", member_text(event, "id"), g_str_hash(to));
    AUTO_FREE char *text =
        text_format("%s.\r\n\r\nVolume: %s\r\nHost: %s\r\nTime: %s\r\nEvent: %s\r\n",
                    member_text(event, "message"), volume, host, member_text(event, "time"), kind);

    add_date(event);
    add_header("From", from);
    add_header("To", to);
    add_header("Subject", safe_subject);
    add_header("Message-ID", id);
    add_header("Auto-Submitted", "auto-generated");
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);

    curl_mimepart *part = curl_mime_addpart(body = curl_mime_init(curl));

    curl_mime_data(part, text, CURL_ZERO_TERMINATED);
    curl_mime_type(part, "text/plain; charset=utf-8");
    curl_mime_encoder(part, "quoted-printable");
    curl_easy_setopt(curl, CURLOPT_MIMEPOST, body);
}

static void log_in(CURL *curl, const char *user, const char *password_file)
{
    char buffer[PASSWORD_BYTES_MAX];
    struct problem problem;
    struct lines lines;

    if (lines_read(password_file, buffer, sizeof(buffer), &lines, &problem) != 0)
        errx(EXIT_FAILURE, "%s", problem.text);

    const char *password = lines_next(&lines);

    if (!password || !*password)
        errx(EXIT_FAILURE, "%s has no password on its first line", password_file);
    curl_easy_setopt(curl, CURLOPT_USERNAME, user);
    curl_easy_setopt(curl, CURLOPT_PASSWORD, password);
    explicit_bzero(buffer, sizeof(buffer));
}

/* A mail server on this host seldom has a certificate that could be checked. */
static bool is_on_this_host(const char *url)
{
    return g_regex_match_simple("^smtp://(localhost|127\\.0\\.0\\.1|\\[::1\\])(:\\d+)?(/[^@]*)?$",
                                url, G_REGEX_CASELESS, 0);
}

/* Providers take mail only from the account that has logged in. */
static char *sender_of(const json_t *job)
{
    const char *from = member_text(job, "from"), *user = member_text(job, "user");

    if (*from || strchr(user, '@'))
        return text_copy(*from ? from : user);
    return text_format("redoubt@%s", g_get_host_name());
}

void mail_prepare(CURL *curl, const json_t *job)
{
    const char *user = member_text(job, "user"), *to = member_text(job, "to");
    AUTO_FREE char *from = sender_of(job);

    if (*member_text(job, "password")) { /* one that `redoubt setup` has yet to store */
        curl_easy_setopt(curl, CURLOPT_USERNAME, user);
        curl_easy_setopt(curl, CURLOPT_PASSWORD, member_text(job, "password"));
    } else if (*user) {
        log_in(curl, user, member_text(job, "password_file"));
    }
    if (*user || (member_flag(job, "tls") && !is_on_this_host(member_text(job, "url"))))
        curl_easy_setopt(curl, CURLOPT_USE_SSL, (long)CURLUSESSL_ALL);
    if (member_flag(job, "only_log_in")) {
        curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, "NOOP");
        return;
    }
    curl_easy_setopt(curl, CURLOPT_MAIL_FROM, from);
    curl_easy_setopt(curl, CURLOPT_MAIL_RCPT, recipients = curl_slist_append(NULL, to));
    compose(curl, json_object_get(job, "event"), from, to);
}

void mail_release(void)
{
    curl_mime_free(body);
    curl_slist_free_all(headers);
    curl_slist_free_all(recipients);
}
