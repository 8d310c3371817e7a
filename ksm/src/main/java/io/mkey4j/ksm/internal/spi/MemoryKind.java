package io.mkey4j.ksm.internal.spi;

import io.mkey4j.verbs.internal.ibv.VerbsAbi;
import io.mkey4j.verbs.internal.seam.Mr;
import io.mkey4j.verbs.internal.seam.Pd;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/** What kind of memory a registration names, and so how a region of it is made. */
public interface MemoryKind {
  /** Ordinary memory, pinned. */
  MemoryKind HOST = Pd::register;

  /** Ordinary memory that the card faults in as it goes. */
  MemoryKind ON_DEMAND =
      new MemoryKind() {
        @Override
        public Mr register(Pd pd, long address, long length, long iova, int flags) {
          return pd.register(address, length, iova, flags | VerbsAbi.ACCESS_ON_DEMAND);
        }

        @Override
        public Optional<String> whyOneRegion() {
          return Optional.of("pages are brought in on demand, and none is pinned");
        }
      };

  Mr register(Pd pd, long address, long length, long iova, int flags);

  /** Present if the memory is never chunked. Only {@link #HOST} is prefaulted. */
  default Optional<String> whyOneRegion() {
    return Optional.empty();
  }

  /** Keeps what {@link #register} needs, until the result is run once. */
  default Runnable retain() {
    return () -> {};
  }

  /** What a cached key keeps alive; null if no device's memory. It calls no driver. */
  default @Nullable Footprint footprint() {
    return null;
  }

  /** The public type that registers it, for advice. */
  default String registeredBy() {
    return "KeyDomain";
  }

  /** What the last {@link #register} had to fall back to, if anything. */
  default Optional<String> fallback() {
    return Optional.empty();
  }
}
