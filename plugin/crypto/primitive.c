/* SPDX-License-Identifier: BSD-3-Clause */
#include "crypto/primitive.h"

#include <errno.h>
#include <string.h>

static int to_errno(gcry_error_t error)
{
    switch (gcry_err_code(error)) {
    case GPG_ERR_NO_ERROR:
        return 0;
    case GPG_ERR_CHECKSUM:
        return -EBADMSG;
    case GPG_ERR_ENOMEM:
        return -ENOMEM;
    case GPG_ERR_CIPHER_ALGO:
    case GPG_ERR_INV_CIPHER_MODE:
    case GPG_ERR_NOT_SUPPORTED:
    case GPG_ERR_INV_STATE: /* how FIPS mode refuses to encrypt with GCM */
        return -ENOTSUP;
    default:
        return -EIO;
    }
}

int primitive_open(struct primitive *primitive, const struct cipher_spec *spec)
{
    primitive->spec = spec;
    gcry_error_t error = gcry_cipher_open(&primitive->handle, spec->algorithm, spec->mode, 0);

    /* Keys are derived, not chosen, and about one Blowfish key in 15,000 counts as weak. */
    if (!error)
        error = gcry_cipher_ctl(primitive->handle, GCRYCTL_SET_ALLOW_WEAK_KEY, NULL, 1);
    if (error)
        primitive_close(primitive);
    return to_errno(error);
}

void primitive_close(struct primitive *primitive)
{
    gcry_cipher_close(primitive->handle);
    *primitive = (struct primitive){0};
}

int primitive_set_key(struct primitive *primitive, const uint8_t *key)
{
    gcry_error_t error = gcry_cipher_setkey(primitive->handle, key, primitive->spec->key_bytes);

    /* An allowed weak key is installed, and reported all the same. */
    return gcry_err_code(error) == GPG_ERR_WEAK_KEY ? 0 : to_errno(error);
}

static bool is_siv(const struct primitive *primitive)
{
    return primitive->spec->mode == GCRY_CIPHER_MODE_GCM_SIV;
}

static gcry_error_t begin_message(struct primitive *primitive, const struct message *message)
{
    gcry_cipher_hd_t handle = primitive->handle;

    /* GCM-SIV has replaced its key by that of the last message. */
    gcry_error_t error = is_siv(primitive) ? gcry_cipher_reset(handle) : 0;
    if (!error)
        error = gcry_cipher_setiv(handle, message->nonce, PRIMITIVE_NONCE_BYTES);
    if (!error && primitive->spec->mode == GCRY_CIPHER_MODE_CCM) {
        uint64_t lengths[] = {message->length, message->associated_length, PRIMITIVE_TAG_BYTES};
        error = gcry_cipher_ctl(handle, GCRYCTL_SET_CCM_LENGTHS, lengths, sizeof lengths);
    }
    if (!error)
        error = gcry_cipher_authenticate(handle, message->associated, message->associated_length);
    return error;
}

static gcry_error_t transform(struct primitive *primitive, enum direction direction,
                              const struct message *message)
{
    gcry_cipher_hd_t handle = primitive->handle;
    size_t length = message->length;

    if (primitive->spec->construction == CONSTRUCTION_AUTHENTICATE_ONLY) {
        memcpy(message->out, message->in, length);
        return gcry_cipher_authenticate(handle, message->out, length);
    }
    if (primitive->spec->mode == GCRY_CIPHER_MODE_OCB) {
        gcry_error_t error = gcry_cipher_final(handle);
        if (error)
            return error;
    }
    if (direction == DIRECTION_ENCRYPT)
        return gcry_cipher_encrypt(handle, message->out, length, message->in, length);
    return gcry_cipher_decrypt(handle, message->out, length, message->in, length);
}

int primitive_seal(struct primitive *primitive, const struct message *message,
                   uint8_t tag[PRIMITIVE_TAG_BYTES])
{
    gcry_error_t error = begin_message(primitive, message);
    if (!error)
        error = transform(primitive, DIRECTION_ENCRYPT, message);
    if (!error)
        error = gcry_cipher_gettag(primitive->handle, tag, PRIMITIVE_TAG_BYTES);
    return to_errno(error);
}

int primitive_unseal(struct primitive *primitive, const struct message *message,
                     const uint8_t tag[PRIMITIVE_TAG_BYTES])
{
    gcry_cipher_hd_t handle = primitive->handle;
    gcry_error_t error = begin_message(primitive, message);

    /* GCM-SIV counts from the tag, so it takes it first and checks it while decrypting. */
    if (!error && is_siv(primitive))
        error = gcry_cipher_set_decryption_tag(handle, (void *)tag, PRIMITIVE_TAG_BYTES);
    if (!error)
        error = transform(primitive, DIRECTION_DECRYPT, message);
    if (!error && !is_siv(primitive))
        error = gcry_cipher_checktag(handle, tag, PRIMITIVE_TAG_BYTES);
    return to_errno(error);
}

int primitive_crypt(struct primitive *primitive, enum direction direction,
                    const uint8_t iv[PRIMITIVE_IV_BYTES], const struct message *message)
{
    const struct cipher_spec *spec = primitive->spec;
    gcry_error_t error = 0;

    if (spec->mode == GCRY_CIPHER_MODE_XTS)
        error = gcry_cipher_setiv(primitive->handle, iv, PRIMITIVE_IV_BYTES);
    else if (spec->mode == GCRY_CIPHER_MODE_CTR)
        error =
            gcry_cipher_setctr(primitive->handle, iv, gcry_cipher_get_algo_blklen(spec->algorithm));
    if (!error)
        error = transform(primitive, direction, message);
    return to_errno(error);
}
