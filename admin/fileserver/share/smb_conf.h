/* SPDX-License-Identifier: BSD-3-Clause */
/* Edits one marked block of smb.conf, and lets testparm judge the result before it takes effect. */
#ifndef REDOUBT_ADMIN_FILESERVER_SHARE_SMB_CONF_H
#define REDOUBT_ADMIN_FILESERVER_SHARE_SMB_CONF_H

#include "admin/fileserver/attach/run_state.h"

/* Each returns NULL, or why Samba would read the text as something else. */
const char *smb_share_name_fault(const char *name);
const char *smb_path_fault(const char *path);

/* A setting as Samba understands it, to be freed; -ENOENT if there is no such section. */
int smb_conf_get(const char *file, const char *section, const char *parameter, char **value,
                 struct problem *problem);

/* Likewise all the settings of a section that differ from the defaults, as testparm prints them. */
int smb_conf_get_section(const char *file, const char *section, char **text,
                         struct problem *problem);
char *smb_section_value(const char *text, const char *parameter); /* NULL if it has none */

/*
 * Samba tells composed accents from others. This is the name as the file has it, or for a new share
 * as Windows would type it.
 */
char *smb_conf_share_spelling(const char *file, const char *name);

bool smb_conf_has_block(const char *file, const char *name);

/* Judges a draft of the file. */
struct smb_conf_test {
    int (*check)(const char *draft, const char *name, const void *context, struct problem *problem);
    const void *context;
};

/*
 * Makes `settings` the block of that share, adding a section if need be; a section of that name
 * without a block is the admin's, and is refused.
 */
int smb_conf_put_share(const char *file, const char *name, const char *settings,
                       const struct smb_conf_test *test, struct problem *problem);

/* A section with lines of the admin's stays, switched off: they would pass to the one above. */
int smb_conf_remove_share(const char *file, const char *name, struct problem *problem);

#endif
