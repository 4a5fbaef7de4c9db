/* SPDX-License-Identifier: BSD-3-Clause */
/* The files that setup reads and writes. Each is replaced whole or not at all. */
#ifndef REDOUBT_ADMIN_SETUP_HOST_FILES_H
#define REDOUBT_ADMIN_SETUP_HOST_FILES_H

#include "admin/setup/setup.h"

#include <sys/types.h>

#define DRAFT_ENDING ".setup-draft"

enum file_readers {
    FOR_ROOT,
    FOR_SERVER, /* its account may read the file, and only root may change it */
    FOR_ANYONE,
};

bool path_exists(const char *path);
const char *folder_of(struct setup *setup, const char *path);
const char *nearest_existing(struct setup *setup, const char *path); /* itself, or a folder above */
uint64_t free_bytes_at(struct setup *setup, const char *path);

/* Why the sandbox of our units could not be opened for that absolute path, or NULL. */
const char *sandbox_path_fault(const char *path);

/* Empty if there is no such file. */
int read_host_file(struct setup *setup, const char *path, const char **text,
                   struct problem *problem);
bool host_file_holds(struct setup *setup, const char *path, const char *text);
int put_host_file(const char *path, const char *text, enum file_readers readers,
                  struct problem *problem);
int rename_host_file(const char *path, const char *new_path, struct problem *problem);
int remove_host_file(const char *path, struct problem *problem); /* if there is one */

/* Leaves one that exists as it is. */
int make_host_folder(const char *path, mode_t mode, struct problem *problem);
bool belongs_to_server(const char *path);
int give_to_server(const char *path, struct problem *problem);

/*
 * A reminder stands for work that no later run could see to be unfinished, such as a restart. It is
 * set before the change that calls for that work, and outlasts a power cut.
 */
int reminder_set(struct setup *setup, const char *work, struct problem *problem);
bool reminder_is_set(struct setup *setup, const char *work);
int reminder_clear(struct setup *setup, const char *work, struct problem *problem);

#endif
