/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/iscsi/answer_queue.h"

#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define HELD_BYTES_MAX ((size_t)16 << 20) /* beyond it, pings wait too */
#define NO_TASK UINT32_MAX

struct device_flush {
    int device, done;
    bool succeeded;
};

bool answer_queue_next(struct answer_queue *queue, struct pdu *pdu)
{
    struct pdu *oldest = g_queue_pop_head(&queue->held);
    if (!oldest)
        return pdu_receive(queue->from_driver, pdu, PDU_DATA_MAX);
    queue->held_bytes -= sizeof *oldest + oldest->length;
    pdu_free(pdu);
    *pdu = *oldest;
    g_free(oldest);
    return true;
}

static void move_back(struct pdu *pdu)
{
    uint8_t *number = pdu->header + PDU_STATUS_NUMBER;
    if (pdu_opcode(pdu) != PDU_DATA_IN || pdu->header[PDU_FLAGS] & PDU_HAS_STATUS)
        put_be(number, 4, get_be32(number) + 1);
}

/* The initiator must see the numbers in order. A ping of the driver's own uses none up. */
static bool overtake(struct answer_queue *queue, struct pdu *response, struct pdu *ping)
{
    memcpy(ping->header + PDU_STATUS_NUMBER, response->header + PDU_STATUS_NUMBER, 4);
    if (get_be32(ping->header + PDU_TASK) != NO_TASK) {
        move_back(response);
        for (GList *link = queue->held.head; link; link = link->next)
            move_back(link->data);
    }
    return pdu_send(queue->to_initiator, ping);
}

static bool take_one(struct answer_queue *queue, struct pdu *response)
{
    struct pdu pdu = {0};
    const bool received = pdu_receive(queue->from_driver, &pdu, PDU_DATA_MAX);
    if (received && pdu_opcode(&pdu) != PDU_NOP_IN) {
        g_queue_push_tail(&queue->held, g_memdup2(&pdu, sizeof pdu));
        queue->held_bytes += sizeof pdu + pdu.length;
        return true;
    }
    const bool passed = received && overtake(queue, response, &pdu);
    pdu_free(&pdu);
    return passed;
}

static void *run_flush(void *context)
{
    struct device_flush *flush = context;
    flush->succeeded = fdatasync(flush->device) == 0;
    (void)eventfd_write(flush->done, 1);
    return NULL;
}

bool answer_queue_flush(struct answer_queue *queue, struct pdu *response, int device)
{
    struct device_flush flush = {.device = device, .done = eventfd(0, EFD_CLOEXEC)};
    struct pollfd news[] = {{.fd = flush.done, .events = POLLIN},
                            {.fd = queue->from_driver, .events = POLLIN}};
    pthread_t thread;
    if (flush.done >= 0 && pthread_create(&thread, NULL, run_flush, &flush) == 0) {
        while (queue->held_bytes < HELD_BYTES_MAX && poll(news, G_N_ELEMENTS(news), -1) > 0 &&
               !news[0].revents && take_one(queue, response))
            ;
        pthread_join(thread, NULL);
    } else {
        flush.succeeded = fdatasync(device) == 0;
    }
    if (flush.done >= 0)
        close(flush.done);
    return flush.succeeded;
}

void answer_queue_free(struct answer_queue *queue)
{
    for (struct pdu *pdu; (pdu = g_queue_pop_head(&queue->held)); g_free(pdu))
        pdu_free(pdu);
}
