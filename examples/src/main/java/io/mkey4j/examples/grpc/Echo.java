package io.mkey4j.examples.grpc;

import io.grpc.CallOptions;
import io.grpc.ManagedChannel;
import io.grpc.MethodDescriptor;
import io.grpc.ServerServiceDefinition;
import io.grpc.stub.ClientCalls;
import io.grpc.stub.ServerCalls;
import io.grpc.stub.StreamObserver;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.util.Arrays;
import java.util.Random;
import java.util.concurrent.TimeUnit;

/**
 * A gRPC service that returns what it is sent. The server's argument is HOST, and the client's HOST
 * PORT.
 */
public final class Echo {
  // Raw bytes, so that the example needs no generated code.
  private static final MethodDescriptor.Marshaller<byte[]> BYTES =
      new MethodDescriptor.Marshaller<>() {
        @Override
        public InputStream stream(byte[] value) {
          return new ByteArrayInputStream(value);
        }

        @Override
        public byte[] parse(InputStream stream) {
          try {
            return stream.readAllBytes();
          } catch (IOException e) {
            throw new UncheckedIOException(e);
          }
        }
      };

  private static final MethodDescriptor<byte[], byte[]> ECHO =
      MethodDescriptor.newBuilder(BYTES, BYTES)
          .setType(MethodDescriptor.MethodType.UNARY)
          .setFullMethodName("Echo/Echo")
          .build();

  private Echo() {}

  public static void main(String[] arguments) throws IOException, InterruptedException {
    try (GrpcOverRdma grpc = new GrpcOverRdma()) {
      if (arguments.length == 1) {
        grpc.serve(
            arguments[0],
            () ->
                ServerServiceDefinition.builder("Echo")
                    .addMethod(ECHO, ServerCalls.asyncUnaryCall(Echo::answer))
                    .build());
        return;
      }
      ManagedChannel channel = grpc.connect(arguments[0], arguments[1]);
      for (int length = 1; length <= 1 << 20; length *= 32) {
        byte[] request = new byte[length];
        new Random(length).nextBytes(request);
        if (!Arrays.equals(
            request, ClientCalls.blockingUnaryCall(channel, ECHO, CallOptions.DEFAULT, request))) {
          throw new IOException("the echo of " + length + " bytes differs");
        }
      }
      channel.shutdown().awaitTermination(1, TimeUnit.MINUTES);
      grpc.printTraffic();
    }
  }

  private static void answer(byte[] request, StreamObserver<byte[]> response) {
    response.onNext(request);
    response.onCompleted();
  }
}
