/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The formats that can be checked. A check may assume that the file has the format's signature.
 * With a smaller allowance it may miss a flaw, but must never find one that a whole pass does not.
 */
#ifndef REDOUBT_SNAPSHOTTER_FILES_FORMATS_FORMATS_H
#define REDOUBT_SNAPSHOTTER_FILES_FORMATS_FORMATS_H

#include "snapshotter/files/formats/probe.h"

enum format_id {
    ID_UNKNOWN,
    ID_UNCHECKED, /* any other that has a signature */
    ID_TEXT,
    ID_ZIP,
    ID_OFFICE_ZIP,
};

typedef enum finding format_check(struct probe *probe);

struct format {
    enum format_id id;
    format_check *check;
};

/* `head` is the first 4 KiB of the file, padded with zeros. The check is NULL if there is none. */
struct format format_of(const uint8_t *head);

format_check check_zip;

bool zip_is_office_document(const uint8_t *head);

#endif
