/* SPDX-License-Identifier: BSD-3-Clause */
/* Finds the name that a mistyped word most likely stands for. */
#ifndef REDOUBT_COMMON_NEAREST_H
#define REDOUBT_COMMON_NEAREST_H

/* Start with {.word = typed} and offer every name. `best` stays NULL if none is close. */
struct nearest {
    const char *word;
    const char *best;
    unsigned distance;
};

void nearest_offer(struct nearest *nearest, const char *name);

#endif
