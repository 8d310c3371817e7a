/** Reads the domains of another JVM. */
package io.mkey4j.cli.internal.inspect;
