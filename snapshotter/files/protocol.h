/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Between the inspector and the helper, in the control protocol's frames on descriptor 3. A request
 * is {operation, arguments}. Until its {result} or {error}, the helper may send {item}, or one of
 * these, each answered by a {result} or an {error}:
 *
 *     {read: [snapshot, offset, length]}   the bytes are then in the exchange
 *     {diff: [old, new, offset]}           as the operation "diff" answers
 *     {output: [length, hole]}             bytes in the exchange, and then so many zeros
 *
 * The first two frames to the helper only bring descriptors: the exchange, and the hints.
 */
#ifndef REDOUBT_SNAPSHOTTER_FILES_PROTOCOL_H
#define REDOUBT_SNAPSHOTTER_FILES_PROTOCOL_H

#include <stddef.h>

#define HELPER_PROGRAM "redoubt-files"
#define HELPER_FD 3
#define EXCHANGE_BYTES ((size_t)1 << 20)
#define HELPER_MESSAGE_MAX ((size_t)1 << 20)

#endif
