/* SPDX-License-Identifier: BSD-3-Clause */
/* An auditor's questions, and what a dossier says to each. */
#ifndef REDOUBT_ADMIN_EVIDENCE_ANSWERS_H
#define REDOUBT_ADMIN_EVIDENCE_ANSWERS_H

#include "admin/evidence/dossier.h"

enum grade {
    GRADE_GOOD,
    GRADE_REMARK, /* something happened or was missed, and is over */
    GRADE_BAD,    /* protection is missing or unproven now */
};

enum topic {
    TOPIC_LOCKS,
    TOPIC_REPLICAS,
    TOPIC_TESTS,
    TOPIC_ALARMS,
    TOPIC_CHECKS,
    TOPIC_ACTS,
    TOPIC_LOG,
    TOPIC_WARNINGS,
    TOPIC_COUNT,
};

struct answer {
    const char *title, *question;
    enum grade grade;
    char text[640];
};

struct answers {
    struct answer to[TOPIC_COUNT];
    enum grade grade; /* the worst */
    const char *verdict;
};

void answers_find(const struct dossier *dossier, struct answers *answers);

/* Whether an entry belongs under TOPIC_ACTS. */
bool entry_is_notable_act(const json_t *entry);

#endif
