package io.mkey4j.spark;

import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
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
  private final Field readersManager = field(BlockStoreShuffleReader.class, "blockManager");
  private final BlockManager copy = new ObjenesisStd().newInstance(BlockManager.class);

  /**
   * With {@code ownBlocks} the copy has another identity, so that this executor's blocks count as
   * remote.
   */
  ReaderRedirect(BlockManager original, BlockStoreClient client, boolean ownBlocks)
      throws ReflectiveOperationException {
    for (Field each : BlockManager.class.getDeclaredFields()) {
      if (!Modifier.isStatic(each.getModifiers())) {
        each.setAccessible(true);
        each.set(copy, each.get(original));
      }
    }
    field(BlockManager.class, "blockStoreClient").set(copy, client);
    if (ownBlocks) {
      BlockManagerId id = original.blockManagerId();
      copy.blockManagerId_$eq(
          BlockManagerId.apply(id.executorId() + "-rdma", id.host(), id.port(), id.topologyInfo()));
    }
  }

  void apply(ShuffleReader<?, ?> reader) throws IllegalAccessException {
    readersManager.set(reader, copy);
  }

  private static Field field(Class<?> type, String name) throws NoSuchFieldException {
    Field field = type.getDeclaredField(name);
    field.setAccessible(true);
    return field;
  }
}
