package io.mkey4j.ksm.internal.cache;

import io.mkey4j.verbs.Access;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;

/**
 * Calls that the compiler must not inline. With them inside, {@code acquire} grows too large to be
 * inlined itself, and then every lease is allocated. The compiler cannot see through a handle in a
 * field that is not final.
 */
final class OutOfLine {
  private static MethodHandle claim =
      handle("claim", Slot.class, long.class, long.class, Access.class);
  private static MethodHandle settle = handle("settle", void.class, Slot.class, long.class);

  private OutOfLine() {}

  static Slot claim(RegionCache cache, long address, long length, Access access) {
    try {
      return (Slot) claim.invokeExact(cache, address, length, access);
    } catch (Throwable e) {
      throw rethrow(e);
    }
  }

  static void settle(RegionCache cache, Slot slot, long ticket) {
    try {
      settle.invokeExact(cache, slot, ticket);
    } catch (Throwable e) {
      throw rethrow(e);
    }
  }

  // Neither method throws a checked exception.
  @SuppressWarnings("unchecked")
  private static <T extends Throwable> RuntimeException rethrow(Throwable thrown) throws T {
    throw (T) thrown;
  }

  private static MethodHandle handle(String name, Class<?> result, Class<?>... parameters) {
    try {
      return MethodHandles.lookup()
          .findVirtual(RegionCache.class, name, MethodType.methodType(result, parameters));
    } catch (ReflectiveOperationException e) {
      throw new LinkageError(name, e);
    }
  }
}
