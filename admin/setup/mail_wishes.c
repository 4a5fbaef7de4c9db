/* SPDX-License-Identifier: BSD-3-Clause */
/* The options for mail are the policy's keys, and go into its [notify] section. */
#include "admin/setup/host_files.h"
#include "admin/setup/setting_edits.h"
#include "admin/setup/wishes.h"
#include "common/heap_text.h"
#include "common/lines.h"
#include "crypto/passphrase.h"
#include "snapshotter/policy/policy_text.h"

#include <glib.h>
#include <stdlib.h>
#include <string.h>

#define PASSWORD_FILE_BYTES 4096

static const char *put(struct setup *setup, const char *key, enum value_kind kind, const char *text)
{
    AUTO_FREE char *copy = text_copy(text);
    char parsed[POLICY_TEXT_BYTES];
    if (!g_regex_match_simple("^[^[:cntrl:]\"]+$", text, G_REGEX_RAW | G_REGEX_DOLLAR_ENDONLY, 0))
        return "it is empty, or has a quotation mark or a control character";
    const char *fault = parse_policy_value(kind, copy, parsed);
    if (!fault)
        policy_set(setup, "notify", key, text);
    return fault;
}

static const char *take_address(struct setup *setup, const char *option, const char *text)
{
    return put(setup, option, strcmp(option, "mail") ? VALUE_ADDRESS : VALUE_ADDRESSES, text);
}

static const char *take_switch(struct setup *setup, const char *option, const char *text)
{
    return put(setup, option, VALUE_SWITCH, text);
}

static const char *take_user(struct setup *setup, const char *option, const char *text)
{
    const char *fault = put(setup, option, VALUE_TEXT, text);
    if (!fault)
        g_strlcpy(setup->policy.notify.smtp_user, text, POLICY_TEXT_BYTES);
    return fault;
}

/* Providers give a host and a port, and no URL. */
static const char *take_server(struct setup *setup, const char *option, const char *text)
{
    if (!strstr(text, "://"))
        text = setup_text(setup, "smtp%s://%s%s", g_str_has_suffix(text, ":465") ? "s" : "", text,
                          strchr(text, ':') || !strcmp(text, "localhost") ? "" : ":587");
    return put(setup, option, VALUE_SMTP_URL, text);
}

/* This and the next are copied, since the snapshotter could not read them in /root or /tmp. */
static const char *take_password(struct setup *setup, const char *option, const char *text)
{
    (void)option;
    char buffer[PASSWORD_FILE_BYTES];
    struct problem problem;
    struct lines lines;
    if (lines_read(strcmp(text, "-") ? text : "/dev/stdin", buffer, sizeof buffer, &lines,
                   &problem))
        return setup_text(setup, "%s", problem.text);
    setup->smtp_password = setup_text(setup, "%s", lines_next(&lines) ?: "");
    explicit_bzero(buffer, sizeof buffer);
    return *setup->smtp_password ? NULL : "there is no password on its first line";
}

static const char *take_authority(struct setup *setup, const char *option, const char *text)
{
    const char *certificates;
    if (read_host_file(setup, text, &certificates, NULL) ||
        !strstr(certificates, "-----BEGIN CERTIFICATE-----"))
        return "name a file of certificates in PEM";
    AUTO_FREE char *path = realpath(text, NULL);
    setup->ca_file = setup_text(setup, "%s", path ?: text);
    return put(setup, option, VALUE_PATH, setup_file(setup, "ca.pem"));
}

static int ask_for_password(struct setup *setup, const struct invocation *invocation)
{
    struct passphrase *typed;
    if (!setup_may_ask(invocation))
        return fail_usage(invocation, "--smtp-user needs --smtp-password-file FILE");
    if (passphrase_from_prompt("What is its password? ", &typed))
        return fail("no password, so nothing was changed");
    setup->smtp_password = setup_text(setup, "%.*s", (int)typed->length, typed->bytes);
    passphrase_free(typed);
    return EXIT_DONE;
}

static int take_login(struct setup *setup, const struct invocation *invocation)
{
    const struct notify_settings *notify = &setup->policy.notify;
    int status = EXIT_DONE;
    const bool may_differ = option_given(invocation, "smtp-user") && setup_may_ask(invocation);
    if (*notify->smtp_user && !setup->smtp_password && (may_differ || !*notify->smtp_password_file))
        status = ask_for_password(setup, invocation);
    if (setup->smtp_password && !*notify->smtp_user)
        return fail_usage(invocation, "--smtp-password-file needs --smtp-user NAME");
    if (setup->smtp_password)
        policy_set(setup, "notify", "smtp-password-file", setup_file(setup, "smtp-password"));
    return status;
}

int mail_wishes_take(struct setup *setup, const struct invocation *invocation)
{
    const bool had_mail = *setup->policy.notify.mail;
    const char *before = setup->policy_text;
    int status = wish_take(setup, invocation,
                           &(struct wish){"mail", had_mail ? NULL : "Who is to get alarms by mail?",
                                          NULL, take_address});
    const bool is_new = !had_mail && setup->policy_text != before;
    const bool may_log_in = is_new && !option_given(invocation, "smtp-tls");
    const struct wish wishes[] = {
        {"smtp", is_new ? "Which mail server sends them, as HOST:PORT?" : NULL, "localhost",
         take_server},
        {"smtp-user", may_log_in ? "Which account logs in to that?" : NULL, NULL, take_user},
        {"smtp-password-file", NULL, NULL, take_password},
        {"smtp-tls", NULL, NULL, take_switch},
        {"mail-from", NULL, NULL, take_address},
        {"ca-file", NULL, NULL, take_authority},
    };
    for (size_t i = 0; !status && i < G_N_ELEMENTS(wishes); i++) {
        if (!had_mail && !is_new && option_given(invocation, wishes[i].option))
            return fail_usage(invocation, "--%s needs --mail ADDRESS", wishes[i].option);
        status = wish_take(setup, invocation, &wishes[i]);
    }
    return status ?: take_login(setup, invocation);
}
