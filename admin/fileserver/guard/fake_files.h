/* SPDX-License-Identifier: BSD-3-Clause */
/* Made-up office files, different each time: decoys, and the files of a drill. */
#ifndef REDOUBT_ADMIN_FILESERVER_GUARD_FAKE_FILES_H
#define REDOUBT_ADMIN_FILESERVER_GUARD_FAKE_FILES_H

#include <stddef.h>

#define PAPERWORK_KINDS 4

void paperwork_name(char *name, size_t size, const char *prefix, unsigned kind);

/* Writes 10 to 100 KiB that open in the program which the name suggests. 0 or a negative errno. */
int paperwork_write(int file, unsigned kind);

#endif
