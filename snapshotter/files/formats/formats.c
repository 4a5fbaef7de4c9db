/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/files/formats/formats.h"

struct format_magic {
    const char *bytes;
    uint16_t length;
    uint16_t offset;
    struct format format;
};

/* Encrypted from the header on, so that there is nothing to check. */
static enum format_finding check_envelope(struct file_probe *probe)
{
    (void)probe;
    return FINDING_LOCKED;
}

/* clang-format off */
#define AT(offset, bytes, id, check) {bytes, sizeof(bytes) - 1, offset, {id, check}}

static const struct format_magic magics[] = {
    AT(0, "PK\3\4", ID_ZIP, check_zip),
    AT(0, "\xd0\xcf\x11\xe0", ID_OLE, check_ole),
    AT(0, "%PDF-", ID_PDF, check_pdf),
    AT(0, "\xff\xd8\xff", ID_JPEG, check_jpeg),
    AT(0, "\x89PNG", ID_PNG, check_png),
    AT(0, "GIF87a", ID_GIF, check_gif),
    AT(0, "GIF89a", ID_GIF, check_gif),
    AT(0, "II*\0", ID_TIFF, check_tiff),
    AT(0, "MM\0*", ID_TIFF, check_tiff),
    AT(0, "SQLite format 3\0", ID_SQLITE, check_sqlite),
    AT(0, "\x1a\x45\xdf\xa3", ID_MATROSKA, check_matroska),
    AT(0, "OggS\0", ID_OGG, check_ogg),
    AT(0, "fLaC", ID_FLAC, check_flac),
    AT(0, "\x1f\x8b\x08", ID_GZIP, check_gzip),
    AT(0, "\xfd" "7zXZ\0", ID_COMPRESSED, check_compressed),
    AT(0, "\x28\xb5\x2f\xfd", ID_COMPRESSED, check_compressed),
    AT(0, "\x04\x22\x4d\x18", ID_COMPRESSED, check_compressed),
    AT(0, "LZIP\1", ID_COMPRESSED, check_compressed),
    AT(0, "BZh", ID_COMPRESSED, check_compressed),
    AT(0, "7z\xbc\xaf\x27\x1c", ID_7Z, check_7z),
    AT(0, "Rar!\x1a\7\0", ID_RAR, check_rar4),
    AT(0, "Rar!\x1a\7\1\0", ID_RAR, check_rar5),
    AT(257, "ustar\0", ID_TAR, check_tar),
    AT(257, "ustar  \0", ID_TAR, check_tar),
    AT(4, "ftyp", ID_MP4, check_mp4),
    AT(0, "RIFF", ID_RIFF, check_riff),
    AT(0, "BM", ID_BMP, check_bmp),
    AT(0, "ID3\2", ID_MP3, check_mp3),
    AT(0, "ID3\3", ID_MP3, check_mp3),
    AT(0, "ID3\4", ID_MP3, check_mp3),
    AT(0, "\xff", ID_MP3, check_mp3),
    AT(0, "-----BEGIN PGP MESSAGE-----", ID_ENCRYPTED, check_envelope),
    AT(0, "-----BEGIN AGE ENCRYPTED FILE-----", ID_ENCRYPTED, check_envelope),
    AT(0, "age-encryption.org/v1\n", ID_ENCRYPTED, check_envelope),
    AT(0, "Salted__", ID_ENCRYPTED, check_envelope), /* openssl enc, and the same in base64 */
    AT(0, "U2FsdGVkX1", ID_ENCRYPTED, check_envelope),
    AT(0, "\x03\xd9\xa2\x9a", ID_ENCRYPTED, check_envelope), /* KeePass */
    AT(0, "LUKS\xba\xbe", ID_ENCRYPTED, check_envelope),
};
/* clang-format on */

/* Web applications often put a byte order mark or empty lines first. */
static bool is_padded_pdf(const uint8_t *head)
{
    const uint8_t *signature = memmem(head, 64, "%PDF-", 5);

    return signature && head + strspn((const char *)head, "\xef\xbb\xbf \t\r\n") == signature;
}

struct format format_of(const uint8_t *head)
{
    if (zip_is_office_document(head))
        return (struct format){ID_OFFICE_ZIP, check_zip};
    for (size_t i = 0; i < sizeof magics / sizeof *magics; i++)
        if (memcmp(head + magics[i].offset, magics[i].bytes, magics[i].length) == 0)
            return magics[i].format;
    if (is_padded_pdf(head))
        return (struct format){ID_PDF, check_pdf};
    /* OpenPGP has no signature, but each packet starts with this bit. */
    return head[0] & 0x80 ? (struct format){ID_ENCRYPTED, check_pgp} : (struct format){0};
}
