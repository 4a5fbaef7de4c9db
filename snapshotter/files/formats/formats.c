/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/files/formats/formats.h"

struct magic {
    const char *bytes;
    uint16_t length;
    uint16_t offset;
    struct format format;
};

/* clang-format off */
#define AT(offset, bytes, id, check) {bytes, sizeof(bytes) - 1, offset, {id, check}}

static const struct magic magics[] = {
    AT(0, "PK\3\4", ID_ZIP, check_zip),
};
/* clang-format on */

struct format format_of(const uint8_t *head)
{
    if (zip_is_office_document(head))
        return (struct format){ID_OFFICE_ZIP, check_zip};
    for (size_t i = 0; i < sizeof magics / sizeof *magics; i++)
        if (memcmp(head + magics[i].offset, magics[i].bytes, magics[i].length) == 0)
            return magics[i].format;
    return (struct format){ID_UNKNOWN, NULL};
}
