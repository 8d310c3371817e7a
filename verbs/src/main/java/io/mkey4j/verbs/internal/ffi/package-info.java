/** Loads native libraries and reads C structs. */
package io.mkey4j.verbs.internal.ffi;
