/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Fuzzing a link. Random bytes would never make a valid head, so an input is a line for each
 * message, whose first character says what the rest of it is:
 *   1 to 5  the payload of a message of that type; after a reply, the tag moves on
 *   t       the payload of a reply with another tag
 *   s       nothing: the given stream is sent as data
 * Any other line goes on the link as it is.
 */
#ifndef REDOUBT_TESTS_FUZZ_DIALOGUE_H
#define REDOUBT_TESTS_FUZZ_DIALOGUE_H

#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>

#define LINK_HEAD_BYTES 28
#define LINK_HEAD_TAG 12

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Stops early if nobody reads `fd` any more. */
void dialogue_write(int fd, uint32_t tag, const uint8_t *data, size_t size, struct iovec stream);

#endif
