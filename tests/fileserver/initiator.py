# SPDX-License-Identifier: BSD-3-Clause
"""A bare iSCSI initiator: one session that sends any command to LUN 1 and never retries."""

import socket
import struct

GOOD = 0
LOGIN, COMMAND, RESPONSE, DATA_IN = 0x43, 0x01, 0x21, 0x25


class Initiator:
    def __init__(self, port, target):
        self._socket = socket.create_connection(("127.0.0.1", port), timeout=120)
        self._stream = self._socket.makefile("rb")
        self._number = 1
        keys = ["InitiatorName=iqn.2026-01.org.example:test", f"TargetName={target}",
                "SessionType=Normal", "ImmediateData=Yes", "FirstBurstLength=65536"]
        # From the operational stage straight to the full feature phase.
        self._send(LOGIN, 0x87, b"\x80\0\0\0\0\1\0\0", 0, b"", "\0".join(keys + [""]).encode())
        header, _ = self._receive()
        if header[36]:
            raise ConnectionRefusedError(f"login status {header[36:38].hex()}")
        self.command(bytes(6))  # takes the unit attention that greets a new session

    def _send(self, opcode, flags, address, transfer, cdb, data):
        header = struct.pack(">BBxxI8sIIII16s", opcode, flags, len(data), address, self._number,
                             transfer, self._number, 0, cdb)
        self._socket.sendall(header + data + bytes(-len(data) % 4))

    def _receive(self):
        header = self._stream.read(48)
        if len(header) < 48:
            raise ConnectionResetError("the target hung up")
        length = int.from_bytes(header[5:8], "big")
        return header, self._stream.read(length + -length % 4)[:length]

    def command(self, cdb, data=b"", expect=0):
        """Returns the SCSI status and what was read. `data` is at most 8 KiB."""
        flags = 0x81 | (0x20 if data else 0) | (0x40 if expect else 0)
        self._send(COMMAND, flags, b"\0\1", len(data) or expect, cdb, data)
        self._number += 1
        read = b""
        while True:
            header, payload = self._receive()
            if header[0] == DATA_IN:
                read += payload
            if header[0] == RESPONSE or (header[0] == DATA_IN and header[1] & 1):
                return header[3], read

    def read(self, offset, length):
        """None if it fails."""
        status, data = self.command(self._cdb(0x88, 0, offset, length), expect=length)
        return data if status == GOOD else None

    def write(self, offset, data, fua=False):
        return self.command(self._cdb(0x8A, 8 * fua, offset, len(data)), data)[0] == GOOD

    def flush(self):
        return self.command(self._cdb(0x91, 0, 0, 0))[0] == GOOD

    def write_same(self, offset, length, unmap):
        """Zeros. A length of 0 means the rest of the disk."""
        return self.command(self._cdb(0x93, 8 * unmap, offset, length), bytes(512))[0] == GOOD

    def unmap(self, offset, length):
        ranges = struct.pack(">HH4xQI4x", 22, 16, offset // 512, length // 512)
        return self.command(struct.pack(">B6xHx", 0x42, len(ranges)), ranges)[0] == GOOD

    def page(self, code):
        """Of vital product data."""
        return self.command(struct.pack(">BBBHx", 0x12, 1, code, 255), expect=255)[1]

    def sector_sizes(self):
        """Logical and physical."""
        _, data = self.command(struct.pack(">BB8xIxx", 0x9E, 0x10, 32), expect=32)
        logical = int.from_bytes(data[8:12], "big")
        return logical, logical << (data[13] & 15)

    @staticmethod
    def _cdb(opcode, flags, offset, length):
        return struct.pack(">BBQIxx", opcode, flags, offset // 512, length // 512)
