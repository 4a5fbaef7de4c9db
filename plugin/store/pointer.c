/* SPDX-License-Identifier: BSD-3-Clause */
#include "store/api/pointer.h"

#include "common/bytes.h"

void seal_encode(const struct seal *seal, uint8_t out[SEAL_BYTES])
{
    out[0] = seal->cipher;
    out[1] = seal->encoding;
    put_le16(out + 2, seal->length);
    put_le32(out + 4, seal->epoch);
    put_le64(out + 8, seal->salt);
    memcpy(out + 16, seal->nonce, SEAL_NONCE_BYTES);
    put_le32(out + 28, seal->checksum);
    memcpy(out + 32, seal->tag, SEAL_TAG_BYTES);
}

void seal_decode(const uint8_t in[SEAL_BYTES], struct seal *seal)
{
    seal->cipher = in[0];
    seal->encoding = in[1];
    seal->length = get_le16(in + 2);
    seal->epoch = get_le32(in + 4);
    seal->salt = get_le64(in + 8);
    memcpy(seal->nonce, in + 16, SEAL_NONCE_BYTES);
    seal->checksum = get_le32(in + 28);
    memcpy(seal->tag, in + 32, SEAL_TAG_BYTES);
}

bool seal_is_valid(const struct seal *seal)
{
    static const struct seal hole;
    if (seal_is_hole(seal))
        return seal_equal(seal, &hole);
    if (seal->cipher > CIPHER_ID_MAX)
        return false;
    if (seal->encoding == ENCODING_RAW)
        return seal->length == BLOCK_BYTES;
    return seal->encoding == ENCODING_LZ4 && seal->length >= SEAL_MIN_LENGTH &&
           seal->length < BLOCK_BYTES;
}

bool seal_equal(const struct seal *a, const struct seal *b)
{
    uint8_t stored_a[SEAL_BYTES];
    uint8_t stored_b[SEAL_BYTES];
    seal_encode(a, stored_a);
    seal_encode(b, stored_b);
    return memcmp(stored_a, stored_b, SEAL_BYTES) == 0;
}

void pointer_encode(const struct pointer *pointer, uint8_t out[POINTER_BYTES])
{
    seal_encode(&pointer->seal, out);
    put_le64(out + SEAL_BYTES, pointer->sector);
    put_le64(out + SEAL_BYTES + 8, pointer->birth);
}

void pointer_decode(const uint8_t in[POINTER_BYTES], struct pointer *pointer)
{
    seal_decode(in, &pointer->seal);
    pointer->sector = get_le64(in + SEAL_BYTES);
    pointer->birth = get_le64(in + SEAL_BYTES + 8);
}

bool pointer_is_valid(const struct pointer *pointer)
{
    if (!seal_is_valid(&pointer->seal))
        return false;
    if (seal_is_hole(&pointer->seal))
        return pointer->sector == 0 && pointer->birth == 0;
    return pointer->sector < VOLUME_CAPACITY_MAX / SECTOR_BYTES;
}

void ref_encode(const struct ref *ref, uint8_t out[REF_BYTES])
{
    memcpy(out, ref->digest, HASH_BYTES);
    memcpy(out + 32, ref->local_hash, HASH_BYTES);
    put_le64(out + 64, ref->page[0]);
    put_le64(out + 72, ref->page[1]);
    put_le64(out + 80, ref->birth);
    for (size_t i = 0; i < SUMMARY_FIELDS; i++)
        put_le64(out + 88 + 8 * i, ref->summary[i]);
    put_le64(out + 120, 0);
}

void ref_decode(const uint8_t in[REF_BYTES], struct ref *ref)
{
    memcpy(ref->digest, in, HASH_BYTES);
    memcpy(ref->local_hash, in + 32, HASH_BYTES);
    ref->page[0] = get_le64(in + 64);
    ref->page[1] = get_le64(in + 72);
    ref->birth = get_le64(in + 80);
    for (size_t i = 0; i < SUMMARY_FIELDS; i++)
        ref->summary[i] = get_le64(in + 88 + 8 * i);
}

bool ref_is_valid(const uint8_t stored[REF_BYTES])
{
    const uint64_t pages = VOLUME_CAPACITY_MAX / PAGE_BYTES;
    /* Otherwise, clearing an address would pass data off as a hole without changing a digest. */
    if (get_le64(stored + 64) == 0)
        return all_zero(stored, REF_BYTES);
    return !all_zero(stored, HASH_BYTES) && get_le64(stored + 64) < pages &&
           get_le64(stored + 72) < pages;
}
