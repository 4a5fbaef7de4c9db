/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * How an attachment and its server talk about the lease. The export NAME/lease is the export NAME
 * with one more sector at its end: writing that sector sends a message, and reading it gets a
 * report.
 */
#ifndef REDOUBT_COMMON_LEASE_SECTOR_H
#define REDOUBT_COMMON_LEASE_SECTOR_H

#include <stdbool.h>
#include <stdint.h>

#define LEASE_SUFFIX "/lease"
#define LEASE_SECTOR_BYTES 512
#define FORMER_SIZES 5

/* The numbers of all three enums are sent or stored, so new ones go at the end. */
enum lease_verb {
    LEASE_BEGIN = 1, /* takes the lease, whoever has it */
    LEASE_RESUME,    /* goes on with it, if the volume holds the changes up to `mark` */
    LEASE_FLUSH,     /* makes durable the changes up to `mark`, and that it does */
    LEASE_RELEASE,
    LEASE_LOSS,
    LEASE_MAP,   /* the shared memory `segment`, for the next two on this connection */
    LEASE_READ,  /* `length` bytes from `offset` in the export to `position` in that memory */
    LEASE_WRITE, /* and the other way */
};

/* Of the connection that asks. */
enum lease_standing {
    LEASE_UNCLAIMED,
    LEASE_HELD,
    LEASE_OTHER_WRITER,
    LEASE_OLDER_COPY,
    LEASE_SUPERSEDED, /* by a later session of the same writer */
};

enum loss_cause {
    LOSS_NONE,
    LOSS_NOT_DETACHED,
    LOSS_PROCESS_ENDED,
    LOSS_OUTAGE,
    LOSS_OTHER_WRITER,
    LOSS_OLDER_COPY,
    LOSS_FULL,
    LOSS_REQUEST_FAILED,
    LOSS_REPLACED,
};

struct lease_message {
    enum lease_verb verb;
    uint64_t writer;  /* random for each attachment, and never 0 */
    uint64_t session; /* rises each time that it replaces its connections */
    uint64_t mark;    /* counts its changes */
    enum loss_cause loss;
    uint32_t segment, length;
    uint64_t offset, position;
};

struct lease_report {
    enum lease_standing standing;
    bool alarm;
    uint64_t room_bytes; /* for new files: overwrites and the journal have a cushion besides */
    uint64_t size;       /* of the volume now: a connection keeps the size that it began with */
    uint64_t former_sizes[FORMER_SIZES]; /* that it has grown from, latest first, and then zeros */
};

/* Decoding gives false for a sector that is none of its kind. */
void lease_message_encode(const struct lease_message *message, uint8_t sector[LEASE_SECTOR_BYTES]);
bool lease_message_decode(const uint8_t sector[LEASE_SECTOR_BYTES], struct lease_message *message);
void lease_report_encode(const struct lease_report *report, uint8_t sector[LEASE_SECTOR_BYTES]);
bool lease_report_decode(const uint8_t sector[LEASE_SECTOR_BYTES], struct lease_report *report);

/* Both take any number. */
const char *loss_cause_name(uint64_t cause); /* for programs */
const char *loss_cause_text(uint64_t cause); /* to follow "writes may have been lost: " */

#endif
