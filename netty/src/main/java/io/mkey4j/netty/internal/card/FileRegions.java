package io.mkey4j.netty.internal.card;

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
import java.nio.file.attribute.BasicFileAttributes;
import org.jspecify.annotations.Nullable;

/**
 * Finds the file of a {@link DefaultFileRegion}, which neither Netty nor a {@link FileChannel}
 * tells.
 */
public final class FileRegions {
  private FileRegions() {}

  /**
   * Opens a region's file, as a socket would, so that all parts are one file's. It gives the file's
   * key, if that is sure.
   */
  public static @Nullable Object open(DefaultFileRegion region) {
    try {
      Object key = keyOf(pathOf(region));
      region.open();
      return key.equals(keyOf(pathOf(region))) ? key : null;
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    } catch (ReflectiveOperationException hidden) {
      return null;
    }
  }

  /**
   * A lease on part of an open region. It may wait for a disk, and throws if the file is not found.
   */
  public static Lease acquire(
      KeyDomain domain,
      DefaultFileRegion region,
      @Nullable Object fileKey,
      long offset,
      long length) {
    try {
      if (fileKey != null && isNamed(pathOf(region), fileKey)) {
        Lease lease = domain.files().acquire(pathOf(region), region.position() + offset, length);
        if (isNamed(pathOf(region), fileKey)) {
          return lease;
        }
        lease.close();
      }
      return acquire(
          domain,
          (FileChannel) requireNonNull(field(region, "file")),
          region.position() + offset,
          length);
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

  private static boolean isNamed(Path path, Object fileKey) {
    try {
      return fileKey.equals(keyOf(path));
    } catch (IOException removed) {
      return false;
    }
  }

  private static Object keyOf(Path path) throws IOException {
    return Files.readAttributes(path, BasicFileAttributes.class).fileKey();
  }

  private static Path pathOf(DefaultFileRegion region) throws ReflectiveOperationException {
    return ((File) requireNonNull(field(region, "f"))).toPath();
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
