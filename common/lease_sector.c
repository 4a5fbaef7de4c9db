/* SPDX-License-Identifier: BSD-3-Clause */
#include "common/lease_sector.h"

#include "common/bytes.h"

#define MAGIC_BYTES 8
#define MESSAGE_MAGIC "RDBTLMSG"
#define REPORT_MAGIC "RDBTLREP"

enum message_field {
    AT_VERB = 8,
    AT_LOSS = 12,
    AT_WRITER = 16,
    AT_SESSION = 24,
    AT_MARK = 32,
    AT_SEGMENT = 40,
    AT_LENGTH = 44,
    AT_OFFSET = 48,
    AT_POSITION = 56,
};

enum report_field {
    AT_STANDING = 8,
    AT_ALARM = 12,
    AT_ROOM = 16,
    AT_VOLUME_SIZE = 24,
    AT_FORMER_SIZES = 32,
};

struct loss_words {
    const char *name, *text;
};

static const struct loss_words losses[] = {
    [LOSS_NONE] = {"unknown", "the cause is unknown"},
    [LOSS_NOT_DETACHED] = {"not-detached", "an attachment ended without `redoubt detach`, as when "
                                           "the file server crashes or loses power"},
    [LOSS_PROCESS_ENDED] = {"process-ended", "a process of the attachment ended"},
    [LOSS_OUTAGE] = {"outage", "the attachment gave up waiting for the server"},
    [LOSS_OTHER_WRITER] = {"other-writer", "another client wrote to the volume"},
    [LOSS_OLDER_COPY] = {"older-copy", "the server came back with an older copy of the volume"},
    [LOSS_FULL] = {"full", "the volume was full, and the writes that waited were given up"},
    [LOSS_REQUEST_FAILED] = {"request-failed",
                             "the server refused a request, or it or the filesystem failed"},
    [LOSS_REPLACED] = {"replaced", "the volume was rolled back or replaced"},
};

static void start_sector(uint8_t sector[LEASE_SECTOR_BYTES], const char magic[MAGIC_BYTES])
{
    memset(sector, 0, LEASE_SECTOR_BYTES);
    memcpy(sector, magic, MAGIC_BYTES);
}

void lease_message_encode(const struct lease_message *message, uint8_t sector[LEASE_SECTOR_BYTES])
{
    start_sector(sector, MESSAGE_MAGIC);
    put_le32(sector + AT_VERB, message->verb);
    put_le32(sector + AT_LOSS, message->loss);
    put_le64(sector + AT_WRITER, message->writer);
    put_le64(sector + AT_SESSION, message->session);
    put_le64(sector + AT_MARK, message->mark);
    put_le32(sector + AT_SEGMENT, message->segment);
    put_le32(sector + AT_LENGTH, message->length);
    put_le64(sector + AT_OFFSET, message->offset);
    put_le64(sector + AT_POSITION, message->position);
}

bool lease_message_decode(const uint8_t sector[LEASE_SECTOR_BYTES], struct lease_message *message)
{
    *message = (struct lease_message){
        .verb = get_le32(sector + AT_VERB),
        .loss = get_le32(sector + AT_LOSS),
        .writer = get_le64(sector + AT_WRITER),
        .session = get_le64(sector + AT_SESSION),
        .mark = get_le64(sector + AT_MARK),
        .segment = get_le32(sector + AT_SEGMENT),
        .length = get_le32(sector + AT_LENGTH),
        .offset = get_le64(sector + AT_OFFSET),
        .position = get_le64(sector + AT_POSITION),
    };
    return memcmp(sector, MESSAGE_MAGIC, MAGIC_BYTES) == 0 && message->writer != 0;
}

void lease_report_encode(const struct lease_report *report, uint8_t sector[LEASE_SECTOR_BYTES])
{
    start_sector(sector, REPORT_MAGIC);
    put_le32(sector + AT_STANDING, report->standing);
    put_le32(sector + AT_ALARM, report->alarm);
    put_le64(sector + AT_ROOM, report->room_bytes);
    put_le64(sector + AT_VOLUME_SIZE, report->size);
    for (size_t i = 0; i < FORMER_SIZES; i++)
        put_le64(sector + AT_FORMER_SIZES + 8 * i, report->former_sizes[i]);
}

bool lease_report_decode(const uint8_t sector[LEASE_SECTOR_BYTES], struct lease_report *report)
{
    *report = (struct lease_report){
        .standing = get_le32(sector + AT_STANDING),
        .alarm = get_le32(sector + AT_ALARM) != 0,
        .room_bytes = get_le64(sector + AT_ROOM),
        .size = get_le64(sector + AT_VOLUME_SIZE),
    };
    for (size_t i = 0; i < FORMER_SIZES; i++)
        report->former_sizes[i] = get_le64(sector + AT_FORMER_SIZES + 8 * i);
    return memcmp(sector, REPORT_MAGIC, MAGIC_BYTES) == 0;
}

static const struct loss_words *words_for(uint64_t cause)
{
    return &losses[cause < sizeof losses / sizeof *losses ? cause : LOSS_NONE];
}

const char *loss_cause_name(uint64_t cause)
{
    return words_for(cause)->name;
}

const char *loss_cause_text(uint64_t cause)
{
    return words_for(cause)->text;
}
