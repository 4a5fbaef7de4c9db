/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Stands between Samba's virusfilter and clamd, so that the right file is scanned.
 *
 * virusfilter names the present file even when a client opens a previous version. Left to itself it
 * would refuse every deleted file, and pass an infected old copy of a file that is clean today. But
 * smbd already holds the real file open as it asks, so we find that among its descriptors and hand
 * it to clamd, which then needs no access to the share either.
 */
#ifndef REDOUBT_ADMIN_FILESERVER_SHARE_CLAMD_PROXY_H
#define REDOUBT_ADMIN_FILESERVER_SHARE_CLAMD_PROXY_H

#include "common/problem.h"

#define DEFAULT_CLAMD_SOCKET "/run/clamav/clamd.ctl"

struct clamd_proxy_plan {
    const char *socket; /* ours, for Samba */
    const char *clamd_socket;
    const char *mountpoint, *versions_directory;
};

/* Serves from threads of its own until the process ends. There can be only one. */
int clamd_proxy_start(const struct clamd_proxy_plan *plan, struct problem *problem);

#endif
