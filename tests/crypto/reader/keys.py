# SPDX-License-Identifier: BSD-3-Clause
"""Keys and ciphers, as docs/internals/format-crypto.md describes them."""

import codecs
import collections
import hashlib
import hmac
import re
import struct
import unicodedata

from argon2.low_level import Type, hash_secret_raw
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers import Cipher, aead, algorithms, modes

SLOT_BYTES = 128
PASSPHRASE_SLOT, RECOVERY_SLOT = 1, 2

BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"), (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"), (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"), (b"", "utf-8"))

# Cipher id: the AEAD and its key bytes.
AEADS = {1: (aead.AESOCB3, 32), 2: (aead.AESGCM, 32), 3: (aead.ChaCha20Poly1305, 32),
         4: (aead.AESOCB3, 16), 5: (aead.AESGCM, 16)}
AES_256_XTS, NO_ENCRYPTION = 7, 12

Seal = collections.namedtuple("Seal", "cipher encoding length epoch salt nonce checksum tag")


class Unreadable(Exception):
    """The key is wrong, or the bytes are not what the format says."""


def require(condition, otherwise):
    if not condition:
        raise Unreadable(otherwise)


def labelled_hash(label, data):
    return hashlib.sha256(label.encode() + b"\0" + data).digest()


def derive(key, label, context=b""):
    return hmac.digest(key, label.encode() + b"\0" + context, "sha256")


def passphrase_secret(key_file):
    mark, encoding = next(pair for pair in BYTE_ORDER_MARKS if key_file.startswith(pair[0]))
    try:
        text = key_file[len(mark):].decode(encoding)
    except UnicodeDecodeError:
        return key_file
    if re.search(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]", text):
        return key_file
    return unicodedata.normalize("NFC", re.sub(r"\r\n?", "\n", text).rstrip("\n")).encode()


def recovery_secret(key_file):
    letters = re.sub(rb"[^a-z]", b"", passphrase_secret(key_file).lower()).decode()
    if not re.fullmatch("[cbdefghijklnrtuv]{64}", letters):
        return None
    return bytes.fromhex(letters.translate(str.maketrans("cbdefghijklnrtuv", "0123456789abcdef")))


def wrapping_key(slot, key_file):
    """None for a slot that a reader skips, or that this key is not meant for."""
    kind, lanes, epoch, passes, memory = struct.unpack_from("<BB2xIII", slot)
    secret = {PASSPHRASE_SLOT: passphrase_secret(key_file),
              RECOVERY_SLOT: recovery_secret(key_file)}.get(kind)
    bounded = 1 <= lanes <= 8 and 64 <= memory <= 1 << 21 and 0 < passes * memory <= 1 << 27
    if not secret or epoch or not bounded:
        return None
    return hash_secret_raw(secret, slot[48:80], passes, memory, lanes, 32, Type.ID, 0x13)


class Keys:
    """The master key from the first slot that the key file opens, and what derives from it."""

    def __init__(self, volume_id, slots, key_file):
        self.volume_id = volume_id
        for start in range(0, len(slots), SLOT_BYTES):
            slot = slots[start:start + SLOT_BYTES]
            self.wrapping_key = wrapping_key(slot, key_file)
            if self.wrapping_key and (master := self._unwrap(slot)):
                self.master = master
                self.mac_root = derive(master, "redoubt mac key", volume_id)
                return
        raise Unreadable("the key opens no slot")

    def _unwrap(self, slot):
        associated = b"redoubt key slot\0" + self.volume_id + slot[:80]
        try:
            return aead.AESCCM(self.wrapping_key).decrypt(slot[24:36], slot[80:], associated)
        except InvalidTag:
            return None

    def mac_key(self, label):
        return derive(self.mac_root, label)

    def mac(self, label, data):
        return hmac.digest(self.mac_key(label), data, "sha256")

    def subkey(self, seal):
        context = self.volume_id + struct.pack("<BIQ", seal.cipher, seal.epoch, seal.salt)
        return derive(self.master, "redoubt subkey", context)

    def block_keys(self, seal):
        """For encrypt-then-MAC: the two halves of the key material, and the MAC key."""
        return [derive(self.subkey(seal), f"redoubt block {use} key", seal.nonce)
                for use in ("cipher", "tweak", "mac")]

    def unseal(self, seal, block, sealed):
        require(seal.epoch == 0, f"block {block} is of an unknown epoch")
        associated = self.volume_id + struct.pack(
            "<QIHBB", block, seal.epoch, seal.length, seal.encoding, seal.cipher)
        try:
            return self._unseal(seal, associated, sealed)
        except InvalidTag:
            raise Unreadable(f"the tag of block {block} does not hold") from None

    def _unseal(self, seal, associated, sealed):
        if seal.cipher == NO_ENCRYPTION:
            aead.AESGCM(self.subkey(seal)).decrypt(seal.nonce, seal.tag, associated + sealed)
            return sealed
        if seal.cipher == AES_256_XTS:
            cipher_key, tweak_key, mac_key = self.block_keys(seal)
            if hmac.digest(mac_key, associated + sealed, "sha256")[:16] != seal.tag:
                raise InvalidTag
            xts = Cipher(algorithms.AES(cipher_key + tweak_key), modes.XTS(bytes(16)))
            return xts.decryptor().update(sealed)
        require(seal.cipher in AEADS, f"this reader lacks cipher {seal.cipher}")
        construction, key_bytes = AEADS[seal.cipher]
        key = self.subkey(seal)[:key_bytes]
        return construction(key).decrypt(seal.nonce, sealed + seal.tag, associated)
