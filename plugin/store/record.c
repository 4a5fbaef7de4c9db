/* SPDX-License-Identifier: BSD-3-Clause */
#include "store/record.h"

#include "common/bytes.h"

#include <utf8proc.h>

#define MAC_LABEL "redoubt snapshot record"

enum record_field {
    AT_NAME = 16,
    AT_WALL_TIME = 144,
    AT_SIZE = 152,
    AT_CIPHER = 160,
    AT_COMPRESSION = 161,
    AT_EPOCH = 162,
    AT_DIGEST = 168,
    AT_MAC = 200,
    AT_KIND = 232,
    AT_NOTES = 236,
    AT_SERIAL = 240,
    AT_PARENT = 248,
    AT_ROOT = 256,
    AT_GENERATION = 384,
    AT_ARRIVED = 392,
    AT_LOCKED_UNTIL = 400,
    AT_CHANGED_BLOCKS = 408,
    AT_CHANGED_SINCE = 416,
    AT_CURSOR = 424,
    AT_LEASE_WRITER = 432,
    AT_LEASE_MARK = 440,
    AT_HOLDS = 448,
};

const char *version_name_fault(const char *name)
{
    const size_t length = strnlen(name, VERSION_NAME_MAX + 1);
    if (length == 0)
        return "a name cannot be empty";
    if (length > VERSION_NAME_MAX)
        return "a name has at most 127 bytes";
    if (strpbrk(name, "@+/"))
        return "a name cannot hold @, + or /";
    if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
        return "a name cannot be . or ..";
    for (size_t at = 0; at < length;) {
        utf8proc_int32_t character;
        const utf8proc_ssize_t bytes = utf8proc_iterate(
            (const utf8proc_uint8_t *)name + at, (utf8proc_ssize_t)(length - at), &character);
        if (bytes <= 0)
            return "a name must be valid UTF-8";
        if (character < 0x20 || (character >= 0x7f && character < 0xa0))
            return "a name cannot hold control characters";
        at += (size_t)bytes;
    }
    return NULL;
}

void snapshot_record_encode(const struct snapshot_record *record,
                            uint8_t out[SNAPSHOT_RECORD_BYTES])
{
    memset(out, 0, SNAPSHOT_RECORD_BYTES);
    memcpy(out, record->id, SNAPSHOT_ID_BYTES);
    memcpy(out + AT_NAME, record->name, strnlen(record->name, VERSION_NAME_MAX));
    put_le64(out + AT_WALL_TIME, (uint64_t)record->wall_ms);
    put_le64(out + AT_SIZE, record->size);
    out[AT_CIPHER] = record->cipher;
    out[AT_COMPRESSION] = record->compression;
    put_le32(out + AT_EPOCH, record->epoch);
    memcpy(out + AT_DIGEST, record->digest, HASH_BYTES);
    memcpy(out + AT_MAC, record->mac, HASH_BYTES);
}

static void decode_portable(const uint8_t *in, struct snapshot_record *record)
{
    memcpy(record->id, in, SNAPSHOT_ID_BYTES);
    memcpy(record->name, in + AT_NAME, VERSION_NAME_MAX);
    record->name[VERSION_NAME_MAX] = '\0';
    record->wall_ms = (int64_t)get_le64(in + AT_WALL_TIME);
    record->size = get_le64(in + AT_SIZE);
    record->cipher = in[AT_CIPHER];
    record->compression = in[AT_COMPRESSION];
    record->epoch = get_le32(in + AT_EPOCH);
    memcpy(record->digest, in + AT_DIGEST, HASH_BYTES);
    memcpy(record->mac, in + AT_MAC, HASH_BYTES);
}

bool snapshot_record_decode(const uint8_t in[SNAPSHOT_RECORD_BYTES], struct snapshot_record *record)
{
    uint8_t canonical[SNAPSHOT_RECORD_BYTES];
    decode_portable(in, record);
    snapshot_record_encode(record, canonical);
    return memcmp(in, canonical, sizeof canonical) == 0 && !version_name_fault(record->name) &&
           size_is_valid(record->size) && record->cipher > 0 && record->cipher <= CIPHER_ID_MAX &&
           record->compression <= COMPRESSION_LZ4;
}

int snapshot_record_mac(const struct snapshot_record *record, const struct keyring *keyring,
                        uint8_t mac[HASH_BYTES])
{
    uint8_t message[VOLUME_ID_BYTES + SNAPSHOT_RECORD_BYTES];
    memcpy(message, keyring_volume_id(keyring), VOLUME_ID_BYTES);
    snapshot_record_encode(record, message + VOLUME_ID_BYTES);
    return keyring_mac_at(keyring, record->epoch, MAC_LABEL, message, VOLUME_ID_BYTES + AT_MAC,
                          mac);
}

bool snapshot_record_signed(const struct snapshot_record *record, const struct keyring *keyring)
{
    uint8_t mac[HASH_BYTES];
    return snapshot_record_mac(record, keyring, mac) == 0 && hash_equal(mac, record->mac);
}

bool snapshot_record_authentic(const struct snapshot_record *record, const struct keyring *keyring)
{
    return snapshot_record_signed(record, keyring) &&
           record->wall_ms <= keyring_find(keyring, record->epoch)->retired_ms;
}

void record_encode(const struct record *record, uint8_t out[RECORD_BYTES])
{
    memset(out, 0, RECORD_BYTES);
    if (!record->kind)
        return;
    snapshot_record_encode(&record->portable, out);
    out[AT_KIND] = (uint8_t)record->kind;
    out[AT_NOTES] = record->notes.origin;
    out[AT_NOTES + 1] = record->notes.verdict;
    out[AT_NOTES + 2] = record->notes.validation;
    put_le64(out + AT_SERIAL, record->serial);
    put_le32(out + AT_PARENT, record->parent);
    ref_encode(&record->root, out + AT_ROOT);
    put_le64(out + AT_GENERATION, record->generation);
    put_le64(out + AT_ARRIVED, record->arrived_ms);
    put_le64(out + AT_LOCKED_UNTIL, record->locked_until_ms);
    put_le64(out + AT_CHANGED_BLOCKS, record->changed_blocks);
    put_le64(out + AT_CHANGED_SINCE, record->changed_since);
    put_le64(out + AT_CURSOR, record->cursor);
    if (kind_is_head(record->kind)) {
        put_le64(out + AT_LEASE_WRITER, record->lease.writer);
        put_le64(out + AT_LEASE_MARK, record->lease.mark);
    }
    for (size_t i = 0; i < VERSION_HOLDS_MAX; i++)
        put_le64(out + AT_HOLDS + 8 * i, record->holds[i]);
}

static bool portable_part_is_valid(const uint8_t *in, struct record *record)
{
    const bool well_formed = snapshot_record_decode(in, &record->portable);
    switch (record->kind) {
    case VERSION_SNAPSHOT:
        return well_formed && memcmp(record->portable.digest, record->root.digest, HASH_BYTES) == 0;
    case VERSION_INCOMING:
        return well_formed;
    case VERSION_CLONE:
        return !version_name_fault(record->portable.name);
    case VERSION_HEAD:
    case VERSION_HIDDEN:
        return (!record->portable.name[0] || !version_name_fault(record->portable.name)) &&
               record->portable.size <= VOLUME_SIZE_MAX;
    }
    return false;
}

bool record_decode(const uint8_t in[RECORD_BYTES], struct record *record)
{
    *record = (struct record){.kind = in[AT_KIND]};
    if (!record->kind)
        return all_zero(in, RECORD_BYTES);
    record->notes = (struct version_notes){in[AT_NOTES], in[AT_NOTES + 1], in[AT_NOTES + 2]};
    record->serial = get_le64(in + AT_SERIAL);
    record->parent = get_le32(in + AT_PARENT);
    ref_decode(in + AT_ROOT, &record->root);
    record->generation = get_le64(in + AT_GENERATION);
    record->arrived_ms = get_le64(in + AT_ARRIVED);
    record->locked_until_ms = get_le64(in + AT_LOCKED_UNTIL);
    record->changed_blocks = get_le64(in + AT_CHANGED_BLOCKS);
    record->changed_since = get_le64(in + AT_CHANGED_SINCE);
    record->cursor = get_le64(in + AT_CURSOR);
    record->lease = (struct lease){get_le64(in + AT_LEASE_WRITER), get_le64(in + AT_LEASE_MARK)};
    for (size_t i = 0; i < VERSION_HOLDS_MAX; i++)
        record->holds[i] = get_le64(in + AT_HOLDS + 8 * i);
    return portable_part_is_valid(in, record) && ref_is_valid(in + AT_ROOT) && record->serial > 0 &&
           record->generation > 0 && record->cursor <= VOLUME_BLOCKS_MAX;
}
