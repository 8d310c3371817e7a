package io.mkey4j.ksm.internal.cache;

import io.mkey4j.verbs.Access;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import org.jspecify.annotations.Nullable;

/**
 * Calls that the compiler must not inline into a hit. Warm-up makes them look hot; with them
 * inside, {@code acquire} grows too large to be inlined itself, and then every lease is allocated.
 * The compiler cannot see through a handle in a field that is not final.
 */
final class SlowPaths {
  private static MethodHandle find =
      handle(Shelf.class, "find", Entry.class, long.class, long.class, int.class);
  private static MethodHandle claim = handle(Hazards.class, "claimAny", long.class, Entry.class);
  private static MethodHandle hold =
      handle(
          RegionCache.class,
          "hold",
          RegionCache.Hold.class,
          Entry.class,
          long.class,
          long.class,
          Access.class);
  private static MethodHandle settle =
      handle(
          RegionCache.class, "settle", void.class, Entry.class, long.class, RegionCache.Hold.class);

  private SlowPaths() {}

  static @Nullable Entry find(Shelf shelf, long address, long length, int flags) {
    try {
      return (Entry) find.invokeExact(shelf, address, length, flags);
    } catch (Throwable e) {
      throw rethrow(e);
    }
  }

  static long claim(Hazards hazards, Entry entry) {
    try {
      return (long) claim.invokeExact(hazards, entry);
    } catch (Throwable e) {
      throw rethrow(e);
    }
  }

  static RegionCache.Hold hold(
      RegionCache cache, @Nullable Entry found, long address, long length, Access access) {
    try {
      return (RegionCache.Hold) hold.invokeExact(cache, found, address, length, access);
    } catch (Throwable e) {
      throw rethrow(e);
    }
  }

  static void settle(
      RegionCache cache, Entry entry, long ticket, RegionCache.@Nullable Hold counted) {
    try {
      settle.invokeExact(cache, entry, ticket, counted);
    } catch (Throwable e) {
      throw rethrow(e);
    }
  }

  // None of the four methods throws a checked exception.
  @SuppressWarnings("unchecked")
  private static <T extends Throwable> RuntimeException rethrow(Throwable thrown) throws T {
    throw (T) thrown;
  }

  private static MethodHandle handle(
      Class<?> owner, String name, Class<?> result, Class<?>... parameters) {
    try {
      return MethodHandles.lookup()
          .findVirtual(owner, name, MethodType.methodType(result, parameters));
    } catch (ReflectiveOperationException e) {
      throw new LinkageError(name, e);
    }
  }
}
