/** A Spark shuffle manager that reads blocks by RDMA. */
@org.jspecify.annotations.NullMarked
package io.mkey4j.spark;
