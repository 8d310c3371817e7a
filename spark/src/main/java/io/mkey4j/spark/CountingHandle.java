package io.mkey4j.spark;

import java.io.IOException;
import java.io.ObjectOutputStream;
import java.util.ArrayDeque;
import java.util.Deque;
import org.apache.spark.ShuffleDependency;
import org.apache.spark.SparkContext;
import org.apache.spark.shuffle.BaseShuffleHandle;
import org.apache.spark.shuffle.ShuffleHandle;
import org.jspecify.annotations.Nullable;

/**
 * Carries accumulators to a shuffle's tasks. The driver serializes it once for each stage, which so
 * gets its own.
 */
final class CountingHandle<K, V, C> extends BaseShuffleHandle<K, V, C> {
  private static final long serialVersionUID = 1;
  private static final int STAGES_AT_ONCE = 100;

  private final ShuffleHandle sparks;
  private final transient @Nullable SparkContext driver;
  // Spark refers to accumulators weakly.
  private final transient Deque<StageBytes> recent = new ArrayDeque<>();
  private @Nullable StageBytes bytes;

  CountingHandle(ShuffleHandle sparks, ShuffleDependency<K, V, C> dependency) {
    super(sparks.shuffleId(), dependency);
    this.sparks = sparks;
    this.driver = dependency.rdd().context();
  }

  static ShuffleHandle unwrap(ShuffleHandle handle) {
    return handle instanceof CountingHandle<?, ?, ?> ours ? ours.sparks : handle;
  }

  static StageBytes bytesOf(ShuffleHandle handle) {
    return handle instanceof CountingHandle<?, ?, ?> ours
            && ours.driver == null
            && ours.bytes != null
        ? ours.bytes
        : StageBytes.unregistered();
  }

  private synchronized void writeObject(ObjectOutputStream out) throws IOException {
    SparkContext spark = driver;
    if (spark != null) {
      bytes =
          new StageBytes(
              way ->
                  spark.longAccumulator(
                      "mkey4j: bytes of shuffle %s by %s".formatted(shuffleId(), way)));
      recent.add(bytes);
      if (recent.size() > STAGES_AT_ONCE) {
        recent.remove();
      }
    }
    out.defaultWriteObject();
  }
}
