package io.mkey4j.sim;

import static io.mkey4j.verbs.internal.os.LibcAbi.*;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowableOfType;

import io.mkey4j.mlx5.internal.command.DevxChannel;
import io.mkey4j.verbs.ProtectionDomain;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.seam.Mr;
import io.mkey4j.verbs.internal.seam.Pd;
import io.mkey4j.verbs.internal.util.Ranges;
import java.nio.ByteBuffer;
import java.util.Arrays;
import org.assertj.core.api.ThrowableAssert.ThrowingCallable;
import org.junit.jupiter.api.AfterEach;

/** Sparse memory, and commands written as bit fields, apart from both the encoder and decoder. */
abstract class Fixture {
  static final int PAGE = Libc.pageSize();
  static final int MIB = 1 << 20;
  static final int ALL = 15;
  private static final long RESERVED = 6L << 30;

  private final long reserved =
      Libc.mmap(
          0, RESERVED, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  final long base = Ranges.roundUp(reserved, 2 * MIB);
  SimulatedDevice device;
  Pd pd;
  DevxChannel devx;

  Fixture() {
    use(SimulatedDevice.builder());
  }

  @AfterEach
  void unmap() {
    Libc.munmap(reserved, RESERVED);
  }

  final void use(SimulatedDevice.Builder builder) {
    device = builder.build();
    use(device.protectionDomain());
  }

  final void use(ProtectionDomain domain) {
    pd = Pd.of(domain);
    devx = ((DevxChannel.Source) pd).devx();
  }

  Mr register(long offset, long length, int flags) {
    return pd.register(base + offset, length, base + offset, flags);
  }

  void protect(long offset, int protection) {
    Libc.mmap(base + offset, PAGE, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
  }

  record Entry(long size, int lkey, long address) {}

  record Made(int key, DevxChannel.Handle handle) {}

  /** A key with every right but atomics, and tag 5. */
  byte[] klm(long start, long length, Entry... entries) {
    return list(start, length, (entries.length + 3) & ~3, entries);
  }

  /** A KLM key that is sent with {@code slots} entries. */
  byte[] list(long start, long length, int slots, Entry... entries) {
    byte[] in = new byte[272 + 16 * slots];
    set(in, 0, 16, 0x200);
    set(in, 0x92, 4, 15);
    set(in, 0x96, 2, 2);
    set(in, 0xa0, 32, 0xffffff05L);
    set(in, 0xe8, 24, devx.pdn());
    set(in, 0x100, 64, start);
    set(in, 0x140, 64, length);
    set(in, 0x220, 32, slots);
    set(in, 0x300, 32, slots);
    ByteBuffer list = ByteBuffer.wrap(in).position(272);
    for (Entry entry : entries) {
      list.putInt((int) entry.size()).putInt(entry.lkey()).putLong(entry.address());
    }
    return in;
  }

  /** As {@link #klm}, with entries of 1 MiB from {@link #base} on. */
  byte[] ksm(long start, long length, int... lkeys) {
    Entry[] entries = new Entry[lkeys.length];
    Arrays.setAll(entries, i -> new Entry(MIB, lkeys[i], base + (long) i * MIB));
    return set(set(list(start, length, entries.length, entries), 0x96, 2, 3), 0x25b, 5, 20);
  }

  static byte[] atomic(byte[] in) {
    return set(in, 0x91, 1, 1);
  }

  Made create(byte[] in) {
    byte[] out = new byte[16];
    DevxChannel.Handle handle = devx.create(in, out);
    return new Made((int) (get(out, 0x48, 24) << 8 | get(in, 0xb8, 8)), handle);
  }

  void assertStatus(byte[] in, int status, String why) {
    byte[] out = new byte[80];
    long live = device.liveKeys();
    assertThat(assertErrno(EREMOTEIO, () -> devx.create(in, out))).hasMessageContaining(why);
    assertThat(get(out, 0, 8)).isEqualTo(status);
    assertThat(get(out, 0x20, 32)).isNotZero();
    assertThat(device.liveKeys()).isEqualTo(live);
  }

  static RdmaException assertErrno(int errno, ThrowingCallable call) {
    RdmaException e = catchThrowableOfType(RdmaException.class, call);
    assertThat(e).isNotNull().extracting(RdmaException::errno).isEqualTo(errno);
    return e;
  }

  static void assertRefused(String why, ThrowingCallable call) {
    RdmaException e = catchThrowableOfType(RdmaException.class, call);
    assertThat(e).hasMessageContaining(why);
    assertThat(e.reason()).isEqualTo(RdmaException.Reason.ACCESS_REFUSED);
  }

  static byte[] set(byte[] bytes, int offset, int width, long value) {
    for (int i = 0; i < width; i++) {
      int bit = offset + width - 1 - i;
      int mask = 0x80 >> (bit % 8);
      bytes[bit / 8] =
          (byte) ((value >>> i & 1) == 0 ? bytes[bit / 8] & ~mask : bytes[bit / 8] | mask);
    }
    return bytes;
  }

  static long get(byte[] bytes, int offset, int width) {
    long value = 0;
    for (int bit = offset; bit < offset + width; bit++) {
      value = value << 1 | (bytes[bit / 8] >> (7 - bit % 8) & 1);
    }
    return value;
  }
}
