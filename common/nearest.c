/* SPDX-License-Identifier: BSD-3-Clause */
#include "common/nearest.h"

#include <ctype.h>
#include <string.h>

#define LETTERS_MAX 40

static unsigned least(unsigned a, unsigned b)
{
    return a < b ? a : b;
}

static int letter(const char *word, size_t position)
{
    return tolower((unsigned char)word[position - 1]);
}

/* Letters to insert, delete, replace or swap with a neighbour. */
static unsigned edit_distance(const char *a, const char *b)
{
    unsigned cost[LETTERS_MAX + 1][LETTERS_MAX + 1] = {{0}};
    size_t rows = strnlen(a, LETTERS_MAX), columns = strnlen(b, LETTERS_MAX);
    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            if (!i || !j) {
                cost[i][j] = (unsigned)(i + j);
                continue;
            }
            cost[i][j] = least(least(cost[i - 1][j], cost[i][j - 1]) + 1,
                               cost[i - 1][j - 1] + (letter(a, i) != letter(b, j)));
            if (i > 1 && j > 1 && letter(a, i) == letter(b, j - 1) &&
                letter(a, i - 1) == letter(b, j))
                cost[i][j] = least(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    }
    return cost[rows][columns];
}

void nearest_offer(struct nearest *nearest, const char *name)
{
    size_t typed = strlen(nearest->word);
    unsigned distance = edit_distance(nearest->word, name);
    if (typed >= 3 && strncmp(nearest->word, name, typed) == 0)
        distance = least(distance, 1);
    if (distance <= 1 + typed / 4 && (!nearest->best || distance < nearest->distance)) {
        nearest->best = name;
        nearest->distance = distance;
    }
}
