package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;

import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.Connection;
import io.mkey4j.verbs.RemoteKey;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.function.UnaryOperator;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Calls every public method with null in each place in turn. */
class NullArgumentsTest extends OnRig {
  @Test
  void aNullArgumentIsNamedAndLeavesNothing(@TempDir Path folder) throws Exception {
    KeyDomain domain = domain(PLAIN);
    ByteBuffer buffer = ByteBuffer.allocateDirect(4096);
    Registration registration = domain.register(buffer, RW);
    BufferPool pool = closing(domain.pool(RW));
    Connection connection = closing(Connection.open(rig().pd()));
    List<Object> samples =
        List.of(
            domain,
            registration,
            pool,
            closing(pool.take(4096)),
            closing(domain.scope("sample", Duration.ofHours(1))),
            domain.poolBuilder(RW),
            SharedBuffer.take(pool, 0),
            domain.cache(),
            domain.files(),
            connection,
            Connection.builder(rig().pd()),
            rig().pd(),
            PLAIN,
            RW,
            registration.remote(),
            Request.of(buffer, RW),
            Piece.of(registration),
            buffer,
            "ksm.threads",
            java.net.InetAddress.getLoopbackAddress(),
            Duration.ofHours(1),
            List.of(),
            UnaryOperator.identity(),
            Files.write(folder.resolve("file"), new byte[4096]));
    List<String> unnamed = new ArrayList<>();

    for (Class<?> type :
        List.of(
            KeyDomain.class,
            GrantScope.class,
            PooledBuffer.class,
            BufferPool.Builder.class,
            Registration.class,
            Lease.class,
            BufferPool.class,
            RegistrationCache.class,
            FileCache.class,
            Connection.class,
            Connection.Builder.class,
            Settings.class,
            Access.class,
            RemoteKey.class,
            Request.class,
            Piece.class,
            SharedDomain.class,
            SharedBuffer.class)) {
      for (Method method : type.getDeclaredMethods()) {
        if (Modifier.isPublic(method.getModifiers()) && !method.getName().equals("equals")) {
          callWithNulls(method, samples, unnamed);
        }
      }
    }

    assertThat(unnamed).isEmpty();
  }

  private static void callWithNulls(Method method, List<Object> samples, List<String> unnamed) {
    Class<?>[] types = method.getParameterTypes();
    for (int place = 0; place < types.length; place++) {
      if (types[place].isPrimitive()) {
        continue;
      }
      Object[] arguments = new Object[types.length];
      for (int i = 0; i < types.length; i++) {
        arguments[i] =
            i == place
                ? null
                : types[i].isPrimitive() ? Integer.valueOf(8) : sample(types[i], samples);
      }
      Object receiver =
          Modifier.isStatic(method.getModifiers())
              ? null
              : sample(method.getDeclaringClass(), samples);
      Throwable thrown = catchThrowable(() -> method.invoke(receiver, arguments));
      Throwable cause = thrown == null ? null : thrown.getCause();
      // The JVM's own message is a sentence about our internals.
      if (!(cause instanceof NullPointerException)
          || cause.getMessage() == null
          || !cause.getMessage().matches("[\\w ]+")) {
        unnamed.add(
            "%s.%s, argument %s: %s"
                .formatted(
                    method.getDeclaringClass().getSimpleName(), method.getName(), place, cause));
      }
    }
  }

  private static Object sample(Class<?> type, List<Object> samples) {
    return samples.stream()
        .filter(type::isInstance)
        .findFirst()
        .orElseThrow(() -> new AssertionError("add a sample of " + type));
  }
}
