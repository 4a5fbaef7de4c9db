/* SPDX-License-Identifier: BSD-3-Clause */
/* For commands that make a directory to work in. */
#ifndef REDOUBT_ADMIN_CLI_REMOVE_TREE_H
#define REDOUBT_ADMIN_CLI_REMOVE_TREE_H

/* Follows no link and enters no mount. Prints a notice if something stays. */
void remove_tree(const char *directory);

#endif
