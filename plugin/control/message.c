/* SPDX-License-Identifier: BSD-3-Clause */
#include "control/message.h"

#include "common/unix_socket.h"
#include "volume/describe.h"

#include <endian.h>
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define PATIENCE_MS 100
#define ERRNO_MAX 200

/* After a send or receive that failed: 0 to try again. */
static int await_peer(const struct channel *channel, short events)
{
    if (errno != EAGAIN && errno != EINTR)
        return -ECONNRESET;
    struct pollfd peer = {channel->fd, events, 0};
    if (poll(&peer, 1, channel->impatient ? PATIENCE_MS : -1) > 0 || !channel->impatient)
        return 0;
    return channel->impatient(channel->context) ? -EINTR : 0;
}

static int write_with(const struct channel *channel, const void *bytes, size_t length, int stream)
{
    union descriptor_room room = {.bytes = {0}};
    room.header.cmsg_len = CMSG_LEN(sizeof stream);
    room.header.cmsg_level = SOL_SOCKET;
    room.header.cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(&room.header), &stream, sizeof stream);

    for (size_t done = 0; done < length;) {
        struct iovec rest = {(char *)bytes + done, length - done};
        struct msghdr header = {.msg_iov = &rest, .msg_iovlen = 1};
        if (stream >= 0 && done == 0) {
            header.msg_control = &room;
            header.msg_controllen = sizeof room;
        }
        ssize_t put = sendmsg(channel->fd, &header, MSG_DONTWAIT | MSG_NOSIGNAL);
        int error = put < 0 ? await_peer(channel, POLLOUT) : 0;
        if (error)
            return error;
        done += put > 0 ? (size_t)put : 0;
    }
    return 0;
}

/* Keeps the first descriptor and closes any others. */
static void take_descriptors(struct msghdr *header, int *stream)
{
    struct cmsghdr *control = CMSG_FIRSTHDR(header);
    if (!control || control->cmsg_level != SOL_SOCKET || control->cmsg_type != SCM_RIGHTS)
        return;
    for (size_t at = 0; CMSG_LEN(at + sizeof(int)) <= control->cmsg_len; at += sizeof(int)) {
        int fd;
        memcpy(&fd, CMSG_DATA(control) + at, sizeof fd);
        if (stream && *stream < 0)
            *stream = fd;
        else
            close(fd);
    }
}

static int read_with(const struct channel *channel, void *bytes, size_t length, int *stream)
{
    for (size_t done = 0; done < length;) {
        union descriptor_room room;
        struct iovec rest = {(char *)bytes + done, length - done};
        struct msghdr header = {
            .msg_iov = &rest, .msg_iovlen = 1, .msg_control = &room, .msg_controllen = sizeof room};
        ssize_t got = recvmsg(channel->fd, &header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
        if (got > 0) {
            take_descriptors(&header, stream);
            done += (size_t)got;
            continue;
        }
        int error = got == 0 ? -ECONNRESET : await_peer(channel, POLLIN);
        if (error)
            return error;
    }
    return 0;
}

int channel_write(const struct channel *channel, const void *bytes, size_t length)
{
    return write_with(channel, bytes, length, -1);
}

int channel_read(const struct channel *channel, void *bytes, size_t length)
{
    return read_with(channel, bytes, length, NULL);
}

int message_send(const struct channel *channel, const json_t *message, size_t limit, int stream)
{
    size_t length = message ? json_dumpb(message, NULL, 0, JSON_COMPACT) : 0;
    if (length > limit)
        return -EMSGSIZE;
    uint32_t prefix = htole32((uint32_t)length);
    char *frame = malloc(sizeof prefix + length);
    if (!frame)
        return -ENOMEM;
    memcpy(frame, &prefix, sizeof prefix);
    if (message)
        json_dumpb(message, frame + sizeof prefix, length, JSON_COMPACT);
    int error = write_with(channel, frame, sizeof prefix + length, stream);
    free(frame);
    return error;
}

int frame_receive(const struct channel *channel, size_t limit, char **text, size_t *length,
                  int *stream)
{
    uint32_t prefix = 0;
    *text = NULL;
    if (stream)
        *stream = -1;
    while (prefix == 0) {
        int error = read_with(channel, &prefix, sizeof prefix, stream);
        if (error)
            return error;
    }
    *length = le32toh(prefix);
    if (*length > limit)
        return -EMSGSIZE;
    *text = malloc(*length);
    return *text ? read_with(channel, *text, *length, stream) : -ENOMEM;
}

bool channel_cancelled(const struct channel *channel)
{
    struct pollfd peer = {channel->fd, POLLIN, 0};
    if (poll(&peer, 1, 0) <= 0)
        return false;
    if (peer.revents & (POLLHUP | POLLERR))
        return true;
    uint32_t prefix;
    return recv(channel->fd, &prefix, sizeof prefix, MSG_PEEK | MSG_DONTWAIT) == sizeof prefix &&
           prefix == 0 && channel_read(channel, &prefix, sizeof prefix) == 0;
}

static bool parse_secrets(json_t *list, struct request *request)
{
    if (!json_is_array(list) || json_array_size(list) > CALL_SECRETS_MAX)
        return false;
    for (size_t i = 0; i < json_array_size(list); i++) {
        json_t *entry = json_array_get(list, i);
        json_int_t length;
        int binary = 0;
        if (json_is_null(entry))
            continue;
        if (json_unpack(entry, "{s:I, s?b!}", "length", &length, "binary", &binary) != 0 ||
            length < 0 || (uint64_t)length > PASSPHRASE_MAX_BYTES)
            return false;
        request->secrets[i].present = true;
        request->secrets[i].binary = binary;
        request->secrets[i].length = (size_t)length;
    }
    return true;
}

static int parse_members(struct request *request, struct problem *problem)
{
    json_error_t fault;
    json_t *secrets = NULL;
    if (json_unpack_ex(request->message, &fault, JSON_STRICT, "{s:s, s?o, s?o}", "operation",
                       &request->operation, "arguments", &request->arguments, "secrets",
                       &secrets) != 0)
        return problem_set(problem, -EPROTO, "bad request: %s", fault.text);
    if (!request->arguments &&
        json_object_set_new(request->message, "arguments", json_object()) == 0)
        request->arguments = json_object_get(request->message, "arguments");
    if (!json_is_object(request->arguments))
        return problem_set(problem, -EPROTO, "bad request: its arguments are not an object");
    if (secrets && !parse_secrets(secrets, request))
        return problem_set(problem, -EPROTO, "bad request: its list of secrets is malformed");
    return 0;
}

int request_parse(const void *text, size_t length, struct request *request, struct problem *problem)
{
    json_error_t fault;
    *request = (struct request){0};
    if (length > REQUEST_BYTES_MAX)
        return problem_set(problem, -EPROTO, "bad request: it is too long");
    request->message = json_loadb(text, length, JSON_REJECT_DUPLICATES, &fault);
    if (!request->message)
        return problem_set(problem, -EPROTO, "bad request: it is not JSON: %s", fault.text);
    int error = parse_members(request, problem);
    if (error) {
        json_decref(request->message);
        *request = (struct request){0};
    }
    return error;
}

json_t *request_build(const char *operation, json_t *arguments,
                      const struct passphrase *const secrets[CALL_SECRETS_MAX])
{
    json_t *list = json_array();
    for (size_t i = 0; i < CALL_SECRETS_MAX; i++) {
        json_array_append_new(list, secrets[i] ? json_pack("{s:I, s:b}", "length",
                                                           (json_int_t)secrets[i]->length, "binary",
                                                           secrets[i]->binary)
                                               : json_null());
    }
    return json_pack("{s:s, s:O*, s:o}", "operation", operation, "arguments", arguments, "secrets",
                     list);
}

json_t *failure_build(int error, const struct problem *problem)
{
    const char *code = strerrorname_np(-error);
    return json_pack("{s:{s:s, s:o}}", "error", "code", code ? code : "EIO", "message",
                     describe_text(problem->text));
}

int failure_parse(const json_t *failure, struct problem *problem)
{
    const char *code = json_string_value(json_object_get(failure, "code"));
    const char *message = json_string_value(json_object_get(failure, "message"));
    int error = -EPROTO;
    for (int number = 1; code && number < ERRNO_MAX; number++) {
        const char *name = strerrorname_np(number);
        if (name && strcmp(name, code) == 0)
            error = -number;
    }
    return problem_set(problem, error, "%s", message ? message : error_text(error));
}
