/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/files/helper/parent.h"

#include "common/escape.h"
#include "common/heap_text.h"
#include "common/members.h"
#include "control/message.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static const struct channel channel = {.fd = HELPER_FD};
static uint8_t *exchange;
static struct hint *hints;

static void send_or_exit(json_t *message)
{
    if (!message || message_send(&channel, message, HELPER_MESSAGE_MAX, -1) != 0)
        _exit(EXIT_FAILURE);
    json_decref(message);
}

json_t *parent_next_request(int *input)
{
    AUTO_FREE char *text = NULL;
    size_t length;
    if (frame_receive(&channel, REPLY_BYTES_MAX, &text, &length, input) != 0)
        _exit(EXIT_SUCCESS);
    json_t *message = json_loadb(text, length, 0, NULL);
    if (!message)
        _exit(EXIT_FAILURE);
    return message;
}

static void *map_and_close(int fd, size_t size, int sharing)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
                        fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : sharing, fd, 0);
    if (memory == MAP_FAILED)
        _exit(EXIT_FAILURE);
    if (fd >= 0)
        close(fd);
    return memory;
}

void parent_meet(void)
{
    int fd;
    json_decref(parent_next_request(&fd));
    exchange = map_and_close(fd, EXCHANGE_BYTES, MAP_SHARED);
    json_t *terms = parent_next_request(&fd);
    hints = map_and_close(fd, HINTS_BYTES, member_flag(terms, "owned") ? MAP_SHARED : MAP_PRIVATE);
    json_decref(terms);
}

struct hint *parent_hints(void)
{
    return hints;
}

void parent_answer(int error, json_t *result, const struct problem *problem)
{
    send_or_exit(error ? failure_build(error, problem) : json_pack("{s:O?}", "result", result));
    json_decref(result);
}

static int ask(json_t *question, json_t **result, struct problem *problem)
{
    send_or_exit(question);
    json_t *reply = parent_next_request(NULL);
    const json_t *failure = json_object_get(reply, "error");
    const int error = failure ? failure_parse(failure, problem) : 0;
    if (result)
        *result = json_incref(json_object_get(reply, "result"));
    json_decref(reply);
    return error;
}

int parent_read(const char *snapshot, uint64_t offset, size_t length, const uint8_t **bytes,
                struct problem *problem)
{
    *bytes = exchange;
    return ask(json_pack("{s:[sII]}", "read", snapshot, (json_int_t)offset, (json_int_t)length),
               NULL, problem);
}

int parent_diff(const char *old, const char *new, uint64_t offset, json_t **page,
                struct problem *problem)
{
    return ask(json_pack("{s:[ssI]}", "diff", old, new, (json_int_t)offset), page, problem);
}

void parent_emit(json_t *item)
{
    send_or_exit(json_pack("{s:o}", "item", item));
}

void parent_output(const void *bytes, size_t length, uint64_t hole)
{
    do {
        const size_t part = length < EXCHANGE_BYTES ? length : EXCHANGE_BYTES;
        memcpy(exchange, bytes, part);
        bytes = (const char *)bytes + part;
        length -= part;
        ask(json_pack("{s:[II]}", "output", (json_int_t)part, (json_int_t)(length ? 0 : hole)),
            NULL, NULL);
    } while (length > 0);
}

json_t *wire_name(const char *name)
{
    AUTO_FREE char *escaped = name ? escape_name(name) : NULL;
    return name ? json_string(escaped) : json_null();
}

char *wire_member(const json_t *object, const char *key)
{
    return unescape_name(member_text(object, key));
}
