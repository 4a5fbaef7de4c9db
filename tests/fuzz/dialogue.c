/* SPDX-License-Identifier: BSD-3-Clause */
#include "tests/fuzz/dialogue.h"

#include "admin/remote/frames.h"
#include "common/bytes.h"
#include "crypto/hash.h"

#include <unistd.h>

static bool write_message(int fd, enum message_type type, uint32_t tag, struct iovec payload)
{
    uint8_t head[LINK_HEAD_BYTES] = "RDBTLINK";
    put_le32(head + 8, type);
    put_le32(head + LINK_HEAD_TAG, tag);
    put_le32(head + 16, (uint32_t)payload.iov_len);
    if (type != MESSAGE_DATA)
        put_le32(head + 20, hash_checksum(payload.iov_base, payload.iov_len));
    put_le32(head + 24, hash_checksum(head, 24));
    return writev(fd, (struct iovec[]){{head, sizeof head}, payload}, 2) >= 0;
}

void dialogue_write(int fd, uint32_t tag, const uint8_t *data, size_t size, struct iovec stream)
{
    bool heard = true;
    for (size_t at = 0, length; heard && at < size; at += length + 1) {
        const uint8_t *line = data + at;
        const uint8_t *end = memchr(line, '\n', size - at);
        length = end ? (size_t)(end - line) : size - at;
        const struct iovec rest = {(void *)(line + 1), excess(length, 1)};
        const int type = *line - '0';

        if (type >= MESSAGE_REQUEST && type <= MESSAGE_REPLY)
            heard = write_message(fd, (enum message_type)type, tag, rest);
        else if (*line == 't')
            heard = write_message(fd, MESSAGE_REPLY, ~tag, rest);
        else if (*line == 's')
            heard = write_message(fd, MESSAGE_DATA, tag, stream);
        else
            heard = write(fd, line, length) >= 0;
        tag += type == MESSAGE_REPLY;
    }
}
