/** A daemon that makes keys to another process's GPU memory. */
@org.jspecify.annotations.NullMarked
package io.mkey4j.examples.tensor;
