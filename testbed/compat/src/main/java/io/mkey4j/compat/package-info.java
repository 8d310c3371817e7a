/** Has a released build store its data, and this build read it. */
@org.jspecify.annotations.NullMarked
package io.mkey4j.compat;
