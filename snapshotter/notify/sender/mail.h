/* SPDX-License-Identifier: BSD-3-Clause */
/* An event as a mail, and the way to its server. */
#ifndef REDOUBT_SNAPSHOTTER_NOTIFY_SENDER_MAIL_H
#define REDOUBT_SNAPSHOTTER_NOTIFY_SENDER_MAIL_H

#include <curl/curl.h>
#include <jansson.h>

/* Sets `curl` up to send it, or ends the program. Release it once `curl` is cleaned up. */
void mail_prepare(CURL *curl, const json_t *job);
void mail_release(void);

#endif
