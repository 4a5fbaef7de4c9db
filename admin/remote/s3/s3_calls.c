/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/remote/s3/s3_calls.h"

#include "common/heap_text.h"
#include "common/units.h"

#include <errno.h>

#define PAGE_BYTES_MAX ((size_t)16 << 20)
#define PAGE_TRIES 3

static int perform_on(struct s3 *s3, const struct s3_version *object, const char *subresource,
                      struct s3_request *request, struct problem *problem)
{
    g_autofree char *id = g_uri_escape_string(object->id, NULL, false);
    AUTO_FREE char *query = text_format("%sversionId=%s", subresource, id);
    request->key = object->key;
    request->query = query;
    const int error = s3_perform(s3, request, problem);
    request->query = NULL;
    return error;
}

int s3_put(struct s3 *s3, const char *key, const struct iovec body[2], int64_t until_ms,
           struct s3_version **stored, struct problem *problem)
{
    struct s3_request request = {
        .method = "PUT", .key = key, .body = {body[0], body[1]}, .lock_until_ms = until_ms};
    const int error = s3_perform(s3, &request, problem);
    if (!error && stored)
        *stored = s3_version_copy(
            &(struct s3_version){(char *)key, *request.version ? request.version : (char *)"null",
                                 s3_now(s3), body[0].iov_len + body[1].iov_len, false, false});
    return error == -ENOENT ? -ENXIO : error;
}

int s3_get(struct s3 *s3, const struct s3_version *object, size_t most, GByteArray **contents,
           int64_t *locked_until_ms, struct problem *problem)
{
    if (object->size > most)
        return problem_set(problem, -EBADMSG, "the object %s is too large to be ours", object->key);
    struct s3_request request = {.method = "GET", .reply_max = most};
    int error = perform_on(s3, object, "", &request, problem);
    if (!error && request.received != object->size) {
        g_byte_array_unref(request.reply);
        error = problem_set(problem, -EREMOTEIO,
                            "the object %s came with another length than it is listed with: run "
                            "the command again",
                            object->key);
    }
    if (error)
        return error;
    *contents = request.reply;
    if (locked_until_ms)
        *locked_until_ms = request.locked_until_ms;
    return 0;
}

int s3_get_range(struct s3 *s3, const struct s3_version *object, uint64_t offset, size_t length,
                 uint8_t *into, struct problem *problem)
{
    struct s3_request request = {.method = "GET", .offset = offset, .range = length, .into = into};
    int error = offset < object->size ? perform_on(s3, object, "", &request, problem) : 0;
    if (error == -EBADMSG)
        request.received = error = 0;
    if (!error)
        memset(into + request.received, 0, length - request.received);
    return error;
}

int s3_get_lock(struct s3 *s3, const struct s3_version *object, int64_t *until_ms,
                struct problem *problem)
{
    struct s3_request request = {.method = "HEAD"};
    const int error = perform_on(s3, object, "", &request, problem);
    *until_ms = request.locked_until_ms;
    return error;
}

int s3_compare_storage(struct s3 *s3, const struct s3_version *a, const struct s3_version *b,
                       struct problem *problem)
{
    struct s3_request of_a = {.method = "HEAD"}, of_b = of_a;
    return perform_on(s3, a, "", &of_a, problem)
               ?: perform_on(s3, b, "", &of_b, problem)
               ?: g_str_equal(of_a.storage, of_b.storage) ? 0 : -EILSEQ;
}

int s3_lock(struct s3 *s3, const struct s3_version *object, int64_t until_ms,
            struct problem *problem)
{
    AUTO_FREE char *body =
        text_format("<Retention xmlns=\"http://s3.amazonaws.com/doc/2006-03-01/\"><Mode>COMPLIANCE"
                    "</Mode><RetainUntilDate>%s</RetainUntilDate></Retention>",
                    format_time(until_ms).text);
    struct s3_request request = {.method = "PUT", .body = {{body, strlen(body)}}};
    const int error = perform_on(s3, object, "retention=&", &request, problem);
    /* Servers word their refusal to shorten a lock in many ways. */
    int64_t present_ms;
    if ((error == -EACCES || error == -ENOTSUP || error == -EREMOTEIO) &&
        s3_get_lock(s3, object, &present_ms, NULL) == 0 && present_ms >= until_ms)
        return 0;
    return error;
}

int s3_delete(struct s3 *s3, const struct s3_version *object, struct problem *problem)
{
    const int error = perform_on(s3, object, "", &(struct s3_request){.method = "DELETE"}, problem);
    return error == -ENOENT ? 0 : error;
}

static void add_parameter(GString *query, const char *name, const char *value)
{
    if (!value || !*value)
        return;
    g_string_append_printf(query, "&%s=", name);
    g_string_append_uri_escaped(query, value, NULL, false);
}

static int fetch_page(struct s3 *s3, const char *prefix, const struct s3_page *before,
                      struct s3_page *page, struct problem *problem)
{
    g_autoptr(GString) query = g_string_new("encoding-type=url");
    add_parameter(query, "key-marker", before->next_key);
    add_parameter(query, "prefix", prefix);
    add_parameter(query, "version-id-marker", before->next_id);
    g_string_append(query, "&versions=");
    for (unsigned i = 0; i < PAGE_TRIES; i++) {
        struct s3_request request = {
            .method = "GET", .query = query->str, .reply_max = PAGE_BYTES_MAX};
        const int error = s3_perform(s3, &request, problem);
        if (error)
            return error;
        const bool sound = s3_page_parse(request.reply->data, request.reply->len, page) &&
                           (!page->truncated || g_strcmp0(page->next_key, before->next_key) != 0 ||
                            g_strcmp0(page->next_id, before->next_id) != 0);
        g_byte_array_unref(request.reply);
        if (sound)
            return 0;
        s3_page_clear(page);
    }
    return problem_set(problem, -EREMOTEIO,
                       "%s does not answer with a listing of versions, as S3 does: check the "
                       "endpoint",
                       s3_account_of(s3)->endpoint);
}

static int hand_over(const struct s3_lister *lister, GPtrArray *versions)
{
    const int error = versions->len ? lister->object(lister->context, versions) : 0;
    g_ptr_array_set_size(versions, 0);
    return error;
}

static int take_version(const struct s3_lister *lister, GPtrArray *versions,
                        const struct s3_version *version)
{
    int error = 0;
    if (version->is_marker) {
        if (lister->marker)
            lister->marker(lister->context, version);
        return 0;
    }
    if (versions->len && !g_str_equal(((struct s3_version *)versions->pdata[0])->key, version->key))
        error = hand_over(lister, versions);
    /* Amazon dates an upload in parts from its start, so it could slip in before ours. It counts
     * only where there is nothing else, as in a bucket that another program has copied. */
    const bool only_parts = versions->len && ((struct s3_version *)versions->pdata[0])->in_parts;
    if (version->in_parts && versions->len && !only_parts)
        return error;
    if (!version->in_parts && only_parts)
        g_ptr_array_set_size(versions, 0);
    if (versions->len == S3_VERSIONS_MAX)
        g_ptr_array_remove_index(versions, S3_VERSIONS_MAX - 2);
    g_ptr_array_insert(versions, 0, s3_version_copy(version));
    return error;
}

int s3_list(struct s3 *s3, const char *prefix, const struct s3_lister *lister,
            struct problem *problem)
{
    const char *base = s3_account_of(s3)->prefix;
    AUTO_FREE char *whole = text_format("%s%s", base, prefix);
    g_autoptr(GPtrArray) versions = g_ptr_array_new_with_free_func(s3_version_free);
    struct s3_page before = {.truncated = true};
    int error = 0;
    while (!error && before.truncated) {
        struct s3_page page = {0};
        error = fetch_page(s3, whole, &before, &page, problem);
        for (unsigned i = 0; !error && i < page.versions->len; i++) {
            struct s3_version version = *(struct s3_version *)page.versions->pdata[i];
            if (!g_str_has_prefix(version.key, whole))
                continue;
            version.key += strlen(base);
            error = take_version(lister, versions, &version);
        }
        s3_page_clear(&before);
        before = page;
    }
    s3_page_clear(&before);
    return error ? error : hand_over(lister, versions);
}

struct object_search {
    const char *key;
    GPtrArray *found;
};

/* The key itself comes before all that start with it, so the first settles the search. */
static int keep_first(void *context, GPtrArray *versions)
{
    struct object_search *search = context;
    if (g_str_equal(((struct s3_version *)versions->pdata[0])->key, search->key)) {
        search->found = g_ptr_array_new_with_free_func(s3_version_free);
        for (unsigned i = 0; i < versions->len; i++)
            g_ptr_array_add(search->found, s3_version_copy(versions->pdata[i]));
    }
    return -EALREADY;
}

int s3_versions(struct s3 *s3, const char *key, GPtrArray **versions, struct problem *problem)
{
    struct object_search search = {key, NULL};
    const int error = s3_list(s3, key, &(struct s3_lister){keep_first, NULL, &search}, problem);
    *versions = search.found;
    if (search.found)
        return 0;
    if (error && error != -EALREADY)
        return error;
    return problem_set(problem, -ENOENT, "the bucket has no object %s", key);
}
