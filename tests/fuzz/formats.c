/* SPDX-License-Identifier: BSD-3-Clause */
/* The checks of file formats. Each keeps to its effort, and another effort alone is no harm. */
#include "common/bytes.h"
#include "snapshotter/files/formats/examine.h"

#include <stdlib.h>

#define OVERRUN_MAX ((uint64_t)512 << 10)

struct input {
    const uint8_t *bytes;
    size_t length;
};

/* Beyond its end the input repeats, so that a small one can stand for a huge file. */
static ssize_t read_input(void *context, void *buffer, size_t length, uint64_t offset)
{
    const struct input *input = context;

    offset %= input->length;
    length = min_u64(length, input->length - offset);
    memcpy(buffer, input->bytes + offset, length);
    return (ssize_t)length;
}

static struct condition examine_within(const struct specimen *specimen, uint64_t effort)
{
    uint64_t spent;
    struct condition condition = examine(specimen, effort, &spent);

    if (spent > effort + OVERRUN_MAX || condition.kind == CONDITION_UNREADABLE)
        abort();
    return condition;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct input input = {data, size};
    bool huge = size > 0 && data[size - 1] == 0xa5;
    struct specimen specimen = {&input, read_input, huge ? (uint64_t)size << size % 40 : size};
    struct condition hurried = examine_within(&specimen, EXAMINE_EFFORT_MIN);
    struct condition deeper = examine_within(&specimen, 8 * EXAMINE_EFFORT_MIN);

    if (harm_between(hurried, deeper) != HARM_NONE || harm_between(deeper, hurried) != HARM_NONE)
        abort();
    return 0;
}
