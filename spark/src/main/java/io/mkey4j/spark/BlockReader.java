package io.mkey4j.spark;

import io.mkey4j.ksm.PooledBuffer;
import io.mkey4j.ksm.SharedBuffer;
import io.mkey4j.verbs.Completion;
import io.mkey4j.verbs.Connection;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RemoteKey;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.Unpooled;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.function.Consumer;
import java.util.function.LongConsumer;
import org.apache.spark.network.buffer.ManagedBuffer;
import org.apache.spark.network.buffer.NettyManagedBuffer;
import org.apache.spark.network.shuffle.DownloadFile;
import org.apache.spark.network.shuffle.DownloadFileManager;
import org.apache.spark.network.shuffle.DownloadFileWritableChannel;
import org.apache.spark.network.util.MapConfigProvider;
import org.apache.spark.network.util.TransportConf;
import org.jspecify.annotations.Nullable;

/**
 * Reads one batch, and gives each block to {@code receiver} in turn, which retains it if it wants
 * it. After an exception other than {@link Unavailable}, the connection must be closed.
 *
 * @param progress is told of the bytes of each read that has completed
 */
record BlockReader(
    Connection connection,
    Buffers buffers,
    Duration timeout,
    LongConsumer progress,
    Consumer<ManagedBuffer> receiver) {

  private static final TransportConf TEMP_FILES =
      new TransportConf("shuffle", MapConfigProvider.EMPTY);

  private interface Sink {
    void write(ByteBuffer bytes) throws IOException;
  }

  void toMemory(List<RemoteKey> keys) throws Unavailable, IOException {
    List<@Nullable SharedBuffer> targets = new ArrayList<>();
    try {
      for (RemoteKey key : keys) {
        SharedBuffer target = buffers.forBlock(key.length());
        targets.add(target);
        if (target != null) {
          post(key, target.buffer());
        }
      }
      awaitAll();
      for (int i = 0; i < keys.size(); i++) {
        SharedBuffer target = targets.set(i, null);
        ManagedBuffer block = target != null ? new FetchedBlock(target) : copyOf(keys.get(i));
        try {
          receiver.accept(block);
        } finally {
          block.release();
        }
      }
    } finally {
      targets.stream().filter(Objects::nonNull).forEach(SharedBuffer::release);
    }
  }

  void toFiles(List<RemoteKey> keys, DownloadFileManager files) throws Unavailable, IOException {
    for (RemoteKey key : keys) {
      DownloadFile file = files.createTempFile(TEMP_FILES);
      boolean kept = false;
      try (DownloadFileWritableChannel out = file.openForWriting()) {
        inPieces(key, out::write);
        receiver.accept(out.closeAndRead());
        kept = files.registerTempFileToClean(file);
      } finally {
        if (!kept) {
          file.delete();
        }
      }
    }
  }

  // Into the memory that Spark's own fetch would take.
  private ManagedBuffer copyOf(RemoteKey key) throws Unavailable, IOException {
    ByteBuf copy = Unpooled.directBuffer(Math.toIntExact(key.length()));
    try {
      inPieces(key, copy::writeBytes);
      return new NettyManagedBuffer(copy);
    } catch (Throwable e) {
      copy.release();
      throw e;
    }
  }

  private void inPieces(RemoteKey key, Sink sink) throws Unavailable, IOException {
    for (long done = 0; done < key.length(); ) {
      // One at a time, so that a large block does not keep it from the others.
      try (PooledBuffer piece = buffers.piece()) {
        int length = (int) Math.min(piece.length(), key.length() - done);
        post(key.slice(done, length), piece);
        awaitAll();
        for (ByteBuffer bytes = piece.view(0, length); bytes.hasRemaining(); ) {
          sink.write(bytes);
        }
        // A view reads zeros once its pool has closed, and this then throws.
        long unused = piece.address();
        done += length;
      }
    }
  }

  // Each request's id is its length. After an exception, the connection keeps the buffer's bytes.
  private void post(RemoteKey key, PooledBuffer target) {
    while (!connection.read(key.length(), key, target, 0)) {
      collect();
    }
  }

  private void awaitAll() {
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
