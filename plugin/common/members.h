/* SPDX-License-Identifier: BSD-3-Clause */
/* Members of an operation's reply, with 0, false or "" for one that is missing. */
#ifndef REDOUBT_SNAPSHOTTER_MEMBERS_H
#define REDOUBT_SNAPSHOTTER_MEMBERS_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

static inline uint64_t number_in(const json_t *object, const char *key)
{
    return (uint64_t)json_integer_value(json_object_get(object, key));
}

static inline bool flag_in(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

static inline const char *text_in(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));

    return text ? text : "";
}

#endif
