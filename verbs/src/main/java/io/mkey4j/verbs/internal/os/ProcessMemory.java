package io.mkey4j.verbs.internal.os;

import com.sun.jna.Memory;
import com.sun.jna.Native;
import com.sun.jna.Pointer;
import io.mkey4j.verbs.internal.ffi.Library;

/** This process's memory, reached through the kernel so that a bad address is only an error. */
public final class ProcessMemory {
  private static final Library LIBRARY = Library.libc(() -> C.class);
  private static final int STEP = 1 << 20;

  private ProcessMemory() {}

  /** Copies to or from {@code address}. Returns false if a page is gone or protected. */
  public static boolean copy(long address, byte[] bytes, int offset, int length, boolean store) {
    LIBRARY.require();
    try (Memory bounce = new Memory(Math.min(length, STEP))) {
      for (int done = 0; done < length; ) {
        int step = Math.min(length - done, STEP);
        if (store) {
          bounce.write(0, bytes, offset + done, step);
        }
        if (!transfer(Pointer.nativeValue(bounce), address + done, step, store)) {
          return false;
        }
        if (!store) {
          bounce.read(0, bytes, offset + done, step);
        }
        done += step;
      }
    }
    return true;
  }

  private static boolean transfer(long bounce, long address, int length, boolean store) {
    long[] local = {bounce, length};
    long[] remote = {address, length};
    int pid = (int) ProcessHandle.current().pid();
    long moved =
        store
            ? C.process_vm_writev(pid, local, 1, remote, 1, 0)
            : C.process_vm_readv(pid, local, 1, remote, 1, 0);
    int errno = moved < 0 ? Native.getLastError() : 0;
    if (errno != 0 && errno != LibcAbi.EFAULT) {
      throw Errno.failure(
          "the process must be allowed this system call, which copies from its own memory: "
              + (store ? "process_vm_writev" : "process_vm_readv"),
          errno);
    }
    return moved == length;
  }

  private static final class C {
    static native long process_vm_readv(
        int pid, long[] local, long localCount, long[] remote, long remoteCount, long flags);

    static native long process_vm_writev(
        int pid, long[] local, long localCount, long[] remote, long remoteCount, long flags);
  }
}
