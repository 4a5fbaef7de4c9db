/* SPDX-License-Identifier: BSD-3-Clause */
/* Members of a JSON object, with 0, false or "" for one that is missing or of another type. */
#ifndef REDOUBT_COMMON_MEMBERS_H
#define REDOUBT_COMMON_MEMBERS_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

static inline uint64_t member_number(const json_t *object, const char *key)
{
    return (uint64_t)json_integer_value(json_object_get(object, key));
}

static inline bool member_flag(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

static inline const char *member_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));

    return text ? text : "";
}

#endif
