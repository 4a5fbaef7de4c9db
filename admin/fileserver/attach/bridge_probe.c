/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/attach/bridge_probe.h"

#include "admin/fileserver/attach/blank.h"
#include "common/heap_text.h"

#include <errno.h>
#include <string.h>

#define OFFERS_BYTES_MAX sizeof(struct problem)

struct offers {
    char *volumes; /* their names, as many as fit in a message; NULL for none */
    bool snapshots;
};

static int note_offer(void *context, const char *name, const char *description)
{
    struct offers *offers = context;
    (void)description;
    if (strchr(name, '@'))
        offers->snapshots = true;
    else if (!offers->volumes)
        offers->volumes = text_copy(name);
    else if (strlen(offers->volumes) < OFFERS_BYTES_MAX)
        text_set(&offers->volumes, "%s, %s", offers->volumes, name);
    return 0;
}

/* What the server offers instead of an export that it refused; NULL if it does not say. */
static char *describe_offers(const char *uri)
{
    struct offers offers = {0};
    const int error = export_list(uri, (nbd_list_callback){note_offer, &offers, NULL}, NULL);
    AUTO_FREE char *volumes = offers.volumes;
    if (error || (!volumes && !offers.snapshots))
        return NULL;
    if (!volumes)
        return text_copy(
            ". It offers only snapshots, as a replica does: attach VOLUME@SNAPSHOT, or "
            "`redoubt promote` it");
    return text_format(". It offers %s%s", volumes,
                       offers.snapshots ? ", and the snapshots that `redoubt snapshot list` shows"
                                        : "");
}

/* What to try next, to follow the cause. It may be empty. */
static const char *advice_on(int error, const char *cause)
{
    if (strstr(cause, "gnutls") || strstr(cause, "PSK") || strstr(cause, "getlogin"))
        return ". For a pre-shared key, write nbds://redoubt@HOST/NAME?tls-psk-file=FILE, "
               "where FILE is an exact copy of the server's";
    if (strstr(cause, "connect:") && (error == -ENOENT || error == -ECONNREFUSED))
        return ". Is `redoubt serve` running? It prints the URI to use";
    return "";
}

int bridge_probe(const struct bridge_plan *plan, struct bridge *bridge, struct problem *problem)
{
    struct nbd_handle *nbd;
    struct problem cause;
    int error = export_connect(&(struct export_address){.uri = plan->uri}, &nbd, &cause);
    if (error) {
        AUTO_FREE char *offers = error == -EACCES ? describe_offers(plan->uri) : NULL;
        return problem_set(problem, error, "cannot connect to %s: %s%s", plan->uri, cause.text,
                           offers ?: advice_on(error, cause.text));
    }
    *bridge = (struct bridge){.identity = export_identity_of(nbd),
                              .size = (uint64_t)nbd_get_size(nbd),
                              .read_only = nbd_is_read_only(nbd) != 0};
    const int blank = plan->checks_blank ? export_is_blank(nbd, problem) : 0;
    bridge->blank = blank > 0;
    export_disconnect(nbd);
    return blank < 0 ? blank : 0;
}
