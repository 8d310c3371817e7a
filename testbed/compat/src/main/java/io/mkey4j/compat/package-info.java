/** Compares this build with a release: its API, and the data that it stores. */
@org.jspecify.annotations.NullMarked
package io.mkey4j.compat;
