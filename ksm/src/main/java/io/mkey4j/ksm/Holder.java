package io.mkey4j.ksm;

import static java.util.Objects.requireNonNull;

import java.util.List;
import java.util.Map;

/**
 * Something that holds pinned bytes, as {@code mkey4j inspect} shows it. A scope's and a channel's
 * bytes are also a pool's, a cache's or a registration's.
 *
 * @param kind such as {@code pool}, {@code cache}, {@code file}, {@code scope} or {@code channel}
 * @param count of its buffers, entries, windows or keys
 */
public record Holder(String kind, String name, long bytes, long count) {
  /**
   * Names the holders and fallbacks of something that is built on a domain, such as a transport.
   */
  public interface Source {
    /** Called on the thread of whoever looks, with no lock held. */
    List<Holder> holders();

    /** Counts by name, which are shown beside the domain's own. */
    default Map<String, Long> fallbacks() {
      return Map.of();
    }
  }

  /** Throws for null. */
  public Holder {
    requireNonNull(kind, "kind");
    requireNonNull(name, "name");
  }
}
