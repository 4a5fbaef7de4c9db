/* SPDX-License-Identifier: BSD-3-Clause */
/* Tells systemd that a service of Type=notify has started. Does nothing outside one. */
#ifndef REDOUBT_COMMON_SYSTEMD_NOTIFY_H
#define REDOUBT_COMMON_SYSTEMD_NOTIFY_H

void notify_ready(void);

#endif
