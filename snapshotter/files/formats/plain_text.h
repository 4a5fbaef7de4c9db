/* SPDX-License-Identifier: BSD-3-Clause */
/* Telling text from other bytes, in any common encoding. */
#ifndef REDOUBT_SNAPSHOTTER_FILES_FORMATS_PLAIN_TEXT_H
#define REDOUBT_SNAPSHOTTER_FILES_FORMATS_PLAIN_TEXT_H

#include "snapshotter/files/formats/probe.h"

enum text_encoding {
    ENCODING_BYTES, /* UTF-8, and code pages of one or more bytes a character */
    ENCODING_UTF16_LE,
    ENCODING_UTF16_BE,
};

/* The encoding that a file has if it is text. */
enum text_encoding text_encoding(struct span head);

/* `span` starts at an even offset. */
bool text_is_readable(struct span span, enum text_encoding encoding);

enum text_kind text_kind_of(struct span head, enum text_encoding encoding);

#endif
