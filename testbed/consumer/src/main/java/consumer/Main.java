package consumer;

import io.mkey4j.ksm.DomainStats;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.Registration;
import io.mkey4j.ksm.Settings;
import io.mkey4j.verbs.Access;
import java.nio.ByteBuffer;

/** Registers a direct buffer as chunks under one key. */
public final class Main {
  public static void main(String[] arguments) {
    Settings settings =
        Settings.load()
            .with("ksm.threads", "2")
            .with("ksm.threshold", "0")
            .with("ksm.chunk_size", "1m");
    ByteBuffer buffer = ByteBuffer.allocateDirect(4 << 20);
    try (KeyDomain domain = KeyDomain.open(settings);
        Registration pool = domain.register(buffer, Access.REMOTE_READ_WRITE)) {
      DomainStats stats = domain.stats();
      if (pool.length() != buffer.capacity() || stats.regions() < 4 || stats.keys() != 1) {
        throw new AssertionError(domain.dump());
      }
    }
  }
}
