/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The calling end of a link, which greets, lists and downloads. Whatever the far end says, each
 * snapshot's ancestry ends, and none of its words can act on a terminal.
 */
#include "admin/remote/inventory.h"
#include "common/bytes.h"
#include "crypto/cipher.h"
#include "tests/fuzz/dialogue.h"
#include "tests/lib/tap.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* Tags are random, so the far end must hear the first head before it can speak. */
#define RELAY "head -c 28 >\"$FUZZ_UP\"; cat \"$FUZZ_DOWN\"; exec cat >/dev/null"

/* A reply for each request, since a caller that meets the end of a link waits for its command. */
static const char LAST_WORDS[] = "\n5{}\n5{}\n5{}\n5{}";

static const char *up, *down;

static const char *make_fifo(const char *variable)
{
    const char *path = tap_scratch(variable);
    tap_require(mkfifo(path, 0600) == 0 && setenv(variable, path, 1) == 0);
    return path;
}

static void *play_far_end(void *context)
{
    const struct iovec *input = context;
    uint8_t head[LINK_HEAD_BYTES];
    int fd = open(up, O_RDONLY | O_CLOEXEC);
    tap_require(read(fd, head, sizeof head) == sizeof head);
    close(fd);
    fd = open(down, O_WRONLY | O_CLOEXEC);
    tap_require(fd >= 0);
    dialogue_write(fd, get_le32(head + LINK_HEAD_TAG), input->iov_base, input->iov_len, *input);
    close(fd);
    return NULL;
}

static void require_printable(void *context, const char *text)
{
    (void)context;
    for (; text && *text; text++)
        if (iscntrl((unsigned char)*text))
            abort();
}

static void on_progress(void *context, const char *stage, uint64_t done, uint64_t total)
{
    (void)done, (void)total;
    require_printable(context, stage);
}

static int list(struct peer *peer, struct problem *problem)
{
    struct inventory inventory = {0};
    const int error = inventory_load(peer, &inventory, problem);
    if (!error)
        (void)inventory_compare(&inventory, &inventory, problem);
    for (size_t i = 0; i < inventory.count; i++) {
        const struct listed *snapshot = &inventory.snapshots[i];
        const struct listed *parent = inventory_parent(&inventory, snapshot);
        require_printable(NULL, snapshot->name);
        if (parent && parent >= snapshot)
            abort();
    }
    inventory_free(&inventory);
    return error;
}

static void download(struct peer *peer, struct problem *problem)
{
    const struct control_request request = {.operation = "replica.send",
                                            .stream = open("/dev/null", O_WRONLY | O_CLOEXEC)};
    json_t *result;
    if (peer_send(peer, &request, &result, problem) == 0)
        json_decref(result);
    close(request.stream);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!up) {
        tap_require(crypto_init() == 0);
        (void)signal(SIGPIPE, SIG_IGN);
        up = make_fifo("FUZZ_UP");
        down = make_fifo("FUZZ_DOWN");
    }
    const struct peer_options options = {
        .via = RELAY, .control = {.notice = require_printable, .progress = on_progress}};
    struct iovec input = {malloc(size + sizeof LAST_WORDS), size + strlen(LAST_WORDS)};
    tap_require(input.iov_base != NULL);
    memcpy(mempcpy(input.iov_base, data, size), LAST_WORDS, sizeof LAST_WORDS);
    struct problem problem = {""};
    struct peer *peer;
    pthread_t far_end;
    tap_require(pthread_create(&far_end, NULL, play_far_end, &input) == 0);
    if (peer_open(&options, &peer, &problem) == 0) {
        const int error = list(peer, &problem);
        require_printable(NULL, problem.text);
        if (error != -ECONNRESET)
            download(peer, &problem);
        require_printable(NULL, problem.text);
        (void)peer_close(peer, &problem);
    }
    require_printable(NULL, problem.text);
    pthread_join(far_end, NULL);
    free(input.iov_base);
    return 0;
}
