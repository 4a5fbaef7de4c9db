/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/remote/s3/bucket_keys.h"

#include "common/hex.h"
#include "common/members.h"

#include <errno.h>

#define KEYS_BYTES_MAX ((size_t)512 << 10)

static GByteArray *header_encode(const struct stream_header *header, const struct key_links *links)
{
    GByteArray *bytes = g_byte_array_new();
    g_byte_array_set_size(bytes, (unsigned)(STREAM_HEADER_BYTES + STREAM_KEYS_BYTES(links->count)));
    return g_byte_array_set_size(bytes, (unsigned)stream_header_encode(header, links, bytes->data));
}

int header_take(const struct stream_source *source, struct stream_header *header,
                GByteArray **stored, struct problem *problem)
{
    g_autofree struct key_links *links = zeroed(sizeof *links);
    const int error = stream_header_read(source, header, links, problem);
    if (error)
        return error;
    struct stream_header whole = *header;
    whole.start_block = whole.expected_bytes = 0;
    *stored = header_encode(&whole, links);
    return 0;
}

static ssize_t read_memory(void *context, void *buffer, size_t length)
{
    struct iovec *rest = context;
    length = MIN(length, rest->iov_len);
    memcpy(buffer, rest->iov_base, length);
    *rest = (struct iovec){(char *)rest->iov_base + length, rest->iov_len - length};
    return (ssize_t)length;
}

static int header_of(const struct bucket_root *root, struct stream_header *header,
                     struct key_links *links, struct problem *problem)
{
    struct iovec rest = {(void *)root->header, root->header_bytes};
    return stream_header_read(&(struct stream_source){&rest, read_memory}, header, links, problem);
}

bool header_examine(const struct bucket_root *root, struct stream_header *header,
                    uint8_t keys_hash[HASH_BYTES])
{
    uint8_t hashes[2][HASH_BYTES];
    if (header_of(root, header, NULL, NULL) != 0)
        return false;
    hash_labelled("slots", &header->keyslots, sizeof header->keyslots, hashes[0]);
    hash_labelled("links", root->header + STREAM_HEADER_BYTES, header->key_bytes, hashes[1]);
    hash_labelled("keys", hashes, sizeof hashes, keys_hash);
    return true;
}

int keys_of_root(struct bucket *bucket, const struct shelved *entry, struct key_bundle *keys,
                 struct problem *problem)
{
    g_autoptr(GByteArray) bytes = NULL;
    struct bucket_root root;
    struct stream_header header;
    const int error = shelf_fetch(bucket, entry, &bytes, &root, problem)
                          ?: header_of(&root, &header, &keys->links, problem);
    if (!error)
        keys->keyslots = header.keyslots;
    return error;
}

int header_send(struct bucket_call *call, const struct shelved *entry, struct stream_header *header)
{
    g_autofree struct key_bundle *keys = zeroed(sizeof *keys);
    const int error = keys_of_root(call->bucket, entry, keys, call->problem);
    if (error)
        return error;
    /* A replica never drops a link, so false ones could fill it. */
    if (call->bucket->keyring && key_links_sift(&keys->links, call->bucket->keyring, 0) != 0)
        return problem_set(call->problem, -ENOMEM, "out of memory");
    header->keyslots = keys->keyslots;
    header->has_keys =
        member_flag(call->arguments, "key_table") || keys->links.count || header->snapshot.epoch;
    g_autoptr(GByteArray) bytes = header_encode(header, &keys->links);
    return bucket_write(call, bytes->data, bytes->len);
}

static json_t *keys_to_members(const struct key_bundle *keys)
{
    return json_pack("{s:o, s:o, s:o}", "keyslots",
                     hex_string(keys->keyslots.slot, sizeof keys->keyslots.slot), "key_table",
                     hex_string(&keys->keyslots.table, sizeof keys->keyslots.table), "key_links",
                     hex_string(keys->links.link, keys->links.count * KEY_LINK_BYTES));
}

int keys_of_version(struct bucket *bucket, const struct s3_version *version,
                    struct key_bundle *keys, struct problem *problem)
{
    g_autoptr(GByteArray) bytes = NULL;
    const int error = s3_get(bucket->s3, version, KEYS_BYTES_MAX, &bytes, NULL, problem);
    if (error == -EINTR || error == -ECONNRESET)
        return error;
    json_t *members = error ? NULL : json_loadb((const char *)bytes->data, bytes->len, 0, NULL);
    const bool sound = keyslots_from_members(members, &keys->keyslots) &&
                       key_links_from_text(member_text(members, "key_links"), &keys->links);
    json_decref(members);
    if (sound)
        return 0;
    memset(keys, 0, sizeof *keys);
    return -EBADMSG;
}

/* A reader needs slots to make a replica with. To a writer, false ones must show as different. */
static int load_latest(struct bucket *bucket, struct key_bundle *keys, struct problem *problem)
{
    g_autoptr(GPtrArray) versions = NULL;
    const int error =
        s3_versions(bucket->s3, KEYS_KEY, &versions, problem)
            ?: keys_of_version(bucket, versions->pdata[versions->len - 1], keys, problem);
    if (error && error != -ENOENT && error != -EBADMSG)
        return error;
    if (bucket->control.role != ROLE_ADMIN || keyslots_usable(&keys->keyslots))
        return 0;
    g_autoptr(GPtrArray) sound = shelf_in_order(bucket);
    return sound->len ? keys_of_root(bucket, sound->pdata[sound->len - 1], keys, problem) : 0;
}

int keys_describe(struct bucket *bucket, json_t *listing, struct problem *problem)
{
    if (!bucket->keys) {
        g_autofree struct key_bundle *keys = zeroed(sizeof *keys);
        const int error = load_latest(bucket, keys, problem);
        if (error)
            return error;
        bucket->keys = g_steal_pointer(&keys);
    }
    return json_object_update_new(listing, keys_to_members(bucket->keys)) ? -ENOMEM : 0;
}

static int store_latest(struct bucket_call *call)
{
    json_t *members = keys_to_members(call->bucket->keys);
    g_autofree char *text = json_dumps(members, JSON_COMPACT);
    json_decref(members);
    if (!text)
        return problem_set(call->problem, -ENOMEM, "out of memory");
    return s3_put(call->bucket->s3, KEYS_KEY, (struct iovec[2]){{text, strlen(text)}},
                  terms_lock_date(call->bucket), NULL, call->problem);
}

int bucket_run_keyslots(struct bucket_call *call)
{
    struct keyslots keyslots;
    if (!call->bucket->keys || !keyslots_from_members(call->arguments, &keyslots) ||
        !keyslots_usable(&keyslots))
        return problem_set(call->problem, -EINVAL, "none of the sender's key slots is usable");
    call->bucket->keys->keyslots = keyslots;
    return store_latest(call);
}

int bucket_run_key_links(struct bucket_call *call)
{
    struct key_bundle *keys = call->bucket->keys;
    g_autofree struct key_links *more = zeroed(sizeof *more);
    if (!keys || !key_links_from_text(member_text(call->arguments, "links"), more))
        return problem_set(call->problem, -EINVAL, "the sender's key links are malformed");
    /* Only false ones could fill it. The next run sends again what goes with them. */
    if (key_links_merge(&keys->links, more->link, more->count) != 0)
        keys->links = *more;
    return store_latest(call);
}
