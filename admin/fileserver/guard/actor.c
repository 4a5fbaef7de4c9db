/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/guard/actor.h"

#include "common/escape.h"
#include "common/heap_text.h"
#include "common/members.h"
#include "volume/describe.h"

bool address_normalise(const char *text, char address[INET6_ADDRSTRLEN])
{
    struct in6_addr binary;
    AUTO_FREE char *without_zone = text_format("%.*s", (int)strcspn(text, "%"), text);

    if (inet_pton(AF_INET, text, &binary) == 1)
        return inet_ntop(AF_INET, &binary, address, INET6_ADDRSTRLEN) != NULL;
    if (inet_pton(AF_INET6, without_zone, &binary) != 1)
        return false;
    if (IN6_IS_ADDR_V4MAPPED(&binary))
        return inet_ntop(AF_INET, &binary.s6_addr[12], address, INET6_ADDRSTRLEN) != NULL;
    return inet_ntop(AF_INET6, &binary, address, INET6_ADDRSTRLEN) != NULL;
}

bool actor_equal(const struct actor *a, const struct actor *b)
{
    return strcmp(a->account, b->account) == 0 && strcmp(a->address, b->address) == 0 &&
           strcmp(a->program, b->program) == 0;
}

void actor_add_address(const struct actor *actor, const char *account, GHashTable *addresses)
{
    if (actor->address[0] && strncmp(actor->account, account, sizeof actor->account) == 0)
        g_hash_table_add(addresses, g_strndup(actor->address, sizeof actor->address));
}

char *actor_describe(const struct actor *actor)
{
    const char *account = actor->account[0] ? actor->account : "(unknown)";
    char *text = actor->address[0] ? text_format("SMB user %s at %s", account, actor->address)
                 : actor->program[0]
                     ? text_format("local process (%s) of user %s", actor->program, account)
                     : text_copy("a process that has ended");

    text_make_printable(text);
    return text;
}

static json_t *text_or_null(const char *text)
{
    return *text ? describe_text(text) : json_null();
}

json_t *actor_to_json(const struct actor *actor)
{
    return json_pack("{s:o, s:o, s:o}", "account", text_or_null(actor->account), "address",
                     text_or_null(actor->address), "program", text_or_null(actor->program));
}

struct actor actor_from_json(const json_t *object)
{
    struct actor actor = {0};

    g_strlcpy(actor.account, member_text(object, "account"), sizeof actor.account);
    g_strlcpy(actor.program, member_text(object, "program"), sizeof actor.program);
    address_normalise(member_text(object, "address"), actor.address);
    return actor;
}
