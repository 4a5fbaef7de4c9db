/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/detect/signatures.h"

#include <stddef.h>
#include <string.h>

struct magic {
    const char *bytes;
    uint16_t length;
    uint16_t offset;
};

/* clang-format off */
#define AT(offset, bytes) {bytes, sizeof(bytes) - 1, offset}

static const struct magic signatures[] = {
    /* Pictures */
    AT(0, "\xff\xd8\xff"), AT(0, "\x89PNG"), AT(0, "GIF8"), AT(0, "II*\0"), AT(0, "MM\0*"),
    AT(0, "IIRO"), AT(0, "IIU\0"), AT(0, "FUJIFILM"), AT(0, "8BPS"), AT(4, "jP  "), AT(4, "JXL "),
    AT(0, "\xff\x0a"), AT(128, "DICM"), AT(0, "BM"), AT(0, "AT&TFORM"),
    /* Sound and video */
    AT(4, "ftyp"), AT(4, "styp"), AT(4, "moov"), AT(4, "moof"), AT(4, "mdat"), AT(0, "RIFF"),
    AT(0, "\x1a\x45\xdf\xa3"), AT(0, "OggS"), AT(0, "fLaC"), AT(0, "ID3"), AT(0, "\xff\xfb"),
    AT(0, "\xff\xf3"), AT(0, "\xff\xf1"), AT(0, "FLV\x01"), AT(0, "\x30\x26\xb2\x75"),
    AT(0, "\0\0\x01\xba"), AT(0, "\x47\x40"), AT(0, "\x06\x0e\x2b\x34"), AT(0, "FORM"),
    /* Archives and compressors */
    AT(0, "PK\x03\x04"), AT(0, "PK\x07\x08"), AT(0, "\x1f\x8b\x08"), AT(0, "BZh"),
    AT(0, "\xfd\x37zXZ"), AT(0, "7z\xbc\xaf"), AT(0, "Rar!"), AT(0, "\x28\xb5\x2f\xfd"),
    AT(0, "\x04\x22\x4d\x18"), AT(0, "LZIP"), AT(0, "\x89LZO"), AT(0, "\x5d\0\0"), AT(0, "MSCF"),
    AT(0, "MSWIM"), AT(0, "!<arch>"), AT(0, "\xed\xab\xee\xdb"), AT(0, "hsqs"), AT(0, "xar!"),
    AT(257, "ustar"), AT(0, "07070"), AT(0, "PACK\0"), AT(0, "\xfftOc"), AT(0, "\x78\x01"),
    AT(0, "\x78\x5e"), AT(0, "\x78\x9c"), AT(0, "\x78\xda"), AT(0, "mozLz4"),
    AT(0, "\x1f\x9d\x90"), AT(0, "\x1f\x9d"), /* compress: with its usual codes, or with any */
    /* Documents, databases and fonts */
    AT(0, "%PDF"), AT(0, "%!PS"), AT(0, "\xd0\xcf\x11\xe0"), AT(0, "{\\rtf"), AT(0, "<?xml"),
    AT(0, "!BDN"), AT(0, "SQLite format"), AT(0, "\x37\x7f\x06"), AT(0, "\xd9\xd5\x05\xf9"),
    AT(4, "Standard "), AT(0, "PGDMP"), AT(0, "TAPE"), AT(0, "PAR1"), AT(0, "\x89HDF"),
    AT(0, "\x93NUMPY"), AT(0, "AC10"), AT(0, "wOFF"), AT(0, "wOF2"), AT(0, "OTTO"),
    /* Programs and disk images */
    AT(0, "\177ELF"), AT(0, "MZ"), AT(0, "\xca\xfe\xba\xbe"), AT(0, "\xcf\xfa\xed\xfe"),
    AT(0, "\0asm"), AT(0, "QFI\xfb"), AT(0, "KDMV"), AT(0, "vhdxfile"), AT(0, "conectix"),
    /* Mail, and the commonest of the above in base64 */
    AT(0, "From "), AT(0, "From:"), AT(0, "Received:"), AT(0, "Return-Path:"),
    AT(0, "Delivered-To:"), AT(0, "MIME-Version:"), AT(0, "Content-Type:"), AT(0, "/9j/"),
    AT(0, "iVBOR"), AT(0, "UEsDB"), AT(0, "JVBER"), AT(0, "H4sI"), AT(0, "/Td6WFo"),
};
/* clang-format on */

enum signature signature_of(const uint8_t *block)
{
    for (size_t i = 0; i < sizeof(signatures) / sizeof(signatures[0]); i++) {
        const struct magic *signature = &signatures[i];
        const uint8_t *place = block + signature->offset;

        if (place[0] == (uint8_t)signature->bytes[0] &&
            memcmp(place, signature->bytes, signature->length) == 0)
            return signature->length > 2 ? FORMAT_KNOWN : FORMAT_LIKELY;
    }
    return FORMAT_NONE;
}
