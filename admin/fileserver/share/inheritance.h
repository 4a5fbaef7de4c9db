/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Makes what is saved in a folder inherit the rights of that folder, if it has nothing to hand
 * down.
 *
 * With Windows ACLs, Samba ignores the set-group-ID bit. In a folder that it did not make itself,
 * it would give a new file to the saver's own group, readable by all and writable by no colleague.
 */
#ifndef REDOUBT_ADMIN_FILESERVER_SHARE_INHERITANCE_H
#define REDOUBT_ADMIN_FILESERVER_SHARE_INHERITANCE_H

/*
 * For a folder that is looked at again whenever it changes. It gets a Windows ACL that mirrors its
 * POSIX rights, which stay as they are, so that chgrp and chmod go on meaning what they did.
 */
void inheritance_mirror(int folder);

/* For the rest: it and all below it get a default POSIX ACL, which passes on by itself. */
void inheritance_settle(int folder);

#endif
