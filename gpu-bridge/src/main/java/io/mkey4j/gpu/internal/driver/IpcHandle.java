package io.mkey4j.gpu.internal.driver;

import com.sun.jna.Structure;

/** An IPC handle as the open calls take it: by value. Public only for JNA. */
@Structure.FieldOrder("bytes")
public final class IpcHandle extends Structure implements Structure.ByValue {
  public byte[] bytes = new byte[Driver.HANDLE_SIZE];

  static IpcHandle of(byte[] bytes) {
    if (bytes.length != Driver.HANDLE_SIZE) {
      throw new IllegalArgumentException(
          "an IPC handle has %s bytes, not %s".formatted(Driver.HANDLE_SIZE, bytes.length));
    }
    IpcHandle handle = new IpcHandle();
    System.arraycopy(bytes, 0, handle.bytes, 0, bytes.length);
    return handle;
  }
}
