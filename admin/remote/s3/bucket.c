/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/remote/s3/bucket_keys.h"

#include "common/bytes.h"
#include "common/heap_text.h"
#include "common/hex.h"
#include "common/members.h"
#include "common/words.h"

#include <errno.h>
#include <unistd.h>

#define OBJECT_BYTES_MIN ((uint64_t)64 << 10)
#define OBJECT_BYTES_MAX ((uint64_t)64 << 20)

bool address_is_bucket(const char *address)
{
    return address && g_ascii_strncasecmp(address, S3_SCHEME, strlen(S3_SCHEME)) == 0;
}

uint64_t bucket_requests_for(uint64_t bytes, uint64_t object_bytes, bool upload)
{
    const uint64_t packs = divide_up(bytes, object_bytes ?: OBJECT_BYTES_DEFAULT);
    const uint64_t portions = divide_up(bytes, map_part_blocks(1) * BLOCK_BYTES);
    const uint64_t path = MAP_HEIGHT + 1;
    return upload ? packs + packs / 8 + path + 5 : 2 * packs + 3 * portions + 2 * path;
}

void bucket_notice(const struct bucket *bucket, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *text = text_vformat(format, arguments);
    va_end(arguments);
    if (bucket->control.notice)
        bucket->control.notice(bucket->control.context, text);
}

void bucket_emit(struct bucket_call *call, json_t *item)
{
    if (item && call->request->item)
        call->request->item(call->request->context, item);
    json_decref(item);
}

int bucket_write(struct bucket_call *call, const void *data, size_t length)
{
    for (size_t done = 0; done < length;) {
        const ssize_t written =
            write(call->request->stream, (const char *)data + done, length - done);
        if (written < 0 && errno != EINTR)
            return problem_set(call->problem, -errno, "cannot write the stream: %s",
                               error_text(-errno));
        done += (size_t)MAX(written, 0);
    }
    return 0;
}

static int read_asked(struct bucket_call *call)
{
    struct bucket *bucket = call->bucket;
    const json_t *names = json_object_get(call->arguments, "names");
    const uint64_t newest = member_number(call->arguments, "newest");
    if (newest)
        return shelf_read_newest(bucket, (unsigned)min_u64(newest, LIST_PART_MAX), call->problem);
    if (!names)
        return shelf_read(bucket, bucket->shelf, call->problem);
    struct words wanted = {0};
    for (size_t i = 0; i < json_array_size(names); i++)
        words_add(&wanted, "%s", json_string_value(json_array_get(names, i)) ?: "");
    const int error = shelf_read_named(bucket, wanted.list, call->problem);
    words_free(&wanted);
    return error;
}

static bool any_unread(const struct bucket *bucket)
{
    for (unsigned i = 0; i < bucket->shelf->len; i++)
        if (((const struct shelved *)bucket->shelf->pdata[i])->state == ROOT_UNREAD)
            return true;
    return false;
}

/* It lists all that has been read, which may be more than was asked for. */
static int run_list(struct bucket_call *call)
{
    struct bucket *bucket = call->bucket;
    const bool is_source = bucket->control.role == ROLE_ADMIN;
    const int error = (is_source ? bucket_unlock(bucket, KEY_IF_AT_HAND, call->problem)
                                 : shelf_open(bucket, call->problem))
                          ?: read_asked(call)
                          ?: keys_describe(bucket, call->result, call->problem)
                          ?: (is_source ? 0 : partial_describe(bucket, call->result, call->problem));
    if (error)
        return error;
    g_autoptr(GPtrArray) sound = shelf_in_order(bucket);
    const struct shelved *entry = NULL;
    for (unsigned i = 0; i < sound->len; i++) {
        entry = sound->pdata[i];
        bucket_emit(call,
                    json_pack("[s, o, i, b, I, I]", entry->record.name,
                              fingerprint_of(&entry->record), shelf_parent(sound, i),
                              entry->locked_until_ms > s3_now(bucket->s3),
                              (json_int_t)entry->record.wall_ms, (json_int_t)entry->record.size));
    }
    json_object_update_new(call->result,
                           json_pack("{s:b, s:o, s:b, s:I}", "partial", any_unread(bucket), "id",
                                     hex_string(bucket->volume_id, VOLUME_ID_BYTES), "replica",
                                     true, "damage", (json_int_t)(entry ? entry->head.lost : 0)));
    return 0;
}

static int run_create(struct bucket_call *call)
{
    uint8_t id[VOLUME_ID_BYTES];
    if (!hex_decode(member_text(call->arguments, "id"), id, sizeof id))
        return problem_set(call->problem, -EINVAL, "the request for a new replica is malformed");
    return terms_begin(call->bucket, call->problem)
               ?: shelf_create(call->bucket, id, call->problem);
}

static int run_place(struct bucket_call *call)
{
    const int error = shelf_open(call->bucket, call->problem);
    json_object_set_new(call->result, "vacant", json_boolean(error == -ENOENT));
    return error == -ENOENT ? 0 : error;
}

static int run_prove(struct bucket_call *call)
{
    return terms_begin(call->bucket, call->problem);
}

static int run_recall(struct bucket_call *call)
{
    return json_object_update(call->bucket->recalled, call->arguments) ? -ENOMEM : 0;
}

static int run_tally(struct bucket_call *call)
{
    return json_object_set_new(call->result, "requests",
                               json_integer((json_int_t)s3_request_count(call->bucket->s3)));
}

/* A reader leaves the bucket as it is, and may have no right to do otherwise. */
static int run_hold(struct bucket_call *call)
{
    return json_object_set_new(call->result, "held", json_true());
}

static const struct bucket_operation {
    const char *name;
    int (*run)(struct bucket_call *call);
} OPERATIONS[] = {
    {"bucket.prove", run_prove},
    {"bucket.recall", run_recall},
    {"bucket.renew", bucket_run_renew},
    {"bucket.tally", run_tally},
    {"replica.create", run_create},
    {"replica.excerpt", bucket_run_excerpt},
    {"replica.fetch", bucket_run_fetch},
    {"replica.hold_keyless", run_hold},
    {"replica.key_links", bucket_run_key_links},
    {"replica.keyslots", bucket_run_keyslots},
    {"replica.list", run_list},
    {"replica.lock", bucket_run_lock},
    {"replica.measure", bucket_run_measure},
    {"replica.place", run_place},
    {"replica.receive", bucket_run_receive},
    {"replica.send", bucket_run_send},
    {"replica.send_part", bucket_run_send_part},
    {"replica.settle", bucket_run_settle},
    {"snapshot.list", bucket_run_snapshots},
    {"watch.history", bucket_run_history},
    {"watch.read", bucket_run_read},
};

static int dispatch(struct bucket_call *call)
{
    for (size_t i = 0; i < G_N_ELEMENTS(OPERATIONS); i++)
        if (g_str_equal(OPERATIONS[i].name, call->request->operation))
            return OPERATIONS[i].run(call);
    return problem_set(call->problem, -ENOSYS,
                       "that cannot be done in a bucket. `redoubt replicate s3://BUCKET/PREFIX "
                       "NEW` makes a replica of it here");
}

int bucket_send(struct bucket *bucket, const struct control_request *request, json_t **result,
                struct problem *problem)
{
    struct problem unheard;
    struct bucket_call call = {bucket, request, request->arguments ?: json_object(), json_object(),
                               problem ?: &unheard};
    const int error = dispatch(&call);
    json_decref(call.arguments);
    if (result)
        *result = error ? NULL : json_incref(call.result);
    json_decref(call.result);
    return error;
}

int bucket_open(const char *address, const struct bucket_options *options,
                const struct control_options *control, struct bucket **bucket,
                struct problem *problem)
{
    const uint64_t object_bytes = options->object_bytes ?: OBJECT_BYTES_DEFAULT;
    if (object_bytes < OBJECT_BYTES_MIN || object_bytes > OBJECT_BYTES_MAX)
        return problem_set(problem, -EINVAL, "--object-size must be from 64K to 64M");
    const struct s3_manners manners = {options->timeout_ms, options->rate, control->cancelled,
                                       control->context};
    struct s3_account *account;
    struct s3 *s3;
    const int error =
        s3_account_load(address, options->credentials, options->allow_http, &account, problem)
            ?: s3_open(account, &manners, &s3, problem);
    if (error)
        return error;
    struct pack_reader *packs = pack_reader_new(s3);
    *bucket = g_new(struct bucket, 1);
    **bucket =
        (struct bucket){s3,
                        packs,
                        bucket_map_new(packs),
                        *control,
                        *options,
                        object_bytes,
                        .stored = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                        .recalled = json_object(),
                        .pruned = json_array()};
    (*bucket)->control.role = control->role ?: ROLE_ADMIN;
    return 0;
}

void bucket_close(struct bucket *bucket)
{
    if (!bucket)
        return;
    keyring_free(bucket->keyring);
    g_free(bucket->keys);
    g_hash_table_unref(bucket->stored);
    json_decref(bucket->recalled);
    json_decref(bucket->pruned);
    if (bucket->shelf)
        g_ptr_array_unref(bucket->shelf);
    s3_version_free(bucket->volume);
    bucket_map_free(bucket->map);
    pack_reader_free(bucket->packs);
    s3_close(bucket->s3);
    g_free(bucket);
}
