/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The driver's answers on their way out, while one of them waits for a flush. That can take as long
 * as an outage of the server, and either end hangs up if its pings go unanswered. So pings
 * overtake. All else keeps its order: the answer to an abort, for one, must not pass that of its
 * command.
 */
#ifndef REDOUBT_ADMIN_FILESERVER_ISCSI_ANSWER_QUEUE_H
#define REDOUBT_ADMIN_FILESERVER_ISCSI_ANSWER_QUEUE_H

#include "admin/fileserver/iscsi/pdu.h"

#include <glib.h>

/* Start it with the two sockets, and zeros for the rest. */
struct answer_queue {
    int from_driver, to_initiator;
    GQueue held;
    size_t held_bytes;
};

/* As pdu_receive. */
bool answer_queue_next(struct answer_queue *queue, struct pdu *pdu);

/* Flushes `device` for `response`, which is to be sent next. False if that fails. */
bool answer_queue_flush(struct answer_queue *queue, struct pdu *response, int device);

void answer_queue_free(struct answer_queue *queue);

#endif
