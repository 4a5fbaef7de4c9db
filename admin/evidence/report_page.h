/* SPDX-License-Identifier: BSD-3-Clause */
/* The report as one page of HTML: a summary, and then the evidence for each of its answers. */
#ifndef REDOUBT_ADMIN_EVIDENCE_REPORT_PAGE_H
#define REDOUBT_ADMIN_EVIDENCE_REPORT_PAGE_H

#include "admin/evidence/answers.h"

#include <stdio.h>

/* Every such page has this near its start. */
#define REPORT_MARK "<meta name=\"generator\" content=\"redoubt report\">"

void report_page_write(FILE *out, const struct dossier *dossier, const struct answers *answers);

#endif
