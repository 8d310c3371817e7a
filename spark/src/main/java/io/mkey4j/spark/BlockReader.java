package io.mkey4j.spark;

import io.mkey4j.ksm.BufferPool;
import io.mkey4j.ksm.PooledBuffer;
import io.mkey4j.verbs.Completion;
import io.mkey4j.verbs.Connection;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RemoteKey;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Consumer;
import java.util.function.LongConsumer;
import org.apache.spark.network.buffer.ManagedBuffer;
import org.apache.spark.network.shuffle.DownloadFile;
import org.apache.spark.network.shuffle.DownloadFileManager;
import org.apache.spark.network.shuffle.DownloadFileWritableChannel;
import org.apache.spark.network.util.MapConfigProvider;
import org.apache.spark.network.util.TransportConf;

/**
 * Reads one batch, and gives each block to {@code receiver} in turn, which retains it if it wants
 * it. After an exception other than {@link Unavailable}, the connection must be closed.
 *
 * @param progress is told of the bytes of each read that has completed
 */
record BlockReader(
    Connection connection,
    BufferPool pool,
    Duration timeout,
    LongConsumer progress,
    Consumer<ManagedBuffer> receiver) {
  private static final long PIECE = 4 << 20;
  private static final TransportConf TEMP_FILES =
      new TransportConf("shuffle", MapConfigProvider.EMPTY);

  void toMemory(List<RemoteKey> keys) throws Unavailable {
    List<PooledBuffer> buffers = new ArrayList<>();
    int given = 0;
    try {
      for (RemoteKey key : keys) {
        buffers.add(take(key.length()));
      }
      read(keys, buffers);
      while (given < buffers.size()) {
        FetchedBlock block = new FetchedBlock(buffers.get(given));
        given++;
        try {
          receiver.accept(block);
        } finally {
          block.release();
        }
      }
    } finally {
      buffers.subList(given, buffers.size()).forEach(PooledBuffer::close);
    }
  }

  void toFiles(List<RemoteKey> keys, DownloadFileManager files) throws Unavailable, IOException {
    try (PooledBuffer piece =
        take(Math.min(PIECE, keys.stream().mapToLong(RemoteKey::length).max().orElse(0)))) {
      for (RemoteKey key : keys) {
        DownloadFile file = files.createTempFile(TEMP_FILES);
        boolean kept = false;
        try (DownloadFileWritableChannel out = file.openForWriting()) {
          for (long done = 0; done < key.length(); done += PIECE) {
            RemoteKey part = key.slice(done, Math.min(PIECE, key.length() - done));
            read(List.of(part), List.of(piece));
            for (ByteBuffer bytes = piece.view(0, (int) part.length()); bytes.hasRemaining(); ) {
              out.write(bytes);
            }
          }
          receiver.accept(out.closeAndRead());
          kept = files.registerTempFileToClean(file);
        } finally {
          if (!kept) {
            file.delete();
          }
        }
      }
    }
  }

  private PooledBuffer take(long length) throws Unavailable {
    try {
      return pool.take(length);
    } catch (RdmaException e) {
      throw new Unavailable(Fallbacks.Kind.NO_ROOM, String.valueOf(e.getMessage()));
    }
  }

  // Each request's id is its length. If this throws, the connection keeps the buffers' bytes.
  private void read(List<RemoteKey> keys, List<PooledBuffer> buffers) {
    for (int i = 0; i < keys.size(); i++) {
      while (!connection.read(keys.get(i).length(), keys.get(i), buffers.get(i), 0)) {
        collect();
      }
    }
    while (connection.inFlight() > 0) {
      collect();
    }
  }

  private void collect() {
    List<Completion> completions = connection.await(timeout);
    if (completions.isEmpty()) {
      throw new RdmaException(
          RdmaException.Reason.TIMEOUT, "no read completed in %s ms".formatted(timeout.toMillis()));
    }
    completions.forEach(Completion::check);
    progress.accept(completions.stream().mapToLong(Completion::id).sum());
  }
}
