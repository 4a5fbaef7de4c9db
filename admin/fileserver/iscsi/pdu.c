/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/iscsi/pdu.h"

#include <glib.h>
#include <string.h>
#include <sys/socket.h>

#define OPCODE_MASK 0x3f
#define AT_EXTRA_WORDS 4
#define AT_DATA_LENGTH 5
#define WORD_BYTES 4

enum pdu_opcode pdu_opcode(const struct pdu *pdu)
{
    return pdu->header[0] & OPCODE_MASK;
}

static size_t extra_length(const struct pdu *pdu)
{
    return (size_t)pdu->header[AT_EXTRA_WORDS] * WORD_BYTES;
}

static size_t padded_length(const struct pdu *pdu)
{
    return (pdu->length + WORD_BYTES - 1) / WORD_BYTES * WORD_BYTES;
}

static void resize(struct pdu *pdu, size_t length)
{
    if (pdu->capacity < length + WORD_BYTES) {
        pdu->capacity = length + WORD_BYTES;
        pdu->data = g_realloc(pdu->data, pdu->capacity);
    }
    pdu->length = length;
    memset(pdu->data + length, 0, WORD_BYTES);
}

static bool receive(int fd, void *buffer, size_t length)
{
    for (ssize_t got; length; length -= (size_t)got, buffer = (char *)buffer + got)
        if ((got = recv(fd, buffer, length, MSG_WAITALL)) <= 0)
            return false;
    return true;
}

bool pdu_receive(int fd, struct pdu *pdu, size_t data_max)
{
    if (!receive(fd, pdu->header, sizeof pdu->header))
        return false;
    const size_t length = get_be(pdu->header + AT_DATA_LENGTH, 3);
    if (length > data_max)
        return false;
    resize(pdu, length);
    const bool whole = receive(fd, pdu->extra_header, extra_length(pdu)) &&
                       receive(fd, pdu->data, padded_length(pdu));
    pdu->data[length] = '\0';
    return whole;
}

bool pdu_send(int fd, struct pdu *pdu)
{
    put_be(pdu->header + AT_DATA_LENGTH, 3, pdu->length);
    struct iovec parts[] = {{pdu->header, sizeof pdu->header},
                            {pdu->extra_header, extra_length(pdu)},
                            {pdu->data, padded_length(pdu)}};
    const struct msghdr message = {.msg_iov = parts, .msg_iovlen = G_N_ELEMENTS(parts)};
    return sendmsg(fd, &message, MSG_NOSIGNAL) ==
           (ssize_t)(parts[0].iov_len + parts[1].iov_len + parts[2].iov_len);
}

void pdu_set_data(struct pdu *pdu, const void *data, size_t length)
{
    resize(pdu, length);
    memcpy(pdu->data, data, length);
}

void pdu_free(struct pdu *pdu)
{
    g_free(pdu->data);
}

const char *pdu_value(const struct pdu *pdu, const char *key)
{
    const char *text = (const char *)pdu->data;
    const size_t length = strlen(key);
    for (size_t at = 0; at < pdu->length; at += strlen(text + at) + 1)
        if (!strncmp(text + at, key, length) && text[at + length] == '=')
            return text + at + length + 1;
    return NULL;
}

unsigned pdu_count_keys_like(const struct pdu *pdu, const char *start)
{
    const char *text = (const char *)pdu->data;
    unsigned count = 0;
    for (size_t at = 0; at < pdu->length; at += strlen(text + at) + 1)
        count += g_str_has_prefix(text + at, start);
    return count;
}

void pdu_replace_value(struct pdu *pdu, const char *key, const char *value)
{
    const char *text = (const char *)pdu->data, *old = pdu_value(pdu, key);
    if (!old)
        return;
    GString *keys = g_string_new_len(text, (gssize)pdu->length);
    g_string_erase(keys, old - text, (gssize)strlen(old));
    g_string_insert(keys, old - text, value);
    pdu_set_data(pdu, keys->str, keys->len);
    g_string_free(keys, true);
}
