/** gRPC and Arrow Flight between two processes, over RDMA. */
@org.jspecify.annotations.NullMarked
package io.mkey4j.examples.grpc;
