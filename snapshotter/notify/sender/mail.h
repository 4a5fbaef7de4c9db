/* SPDX-License-Identifier: BSD-3-Clause */
/* An event as a mail, and the way to its server. */
#ifndef REDOUBT_SNAPSHOTTER_NOTIFY_SENDER_MAIL_H
#define REDOUBT_SNAPSHOTTER_NOTIFY_SENDER_MAIL_H

#include <curl/curl.h>
#include <jansson.h>

/* Sets `curl` up to send it. What that allocates lasts until the program ends, as a failure does.
 */
void mail_prepare(CURL *curl, const json_t *job);

#endif
