/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/relay/lease_client.h"

#include "admin/fileserver/relay/request.h"

#include <errno.h>
#include <stddef.h>

#define NEWS_HANDSHAKE_MS 3000

static struct nbd_request for_sector(struct nbd_handle *nbd, enum request_kind kind, void *sector)
{
    return (struct nbd_request){.kind = kind,
                                .offset = (uint64_t)nbd_get_size(nbd) - LEASE_SECTOR_BYTES,
                                .length = LEASE_SECTOR_BYTES,
                                .source = sector,
                                .target = sector};
}

int lease_send(struct nbd_handle *nbd, const struct lease_message *message, uint32_t flags,
               const struct board *board)
{
    uint8_t sector[LEASE_SECTOR_BYTES];
    lease_message_encode(message, sector);
    struct nbd_request request = for_sector(nbd, REQUEST_WRITE, sector);
    request.flags = flags;
    return request_send(nbd, &request, board);
}

int lease_ask(struct nbd_handle *nbd, struct lease_report *report, const struct board *board)
{
    uint8_t sector[LEASE_SECTOR_BYTES];
    const struct nbd_request request = for_sector(nbd, REQUEST_READ, sector);
    const int error = request_send(nbd, &request, board);
    return error || lease_report_decode(sector, report) ? error : -EPROTO;
}

static int send_news(struct nbd_handle *nbd, const struct lease_news *news)
{
    struct lease_message message = {.verb = LEASE_LOSS, .writer = news->writer, .loss = news->loss};
    const int error = news->loss ? lease_send(nbd, &message, 0, NULL) : 0;
    message.verb = LEASE_RELEASE;
    return error || !news->ended ? error : lease_send(nbd, &message, 0, NULL);
}

int lease_tell(const char *uri, const struct lease_news *news, struct problem *problem)
{
    const struct export_address address = {
        .uri = uri, .by_lease = true, .handshake_ms = NEWS_HANDSHAKE_MS};
    struct nbd_handle *nbd;
    int error = export_connect(&address, &nbd, problem);
    if (error)
        return error;
    const struct export_identity now = export_identity_of(nbd);
    if (export_identity_equal(&now, &news->identity) && (error = send_news(nbd, news)))
        problem_set(problem, error, "%s", error_text(error));
    export_disconnect(nbd);
    return error;
}
