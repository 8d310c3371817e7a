"""Asks NVIDIA's driver what the GPU bridge assumes of it. It needs a GPU, and neither a card nor Java."""
import ctypes
import mmap
import os
import shutil
import socket
import subprocess
import sys
from ctypes import byref, c_int as I, c_uint64 as U

from cuda_driver import GIB, MIB, Absent, allocate, call, free, free_mib, micros, result, start, status, step, total_bytes

# From cuda.h.
POINTER_ATTRIBUTES = dict(context=1, type=2, sync=6, id=7, managed=8, legacy_ipc=10, start=11, size=12, mapped=13,
                          handle_types=14, rdma=15, pool=17, map_size=18, map_base=19, block=20)
DEVICE_ATTRIBUTES = dict(posix_handles=103, rdma_with_vmm=110, rdma=116, flush_options=117, write_ordering=118,
                         dma_buf=124, fabric_handles=128, host_dma_buf=146)
DMA_BUF_FD = POSIX_FD = PINNED = ON_DEVICE = PCIE_MAPPING = LAZY_PEER_ACCESS = 1
READ_WRITE, EXTERNAL_DMA_BUF, MAP_HOST, SYNC_MEMOPS = 3, 9, 0x08, 0x80
PAGE = mmap.PAGESIZE


class IpcHandle(ctypes.Structure):
    _fields_ = [("bytes", ctypes.c_ubyte * 64)]


class AllocationProperties(ctypes.Structure):
    _fields_ = [("type", I), ("handle_types", I), ("location", I), ("device", I), ("win32", U),
                ("compression", ctypes.c_ubyte), ("rdma", ctypes.c_ubyte), ("usage", ctypes.c_ushort), ("reserved", I)]


def create(size, rdma=1, handle_types=POSIX_FD):
    return result("cuMemCreate", U(size), byref(AllocationProperties(PINNED, handle_types, ON_DEVICE, 0, 0, 0, rdma)), U(0))


def map_all(handles, size):
    """Maps them side by side, in a reservation that is twice as large."""
    base = result("cuMemAddressReserve", U(size * len(handles) * 2), U(0), U(0), U(0))
    for i, handle in enumerate(handles):
        call("cuMemMap", U(base + i * size), U(size), U(0), U(handle), U(0))
    call("cuMemSetAccess", U(base), U(size * len(handles)), (I * 3)(ON_DEVICE, 0, READ_WRITE), U(1))
    return base


def vmm(count, size, **properties):
    return map_all([create(size, **properties) for _ in range(count)], size)


def export(address, size, flags=0):
    return result("cuMemGetHandleForAddressRange", U(address), U(size), DMA_BUF_FD, U(flags), kind=I)


def try_export(address, size, flags=0):
    try:
        dmabuf = export(address, size, flags)
    except RuntimeError as error:
        return str(error)
    with open(dmabuf, "rb", buffering=0):
        return f"{os.fstat(dmabuf).st_size} bytes"


def describe(address, size):
    row = {}
    for name, number in POINTER_ATTRIBUTES.items():
        value = U()
        error = status("cuPointerGetAttribute", byref(value), number, U(address))
        shown = value.value - address if name in ("start", "map_base") else value.value
        row[name] = f"error {error}" if error else bool(shown) if name in ("context", "pool") else shown
    sync = status("cuPointerSetAttribute", byref(I(1)), POINTER_ATTRIBUTES["sync"], U(address))
    return f"{row}; setting sync gives {sync}; dma-buf: {try_export(address & -PAGE, size)}"


def bar1():
    if not shutil.which("nvidia-smi"):
        raise Absent("nvidia-smi")
    text = subprocess.run(["nvidia-smi", "-q", "-d", "MEMORY"], capture_output=True, text=True).stdout
    return " ".join(text[text.index("BAR1"):].split()[:15])


def device():
    step("driver", lambda: result("cuDriverGetVersion", kind=I))
    step("memory", total_bytes)
    step("BAR1", bar1)
    for name, number in DEVICE_ATTRIBUTES.items():
        value = I()
        error = status("cuDeviceGetAttribute", byref(value), number, 0)
        print(f"{name}:", f"error {error}" if error else value.value)


def kinds_of_memory():
    def pooled():
        address = result("cuMemAllocAsync", U(4 * MIB), U(0))
        call("cuStreamSynchronize", U(0))
        return address

    def set_flags():
        before = result("cuCtxGetFlags", kind=I)
        call("cuCtxSetFlags", before & ~MAP_HOST | SYNC_MEMOPS)
        return hex(before), hex(result("cuCtxGetFlags", kind=I))

    step("plain", lambda: describe(allocate(4 * MIB), 4 * MIB))
    allocate(512)
    small = allocate(5000)
    step(f"small, at page offset {small % PAGE}", lambda: describe(small, 2 * PAGE))
    step("beyond a small allocation", lambda: try_export(small & -PAGE, MIB))
    step("VMM, 4 segments", lambda: describe(vmm(4, 2 * MIB), 8 * MIB))
    step("VMM, not RDMA capable", lambda: describe(vmm(1, 2 * MIB, rdma=0), 2 * MIB))
    step("VMM, not shareable", lambda: describe(vmm(1, 2 * MIB, handle_types=0), 2 * MIB))
    step("pool", lambda: describe(pooled(), 4 * MIB))
    step("pinned host", lambda: describe(result("cuMemHostAlloc", U(4 * MIB), 0), 4 * MIB))
    step("context flags, before and after", set_flags)


def dmabufs():
    def inspect(look):
        with open(export(one, 4 * MIB), "rb", buffering=0) as dmabuf:
            return look(dmabuf.fileno())

    one, two = allocate(4 * MIB), allocate(4 * MIB)
    step("unaligned", lambda: try_export(one + 512, PAGE))
    step("one page", lambda: try_export(one + PAGE, PAGE))
    step("with the PCIe flag", lambda: try_export(one, PAGE, PCIE_MAPPING))
    step(f"two allocations, {two - one} apart", lambda: try_export(min(one, two), 8 * MIB))
    step("VMM, past what is mapped", lambda: try_export(vmm(4, 2 * MIB), 10 * MIB))
    step("VMM, across two segments", lambda: try_export(vmm(4, 2 * MIB) + MIB, 2 * MIB))
    step("fdinfo", lambda: inspect(lambda fd: open(f"/proc/self/fdinfo/{fd}").read().split()))
    step("mmap", lambda: inspect(lambda fd: mmap.mmap(fd, PAGE, prot=mmap.PROT_READ)[0]))
    step("import into CUDA", lambda: inspect(
        lambda fd: status("cuImportExternalMemory", byref(U()), (U * 13)(EXTERNAL_DMA_BUF, fd, 0, 4 * MIB))))


def large_exports():
    def cost(address, size, rounds=15):
        return micros(lambda: os.close(export(address, size)), rounds)

    def free_under_a_dmabuf():
        before = free_mib()
        with open(export(large, PAGE), "rb", buffering=0):
            free(large)
            held = free_mib()
        return f"{held - before} MiB come back, and {free_mib() - before} once it is closed"

    size = total_bytes() // 4 // GIB * GIB
    large = allocate(size)
    for part in (PAGE, 2 * MIB, 64 * MIB, GIB, size):
        step(f"export and close of {part}", lambda: cost(large, part))
    step(f"{size} freed under a dma-buf of one page", free_under_a_dmabuf)
    step("export and close of 512 segments", lambda: cost(vmm(512, 20 * MIB), 512 * 20 * MIB, 3))


def share_with_a_child():
    handle, shared = IpcHandle(), []
    call("cuIpcGetMemHandle", byref(handle), U(allocate(4 * MIB)))
    step("VMM as a descriptor", lambda: shared.append(
        result("cuMemExportToShareableHandle", U(create(2 * MIB)), POSIX_FD, U(0), kind=I)) or "ok")
    near, far = socket.socketpair()
    socket.send_fds(near, [bytes(handle)], shared)
    subprocess.run([sys.executable, "-B", __file__, str(far.fileno())], pass_fds=[far.fileno()], timeout=60, check=True)


def child(parent):
    data, shared, _, _ = socket.recv_fds(socket.socket(fileno=parent), 64, 1)

    def open_handle():
        return result("cuIpcOpenMemHandle_v2", IpcHandle.from_buffer_copy(data), LAZY_PEER_ACCESS)

    step("open and close of a handle", lambda: micros(lambda: call("cuIpcCloseMemHandle", U(open_handle()))))
    step("opened from an IPC handle", lambda: describe(open_handle(), 2 * MIB))
    for fd in shared:
        step("VMM from a descriptor", lambda: describe(
            map_all([result("cuMemImportFromShareableHandle", U(fd), POSIX_FD)], 2 * MIB), 2 * MIB))


start()
if len(sys.argv) > 1:
    child(int(sys.argv[1]))
else:
    for part in (device, kinds_of_memory, dmabufs, large_exports, share_with_a_child):
        part()
