"""Tries the GPU bridge on a framework's memory, in one process through JPype: bridge_trial.py CASE.

CASE is driver, plain, expandable, pool or others. JAVA_HOME and CLASSPATH name Java and mkey4j.
"""
import os
import subprocess
import sys
import threading
import time

import jpype

import cuda_driver as cuda
from cuda_driver import MIB, micros, step

ALLOCATORS = {"plain": "", "expandable": "expandable_segments:True", "pool": "backend:cudaMallocAsync"}

jpype.startJVM(os.environ["JAVA_HOME"] + "/lib/server/libjvm.so", "-Xmx1g",
               classpath=os.environ["CLASSPATH"].split(":"), convertStrings=True)
Access = jpype.JClass("io.mkey4j.verbs.Access")
ByteBuffer = jpype.JClass("java.nio.ByteBuffer")
READ, LOCAL = Access.REMOTE_READ, Access.LOCAL_READ
domain = jpype.JClass("io.mkey4j.ksm.KeyDomain").open()
bridge = jpype.JClass("io.mkey4j.gpu.GpuBridge").on(domain)
CUDA = jpype.JClass("io.mkey4j.gpu.Vendor").CUDA


class DriverMemory:
    def __init__(self, size):
        self.address, self.size = cuda.allocate(size), size

    def free(self):
        cuda.free(self.address)


class TorchMemory:
    def __init__(self, size):
        self.tensor = torch.empty(size, dtype=torch.uint8, device="cuda")
        self.address, self.size = self.tensor.data_ptr(), size

    def free(self):
        del self.tensor
        torch.cuda.empty_cache()


def lease(address, length, access=READ):
    with bridge.acquire(address, length, access) as each:
        return each.remote().length() if access == READ else each.length()


def leases(small, large):
    step("a small tensor", lambda: lease(small.address, small.size))
    step("prepareForRdma", lambda: bridge.gpus(CUDA)[0].prepareForRdma())
    step("a small tensor again", lambda: lease(small.address, small.size))
    step("a hit on it", lambda: micros(lambda: lease(small.address, small.size, LOCAL), 300))
    step(f"{large.size // MIB} MiB", lambda: micros(lambda: lease(large.address, large.size), 1))
    step("a block of it", lambda: micros(lambda: lease(large.address + MIB, 65536)))

    def attached():
        with bridge.attach(large.address, large.size, READ):
            return micros(lambda: lease(large.address + MIB, 65536, LOCAL), 300)

    step("a block of it, attached", attached)
    step("the cache, and fallbacks", lambda: f"{bridge.keyCache().stats()} {domain.stats().fallbacks()}")


def sharing(memory):
    def share(export, how):
        with getattr(bridge, export)(memory.address + MIB, MIB) as exported:
            print(how, bytes(exported.token()).hex(), file=child.stdin, flush=True)
            while child.stderr.readline() not in ("done\n", ""):
                pass
        return "ok"

    child = subprocess.Popen([sys.executable, "-B", __file__, "importer"], stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    step("exportForKeys", lambda: share("exportForKeys", "openForKeys"))
    step("export", lambda: share("export", "open"))
    step(f"{memory.size // MIB} MiB freed under an idle importer; MiB back after a second", lambda: comes_back(memory, 1))
    child.communicate()


def importer():
    def use(how, token):
        with getattr(bridge, how)(bytes.fromhex(token)) as opened, opened.acquire(READ) as each:
            return each.remote().length()

    for line in sys.stdin:
        step("  " + line.split()[0], lambda: use(*line.split()))
        print("done", file=sys.stderr, flush=True)


def comes_back(memory, seconds):
    before = cuda.free_mib()
    memory.free()
    time.sleep(seconds)
    return cuda.free_mib() - before


def freeing(allocate, sizes):
    for size, seconds in sizes:
        memory = allocate(size)
        step(f"4 KiB of {size // MIB} MiB", lambda: lease(memory.address, 4096))
        step(f"that freed; MiB back after {seconds} s", lambda: comes_back(memory, seconds))


def copies(allocate, sizes):
    for size in sizes:
        target = allocate(size)
        with domain.allocate(size, Access.LOCAL_WRITE) as host:
            step(f"a copy of {size} to the GPU", lambda: micros(lambda: bridge.copyToGpu(target.address, host.view()), 9))
            step(f"a copy of {size} to the host", lambda: micros(lambda: bridge.copyToHost(host.view(), target.address), 9))
    step("flushRemoteWrites", lambda: bridge.gpus(CUDA)[0].flushRemoteWrites())
    step("nearby cards", lambda: bridge.gpus(CUDA)[0].nearbyCards())


def beside_torch():
    def capture(work):
        graph, x = torch.cuda.CUDAGraph(), torch.ones(8, device="cuda")
        with torch.cuda.graph(graph):
            x += 1
            beside = threading.Thread(target=lambda: step("  beside the capture", work))
            beside.start()
            beside.join()
            x += 1
        graph.replay()
        return x[0].item()

    def copy_during_a_write():
        target, seen = TorchMemory(MIB), ByteBuffer.allocateDirect(1)
        target.tensor.zero_()
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(10 ** 9)
            target.tensor.fill_(7)
        bridge.copyToHost(seen, target.address)
        torch.cuda.synchronize()
        return seen.get(0)

    def register(address):
        with domain.register(address, 4096, READ) as registration:
            return registration.length()

    fresh = TorchMemory(256 * MIB)
    pinned = torch.empty(fresh.size, dtype=torch.uint8, pin_memory=True)
    step("a graph beside a first lease", lambda: capture(lambda: lease(fresh.address, fresh.size)))
    step("a graph beside the check for freed memory", lambda: capture(lambda: time.sleep(1)))
    step("a graph beside a copy", lambda: capture(lambda: bridge.copyToGpu(fresh.address, ByteBuffer.allocateDirect(4096))))
    step("a copy while another stream writes 7", copy_during_a_write)
    step("a pinned host tensor, by the domain", lambda: register(pinned.data_ptr()))
    step("a pinned host tensor, by the bridge", lambda: lease(pinned.data_ptr(), 4096))
    step("a device pointer, by the domain", lambda: register(fresh.address))
    step(f"PyTorch's copy of {fresh.size} to the GPU", lambda: micros(lambda: fresh.tensor.copy_(pinned), 9))
    step(f"PyTorch's copy of {fresh.size} to the host", lambda: micros(lambda: pinned.copy_(fresh.tensor), 9))


def cupy_and_jax():
    import cupy
    import jax.numpy
    array = cupy.ones(MIB, dtype="uint8")
    step("CuPy", lambda: lease(array.data.ptr, MIB))
    array = jax.numpy.ones(MIB, dtype="uint8").block_until_ready()
    address = array.unsafe_buffer_pointer()
    step("JAX", lambda: lease(address, MIB))
    step("JAX's whole allocation", lambda: bridge.find(address).get().length())
    step("JAX, export", lambda: len(bridge.export(address, MIB).token()))


def trial(allocate, large, largest):
    """Of the sizes, 64 MiB fits gpu.idle_percent and `largest` does not."""
    leases(allocate(5000), allocate(large))
    sharing(allocate(64 * MIB))
    freeing(allocate, [(64 * MIB, 1), (largest, 0)])
    copies(allocate, [4096, min(large, 256 * MIB)])


case = sys.argv[1] if len(sys.argv) == 2 else None
if case == "importer":
    importer()
elif case == "others":
    cupy_and_jax()
elif case == "driver":
    cuda.start()
    trial(DriverMemory, 8 * MIB, cuda.total_bytes() // 8)
elif case in ALLOCATORS:
    os.environ["PYTORCH_CUDA_ALLOC_CONF"] = ALLOCATORS[case]
    import torch
    cuda.start()
    trial(TorchMemory, cuda.total_bytes() // 8, cuda.total_bytes() * 5 // 8)
    beside_torch()
else:
    sys.exit(__doc__)
step("close", lambda: bridge.close() or domain.close())
if case in ALLOCATORS:
    step("PyTorch afterwards", lambda: torch.ones(4, device="cuda").sum().item())
