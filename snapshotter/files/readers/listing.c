/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/files/readers/listing.h"

#include <errno.h>

#include "common/bytes.h"

enum {
    NOTE_BYTES = 2,
    MAX_HELD_BYTES = 48 << 20,
};

/* By all listings under way. Visitors list folders too, as deep as a hostile tree leads them. */
static _Thread_local size_t held_bytes;

struct folder_listing listing_start(listing_visitor *visit, void *context)
{
    return (struct folder_listing){visit, context, g_array_new(false, false, sizeof(uint64_t)),
                                   g_string_new(NULL)};
}

/* A radix sort by id. */
static void sort_keys(uint64_t *keys, size_t count)
{
    g_autofree uint64_t *spare = g_new(uint64_t, count);
    uint64_t *from = keys, *to = spare;

    for (unsigned shift = 32; shift < 64; shift += 8) {
        uint32_t places[257] = {0};
        uint64_t *emptied = from;

        for (size_t i = 0; i < count; i++)
            places[(from[i] >> shift & 255) + 1]++;
        for (size_t digit = 1; digit < 256; digit++)
            places[digit] += places[digit - 1];
        for (size_t i = 0; i < count; i++)
            to[places[from[i] >> shift & 255]++] = from[i];
        from = to;
        to = emptied;
    }
}

static int visit_entries(struct folder_listing *listing)
{
    uint64_t *keys = (uint64_t *)(void *)listing->keys->data;
    int result = 0;

    if (listing->keys->len > 1)
        sort_keys(keys, listing->keys->len);
    for (guint i = 0; !result && i < listing->keys->len; i++) {
        const char *stored = listing->names->str + (uint32_t)keys[i];

        result = listing->visit(listing->context, stored + NOTE_BYTES, keys[i] >> 32,
                                get_le16((const uint8_t *)stored));
    }
    return result;
}

int listing_finish(struct folder_listing *listing, int result)
{
    if (!result)
        result = visit_entries(listing);
    held_bytes -= listing->keys->len * sizeof(uint64_t) + listing->names->len;
    g_array_unref(listing->keys);
    g_string_free(listing->names, true);
    return result;
}

int listing_add(struct folder_listing *listing, const char *name, size_t length, uint32_t id,
                uint16_t note)
{
    uint64_t key = (uint64_t)id << 32 | listing->names->len;
    uint16_t stored_note = htole16(note);
    int result;

    if (!length || memchr(name, 0, length))
        return -EUCLEAN;
    if (length <= 2 && memcmp(name, "..", length) == 0)
        return 0;
    g_array_append_val(listing->keys, key);
    g_string_append_len(listing->names, (const char *)&stored_note, NOTE_BYTES);
    g_string_append_len(listing->names, name, (gssize)length);
    g_string_append_c(listing->names, 0);
    held_bytes += sizeof key + NOTE_BYTES + length + 1;
    if (held_bytes <= MAX_HELD_BYTES)
        return 0;
    result = listing_finish(listing, 0);
    *listing = listing_start(listing->visit, listing->context);
    return result;
}
