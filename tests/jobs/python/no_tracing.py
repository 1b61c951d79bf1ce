"""A sandbox that denies ptrace and process_vm_readv. As a program, it becomes its arguments."""

import ctypes
import os
import struct
import sys


def refuse_tracing():
    load, jump_if, give, refuse, allow = 0x20, 0x15, 0x06, 0x50001, 0x7FFF0000
    ptrace, process_vm_readv = {"x86_64": (101, 310), "aarch64": (117, 270)}[os.uname().machine]
    no_new_privileges, seccomp = 38, 22
    rules = [(load, 0, 0, 0), (jump_if, 1, 0, ptrace), (jump_if, 0, 1, process_vm_readv)]
    rules += [(give, 0, 0, refuse), (give, 0, 0, allow)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
    prctl = ctypes.CDLL(None).prctl
    assert prctl(no_new_privileges, 1, 0, 0, 0) == 0
    assert prctl(seccomp, 2, struct.pack("HP", len(rules), ctypes.addressof(code))) == 0
    assert ctypes.CDLL(None).ptrace(0, 0, 0, 0) == -1


if __name__ == "__main__":
    refuse_tracing()
    os.execvp(sys.argv[1], sys.argv[1:])
