/* SPDX-License-Identifier: BSD-3-Clause */
/* iSCSI's messages, from RFC 7143, without digests: neither driver agrees to those. */
#ifndef REDOUBT_ADMIN_FILESERVER_ISCSI_PDU_H
#define REDOUBT_ADMIN_FILESERVER_ISCSI_PDU_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/bytes.h"

#define PDU_HEADER_BYTES 48
#define PDU_DATA_MAX 0xffffff

enum pdu_opcode {
    PDU_COMMAND = 0x01,
    PDU_LOGIN = 0x03,
    PDU_NOP_IN = 0x20,
    PDU_RESPONSE = 0x21,
    PDU_LOGIN_RESPONSE = 0x23,
    PDU_TEXT_RESPONSE = 0x24,
    PDU_DATA_IN = 0x25,
    PDU_LOGOUT_RESPONSE = 0x26,
};

/* Places in a header. Which of them it has depends on its opcode. */
enum pdu_field {
    PDU_FLAGS = 1,
    PDU_SCSI_STATUS = 3,
    PDU_LUN = 8,
    PDU_SESSION_ID = 8,
    PDU_TASK = 16,
    PDU_EXPECTED_LENGTH = 20,
    PDU_TRANSFER_TAG = 20,
    PDU_STATUS_NUMBER = 24,
    PDU_CDB = 32,
    PDU_LOGIN_STATUS = 36,
    PDU_DATA_OFFSET = 40,
    PDU_RESIDUAL = 44,
};

/* Among the flags. */
#define PDU_FINAL 0x80
#define PDU_HAS_STATUS 0x01

/* Start it as {0}. It can take one message after another. */
struct pdu {
    uint8_t header[PDU_HEADER_BYTES];
    uint8_t extra_header[UINT8_MAX * 4];
    uint8_t *data; /* a NUL follows it */
    size_t length, capacity;
};

/* Both are false once the connection is of no more use. */
bool pdu_receive(int fd, struct pdu *pdu, size_t data_max);
bool pdu_send(int fd, struct pdu *pdu);

void pdu_set_data(struct pdu *pdu, const void *data, size_t length);
void pdu_free(struct pdu *pdu);
enum pdu_opcode pdu_opcode(const struct pdu *pdu);

/* Of the KEY=VALUE texts in its data. NULL if there is none. */
const char *pdu_value(const struct pdu *pdu, const char *key);
unsigned pdu_count_keys_like(const struct pdu *pdu, const char *start);
void pdu_replace_value(struct pdu *pdu, const char *key, const char *value);

#endif
