/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Makes up for what the drivers get wrong or cannot be told, as one connection's messages pass.
 * It never adds or drops a message, so all their numbering stays as it is. To fail a command, it
 * has the driver fail one that does not exist, and changes the reason.
 */
#ifndef REDOUBT_ADMIN_FILESERVER_ISCSI_AMEND_H
#define REDOUBT_ADMIN_FILESERVER_ISCSI_AMEND_H

#include "admin/fileserver/iscsi/pdu.h"
#include "admin/fileserver/iscsi/target.h"

/* `reached_at` is the initiator's portal, and `known_size` the size that it may have in mind. */
struct amender *amender_new(const struct target *target, const struct endpoint *reached_at,
                            uint64_t known_size);
void amender_free(struct amender *amender);

/* False if the initiator has absurdly many commands open. */
bool amend_request(struct amender *amender, struct pdu *pdu);

/* May run in another thread. True if the device must be flushed before this answer goes out. */
bool amend_answer(struct amender *amender, struct pdu *pdu);
void amend_after_failed_flush(struct pdu *response);

#endif
