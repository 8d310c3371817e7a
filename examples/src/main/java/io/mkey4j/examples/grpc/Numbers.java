package io.mkey4j.examples.grpc;

import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.stream.IntStream;
import org.apache.arrow.flight.FlightClient;
import org.apache.arrow.flight.FlightGrpcUtils;
import org.apache.arrow.flight.FlightStream;
import org.apache.arrow.flight.NoOpFlightProducer;
import org.apache.arrow.flight.Ticket;
import org.apache.arrow.flight.auth.ServerAuthHandler;
import org.apache.arrow.memory.BufferAllocator;
import org.apache.arrow.memory.RootAllocator;
import org.apache.arrow.vector.BigIntVector;
import org.apache.arrow.vector.VectorSchemaRoot;

/**
 * An Arrow Flight service that streams a column of numbers. The server's argument is HOST, and the
 * client's HOST PORT. Arrow needs {@code --add-opens=java.base/java.nio=ALL-UNNAMED}.
 */
public final class Numbers extends NoOpFlightProducer {
  private static final int BATCHES = 4;
  private static final int ROWS = 1 << 16;

  private final BufferAllocator allocator;

  private Numbers(BufferAllocator allocator) {
    this.allocator = allocator;
  }

  @SuppressWarnings("deprecation") // The service takes no newer kind of handler.
  public static void main(String[] arguments) throws Exception {
    try (BufferAllocator allocator = new RootAllocator();
        GrpcOverRdma grpc = new GrpcOverRdma()) {
      if (arguments.length == 1) {
        ExecutorService calls = Executors.newCachedThreadPool();
        grpc.serve(
            arguments[0],
            FlightGrpcUtils.createFlightService(
                allocator, new Numbers(allocator), ServerAuthHandler.NO_OP, calls));
        calls.shutdown();
        return;
      }
      try (FlightClient client =
              FlightGrpcUtils.createFlightClient(
                  allocator, grpc.connect(arguments[0], arguments[1]));
          FlightStream stream = client.getStream(new Ticket(new byte[0]))) {
        long sum = 0;
        while (stream.next()) {
          BigIntVector numbers = (BigIntVector) stream.getRoot().getVector(0);
          sum += IntStream.range(0, numbers.getValueCount()).mapToLong(numbers::get).sum();
        }
        System.out.println("the sum is " + sum);
      }
      grpc.printTraffic();
    }
  }

  @Override
  public void getStream(CallContext context, Ticket ticket, ServerStreamListener listener) {
    try (BigIntVector numbers = new BigIntVector("number", allocator);
        VectorSchemaRoot root = VectorSchemaRoot.of(numbers)) {
      listener.start(root);
      for (int batch = 0; batch < BATCHES; batch++) {
        numbers.allocateNew(ROWS);
        for (int row = 0; row < ROWS; row++) {
          numbers.set(row, (long) batch * ROWS + row);
        }
        root.setRowCount(ROWS);
        listener.putNext();
      }
      listener.completed();
    }
  }
}
