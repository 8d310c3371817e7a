"""Passes a tensor on GPU 0 to TensorDaemon, and prints its remote key: share_tensor.py SOCKET.

A peer can read the tensor until a line is typed. Without PyTorch the memory comes from the driver.
"""
import ctypes
import mmap
import os
import socket
import struct
import sys
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p

DMA_BUF_FD = 1  # CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD
CONTENT = bytes(i % 251 for i in range(20_000))
driver = ctypes.CDLL("libcuda.so.1")


def cuda(name, *arguments):
    status = getattr(driver, name)(*arguments)
    if status != 0:
        sys.exit(f"{name} failed with CUDA error {status}")


def allocate():
    """Gives the address of CONTENT on the GPU, and what keeps it allocated."""
    try:
        import torch
    except ImportError:
        pointer = c_uint64()
        cuda("cuMemAlloc_v2", byref(pointer), c_size_t(len(CONTENT)))
        cuda("cuMemcpyHtoD_v2", pointer, CONTENT, c_size_t(len(CONTENT)))
        return pointer.value, None
    tensor = torch.tensor(list(CONTENT), dtype=torch.uint8, device="cuda:0")
    return tensor.data_ptr(), tensor


def share(daemon, address, length):
    """Gives a key to exactly these bytes, although a dma-buf has whole pages."""
    offset = address % mmap.PAGESIZE
    size = -(-(offset + length) // mmap.PAGESIZE) * mmap.PAGESIZE
    dmabuf = c_int()
    cuda("cuMemGetHandleForAddressRange", byref(dmabuf), c_uint64(address - offset), c_size_t(size), DMA_BUF_FD, c_uint64(0))
    try:
        socket.send_fds(daemon, [struct.pack(">qq", offset, length)], [dmabuf.value])
    finally:
        os.close(dmabuf.value)
    return daemon.recv(4096) or sys.exit("the daemon refused the memory: see its log")


def main(path):
    # PyTorch uses the primary context too.
    context = c_void_p()
    cuda("cuInit", 0)
    cuda("cuDevicePrimaryCtxRetain", byref(context), 0)
    cuda("cuCtxPushCurrent_v2", context)
    address, _owner = allocate()
    # A copy may return before a card could read its bytes.
    cuda("cuCtxSynchronize")
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as daemon:
        daemon.connect(path)
        # All but the first 5,000 bytes, as a slice would be.
        print(share(daemon, address + 5000, len(CONTENT) - 5000).hex(), flush=True)
        sys.stdin.readline()


if __name__ == "__main__":
    main(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__)
