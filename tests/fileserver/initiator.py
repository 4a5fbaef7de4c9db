# SPDX-License-Identifier: BSD-3-Clause
"""A bare iSCSI initiator: one session that sends any command to LUN 1 and never retries."""

import itertools
import socket
import struct

GOOD = 0
LOGIN, COMMAND, RESPONSE, DATA_IN = 0x43, 0x01, 0x21, 0x25
NOP_IN, NOP_OUT, LOGOUT = 0x20, 0x40, 0x46
NO_TAG = b"\xff" * 4
HOST = "iqn.2026-01.org.example:test"
TERMS = ["ImmediateData=Yes", "InitialR2T=Yes", "FirstBurstLength=65536", "MaxBurstLength=262144",
         "HeaderDigest=None", "DataDigest=None", "DefaultTime2Wait=0", "DefaultTime2Retain=0",
         "MaxOutstandingR2T=1", "ErrorRecoveryLevel=0", "MaxConnections=1", "DataPDUInOrder=Yes",
         "DataSequenceInOrder=Yes", "MaxRecvDataSegmentLength=65536"]
_sessions = itertools.count(1)


class Initiator:
    def __init__(self, port, target, name=HOST, session=None, greeted=True, more_keys=(),
                 proofs="None"):
        self._socket = socket.create_connection(("127.0.0.1", port), timeout=120)
        self._stream = self._socket.makefile("rb")
        self._number, self._answered = 1, 0
        self.session = session or next(_sessions)
        self.sense = None  # of the last command: key, code and qualifier, in hexadecimal
        keys = [f"InitiatorName={name}", f"TargetName={target}",
                "SessionType=Normal", f"AuthMethod={proofs}", *more_keys]
        # Out of the security stage, and then out of the operational one.
        for transit, keys in (0x81, keys), (0x87, TERMS):
            header = self._negotiate(transit, keys)
            if header[36]:
                raise ConnectionRefusedError(f"login status {header[36:38].hex()}")
        if greeted:
            self.command(bytes(6))  # takes the unit attention that greets a new session

    def _negotiate(self, transit, keys):
        header = bytes(48)
        while not header[36] and header[1] != transit:
            self._send(LOGIN, transit, struct.pack(">BxIxx", 0x80, self.session), 0, b"",
                       "\0".join(keys + [""]).encode())
            header, _ = self._receive()
            keys = []
        return header

    def log_out(self):
        self._send(LOGOUT, 0x80, b"", 0, b"", b"")
        self._receive()
        self.break_link()

    def break_link(self):
        self._stream.close()
        self._socket.close()

    def _send(self, opcode, flags, address, transfer, cdb, data):
        header = struct.pack(">BBxxI8sIIII16s", opcode, flags, len(data), address, self._number,
                             transfer, self._number, self._answered, cdb)
        self._socket.sendall(header + data + bytes(-len(data) % 4))

    def _receive(self):
        header = self._stream.read(48)
        if len(header) < 48:
            raise ConnectionResetError("the target hung up")
        length = int.from_bytes(header[5:8], "big")
        data = self._stream.read(length + -length % 4)[:length]
        if header[0] == NOP_IN and header[16:20] == NO_TAG:
            self._socket.sendall(struct.pack(">BB6x16sII16x", NOP_OUT, 0x80, header[8:24],
                                             self._number, self._answered))
            return self._receive()
        if header[0] != DATA_IN or header[1] & 1:
            self._answered = (int.from_bytes(header[24:28], "big") + 1) % 2**32
        return header, data

    def begin(self, cdb, data=b"", expect=0):
        flags = 0x81 | (0x20 if data else 0) | (0x40 if expect else 0)
        self._send(COMMAND, flags, b"\0\1", len(data) or expect, cdb, data)
        self._number += 1

    def begin_ping(self):
        self._send(NOP_OUT & 0x3F, 0x80, b"", 0xFFFFFFFF, b"", b"")
        self._number += 1

    def next_answer(self):
        """Its opcode, its SCSI status, and whether it has the number that is due."""
        due = self._answered
        header, _ = self._receive()
        return header[0], header[3], int.from_bytes(header[24:28], "big") == due

    def command(self, cdb, data=b"", expect=0):
        """Returns the SCSI status and what was read. `data` is at most 8 KiB."""
        self.begin(cdb, data, expect)
        read = b""
        while True:
            header, payload = self._receive()
            if header[0] == DATA_IN:
                read += payload
            if header[0] == RESPONSE or (header[0] == DATA_IN and header[1] & 1):
                self.sense = (payload[4:5] + payload[14:16]).hex() if header[3] else None
                self.residual = int.from_bytes(header[44:48], "big")
                return header[3], read

    def read(self, offset, length):
        """None if it fails."""
        status, data = self.command(self.cdb(0x88, 0, offset, length), expect=length)
        return data if status == GOOD else None

    def write(self, offset, data, fua=False):
        return self.command(self.cdb(0x8A, 8 * fua, offset, len(data)), data)[0] == GOOD

    def flush(self):
        return self.command(self.cdb(0x91, 0, 0, 0))[0] == GOOD

    def write_same(self, offset, length, unmap, pattern=bytes(512)):
        """A length of 0 means the rest of the disk."""
        return self.command(self.cdb(0x93, 8 * unmap, offset, length), pattern)[0] == GOOD

    def unmap(self, offset, length):
        ranges = struct.pack(">HH4xQI4x", 22, 16, offset // 512, length // 512)
        return self.command(struct.pack(">B6xHx", 0x42, len(ranges)), ranges)[0] == GOOD

    def compare_and_write(self, offset, old, new):
        return self.command(self.cdb(0x89, 0, offset, len(new)), old + new)[0] == GOOD

    def verify(self, offset, length, data=b"", short=False):
        """With `data`, it asks for a comparison."""
        layout, opcode = (">BBIxHx", 0x2F) if short else (">BBQIxx", 0x8F)
        cdb = struct.pack(layout, opcode, 2 if data else 0, offset // 512, length // 512)
        return self.command(cdb, data)[0] == GOOD

    def page(self, code, room=255):
        """Of vital product data."""
        return self.command(struct.pack(">BBBHx", 0x12, 1, code, room), expect=room)[1]

    def _capacity(self):
        return self.command(struct.pack(">BB8xIxx", 0x9E, 0x10, 32), expect=32)[1]

    def size(self):
        return (int.from_bytes(self._capacity()[:8], "big") + 1) * 512

    def sector_sizes(self):
        """Logical and physical."""
        data = self._capacity()
        logical = int.from_bytes(data[8:12], "big")
        return logical, logical << (data[13] & 15)

    @staticmethod
    def cdb(opcode, flags, offset, length):
        return struct.pack(">BBQIxx", opcode, flags, offset // 512, length // 512)
