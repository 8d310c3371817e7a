package io.mkey4j.spark;

import java.io.Serializable;
import java.util.EnumMap;
import java.util.function.Function;
import org.apache.spark.util.LongAccumulator;
import org.jspecify.annotations.Nullable;

/**
 * The bytes of one shuffle that one stage has fetched each way. Spark shows those that are not
 * zero.
 */
final class StageBytes implements Serializable {
  private static final long serialVersionUID = 1;

  private final LongAccumulator byRdma;
  private final EnumMap<Fallbacks.Kind, LongAccumulator> byFallback =
      new EnumMap<>(Fallbacks.Kind.class);

  /** The function makes an accumulator, from the end of its name. */
  StageBytes(Function<String, LongAccumulator> accumulator) {
    byRdma = accumulator.apply("RDMA");
    for (Fallbacks.Kind kind : Fallbacks.Kind.values()) {
      byFallback.put(kind, accumulator.apply("fallback " + kind.metric));
    }
  }

  /** One that nobody reads. */
  static StageBytes unregistered() {
    return new StageBytes(name -> new LongAccumulator());
  }

  synchronized void add(Fallbacks.@Nullable Kind fallback, long bytes) {
    byFallback.getOrDefault(fallback, byRdma).add(bytes);
  }
}
