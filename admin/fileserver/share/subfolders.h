/* SPDX-License-Identifier: BSD-3-Clause */
/* Visits the folders in a folder, without changing its access time. */
#ifndef REDOUBT_ADMIN_FILESERVER_SHARE_SUBFOLDERS_H
#define REDOUBT_ADMIN_FILESERVER_SHARE_SUBFOLDERS_H

/* `folder` is open until the visitor returns. */
typedef void subfolder_visitor(void *context, int folder, const char *name);

/* Follows no symbolic link, and enters no other filesystem. Returns a negative errno at an error.
 */
int subfolder_open(int parent, const char *name);

void subfolders_visit(int parent, subfolder_visitor *visit, void *context);

#endif
