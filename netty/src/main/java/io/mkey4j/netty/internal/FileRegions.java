package io.mkey4j.netty.internal;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.Lease;
import io.netty.channel.DefaultFileRegion;
import io.netty.util.internal.PlatformDependent;
import java.io.File;
import java.io.FileDescriptor;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.lang.reflect.Field;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import org.jspecify.annotations.Nullable;

/**
 * Finds the file of a {@link DefaultFileRegion}, which neither Netty nor a {@link FileChannel}
 * tells.
 */
final class FileRegions {
  private FileRegions() {}

  /** A lease on part of the region. It may wait for a disk, and throws if the file is not found. */
  static Lease acquire(KeyDomain domain, DefaultFileRegion region, long offset, long length) {
    try {
      FileChannel channel = (FileChannel) field(region, "file");
      if (channel == null) {
        Path file = ((File) requireNonNull(field(region, "f"))).toPath();
        return domain.files().acquire(file, region.position() + offset, length);
      }
      return acquire(domain, channel, region.position() + offset, length);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    } catch (ReflectiveOperationException e) {
      throw new IllegalStateException("this version of Netty or Java hides a region's file", e);
    }
  }

  private static Lease acquire(KeyDomain domain, FileChannel channel, long offset, long length)
      throws IOException, ReflectiveOperationException {
    Path open = Path.of("/proc/self/fd/" + descriptorOf(channel));
    // By its own name if it still has that, so that all regions of a file share its windows.
    Path link = Files.readSymbolicLink(open);
    Path name = Files.exists(link) && Files.isSameFile(link, open) ? link : open;
    Lease lease = domain.files().acquire(name, offset, length);
    try {
      // The descriptor's number is another file's once the channel has closed.
      if (Files.isSameFile(name, open) && channel.isOpen()) {
        return lease;
      }
      throw new IOException(name + " is no longer the region's file");
    } catch (IOException e) {
      lease.close();
      throw e;
    }
  }

  private static @Nullable Object field(DefaultFileRegion region, String name)
      throws ReflectiveOperationException {
    Field field = DefaultFileRegion.class.getDeclaredField(name);
    field.setAccessible(true);
    return field.get(region);
  }

  private static int descriptorOf(FileChannel channel) throws ReflectiveOperationException {
    Field held = channel.getClass().getDeclaredField("fd");
    if (!PlatformDependent.hasUnsafe() || held.getType() != FileDescriptor.class) {
      throw new NoSuchFieldException("a channel's descriptor is out of reach without Unsafe");
    }
    Object descriptor =
        PlatformDependent.getObject(channel, PlatformDependent.objectFieldOffset(held));
    return PlatformDependent.getInt(
        descriptor,
        PlatformDependent.objectFieldOffset(FileDescriptor.class.getDeclaredField("fd")));
  }
}
