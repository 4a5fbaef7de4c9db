/* SPDX-License-Identifier: BSD-3-Clause */
/* What Samba is told of a share and of its history, and whether that is what it understands. */
#ifndef REDOUBT_ADMIN_FILESERVER_SHARE_SECTIONS_H
#define REDOUBT_ADMIN_FILESERVER_SHARE_SECTIONS_H

#include "admin/fileserver/share/samba.h"

#include <glib.h>

/* Those that the section includes. */
struct section_files {
    const char *history; /* the section of the history share, while that is offered */
    const char *offer;   /* says "available = yes" */
    const char *bans;
};

/* A share's lists replace the global ones, which therefore have to be repeated. */
struct global_lists {
    const char *modules, *veto;
};

/* In the order in which they must be stacked. Free it with g_strfreev. */
char **module_list(const struct share_settings *settings, const char *global_modules);

char *section_of_share(const struct share_settings *settings, const struct global_lists *global,
                       const struct section_files *files);

/* -EINVAL if a line of the admin's in `conf` undoes what the share needs. */
int section_check(const char *conf, const char *name, const struct share_settings *settings,
                  struct problem *problem);

/*
 * `effective` is the share's section as testparm prints it. Whatever in there keeps people out
 * holds for the history too. Ends by going back to the share's own section.
 */
char *section_of_history(const char *name, const char *effective, const char *path,
                         const struct section_files *files);

#endif
