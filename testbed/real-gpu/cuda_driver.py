"""What both trials need: NVIDIA's driver through ctypes, and steps that print their outcome."""
import ctypes
import statistics
import time
from ctypes import byref, c_uint64 as U

MIB, GIB = 1 << 20, 1 << 30
library = ctypes.CDLL("libcuda.so.1")


class Absent(Exception):
    """The library lacks a function, as the GPU stand-in lacks all that mkey4j does not call."""


def status(name, *arguments):
    if not hasattr(library, name):
        raise Absent(name)
    return getattr(library, name)(*arguments)


def call(name, *arguments):
    error = status(name, *arguments)
    if error:
        raise RuntimeError(f"{name} gave error {error}")


def result(name, *arguments, kind=U):
    """Calls a function whose first argument receives its result."""
    value = kind()
    call(name, byref(value), *arguments)
    return value.value


def start():
    call("cuInit", 0)
    call("cuCtxPushCurrent_v2", U(result("cuDevicePrimaryCtxRetain", 0)))


def allocate(size):
    return result("cuMemAlloc_v2", U(size))


def free(address):
    call("cuMemFree_v2", U(address))


def total_bytes():
    return result("cuDeviceTotalMem_v2", 0)


def free_mib():
    return result("cuMemGetInfo_v2", byref(U())) // MIB


def micros(work, rounds=15):
    times = []
    for _ in range(rounds):
        before = time.perf_counter()
        work()
        times.append(time.perf_counter() - before)
    return f"{statistics.median(times) * 1e6:.1f} us"


def step(name, work):
    """Prints what the work gives or throws, so that one surprise does not end a trial."""
    try:
        outcome = work()
    except Absent as function:
        outcome = f"skipped, for lack of {function}"
    except Exception as error:
        outcome = f"THROWS {type(error).__name__}: {str(error)[:500]}"
    print(f"{name}: {outcome}", flush=True)
