/** Opens the device and the memory that a command uses. */
@org.jspecify.annotations.NullMarked
package io.mkey4j.cli.internal.device;
