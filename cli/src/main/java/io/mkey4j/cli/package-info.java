/** The {@code mkey4j} tool. Its command line is a promise; these classes are not. */
@org.jspecify.annotations.NullMarked
package io.mkey4j.cli;
