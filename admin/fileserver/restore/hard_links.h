/* SPDX-License-Identifier: BSD-3-Clause */
/* Stages files so that names which shared a file in the snapshot share one again. */
#ifndef REDOUBT_ADMIN_FILESERVER_RESTORE_HARD_LINKS_H
#define REDOUBT_ADMIN_FILESERVER_RESTORE_HARD_LINKS_H

#include "admin/fileserver/restore/plan.h"

struct hard_links;

struct hard_links *hard_links_new(const struct plan *plan);
void hard_links_free(struct hard_links *links);

/* As copy_make. `source` is the item's tree. Leaves other files in `staging` too. */
int hard_links_stage(struct hard_links *links, const struct plan_item *item,
                     struct file_tree *source, int staging, const char *name);

#endif
