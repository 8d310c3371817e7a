/** Proves keys by moving bytes. */
@org.jspecify.annotations.NullMarked
package io.mkey4j.cli.internal.selftest;
