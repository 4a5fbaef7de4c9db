/* SPDX-License-Identifier: BSD-3-Clause */
/* Encrypted OpenPGP messages: packets with the session key, and then the data. */
#include "snapshotter/files/formats/formats.h"

#define TAG_KEY_FOR_RECIPIENT 1
#define TAG_KEY_FOR_PASSWORD 3
#define TAG_DATA 9
#define TAG_PROTECTED_DATA 18
#define TAG_AEAD_DATA 20
#define RECIPIENTS_MAX 16

struct packet {
    unsigned tag; /* 0 if it is no packet */
    size_t header_length;
    size_t length; /* right only for one as short as a key */
};

static struct packet parse_packet(const uint8_t *at)
{
    if (!(at[0] & 0x80))
        return (struct packet){0};
    if (!(at[0] & 0x40) && at[0] & 3)
        return (struct packet){at[0] >> 2 & 15, 3, get_be16(at + 1)};
    if (!(at[0] & 0x40))
        return (struct packet){at[0] >> 2 & 15, 2, at[1]};
    if (at[1] < 192)
        return (struct packet){at[0] & 63, 2, at[1]};
    return (struct packet){at[0] & 63, 3, (size_t)(at[1] - 192) * 256 + at[2] + 192};
}

enum format_finding check_pgp(struct file_probe *probe)
{
    uint64_t at = 0;

    for (unsigned keys = 0; keys < RECIPIENTS_MAX; keys++) {
        uint8_t header[4];

        if (!probe_read(probe, at, header, sizeof header))
            return FINDING_FOREIGN;

        struct packet packet = parse_packet(header);
        unsigned version = header[packet.header_length];

        if (keys > 0 && (packet.tag == TAG_DATA || packet.tag == TAG_PROTECTED_DATA ||
                         packet.tag == TAG_AEAD_DATA))
            return FINDING_LOCKED;
        if ((packet.tag != TAG_KEY_FOR_RECIPIENT && packet.tag != TAG_KEY_FOR_PASSWORD) ||
            version < 3 || version > 6)
            return FINDING_FOREIGN;
        at += packet.header_length + packet.length;
    }
    return FINDING_LOCKED;
}
