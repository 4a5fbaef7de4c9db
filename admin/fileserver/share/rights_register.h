/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The latest known rights of each folder in the top levels of a share, whatever it is called now,
 * and also if it is gone. It holds no names. Any thread may use it.
 */
#ifndef REDOUBT_ADMIN_FILESERVER_SHARE_RIGHTS_REGISTER_H
#define REDOUBT_ADMIN_FILESERVER_SHARE_RIGHTS_REGISTER_H

#include "admin/fileserver/share/admission_rules.h"

#define REGISTERED_LEVELS 2

/* The same in the present and in every snapshot. Empty for none. */
struct folder_id {
    char text[32];
};

struct folder_id folder_id_of(int folder, const struct stat *status);

struct rights_register;

/* Reads the file, if there is one. It lasts as long as the process. */
struct rights_register *register_open(const char *file);

/* Writes the file if there is news. */
int register_save(struct rights_register *known);

struct folder_sighting {
    int folder;
    struct stat status;
    struct folder_id id, parent;
    bool is_present; /* and not in a snapshot */
};

/* Says whether the folder may have changed since it was last seen. */
bool register_note(struct rights_register *known, const struct folder_sighting *seen);

/* Then the next round must note every version anew, for what it does not note is forgotten. */
bool register_is_crowded(const struct rights_register *known);

/* Due after all present folders have been noted. */
void register_end_round(struct rights_register *known);

/* For a folder in a version: whether it is unknown, and could be one that was forgotten. */
bool register_may_have_forgotten(struct rights_register *known, struct folder_id id,
                                 const struct stat *status);

/* Whether the folder last allowed all of `perms`, and could be reached. True if it is unknown. */
bool register_admits(struct rights_register *known, struct folder_id id, unsigned perms,
                     const struct visitor_ids *visitor);

#endif
