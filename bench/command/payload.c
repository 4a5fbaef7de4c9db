/* SPDX-License-Identifier: BSD-3-Clause */
#include "bench/command/payload.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Redoubt never compares one block with another, so a repeating pattern gains it nothing. */
#define PERIOD REQUEST_BYTES_MAX
#define LINE_BYTES_MAX 256

static uint8_t patterns[PAYLOAD_KINDS][2 * PERIOD];

static const char *pick(const char *const *words, size_t count, unsigned short state[3])
{
    return words[(size_t)nrand48(state) % count];
}

#define PICK(words, state) pick(words, sizeof(words) / sizeof *(words), state)

/* Lines of an office's records, where words recur and numbers do not. */
static void write_text(uint8_t *out, unsigned short state[3])
{
    static const char *const who[] = {"Accounts", "Reception", "Purchasing", "The workshop",
                                      "Payroll",  "Dispatch",  "The clinic", "The library"};
    static const char *const did[] = {"approved", "returned", "asked about", "filed",
                                      "paid",     "copied",   "corrected",   "is waiting for"};
    static const char *const what[] = {"invoice",  "order",     "delivery note", "estimate",
                                       "contract", "timesheet", "reminder",      "receipt"};
    static const char *const why[] = {"as agreed by telephone",  "before the end of the month",
                                      "with a note on the back", "after a second look",
                                      "for the annual audit",    "at the customer's request"};
    for (size_t done = 0; done < PERIOD;) {
        const char *subject = PICK(who, state), *verb = PICK(did, state);
        const char *object = PICK(what, state), *reason = PICK(why, state);
        long number = nrand48(state) % 1000000, cents = nrand48(state) % 500000;
        done += (size_t)snprintf((char *)out + done, LINE_BYTES_MAX,
                                 "%s %s %s %06ld over %ld.%02ld, %s.\n", subject, verb, object,
                                 number, cents / 100, cents % 100, reason);
    }
}

static void make_patterns(void)
{
    unsigned short state[3] = {1, 2, 3};
    for (size_t done = 0; done < PERIOD; done += sizeof(uint32_t)) {
        uint32_t word = (uint32_t)jrand48(state);
        memcpy(patterns[PAYLOAD_RANDOM] + done, &word, sizeof word);
    }
    write_text(patterns[PAYLOAD_TEXT], state);
    for (size_t i = 0; i < PAYLOAD_KINDS; i++)
        memcpy(patterns[i] + PERIOD, patterns[i], PERIOD);
}

const char *payload_name(enum payload payload)
{
    return payload == PAYLOAD_TEXT ? "text" : "random";
}

const uint8_t *payload_at(enum payload payload, uint64_t offset)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_patterns);
    return patterns[payload] + offset % PERIOD;
}
