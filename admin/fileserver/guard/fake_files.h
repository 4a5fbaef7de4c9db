/* SPDX-License-Identifier: BSD-3-Clause */
/* Made-up office files, different each time: decoys, and the files of a drill. */
#ifndef REDOUBT_ADMIN_FILESERVER_GUARD_FAKE_FILES_H
#define REDOUBT_ADMIN_FILESERVER_GUARD_FAKE_FILES_H

#include <stddef.h>

#define FAKE_FILE_KINDS 4

void fake_file_name(char *name, size_t size, const char *prefix, unsigned kind);

/* Writes 10 to 100 KiB that open in the program which the name suggests. 0 or a negative errno. */
int fake_file_write(int file, unsigned kind);

#endif
