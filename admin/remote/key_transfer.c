/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/remote/key_transfer.h"

#include "common/bytes.h"

#include <errno.h>

#define LINK_DIGITS (2 * KEY_LINK_BYTES)
#define LINKS_PER_CALL 256

bool knows_key_tables(const struct inventory *side)
{
    return *inventory_text(side, "key_table");
}

/* The source's links, from the first that the replica lacks. */
static const char *links_to_send(const struct inventory *source, const struct inventory *replica)
{
    const char *links = inventory_text(source, "key_links");
    const char *theirs = inventory_text(replica, "key_links");
    const size_t length = strlen(theirs);
    while (strnlen(links, LINK_DIGITS) == LINK_DIGITS && memmem(theirs, length, links, LINK_DIGITS))
        links += LINK_DIGITS;
    return links;
}

static bool differ(const struct inventory *source, const struct inventory *replica, const char *key)
{
    return strcmp(inventory_text(source, key), inventory_text(replica, key)) != 0;
}

bool keys_are_current(const struct inventory *source, const struct inventory *replica)
{
    return !*links_to_send(source, replica) &&
           (!*inventory_text(source, "key_links") || !differ(source, replica, "key_table"));
}

static int pass_on_links(struct peer *peer, const char *links, struct problem *problem)
{
    int error = 0;
    for (size_t length; !error && (length = strnlen(links, LINKS_PER_CALL * LINK_DIGITS));
         links += length)
        error = peer_call(peer, "replica.key_links", json_pack("{s:s%}", "links", links, length),
                          NULL, problem);
    return error;
}

int keys_pass_on(struct peer *peer, const struct inventory *source, const struct inventory *replica,
                 bool again, struct problem *problem)
{
    const char *links = links_to_send(source, replica);
    const bool with_table = knows_key_tables(source) && knows_key_tables(replica);
    if (*links && !with_table)
        return problem_set(problem, -EPROTONOSUPPORT,
                           "the volume's master key has been rotated, which the Redoubt that keeps "
                           "the replica cannot follow: upgrade it there");
    /* The links first: new slots without them would open nothing that is there. */
    const int error = pass_on_links(peer, links, problem);
    if (error || !(again || differ(source, replica, "keyslots") ||
                   (with_table && differ(source, replica, "key_table"))))
        return error;
    return peer_call(peer, "replica.keyslots",
                     json_pack("{s:s, s:s*}", "keyslots", inventory_text(source, "keyslots"),
                               "key_table",
                               with_table ? inventory_text(source, "key_table") : NULL),
                     NULL, problem);
}
