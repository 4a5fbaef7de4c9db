/* SPDX-License-Identifier: BSD-3-Clause */
/* Sets the files that `restore` finds damaged against the record of who changed them. */
#ifndef REDOUBT_ADMIN_FILESERVER_GUARD_SUSPECTS_H
#define REDOUBT_ADMIN_FILESERVER_GUARD_SUSPECTS_H

#include "admin/fileserver/attach/attachment.h"
#include "admin/fileserver/guard/change_record.h"

/* Of the filesystem that holds `directory`, unlocked. Close it also after a failure. */
int attachment_around(const char *directory, struct attachment *attachment,
                      struct problem *problem);

/*
 * An object with damaged_files, unexplained and suspects. Each suspect is an actor with damaged and
 * removed, which count files, and to_blame. It holds no name of a file.
 */
int suspects_find(const struct attachment *attachment, const struct change_record *record,
                  json_t **report, struct problem *problem);

#endif
