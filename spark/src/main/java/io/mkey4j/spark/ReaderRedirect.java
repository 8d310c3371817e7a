package io.mkey4j.spark;

import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.util.List;
import java.util.stream.Stream;
import org.apache.spark.network.shuffle.BlockStoreClient;
import org.apache.spark.shuffle.BlockStoreShuffleReader;
import org.apache.spark.shuffle.ShuffleReader;
import org.apache.spark.storage.BlockManager;
import org.apache.spark.storage.BlockManagerId;
import org.objenesis.ObjenesisStd;

/**
 * Makes Spark's own shuffle reader fetch through another client.
 *
 * <p>Spark has no hook for that: the reader asks its block manager for the client. So the reader
 * gets a shallow copy of the block manager, in which only that differs. Writing a reader instead
 * would tie this to constructors that change with each minor release, where these fields are the
 * same from 3.5 to 4.3.
 */
final class ReaderRedirect {
  private static final ObjenesisStd ALLOCATOR = new ObjenesisStd();
  private static final List<Field> FIELDS =
      Stream.of(BlockManager.class.getDeclaredFields())
          .filter(each -> !Modifier.isStatic(each.getModifiers()))
          .toList();

  private ReaderRedirect() {}

  /**
   * With {@code ownBlocks} the copy has another identity, so that this executor's blocks count as
   * remote.
   */
  static void apply(
      ShuffleReader<?, ?> reader, BlockManager original, BlockStoreClient client, boolean ownBlocks)
      throws ReflectiveOperationException {
    BlockManager copy = ALLOCATOR.newInstance(BlockManager.class);
    for (Field each : FIELDS) {
      each.setAccessible(true);
      each.set(copy, each.get(original));
    }
    field(BlockManager.class, "blockStoreClient").set(copy, client);
    if (ownBlocks) {
      BlockManagerId id = original.blockManagerId();
      copy.blockManagerId_$eq(
          BlockManagerId.apply(id.executorId() + "-rdma", id.host(), id.port(), id.topologyInfo()));
    }
    field(BlockStoreShuffleReader.class, "blockManager").set(reader, copy);
  }

  private static Field field(Class<?> type, String name) throws NoSuchFieldException {
    Field field = type.getDeclaredField(name);
    field.setAccessible(true);
    return field;
  }
}
