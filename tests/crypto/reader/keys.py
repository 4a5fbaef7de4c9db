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
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.ciphers import Cipher, aead, algorithms, modes

SLOT_BYTES, TABLE_BYTES, ENTRY_BYTES, LINK_BYTES = 128, 848, 96, 64
CURVE_ORDER = 0xffffffff00000000ffffffffffffffffbce6faada7179e84f3b9cac2fc632551
NEVER = 1 << 63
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
    kind, lanes, passes, memory = struct.unpack_from("<BB6xII", slot)
    secret = {PASSPHRASE_SLOT: passphrase_secret(key_file),
              RECOVERY_SLOT: recovery_secret(key_file)}.get(kind)
    bounded = 1 <= lanes <= 8 and 64 <= memory <= 1 << 21 and 0 < passes * memory <= 1 << 27
    if not secret or not bounded:
        return None
    return hash_secret_raw(secret, slot[48:80], passes, memory, lanes, 32, Type.ID, 0x13)


def unwrap(key, sealed, nonce=bytes(12), associated=None):
    try:
        return aead.AESCCM(key).decrypt(nonce, sealed, associated)
    except InvalidTag:
        return None


def x_of(private_key):
    return private_key.public_key().public_numbers().x.to_bytes(32, "big")


def shared_secret(private_key, x):
    return private_key.exchange(
        ec.ECDH(), ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), b"\2" + x))


def envelope_key(own_key, shared, table, entry, volume_id):
    return derive(own_key, "redoubt envelope",
                  shared + table[16:48] + entry[16:48] + entry[:16] + volume_id + table[:4])


class Keys:
    """The current master key as the key file gets it, and what derives from it."""

    def __init__(self, volume_id, slots, key_file, table=bytes(TABLE_BYTES)):
        self.volume_id = volume_id
        self.epoch = int.from_bytes(table[:4], "little")
        for start in range(0, len(slots), SLOT_BYTES):
            slot = slots[start:start + SLOT_BYTES]
            self.wrapping_key = wrapping_key(slot, key_file)
            if self.wrapping_key and (master := self._open(slot, table)):
                self.master = master
                self.mac_root = derive(master, "redoubt mac key", volume_id)
                self.masters, self.retired = {self.epoch: master}, {self.epoch: NEVER}
                require(not any(table) or table[816:] == self.mac("redoubt key table", table[:816]),
                        "the key table's MAC does not hold")
                return
        raise Unreadable("the key opens no slot")

    def _open(self, slot, table):
        own_key = unwrap(self.wrapping_key, slot[80:], slot[24:36],
                         b"redoubt key slot\0" + self.volume_id + slot[:80])
        if not own_key or slot[4:8] == table[:4]:
            return own_key
        seed = b"".join(
            derive(self.wrapping_key, "redoubt slot private key", self.volume_id + part)
            for part in (b"\0", b"\1"))
        private_key = ec.derive_private_key(
            1 + int.from_bytes(seed, "big") % (CURVE_ORDER - 1), ec.SECP256R1())
        half = labelled_hash("redoubt slot name", slot)[:16] + x_of(private_key)
        for start in range(48, 816, ENTRY_BYTES):
            entry = table[start:start + ENTRY_BYTES]
            if entry.startswith(half):
                shared = shared_secret(private_key, table[16:48])
                return unwrap(envelope_key(own_key, shared, table, entry, self.volume_id),
                              entry[48:])
        return None

    def follow(self, links):
        epochs = [self.epoch]
        for later in epochs:
            for start in range(0, len(links), LINK_BYTES):
                link = links[start:start + LINK_BYTES]
                source, epoch, retired = struct.unpack_from("<IIq", link)
                key = source == later and unwrap(
                    derive(self.masters[later], "redoubt key link", self.volume_id + link[:16]),
                    link[16:])
                if key and self.masters.setdefault(epoch, key) == key:
                    if epoch not in epochs:
                        epochs.append(epoch)
                    self.retired[epoch] = max(self.retired.get(epoch, -NEVER),
                                              min(retired, self.retired[later]))

    def mac_key(self, label, epoch=None):
        epoch = self.epoch if epoch is None else epoch
        require(epoch in self.masters, f"there is no key of epoch {epoch}")
        return derive(derive(self.masters[epoch], "redoubt mac key", self.volume_id), label)

    def mac(self, label, data, epoch=None):
        return hmac.digest(self.mac_key(label, epoch), data, "sha256")

    def subkey(self, seal):
        context = self.volume_id + struct.pack("<BIQ", seal.cipher, seal.epoch, seal.salt)
        return derive(self.masters[seal.epoch], "redoubt subkey", context)

    def block_keys(self, seal):
        """For encrypt-then-MAC: the two halves of the key material, and the MAC key."""
        return [derive(self.subkey(seal), f"redoubt block {use} key", seal.nonce)
                for use in ("cipher", "tweak", "mac")]

    def unseal(self, seal, block, sealed):
        require(seal.epoch in self.masters, f"block {block} is of an unknown epoch")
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
