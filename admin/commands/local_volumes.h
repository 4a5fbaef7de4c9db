/* SPDX-License-Identifier: BSD-3-Clause */
/* The volumes that this machine's units know of, and what is attached here. */
#ifndef REDOUBT_ADMIN_COMMANDS_LOCAL_VOLUMES_H
#define REDOUBT_ADMIN_COMMANDS_LOCAL_VOLUMES_H

#include <jansson.h>

/* Arrays of objects, with the members that docs/reference/console.md lists. No volume is opened. */
json_t *local_volumes_list(void);
json_t *local_attachments_list(void);

/* The unit whose mount point has that volume attached, to be freed; or NULL. */
char *local_attach_unit(const char *volume_id);

#endif
