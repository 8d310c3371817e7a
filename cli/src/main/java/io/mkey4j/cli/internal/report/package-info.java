/** Prints results. */
@org.jspecify.annotations.NullMarked
package io.mkey4j.cli.internal.report;
