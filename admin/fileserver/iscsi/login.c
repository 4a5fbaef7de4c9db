/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/iscsi/login.h"

#include "admin/cli/command.h"
#include "admin/fileserver/iscsi/pdu.h"
#include "common/units.h"

#include <stdio.h>
#include <string.h>

#define LOGIN_DATA_MAX 8192
#define ENDS_LOGIN 0x83 /* the flags for a transit to the full feature phase */
#define SESSION_AND_TASK_BYTES 12

enum login_status {
    LOGIN_GOOD = 0,
    LOGIN_MALFORMED = 0x0200,
    LOGIN_UNPROVEN = 0x0201,
    LOGIN_FORBIDDEN = 0x0202,
    LOGIN_NO_SUCH_TARGET = 0x0203,
    LOGIN_UNAVAILABLE = 0x0301,
};

static bool is_allowed(const struct login *login, const char *name)
{
    const struct target *target = login->target;
    for (size_t i = 0; i < target->names.count; i++)
        if (!g_ascii_strcasecmp(name, target->names.list[i]))
            return true;
    struct address_range range;
    for (size_t i = 0; i < target->addresses.count; i++)
        if (!address_range_parse(target->addresses.list[i], &range) &&
            address_range_holds(&range, &login->peer))
            return true;
    return !target->names.count && !target->addresses.count;
}

/* Both drivers quote a login in their logs, where a line end would forge a line. */
static bool is_plain_login(const struct pdu *request)
{
    for (size_t i = 0; i < request->length; i++)
        if (request->data[i] && request->data[i] < ' ')
            return false;
    return pdu_opcode(request) == PDU_LOGIN;
}

/* LIO takes the last key that starts so, and must not read another login than we do. */
static bool is_unambiguous(const struct pdu *request)
{
    for (const char *const *key = WORDS("InitiatorName", "SessionType", "TargetName"); *key; key++)
        if (pdu_count_keys_like(request, *key) != (pdu_value(request, *key) != NULL))
            return false;
    const char *type = pdu_value(request, "SessionType") ?: "Normal";
    return !strcmp(type, "Normal") || !strcmp(type, "Discovery");
}

/* Some initiators say again who they are. */
static bool agrees_with_first(const struct login *login, const struct pdu *request,
                              const char *name)
{
    const char *type = pdu_value(request, "SessionType");
    return is_unambiguous(request) && !strcmp(pdu_value(request, "InitiatorName") ?: name, name) &&
           (!type || login->is_discovery == !strcmp(type, "Discovery"));
}

/* LIO would choose CHAP even where it has no secret, and then fail. */
static void waive_proof(struct pdu *request)
{
    g_auto(GStrv) offers = g_strsplit(pdu_value(request, "AuthMethod") ?: "", ",", 0);
    if (g_strv_contains((const char *const *)offers, "None"))
        pdu_replace_value(request, "AuthMethod", "None");
}

static enum login_status judge_first(struct login *login, struct pdu *request, char **name)
{
    const char *given = pdu_value(request, "InitiatorName");
    if (!is_plain_login(request) || !is_unambiguous(request) || !given || !*given ||
        strlen(given) > TARGET_NAME_MAX)
        return LOGIN_MALFORMED;
    *name = text_copy(given);
    if (!is_allowed(login, given))
        return LOGIN_FORBIDDEN;
    login->is_discovery = !g_strcmp0(pdu_value(request, "SessionType"), "Discovery");
    if (login->is_discovery || !login->target->chap)
        waive_proof(request);
    if (login->is_discovery)
        return LOGIN_GOOD;
    const struct target *target = login->target;
    if (g_ascii_strcasecmp(pdu_value(request, "TargetName") ?: "", target->iqn))
        return LOGIN_NO_SUCH_TARGET;
    pdu_replace_value(request, "TargetName", target->inner_name ?: target->iqn);
    return LOGIN_GOOD;
}

/* The fail2ban filter matches this from a line's start, and tgtd leaves its own line unfinished. */
static void log_failure(const struct login *login, unsigned status)
{
    const bool follows_tgtd = status == LOGIN_UNPROVEN && login->target->driver == &tgt_driver;
    if (status >> 8 == LOGIN_MALFORMED >> 8)
        (void)fprintf(stderr, "%sredoubt iscsi: refused %s: its login failed (status %04x)\n",
                      follows_tgtd ? "\n" : "", address_format(&login->peer).text, status);
}

static bool refuse(const struct login *login, const struct pdu *last, enum login_status status)
{
    struct pdu refusal = {.header = {PDU_LOGIN_RESPONSE}};
    memcpy(refusal.header + PDU_SESSION_ID, last->header + PDU_SESSION_ID, SESSION_AND_TASK_BYTES);
    put_be(refusal.header + PDU_LOGIN_STATUS, 2, status);
    log_failure(login, status);
    (void)pdu_send(login->outer, &refusal);
    return false;
}

/* Only now has the host proved who it is, so no stranger can keep the place from its owner. */
static bool take_seat(struct login *login, const char *name)
{
    if (login->is_discovery || login->target->read_only || login->target->shared)
        return true;
    AUTO_FREE char *holder = NULL;
    login->has_seat = seat_take(login->seat, name, monotonic_ms(), &holder);
    if (!login->has_seat)
        notice("turned away a second writer, %s at %s: %s has the disk. Log that host out first; "
               "if it is gone for good, restart this target",
               name, address_format(&login->peer).text, holder);
    return login->has_seat;
}

/* A driver that is being replaced would say that it has no such target, and be believed. */
static bool reach_driver(const struct login *login)
{
    struct sockaddr_storage where;
    const socklen_t length = endpoint_to_socket(&login->target->portal, &where);
    return connect(login->inner, (struct sockaddr *)&where, length) == 0 && login->target->ready;
}

/* In lockstep, so that no command passes before the login has ended well. */
static bool converse(struct login *login, struct pdu *pdu, const char *name)
{
    while (pdu_send(login->inner, pdu) && pdu_receive(login->inner, pdu, LOGIN_DATA_MAX)) {
        const unsigned status = get_be(pdu->header + PDU_LOGIN_STATUS, 2);
        const bool ends = !status && (pdu->header[PDU_FLAGS] & ENDS_LOGIN) == ENDS_LOGIN;
        if (pdu_opcode(pdu) != PDU_LOGIN_RESPONSE)
            return false;
        if (ends && !take_seat(login, name))
            return refuse(login, pdu, LOGIN_UNAVAILABLE);
        log_failure(login, status);
        if (!pdu_send(login->outer, pdu) || status)
            return false;
        if (ends)
            return true;
        if (!pdu_receive(login->outer, pdu, LOGIN_DATA_MAX))
            return false;
        if (!is_plain_login(pdu) || !agrees_with_first(login, pdu, name))
            return refuse(login, pdu, LOGIN_MALFORMED);
    }
    return false;
}

bool login_conduct(struct login *login)
{
    struct pdu pdu = {0};
    AUTO_FREE char *name = NULL;
    bool admitted = pdu_receive(login->outer, &pdu, LOGIN_DATA_MAX);
    if (admitted) {
        const enum login_status status = judge_first(login, &pdu, &name);
        admitted = status ? refuse(login, &pdu, status)
                          : reach_driver(login) && converse(login, &pdu, name);
    }
    pdu_free(&pdu);
    return admitted;
}
