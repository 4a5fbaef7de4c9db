/* SPDX-License-Identifier: BSD-3-Clause */
/* An NBD URI is used again at every reconnection, from another working directory. */
#ifndef REDOUBT_ADMIN_FILESERVER_ATTACH_ABSOLUTE_URI_H
#define REDOUBT_ADMIN_FILESERVER_ATTACH_ABSOLUTE_URI_H

/* Also encodes spaces and letters beyond ASCII. To be freed. */
char *uri_with_absolute_paths(const char *uri);

#endif
