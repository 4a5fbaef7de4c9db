/* SPDX-License-Identifier: BSD-3-Clause */
/* The evidence behind each answer of a report, as tables and strips of days. */
#ifndef REDOUBT_ADMIN_EVIDENCE_REPORT_SECTIONS_H
#define REDOUBT_ADMIN_EVIDENCE_REPORT_SECTIONS_H

#include "admin/evidence/answers.h"

#include <stdio.h>

void report_section_write(FILE *out, const struct dossier *dossier, enum topic topic);

#endif
