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
    ID_OLE,
    ID_PDF,
    ID_JPEG,
    ID_PNG,
    ID_GIF,
    ID_TIFF,
    ID_BMP,
    ID_RIFF,
    ID_MP4,
    ID_MATROSKA,
    ID_OGG,
    ID_MP3,
    ID_FLAC,
    ID_GZIP,
    ID_COMPRESSED,
    ID_TAR,
    ID_7Z,
    ID_RAR,
    ID_SQLITE,
    ID_ENCRYPTED,
};

typedef enum format_finding format_check(struct file_probe *probe);

struct format {
    enum format_id id;
    format_check *check;
};

/* `head` is the first 4 KiB of the file, padded with zeros. The check is NULL if there is none. */
struct format format_of(const uint8_t *head);

format_check check_zip, check_ole, check_pdf, check_jpeg, check_sqlite;
format_check check_png, check_gif, check_tiff, check_bmp; /* pictures.c */
format_check check_riff, check_mp4, check_matroska;       /* containers.c */
format_check check_ogg, check_mp3, check_flac;            /* sound.c */
format_check check_gzip, check_compressed;                /* compressed.c */
format_check check_tar, check_7z, check_rar4, check_rar5; /* archives.c */
format_check check_pgp;

/* A JPEG inside another file. */
enum format_finding check_jpeg_in(struct file_probe *probe, uint64_t start, uint64_t end);

bool zip_is_office_document(const uint8_t *head);

#endif
