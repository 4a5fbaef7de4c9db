/* SPDX-License-Identifier: BSD-3-Clause */
/* Telling text from other bytes, in any common encoding. */
#ifndef REDOUBT_SNAPSHOTTER_FILES_FORMATS_TEXT_H
#define REDOUBT_SNAPSHOTTER_FILES_FORMATS_TEXT_H

#include "snapshotter/files/formats/probe.h"

enum encoding {
    ENCODING_BYTES, /* UTF-8, and code pages of one or more bytes a character */
    ENCODING_UTF16_LE,
    ENCODING_UTF16_BE,
};

/* The encoding that a file has if it is text. */
enum encoding text_encoding(struct span head);

/* `span` starts at an even offset. */
bool text_is_readable(struct span span, enum encoding encoding);

enum text_kind text_kind_of(struct span head, enum encoding encoding);

#endif
