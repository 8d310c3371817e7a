/** A key-value store whose values travel by RDMA. Requests and keys go over TCP. */
@org.jspecify.annotations.NullMarked
package io.mkey4j.examples.store;
