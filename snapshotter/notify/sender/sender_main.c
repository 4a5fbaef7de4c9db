/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * redoubt-send hands one event to a mail server, a URL or syslog, and says on its standard error
 * why it could not. Its job comes as JSON on its standard input. As a program of its own it can be
 * stopped at any point, and keeps libcurl out of every other command.
 */
#include "common/heap_text.h"
#include "common/members.h"
#include "snapshotter/notify/sender/mail.h"

#include <err.h>
#include <glib.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <syslog.h>

#define CONNECT_LIMIT_S 15L
#define TRANSFER_LIMIT_S 45L

static json_t *given_job;
static struct curl_slist *headers;
static char server_said[200]; /* the last refusal of an SMTP server */

static int priority_of(const char *event)
{
    if (strcmp(event, "alarm") == 0 || g_str_has_prefix(event, "alarm-re"))
        return LOG_ALERT;
    return g_regex_match_simple("^(test|digest|replica-locked|.*-(ok|back|acknowledged))$", event,
                                0, 0)
               ? LOG_NOTICE
               : LOG_WARNING;
}

/* "@cee:" tells rsyslog and syslog-ng that JSON follows. */
static void send_to_syslog(const json_t *event)
{
    AUTO_FREE char *line = json_dumps(event, JSON_COMPACT | JSON_ENSURE_ASCII);

    openlog("redoubt", 0, LOG_DAEMON);
    syslog(priority_of(member_text(event, "event")), "@cee: %s", line ? line : "{}");
}

/* Chat services show "text", in which <...> would be a link or a mention. */
static void prepare_webhook(CURL *curl, json_t *event)
{
    GString *text = g_string_new(NULL);

    g_string_printf(text, "Redoubt, %s on %s: %s", member_text(event, "volume"),
                    member_text(event, "host"), member_text(event, "message"));
    g_string_replace(text, "&", "&amp;", 0);
    g_string_replace(text, "<", "&lt;", 0);
    g_string_replace(text, ">", "&gt;", 0);
    json_object_set_new(event, "text", json_string(text->str));
    g_string_free(text, true);

    AUTO_FREE char *body = json_dumps(event, JSON_COMPACT);

    headers = curl_slist_append(NULL, "Content-Type: application/json");
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_COPYPOSTFIELDS, body);
}

// NOLINTBEGIN(readability-non-const-parameter): libcurl fixes the signatures
static size_t discard(char *data, size_t size, size_t count, void *unused)
{
    (void)data, (void)unused;
    return size * count;
}

static size_t note_refusal(char *line, size_t size, size_t count, void *unused)
{
    (void)unused;
    if (count > 3 && (*line == '4' || *line == '5')) {
        size_t length = 0;

        while (length < count && length < sizeof(server_said) && g_ascii_isprint(line[length]))
            length++;
        snprintf(server_said, sizeof(server_said), "%.*s", (int)length, line);
    }
    return size * count;
}
// NOLINTEND(readability-non-const-parameter)

static const char *advice_on(CURLcode result)
{
    switch (result) {
    case CURLE_USE_SSL_FAILED:
        return ". Try port 587, or smtps://; for a relay without TLS, set smtp-tls = no";
    case CURLE_PEER_FAILED_VERIFICATION:
        return ". For a private certificate authority, set ca-file";
    case CURLE_LOGIN_DENIED:
        return ". Check smtp-user and smtp-password-file";
    default:
        return "";
    }
}

/* No redirection is followed, since an event would not be posted there. */
static void transfer(CURL *curl, const json_t *job)
{
    char detail[CURL_ERROR_SIZE] = "";
    long answer = 0;

    curl_easy_setopt(curl, CURLOPT_URL, member_text(job, "url"));
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "Redoubt/" PACKAGE_VERSION);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_LIMIT_S);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, TRANSFER_LIMIT_S);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, discard);
    if (*member_text(job, "ca_file")) {
        curl_easy_setopt(curl, CURLOPT_CAINFO, member_text(job, "ca_file"));
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    }

    const CURLcode result = curl_easy_perform(curl);

    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &answer);
    curl_easy_cleanup(curl);
    curl_slist_free_all(headers);
    mail_release();
    if (result != CURLE_OK)
        errx(EXIT_FAILURE, "%s%s%s%s", *detail ? detail : curl_easy_strerror(result),
             *server_said ? ": " : "", server_said, advice_on(result));
    if (answer / 100 != 2)
        errx(EXIT_FAILURE, "the server answered with status %ld; check the URL", answer);
}

static void free_job(void)
{
    json_decref(given_job);
}

int main(void)
{
    (void)prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
    (void)atexit(free_job);

    const json_t *job = given_job = json_loadf(stdin, 0, NULL);
    const char *route = member_text(job, "route");
    json_t *event = json_object_get(job, "event");

    if (!*route)
        errx(2, "this program is started by `redoubt snapshotter`");
    if (strcmp(route, "syslog") == 0) {
        send_to_syslog(event);
        return EXIT_SUCCESS;
    }

    CURL *curl = curl_easy_init();

    if (!curl)
        errx(EXIT_FAILURE, "libcurl cannot be started");
    if (strcmp(route, "mail") == 0) {
        mail_prepare(curl, job);
        curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, note_refusal);
    } else if (strcmp(route, "webhook") == 0) {
        prepare_webhook(curl, event);
    }
    transfer(curl, job);
    return EXIT_SUCCESS;
}
