/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/remote/s3/s3_xml.h"

#include "common/escape.h"
#include "common/percent.h"

#define DEPTH_MAX 8
#define TEXT_MAX 4096

/* Calls `element` as each one ends, with the text that it holds and 1 for the outermost. */
struct xml_reading {
    void (*element)(void *context, unsigned depth, const char *name, const char *text);
    void *context;
    unsigned depth;
    char text[TEXT_MAX];
};

static void on_start(GMarkupParseContext *parser, const char *name, const char **attributes,
                     const char **values, void *context, GError **error)
{
    (void)parser, (void)name, (void)attributes, (void)values;
    struct xml_reading *reading = context;
    reading->text[0] = '\0';
    if (++reading->depth > DEPTH_MAX)
        g_set_error_literal(error, G_MARKUP_ERROR, G_MARKUP_ERROR_PARSE, "too deep");
}

static void on_text(GMarkupParseContext *parser, const char *text, size_t length, void *context,
                    GError **error)
{
    (void)parser, (void)error;
    struct xml_reading *reading = context;
    length = MIN(length, TEXT_MAX - 1);
    memcpy(reading->text, text, length);
    reading->text[length] = '\0';
}

static void on_end(GMarkupParseContext *parser, const char *name, void *context, GError **error)
{
    (void)parser, (void)error;
    struct xml_reading *reading = context;
    reading->element(reading->context, reading->depth--, name, reading->text);
}

static bool read_document(const void *text, size_t length, struct xml_reading *reading)
{
    static const GMarkupParser events = {on_start, on_end, on_text, NULL, NULL};
    g_autoptr(GMarkupParseContext) parser = g_markup_parse_context_new(&events, 0, reading, NULL);
    return length && g_markup_parse_context_parse(parser, text, (gssize)length, NULL) &&
           g_markup_parse_context_end_parse(parser, NULL);
}

int64_t s3_time_parse(const char *text)
{
    g_autoptr(GDateTime) time = g_date_time_new_from_iso8601(text, NULL);
    return time ? g_date_time_to_unix(time) * 1000 + g_date_time_get_microsecond(time) / 1000 : 0;
}

struct s3_version *s3_version_copy(const struct s3_version *version)
{
    struct s3_version *copy = g_memdup2(version, sizeof *version);
    copy->key = g_strdup(version->key);
    copy->id = g_strdup(version->id);
    return copy;
}

void s3_version_free(void *version)
{
    struct s3_version *own = version;
    if (!own)
        return;
    g_free(own->key);
    g_free(own->id);
    g_free(own);
}

struct page_reading {
    struct s3_page *page;
    struct s3_version *entry;
    bool is_listing, says_if_truncated, malformed;
};

static void set_text(char **field, const char *text)
{
    g_free(*field);
    *field = g_strdup(text);
}

static void take_field(struct s3_version *entry, const char *name, const char *text)
{
    if (g_str_equal(name, "Key"))
        set_text(&entry->key, text);
    else if (g_str_equal(name, "VersionId"))
        set_text(&entry->id, text);
    else if (g_str_equal(name, "LastModified"))
        entry->arrived_ms = s3_time_parse(text);
    else if (g_str_equal(name, "ETag"))
        entry->in_parts = strchr(text, '-');
    else if (g_str_equal(name, "Size"))
        entry->size = g_ascii_strtoull(text, NULL, 10);
}

static void decode_key(char *key)
{
    percent_decode(g_strdelimit(key, "+", ' '));
}

static void take_entry(struct page_reading *reading, bool is_marker)
{
    struct s3_version *entry = reading->entry;
    if (!entry->key || entry->arrived_ms <= 0) {
        reading->malformed = true;
        return;
    }
    if (!entry->id || !*entry->id)
        set_text(&entry->id, "null");
    decode_key(entry->key);
    entry->is_marker = is_marker;
    g_ptr_array_add(reading->page->versions, s3_version_copy(entry));
}

static void take_listed(void *context, unsigned depth, const char *name, const char *text)
{
    struct page_reading *reading = context;
    if (depth == 1)
        reading->is_listing = g_str_equal(name, "ListVersionsResult");
    if (depth == 3)
        take_field(reading->entry, name, text);
    if (depth != 2)
        return;
    if (g_str_equal(name, "Version") || g_str_equal(name, "DeleteMarker")) {
        take_entry(reading, name[0] == 'D');
    } else if (g_str_equal(name, "IsTruncated")) {
        reading->page->truncated = g_str_equal(text, "true");
        reading->says_if_truncated = reading->page->truncated || g_str_equal(text, "false");
    } else if (g_str_equal(name, "NextKeyMarker")) {
        set_text(&reading->page->next_key, text);
    } else if (g_str_equal(name, "NextVersionIdMarker")) {
        set_text(&reading->page->next_id, text);
    }
    s3_version_free(reading->entry);
    reading->entry = g_new0(struct s3_version, 1);
}

/* Some servers encode the keys but not the marker, and a key with % could then skip the rest. */
static void decode_marker(struct s3_page *page)
{
    const char *last = "";
    for (unsigned i = 0; i < page->versions->len; i++) {
        const struct s3_version *version = page->versions->pdata[i];
        last = strcmp(version->key, last) > 0 ? version->key : last;
    }
    if (!g_str_equal(last, page->next_key))
        decode_key(page->next_key);
}

bool s3_page_parse(const void *text, size_t length, struct s3_page *page)
{
    *page = (struct s3_page){.versions = g_ptr_array_new_with_free_func(s3_version_free)};
    struct page_reading reading = {.page = page, .entry = g_new0(struct s3_version, 1)};
    const bool whole = read_document(
        text, length, &(struct xml_reading){.element = take_listed, .context = &reading});
    s3_version_free(reading.entry);
    if (page->next_key)
        decode_marker(page);
    return whole && reading.is_listing && reading.says_if_truncated && !reading.malformed &&
           (!page->truncated || (page->next_key && *page->next_key));
}

void s3_page_clear(struct s3_page *page)
{
    if (page->versions)
        g_ptr_array_unref(page->versions);
    g_free(page->next_key);
    g_free(page->next_id);
    *page = (struct s3_page){0};
}

static void take_fault(void *context, unsigned depth, const char *name, const char *text)
{
    struct s3_fault *fault = context;
    if (depth == 2 && g_str_equal(name, "Code"))
        g_strlcpy(fault->code, text, sizeof fault->code);
    else if (depth == 2 && g_str_equal(name, "Message"))
        g_strlcpy(fault->message, text, sizeof fault->message);
    else if (depth == 2 && g_str_equal(name, "Region"))
        g_strlcpy(fault->region, text, sizeof fault->region);
}

void s3_fault_parse(const void *text, size_t length, struct s3_fault *fault)
{
    *fault = (struct s3_fault){0};
    (void)read_document(text, length,
                        &(struct xml_reading){.element = take_fault, .context = fault});
    text_make_printable(fault->code);
    text_make_printable(fault->message);
    text_make_printable(fault->region);
}
