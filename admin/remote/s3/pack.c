/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/remote/s3/pack.h"

#include "common/bytes.h"
#include "common/hex.h"
#include "crypto/hash.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>

#define HEAD_BYTES ((size_t)16)
#define HEAD_COUNT 8
#define HEAD_IS_COPY 12
#define ENTRY_BYTES ((size_t)16)
#define KIND_SHIFT 56

#define GAP_MAX ((uint64_t)32 << 10) /* cheaper to read through than to ask twice */
#define SPAN_MAX ((uint64_t)9 << 20)
#define REMEMBERED_BYTES_MAX ((size_t)16 << 20)
#define SITE_BYTES 256U
#define HUGE_PAGE_BYTES ((size_t)2 << 20)

static const uint8_t MAGIC[8] = {'R', 'D', 'B', 'T', 'P', 'A', 'C', 'K'};

struct pack_place place_decode(const uint8_t in[PLACE_BYTES])
{
    return (struct pack_place){get_le64(in), get_le32(in + 8)};
}

void place_encode(struct pack_place place, uint8_t out[PLACE_BYTES])
{
    put_le64(out, place.pack);
    put_le32(out + 8, place.offset);
}

struct pack_name pack_name(uint64_t id)
{
    struct pack_name name;
    (void)snprintf(name.key, sizeof name.key, PACKS_FOLDER "%016" PRIx64, id);
    return name;
}

uint64_t pack_id_of(const char *key)
{
    const uint64_t id = g_str_has_prefix(key, PACKS_FOLDER)
                            ? g_ascii_strtoull(key + strlen(PACKS_FOLDER), NULL, 16)
                            : 0;
    return g_str_equal(pack_name(id).key, key) ? id : 0;
}

struct pack_draft *pack_draft_new(uint64_t copy_of, size_t expected_bytes)
{
    struct pack_draft *draft = g_new(struct pack_draft, 1);
    *draft = (struct pack_draft){copy_of, 0, g_byte_array_new(),
                                 g_byte_array_sized_new((unsigned)expected_bytes)};
    /* Faulting it in by small pages would take a sixth of an upload's processor time. */
    const size_t lead = -(uintptr_t)draft->items->data % HUGE_PAGE_BYTES;
    if (expected_bytes > lead + HUGE_PAGE_BYTES)
        (void)madvise(draft->items->data + lead, expected_bytes - lead, MADV_HUGEPAGE);
    while (!draft->id)
        if (random_bytes(&draft->id, sizeof draft->id) != 0)
            abort();
    uint8_t head[HEAD_BYTES] = {0};
    memcpy(head, MAGIC, sizeof MAGIC);
    put_le32(head + HEAD_IS_COPY, copy_of != 0);
    g_byte_array_append(draft->index, head, sizeof head);
    return draft;
}

void pack_draft_free(void *draft)
{
    struct pack_draft *own = draft;
    if (!own)
        return;
    g_byte_array_unref(own->index);
    g_byte_array_unref(own->items);
    g_free(own);
}

void pack_draft_copy(struct pack_draft *draft, const struct pack_item *item, const void *bytes)
{
    uint8_t entry[ENTRY_BYTES];
    put_le64(entry, item->block | (uint64_t)item->kind << KIND_SHIFT);
    put_le32(entry + 8, item->offset);
    put_le32(entry + 12, item->length);
    g_byte_array_append(draft->index, entry, sizeof entry);
    put_le32(draft->index->data + HEAD_COUNT, ++draft->count);
    g_byte_array_append(draft->items, bytes, item->length);
}

struct pack_place pack_draft_add(struct pack_draft *draft, unsigned kind, uint64_t block,
                                 const void *bytes, size_t length)
{
    const struct pack_item item = {block, kind, draft->items->len, (uint32_t)length, 0};
    pack_draft_copy(draft, &item, bytes);
    return (struct pack_place){draft->id, item.offset};
}

int pack_draft_store(struct s3 *s3, const struct pack_draft *draft, int64_t until_ms,
                     struct s3_version **stored, struct problem *problem)
{
    const struct iovec body[2] = {{draft->index->data, draft->index->len},
                                  {draft->items->data, draft->items->len}};
    return s3_put(s3, pack_name(draft->id).key, body, until_ms, stored, problem);
}

/* Of head and index together; 0 if that is no head. */
static size_t index_bytes(const uint8_t head[HEAD_BYTES])
{
    const uint32_t count = get_le32(head + HEAD_COUNT);
    return memcmp(head, MAGIC, sizeof MAGIC) == 0 && count && count <= PACK_ITEMS_MAX &&
                   get_le32(head + HEAD_IS_COPY) <= 1
               ? HEAD_BYTES + count * ENTRY_BYTES
               : 0;
}

GArray *pack_index_parse(const uint8_t *bytes, size_t length)
{
    const size_t end = length < HEAD_BYTES ? 0 : index_bytes(bytes);
    if (!end || end > length)
        return NULL;
    g_autoptr(GArray) items = g_array_new(false, false, sizeof(struct pack_item));
    const bool is_copy = get_le32(bytes + HEAD_IS_COPY);
    uint64_t position = end, next_offset = 0;
    for (const uint8_t *entry = bytes + HEAD_BYTES; entry < bytes + end; entry += ENTRY_BYTES) {
        const struct pack_item item = {get_le64(entry) & (((uint64_t)1 << KIND_SHIFT) - 1),
                                       entry[7], get_le32(entry + 8), get_le32(entry + 12),
                                       position};
        if (item.kind > ITEM_CENSUS || !item.length || item.offset < next_offset ||
            (!is_copy && item.offset != next_offset))
            return NULL;
        next_offset = (uint64_t)item.offset + item.length;
        position += item.length;
        g_array_append_val(items, item);
    }
    return next_offset <= PACK_BYTES_MAX ? g_steal_pointer(&items) : NULL;
}

static int fetch_index(struct s3 *s3, const struct s3_version *pack, size_t length, GArray **items,
                       struct problem *problem)
{
    g_autofree uint8_t *bytes = zeroed(length);
    const int error = length ? s3_get_range(s3, pack, 0, length, bytes, problem) : 0;
    if (error || (*items = pack_index_parse(bytes, length)))
        return error;
    return problem_set(problem, -EBADMSG, "the object %s is damaged", pack->key);
}

int pack_index_fetch(struct s3 *s3, const struct s3_version *pack, GArray **items,
                     struct problem *problem)
{
    uint8_t head[HEAD_BYTES];
    return s3_get_range(s3, pack, 0, sizeof head, head, problem)
               ?: fetch_index(s3, pack, index_bytes(head), items, problem);
}

/* Where a pack's items are now. It does not change, and is shared by counting references. */
struct pack_site {
    uint64_t id;
    struct s3_version *object; /* NULL if there is none */
    GArray *runs;              /* of struct pack_item, with neighbours joined */
};

struct pack_reader {
    struct s3 *s3;
    GMutex mutex;
    GHashTable *sites;
    size_t bytes;
};

static void clear_site(void *site)
{
    s3_version_free(((struct pack_site *)site)->object);
    g_array_unref(((struct pack_site *)site)->runs);
}

static void release_site(void *site)
{
    g_atomic_rc_box_release_full(site, clear_site);
}

struct pack_reader *pack_reader_new(struct s3 *s3)
{
    struct pack_reader *reader = g_new0(struct pack_reader, 1);
    reader->s3 = s3;
    g_mutex_init(&reader->mutex);
    reader->sites = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, release_site);
    return reader;
}

void pack_reader_free(struct pack_reader *reader)
{
    if (!reader)
        return;
    g_hash_table_unref(reader->sites);
    g_mutex_clear(&reader->mutex);
    g_free(reader);
}

static void add_run(GArray *runs, const struct pack_item *item)
{
    struct pack_item *last =
        runs->len ? &g_array_index(runs, struct pack_item, runs->len - 1) : NULL;
    if (last && last->offset + last->length == item->offset)
        last->length += item->length;
    else
        g_array_append_vals(runs, item, 1);
}

/* An original has no gaps, so its index need not be read. */
static int survey_site(struct s3 *s3, struct pack_site *site, struct problem *problem)
{
    g_autoptr(GPtrArray) versions = NULL;
    g_autoptr(GArray) items = NULL;
    uint8_t head[HEAD_BYTES];
    int error = s3_versions(s3, pack_name(site->id).key, &versions, problem);
    if (error)
        return error == -ENOENT ? 0 : error;
    site->object = s3_version_copy(versions->pdata[0]);
    error = s3_get_range(s3, site->object, 0, sizeof head, head, problem);
    if (error || !index_bytes(head))
        return error;
    if (!get_le32(head + HEAD_IS_COPY)) {
        add_run(site->runs,
                &(struct pack_item){.length = PACK_BYTES_MAX, .position = index_bytes(head)});
        return 0;
    }
    error = fetch_index(s3, site->object, index_bytes(head), &items, problem);
    for (unsigned i = 0; !error && i < items->len; i++)
        add_run(site->runs, &g_array_index(items, struct pack_item, i));
    return error == -EBADMSG ? 0 : error;
}

/* Gives a site to release, also after a failure. */
static int find_site(struct pack_reader *reader, uint64_t id, bool afresh, struct pack_site **found,
                     struct problem *problem)
{
    g_mutex_lock(&reader->mutex);
    struct pack_site *site = afresh ? NULL : g_hash_table_lookup(reader->sites, &id);
    *found = site ? g_atomic_rc_box_acquire(site) : NULL;
    g_mutex_unlock(&reader->mutex);
    if (site)
        return 0;

    *found = site = g_atomic_rc_box_new0(struct pack_site);
    *site = (struct pack_site){id, NULL, g_array_new(false, false, sizeof(struct pack_item))};
    const int error = survey_site(reader->s3, site, problem);
    if (error)
        return error;
    g_mutex_lock(&reader->mutex);
    if (reader->bytes > REMEMBERED_BYTES_MAX) {
        g_hash_table_remove_all(reader->sites);
        reader->bytes = 0;
    }
    reader->bytes += SITE_BYTES + site->runs->len * sizeof(struct pack_item);
    g_hash_table_replace(reader->sites, &site->id, g_atomic_rc_box_acquire(site));
    g_mutex_unlock(&reader->mutex);
    return 0;
}

static int compare_to_run(const void *offset, const void *item)
{
    const struct pack_item *run = item;
    const uint32_t wanted = *(const uint32_t *)offset;
    return wanted < run->offset ? -1 : wanted - run->offset >= run->length;
}

/* 0 unless the pack has all of the piece. */
static uint64_t position_of(const struct pack_site *site, const struct pack_piece *piece)
{
    const struct pack_item *run = site->runs->len
                                      ? bsearch(&piece->place.offset, site->runs->data,
                                                site->runs->len, sizeof *run, compare_to_run)
                                      : NULL;
    if (!run || piece->length > run->length - (piece->place.offset - run->offset))
        return 0;
    return run->position + piece->place.offset - run->offset;
}

/* Reads the first piece and those near it, and sets `count` to how many that were. */
static int read_span(struct s3 *s3, const struct pack_site *site, const struct pack_piece *pieces,
                     size_t *count, struct problem *problem)
{
    const uint64_t start = position_of(site, pieces);
    uint64_t end = start + pieces->length;
    bool direct = true;
    size_t taken = 1;
    for (; start && taken < *count && pieces[taken].place.pack == site->id; taken++) {
        const uint64_t at = position_of(site, &pieces[taken]);
        if (at < end || at > end + GAP_MAX || at > start + SPAN_MAX)
            break;
        direct = direct && at == end &&
                 pieces[taken].into == pieces[taken - 1].into + pieces[taken - 1].length;
        end = at + pieces[taken].length;
    }
    *count = taken;
    if (!start) {
        memset(pieces->into, 0, pieces->length);
        return 0;
    }
    g_autofree uint8_t *span = direct ? NULL : zeroed(end - start);
    const int error =
        s3_get_range(s3, site->object, start, end - start, span ?: pieces->into, problem);
    for (size_t i = 0; !error && span && i < taken; i++)
        memcpy(pieces[i].into, span + (position_of(site, &pieces[i]) - start), pieces[i].length);
    return error;
}

/* A sweep may have put a copy in the original's stead since we looked. */
static int read_some(struct pack_reader *reader, const struct pack_piece *pieces, size_t *count,
                     struct problem *problem)
{
    if (!pieces->place.pack) {
        memset(pieces->into, 0, pieces->length);
        *count = 1;
        return 0;
    }
    int error = -ENOENT;
    for (unsigned tries = 0; error == -ENOENT && tries < 2; tries++) {
        struct pack_site *site;
        error = find_site(reader, pieces->place.pack, tries, &site, problem)
                    ?: read_span(reader->s3, site, pieces, count, problem);
        release_site(site);
    }
    return error == -ENOENT ? -EREMOTEIO : error;
}

static int by_place(const void *left, const void *right)
{
    const struct pack_place a = ((const struct pack_piece *)left)->place;
    const struct pack_place b = ((const struct pack_piece *)right)->place;
    if (a.pack != b.pack)
        return a.pack < b.pack ? -1 : 1;
    return (a.offset > b.offset) - (a.offset < b.offset);
}

int pack_read(struct pack_reader *reader, GArray *pieces, struct problem *problem)
{
    int error = 0;
    g_array_sort(pieces, by_place);
    for (size_t done = 0, count; !error && (count = pieces->len - done); done += count)
        error = read_some(reader, &g_array_index(pieces, struct pack_piece, done), &count, problem);
    return error;
}

int pack_read_one(struct pack_reader *reader, struct pack_piece piece, struct problem *problem)
{
    return read_some(reader, &piece, &(size_t){1}, problem);
}
