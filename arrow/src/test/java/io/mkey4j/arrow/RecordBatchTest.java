package io.mkey4j.arrow;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import io.mkey4j.ksm.Grant;
import io.mkey4j.ksm.Lease;
import io.mkey4j.verbs.Access;
import java.util.ArrayList;
import java.util.List;
import org.apache.arrow.memory.ArrowBuf;
import org.apache.arrow.vector.BigIntVector;
import org.apache.arrow.vector.VarCharVector;
import org.apache.arrow.vector.VectorLoader;
import org.apache.arrow.vector.VectorSchemaRoot;
import org.apache.arrow.vector.VectorUnloader;
import org.apache.arrow.vector.ipc.message.ArrowRecordBatch;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class RecordBatchTest extends OnSimulator {
  @ParameterizedTest
  @ValueSource(ints = {0, 1, 20_000})
  void aBatchSentByAKeyForEachBufferArrivesEqual(int rows) {
    try (VectorSchemaRoot table = table(rows);
        ArrowRecordBatch batch = new VectorUnloader(table).getRecordBatch()) {
      List<ArrowBuf> received = new ArrayList<>();
      for (ArrowBuf buffer : batch.getBuffers()) {
        try (Lease source = allocator.lease(buffer)) {
          received.add(source.length() == 0 ? allocator.getEmpty() : receive(read(source)));
        }
      }
      assertLoadsEqual(table, batch, received);
      received.forEach(ArrowBuf::close);
    }
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 20_000})
  void aBatchSentByOneGatheredKeyArrivesEqual(int rows) {
    try (VectorSchemaRoot table = table(rows);
        ArrowRecordBatch batch = new VectorUnloader(table).getRecordBatch();
        Grant key =
            domain.gather(
                batch.getBuffers().stream().map(allocator::piece).toList(), Access.REMOTE_READ, 0);
        ArrowBuf body = receive(read(key))) {
      List<ArrowBuf> received = new ArrayList<>();
      long at = 0;
      for (ArrowBuf buffer : batch.getBuffers()) {
        received.add(body.slice(at, buffer.readableBytes()));
        at += buffer.readableBytes();
      }
      assertLoadsEqual(table, batch, received);
    }
  }

  /** Two columns with nulls, which grow as they are filled. */
  private VectorSchemaRoot table(int rows) {
    BigIntVector numbers = new BigIntVector("number", allocator);
    VarCharVector names = new VarCharVector("name", allocator);
    for (int row = 0; row < rows; row++) {
      if (row % 7 != 3) {
        numbers.setSafe(row, row * 1_000_003L);
        names.setSafe(row, ("row " + row).getBytes(UTF_8));
      }
    }
    VectorSchemaRoot table = VectorSchemaRoot.of(numbers, names);
    table.setRowCount(rows);
    return table;
  }

  private ArrowBuf receive(byte[] bytes) {
    ArrowBuf buffer = allocator.buffer(bytes.length).writerIndex(bytes.length);
    try (Lease target = allocator.lease(buffer)) {
      device.writeLocal(target.lkey(), target.iova(), bytes);
    }
    return buffer;
  }

  private void assertLoadsEqual(
      VectorSchemaRoot table, ArrowRecordBatch sent, List<ArrowBuf> received) {
    try (ArrowRecordBatch batch =
            new ArrowRecordBatch(sent.getLength(), sent.getNodes(), received);
        VectorSchemaRoot copy = VectorSchemaRoot.create(table.getSchema(), allocator)) {
      new VectorLoader(copy).load(batch);
      assertThat(copy.contentToTSVString()).isEqualTo(table.contentToTSVString());
    }
  }
}
